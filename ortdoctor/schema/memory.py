"""The memory that a model needs, estimated from its graph."""

from ortdoctor.schema.base import Name, Operator, Record


class MemoryNeed(Record, kw_only=True):
    """Of a Python process with one session on the CPU provider, at one set of sizes."""

    peak_bytes: int
    """The larger of `load_bytes` and the sum of the five parts below."""
    load_bytes: int
    """The most that the process holds while it creates the session."""
    process_bytes: int
    """Python, ORT and the graph."""
    weight_bytes: int
    """As ORT holds them, so after widening, folding and packing."""
    activation_bytes: int
    """The tensors that are alive at the peak, with the inputs and outputs but not the cache."""
    cache_bytes: int
    """The key-value cache, going in and coming out."""
    retained_bytes: int
    """What has been freed, and stays with the allocators."""
    gpu_bytes: int
    """A lower bound: the stored weights, the activations and the cache, in their own types."""
    peak_node: Name = ""
    peak_op_type: Operator = ""


class Growth(Record):
    """The need at several sizes of one free dimension, of which the first is the scenario's."""

    dimension: Name
    sizes: list[int]
    needs: list[MemoryNeed]


class Memory(Record):
    scenarios: list[MemoryNeed]
    """In the order of `measurements.scenarios`. The measured peaks are in `runs`."""
    growth: list[Growth] = []
    unsized_nodes: list[Name] = []
    """The first few whose result has a size that the graph does not tell."""
    unsized_count: int = 0
    """If it is not 0, the need can be far larger."""

    @property
    def peak_bytes(self) -> int:
        return max(need.peak_bytes for need in self.scenarios)
