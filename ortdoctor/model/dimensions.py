"""A model's free dimensions: finding them, guessing what they mean, and fixing them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from onnx import ModelProto, TensorShapeProto, ValueInfoProto

from ortdoctor.model.caches import growing_inputs
from ortdoctor.model.walk import all_graphs, copy_of
from ortdoctor.schema.model import Axis, FreeDimension, ModelFacts, Role

_ROLE_NAMES: tuple[tuple[Role, str], ...] = (
    ("batch", r"batch|^bs$"),
    ("past", r"^(past|cache|kv)[\w.]*$"),
    ("height", r"height|^h$"),
    ("width", r"width|^w$"),
    ("channels", r"channel|^c$|feature_size"),
    ("length", r"seq|len|token|time|frame|sample|phoneme|step|nodes|edges|^[tl]$"),
)
# Exporters make these from the tensor's name, whose words then say nothing about the axis.
_GENERATED_NAME = r"(_dynamic_axes|_dim)_\d+$"
_ONE_PER_EXAMPLE = r"len(gth)?s?$|^sid$|time_?steps?$"
_PLACEHOLDERS = ("?", "-1", "None")


def fed_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """The inputs that a caller must feed."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def free_dimensions(model: ModelProto) -> list[FreeDimension]:
    """Axes that share a real name are one dimension. Each other free axis is its own."""
    found: dict[str, FreeDimension] = {}
    inputs = fed_inputs(model)
    growing = {name: growth.axis for name, growth in growing_inputs(model, inputs).items()}
    others = (info.type.tensor_type.shape.dim for info in inputs if info.name not in growing)
    taken = {dim.dim_param for dims in others for dim in dims} if growing else set()
    for info in inputs:
        dims = info.type.tensor_type.shape.dim
        sizes = [dim.dim_value if _spelling(dim) is None else None for dim in dims]
        for index, dim in enumerate(dims):
            if spelling := _spelling(dim):
                label = dim.dim_param if spelling == "named" else f"{info.name}[{index}]"
                role = _role(info.name, [d.dim_param for d in dims], sizes, index)
                if growing.get(info.name) == index:
                    role = "past"
                    if label in taken:  # An exporter's slip: the cache is not as long as the ids.
                        label, spelling = f"past {label}", "unnamed"
                elif info.name in growing and index and role != "batch":
                    role = "channels"  # The number of heads, or their size.
                dimension = found.setdefault(label, FreeDimension(label, spelling, role, []))
                dimension.axes.append(Axis(info.name, index))
    return list(found.values())


def has_growing_cache(facts: ModelFacts) -> bool:
    """A key-value cache has another length on every call, so its shapes cannot be fixed."""
    return any(dimension.role == "past" for dimension in facts.free_dimensions)


def is_of_encoder(name: str) -> bool:
    """For a decoder's input or output: it holds what the encoder saw, which does not grow."""
    return bool(re.search("encoder|cross", name, re.I))


def _spelling(dim: TensorShapeProto.Dimension) -> Literal["named", "unnamed", "?", "-1"] | None:
    if dim.HasField("dim_value"):
        return "-1" if dim.dim_value < 0 else None
    if dim.dim_param in _PLACEHOLDERS:
        return "-1" if dim.dim_param == "-1" else "?"
    return "named" if dim.dim_param else "unnamed"


def _role(tensor: str, names: list[str], sizes: list[int | None], index: int) -> Role:
    if len(sizes) == 1 and re.search(_ONE_PER_EXAMPLE, tensor, re.I):
        return "batch"
    if names[index].lower() in ("n", "b"):
        # After the batch, these count points or tokens. Sequences may put time first, though.
        time_first = _named_role(names[0]) == "length" or (len(sizes) == 3 and (sizes[0] or 1) > 1)
        if index == 0 or (index == 1 and time_first):
            return "batch"
    return _named_role(names[index]) or _positional_role(tensor, sizes, index)


def _named_role(name: str) -> Role | None:
    if re.search(_GENERATED_NAME, name):
        return None
    return next((role for role, pattern in _ROLE_NAMES if re.search(pattern, name, re.I)), None)


def _positional_role(name: str, sizes: list[int | None], index: int) -> Role:
    rank = len(sizes)
    if rank == 1:
        return "length"
    if index == 0:
        return "batch"
    if rank >= 4 and re.search("past|cache", name, re.I):
        role: Role = "length" if is_of_encoder(name) else "past"
        return role if index == rank - 2 else "other"
    if rank == 3 and index == 1 and sizes[0] and _is_recurrent_state(name, sizes[0]):
        return "batch"  # It is [layers, batch, hidden].
    if rank == 3 and re.search(r"(pixel|image|img)_?mask", name, re.I):
        return "height" if index == 1 else "width"
    if rank <= 3 or (rank == 4 and index >= 2 and re.search("att(entio)?n_?mask", name, re.I)):
        return "length"
    if rank > 5:
        return "other"
    spatial: list[Role] = ["depth", "height", "width"]
    channels_last = (sizes[-1] or 5) <= 4 < (sizes[1] or 5)
    roles: list[Role] = spatial[5 - rank :]
    roles.insert(len(roles) if channels_last else 0, "channels")
    return roles[index - 1]


def _is_recurrent_state(name: str, layers: int) -> bool:
    if layers == 1 and re.search("hidden_states|encoder_|last_hidden", name, re.I):
        return False  # A transformer's, which is [batch, tokens, hidden].
    return bool(re.search(r"state|hidden|^[hc]\w?$|^init\w*_[hc]$", name, re.I))


def with_labelled_dimensions(model: ModelProto, dimensions: list[FreeDimension]) -> ModelProto:
    """A copy whose free input axes carry their labels, and that declares no other shape."""
    result = without_declared_shapes(model)
    inputs = {info.name: info.type.tensor_type.shape.dim for info in result.graph.input}
    for dimension in dimensions:
        for axis in dimension.axes:
            inputs[axis.input][axis.index].dim_param = dimension.label
    return result


def with_input_shapes(model: ModelProto, shapes: Mapping[str, Sequence[int]]) -> ModelProto:
    """A copy whose inputs have these shapes, set by position, and that declares no other shape."""
    result = without_declared_shapes(model)
    for info in result.graph.input:
        if info.name in shapes and info.type.HasField("tensor_type"):
            dims = [TensorShapeProto.Dimension(dim_value=size) for size in shapes[info.name]]
            info.type.tensor_type.shape.CopyFrom(TensorShapeProto(dim=dims))
    return result


def without_declared_shapes(model: ModelProto) -> ModelProto:
    """Exporters leave stale and wrong shapes behind, and inference would trust them."""
    result = copy_of(model)
    declared = [info for graph in all_graphs(result.graph) for info in graph.value_info]
    for info in (*declared, *result.graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    return result
