"""Checks --shape, --dim and --inputs against the model."""

from collections.abc import Mapping, Sequence

from ortdoctor.errors import OrtDoctorError
from ortdoctor.schema.model import ModelFacts
from ortdoctor.words import listed, listed_names, quoted, shape_text


def inputs_hint(facts: ModelFacts) -> str:
    described = [
        f"{quoted(info.name)} [{','.join('?' if d is None else str(d) for d in info.shape or '?')}]"
        if info.shape != []
        else f"{quoted(info.name)} []"
        for info in facts.inputs
    ]
    return f"The model's inputs are {listed(described, 8)}." if described else "It has no inputs."


def sizes_from_shapes(
    facts: ModelFacts, shapes: Mapping[str, Sequence[int]], origin: str
) -> dict[str, int]:
    """The sizes that these shapes give to free dimensions."""
    declared = {info.name: info.shape for info in facts.inputs}
    for name, shape in shapes.items():
        if name not in declared:
            problem = f"there is no input {quoted(name)}"
        elif not fits(shape, declared[name]):
            problem = f"{quoted(name)} cannot have the shape {shape_text(shape)}"
        else:
            continue
        raise OrtDoctorError(f"{origin}: {problem}. {inputs_hint(facts)}")
    return {
        dimension.label: shapes[axis.input][axis.index]
        for dimension in facts.free_dimensions
        for axis in reversed(dimension.axes)
        if axis.input in shapes
    }


def fits(shape: Sequence[int], declared: Sequence[int | str | None] | None) -> bool:
    if any(size < 0 for size in shape):
        return False
    return declared is None or (
        len(shape) == len(declared)
        and all(size == d for size, d in zip(shape, declared, strict=True) if isinstance(d, int))
    )


def check_dims(facts: ModelFacts, dims: Mapping[str, int]) -> None:
    labels = [dimension.label for dimension in facts.free_dimensions]
    if unknown := [name for name in dims if name not in labels]:
        known = f"It has {listed_names(labels, 8)}." if labels else "All its shapes are fixed."
        raise OrtDoctorError(f"--dim: the model has no dimension {quoted(unknown[0])}. {known}")
