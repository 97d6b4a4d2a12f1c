"""Runs onnxsim, and keeps the model's own declarations and metadata."""

import itertools
import tempfile
from pathlib import Path

from onnx import GraphProto, ModelProto, TensorProto, helper

from ortdoctor.edit.editable import drop_unused_imports, with_graph_of
from ortdoctor.edit.plain import drop_weights_from_inputs
from ortdoctor.edit.queries import rank
from ortdoctor.edit.refusal import Refusal
from ortdoctor.edit.saving import embed, save_model
from ortdoctor.fixes.fix import Applied, Draft, Option, named_fix
from ortdoctor.model.dimensions import without_declared_shapes
from ortdoctor.model.file import open_model
from ortdoctor.model.operator_kinds import SHAPE_READERS
from ortdoctor.model.randomness import is_random
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_graphs, all_nodes
from ortdoctor.ort.worker.onnx_tools import simplify
from ortdoctor.words import quoted

_UNKNOWN_DOMAIN = "ortdoctor.unknown"
_PASS_SIZES = ("Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Add", "Sub", "Mul", "Cast")
_WIDE = (TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT, TensorProto.DOUBLE)


@named_fix("simplify", "Run onnxsim", option=Option("simplify", "run onnxsim"))
def run_onnxsim(draft: Draft) -> Applied:
    source, worker = draft.skeleton, draft.job.worker
    for info in source.proto.graph.input:
        if info.type.HasField("tensor_type") and not info.type.tensor_type.HasField("shape"):
            raise Refusal(f"onnxsim needs the rank of {quoted(info.name)}. Add `--freeze --shape`.")
    ranks = [rank(value) for value in draft.edit().graph.outputs]
    if drop_weights_from_inputs(draft.edit()) or source.proto.ir_version < 4:
        source = draft.skeleton
    folder = Path(tempfile.mkdtemp(dir=worker.scratch))
    given, result = folder / "given.onnx", folder / "simplified.onnx"
    shown = _with_ranks_only(source.proto, ranks)
    _hide_narrowed_sizes(shown)
    defaults = _take_defaults(shown.graph, source.data_folder)
    save_model(Skeleton(shown, source.data_folder), given)
    run = worker.tools().remote(simplify, "running onnxsim", draft.job.timeout_s)
    run(str(given), str(result), is_random(source))
    file = open_model(result)
    _restore_casts(file.proto)
    _uncover_outputs(file.proto)
    file.proto.graph.initializer.extend(defaults)
    draft.skeleton = Skeleton(with_graph_of(source.proto, file.proto), file.data_folder)
    return Applied()


def _with_ranks_only(proto: ModelProto, ranks: list[int | None]) -> ModelProto:
    """onnxsim trusts declared sizes and misreads -1, yet refuses an output without a shape."""
    names = (f"free_{number}" for number in itertools.count())
    result = without_declared_shapes(proto)
    for info in result.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0 or not dim.HasField("dim_value"):
                dim.dim_param = next(names)
    for graph in all_graphs(result.graph):
        del graph.value_info[:]
    for number, (info, known) in enumerate(zip(result.graph.output, ranks, strict=True)):
        if not info.type.HasField("tensor_type"):
            continue
        info.type.tensor_type.shape.SetInParent()
        for _ in range(known or 0):
            info.type.tensor_type.shape.dim.add()
        if known is None:  # The rank that has to be made up must not reach its other readers.
            name, info.name = info.name, f"{number}:{info.name}"
            cover = helper.make_node("Cover", [name], [info.name], domain=_UNKNOWN_DOMAIN, n=number)
            result.graph.node.append(cover)
    result.opset_import.add(domain=_UNKNOWN_DOMAIN, version=1)
    return result


def _hide_narrowed_sizes(proto: ModelProto) -> None:
    """onnx passes a size through any Cast unchanged, even through one to bool."""
    sizes: set[str] = set()
    for node in all_nodes(proto.graph.node):
        follows = node.op_type in _PASS_SIZES and not sizes.isdisjoint(node.input)
        if (
            follows
            and node.op_type == "Cast"
            and helper.get_node_attr_value(node, "to") not in _WIDE
        ):
            node.domain = _UNKNOWN_DOMAIN
        elif follows or node.op_type in SHAPE_READERS:
            sizes.update(node.output)


def _restore_casts(proto: ModelProto) -> None:
    for node in all_nodes(proto.graph.node):
        if (node.domain, node.op_type) == (_UNKNOWN_DOMAIN, "Cast"):
            node.domain = ""


def _uncover_outputs(proto: ModelProto) -> None:
    graph = proto.graph
    for node in [node for node in graph.node if node.domain == _UNKNOWN_DOMAIN]:
        number, _, name = node.output[0].partition(":")
        graph.output[int(number)].name = name
        if node.input[0] == name:
            graph.node.remove(node)
        else:
            node.CopyFrom(helper.make_node("Identity", node.input, [name]))
    drop_unused_imports(proto)


def _take_defaults(graph: GraphProto, folder: Path) -> list[TensorProto]:
    """onnxsim would fold them in, and the callers who set those inputs would be ignored."""
    inputs = {info.name for info in graph.input}
    defaults = [tensor for tensor in graph.initializer if tensor.name in inputs]
    for tensor in defaults:
        embed(tensor, folder)
        graph.initializer.remove(tensor)
    return defaults
