"""What it costs to generate tokens with a decoder, alone or in a pipeline."""

from typing import Literal

from ortdoctor.schema.base import Name, Prose, Record, Shapes
from ortdoctor.schema.measurement import Profile, Speedup
from ortdoctor.schema.model import Decoder, TensorInfo


class GenerationPoint(Record):
    tokens: int
    """The length of the prompt, which is then that of the context."""
    first_token_ms: float | None = None
    """None if the prompt was not run, so that the cache was made up."""
    tokens_per_s: float | None = None
    copy_share: float | None = None
    """Of a profiled step, the share of the nodes that only move the cache."""


class Generation(Record):
    """Greedy decoding with the cache fed back. The first figures are those of one of `points`."""

    prompt_tokens: int
    first_token_ms: float | None
    """None for a model that takes one token at a time."""
    tokens_per_s: float | None
    """For each sequence. None for a model that takes only the prompt, or whose steps disagree."""
    cache_bytes_per_token: int
    """For each sequence."""
    provider: str = "cpu"
    batch: int = 1
    points: list[GenerationPoint] = []
    encoder_cache_bytes: int = 0
    shares_buffers: bool = False
    """Each cache's output was bound to its input's buffer."""
    sharing_speedup: Speedup | None = None
    """Of that against a new cache at each step, at the longest context."""
    prompt_profile: Profile | None = None
    step_profile: Profile | None = None
    unread_logits_share: float | None = None
    """Of the profiled prompt, the share of the logits of all tokens but the last."""
    step_bytes: int | None = None
    """The weights and the cache that one step reads."""
    read_gigabytes_per_s: float | None = None
    """How fast this machine reads memory that no cache of the CPU holds."""
    steps_agree: bool | None = None
    """Whether steps on the cache give what one call on the whole text gives. None if not known."""

    @property
    def bandwidth_share(self) -> float | None:
        """Above 1 if the CPU's caches hold some of the model."""
        if not (self.step_bytes and self.read_gigabytes_per_s and self.tokens_per_s):
            return None
        return self.step_bytes * self.tokens_per_s / (self.read_gigabytes_per_s * 1e9)


class PipelinePart(Record):
    file: Name
    role: Literal["encoder", "prompt", "steps", "prompt and steps"]
    inputs: list[TensorInfo]
    shapes: Shapes
    """Of its inputs, in the request."""
    decoder: Decoder | None = None
    feeds: dict[Name, Name] = {}
    """For an encoder: the decoder's input that each of its outputs, or its mask, goes to."""
    ms: float | None = None
    """In one request, on the CPU."""


class ModelPipeline(Record):
    """Files of one folder that together answer a request."""

    parts: list[PipelinePart]
    repeated_bytes: int
    """Of weights that the parts hold a second time, as they are or transposed."""
    new_tokens: int = 0
    """In the request that was timed."""
    first_token_ms: float | None = None
    """With the encoder's time."""
    tokens_per_s: float | None = None
    note: Prose = ""
    """Why it was not timed."""
