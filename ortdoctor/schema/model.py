"""What can be read from a model file."""

from typing import Literal

from ortdoctor.schema.base import Dimension, Name, Operator, Record

Role = Literal["batch", "channels", "depth", "height", "width", "length", "past", "other"]


class TensorInfo(Record):
    name: Name
    dtype: str
    shape: list[Dimension] | None


class Axis(Record):
    input: Name
    index: int


class FreeDimension(Record):
    """Input axes that change size together."""

    label: Name
    """Its name if it has a usable one, and otherwise its position, such as "x[3]"."""
    spelling: Literal["named", "unnamed", "?", "-1"]
    role: Role
    axes: list[Axis]
    conv_count: int = 0
    """Convolutions whose input shape changes with it."""
    depthwise_count: int = 0


class ModelFacts(Record):
    name: Name
    sha256: str
    file_bytes: int
    ir_version: int
    opsets: dict[Operator, int]
    producer: Name
    inputs: list[TensorInfo]
    """The inputs that a caller must feed, so without initializers."""
    outputs: list[TensorInfo]
    node_count: int
    conv_count: int
    conv_kinds: dict[str, int]
    """Each convolution counts once: standard, depthwise, pointwise, transposed or quantized."""
    op_counts: dict[Operator, int]
    parameter_count: int
    weight_bytes: int
    free_dimensions: list[FreeDimension]
    external_files: list[Name] = []
    metadata: dict[Name, Name] = {}
    weights_sample: str = ""
    """A short hash of pieces of the external files."""

    @property
    def hash_flags(self) -> list[str]:
        """A command holds no folder, so this keeps it from acting on another file of that name."""
        return ["--sha256", ".".join(filter(None, [self.sha256[:12], self.weights_sample]))]
