"""What can be read from a model file."""

from typing import Literal

from ortdoctor.schema.base import Dimension, Name, Operator, Record

Role = Literal["batch", "channels", "depth", "height", "width", "length", "past", "other"]


class TensorInfo(Record):
    name: Name
    dtype: str
    shape: list[Dimension] | None

    def fits(self, other: "TensorInfo") -> bool:
        """Nothing that the two declare keeps one from feeding the other."""
        if self.dtype != other.dtype or len(self.shape or ()) != len(other.shape or ()):
            return False
        sizes = zip(self.shape or (), other.shape or (), strict=True)
        return all(a == b for a, b in sizes if isinstance(a, int) and isinstance(b, int))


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


class Cache(Record):
    """A tensor that a decoder hands to its next call."""

    input: Name
    """Empty in a model that only takes the prompt."""
    output: Name
    """Empty if another model makes it."""
    kind: Literal["growing", "encoder", "state"]
    """Only the first call makes the encoder's, and a state keeps its size."""
    axis: int | None = None
    """The one that counts tokens."""


class Decoder(Record):
    """How a model with a key-value cache is called. A name is empty if it has no such tensor."""

    tokens: Name
    logits: Name
    caches: list[Cache]
    mask: Name = ""
    positions: list[Name] = []
    switch: Name = ""
    """True once the cache holds something."""
    counters: dict[Name, Literal["past", "total", "last"]] = {}
    """Inputs that take the number of cached tokens, of all tokens, or one less than that."""
    encoder_states: Name = ""
    can_share_buffers: bool = False
    """Its attention appends in place, if an output is bound to its input's buffer."""
    start_token: int | None = None
    end_tokens: list[int] = []
    max_tokens: int | None = None
    """These three come from a configuration file beside the model."""

    @property
    def takes_steps(self) -> bool:
        return any(cache.input for cache in self.caches)

    @property
    def needs_first_call(self) -> bool:
        """Another model takes the prompt, and makes the encoder's part of the cache."""
        return any(not cache.output for cache in self.caches) and not self.encoder_states

    @property
    def follows_encoder(self) -> bool:
        return bool(self.encoder_states) or any(c.kind == "encoder" for c in self.caches)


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
    decoder: Decoder | None = None

    @property
    def hash_flags(self) -> list[str]:
        """A command holds no folder, so this keeps it from acting on another file of that name."""
        return ["--sha256", ".".join(filter(None, [self.sha256[:12], self.weights_sample]))]
