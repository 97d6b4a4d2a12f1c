"""The session options that are worth racing against the default, the most telling first."""

from collections.abc import Iterator

from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.measurement import SessionConfig, Trial
from ortdoctor.schema.model import ModelFacts
from ortdoctor.schema.words import counted

CONV_SEARCH = "cudnn_conv_algo_search"
CUDA_GRAPH = "enable_cuda_graph"
_BINDABLE = ("cpu", "cuda", "tensorrt", "directml", "webgpu")


def candidate_trials(facts: ModelFacts, evidence: Evidence, provider: str) -> Iterator[Trial]:
    if facts.free_dimensions and not has_growing_cache(facts):
        sizes = evidence.measurements.scenarios[0].dimensions
        named = {d.label: sizes[d.label] for d in facts.free_dimensions if d.spelling == "named"}
        # Unnamed dimensions cannot be overridden, so the trial then fixes them in the graph.
        overrides = named if len(named) == len(facts.free_dimensions) else {}
        yield Trial("fixed-shapes", "Fixed shapes", SessionConfig(provider, dimensions=overrides))
    if provider == "cpu":
        yield from _cpu_trials(evidence)
    state = evidence.measurements.recurrent_state
    tensors_only = all(
        "(" not in t.dtype and t.dtype != "string" for t in facts.inputs + facts.outputs
    )
    if provider in _BINDABLE and tensors_only and (state or provider != "cpu"):
        title = "IOBinding, with the state kept on the device" if state else "IOBinding"
        yield Trial("io-binding", title, SessionConfig(provider, io_binding=True, state=state))
    if provider == "cuda":
        yield from _cuda_trials(facts, evidence, tensors_only)


def _cpu_trials(evidence: Evidence) -> Iterator[Trial]:
    if machine := evidence.environment:
        usable = max(1, min(int(machine.usable_cores), machine.physical_cores))
        # By default ORT starts a thread for each physical core, whatever it may use.
        for count in sorted({usable, usable // 2, 1} - {0, machine.physical_cores}, reverse=True):
            yield Trial("threads", counted(count, "thread"), SessionConfig(threads=count))
    yield Trial("spinning", "No spinning", SessionConfig(spinning=False))
    title = "Optimization level extended"
    yield Trial("optimization", title, SessionConfig(optimization="extended"))
    yield Trial("arena", "No memory arena", SessionConfig(arena=False))


def _cuda_trials(facts: ModelFacts, evidence: Evidence, tensors_only: bool) -> Iterator[Trial]:
    if facts.conv_count:
        for mode in ("HEURISTIC", "DEFAULT"):
            title = f"cuDNN search {mode}, against EXHAUSTIVE"
            yield Trial("conv-search", title, SessionConfig("cuda", {CONV_SEARCH: mode}))
    placement = evidence.placement.get("cuda")
    has_control_flow = {"If", "Loop", "Scan"} & facts.op_counts.keys()
    if placement and not placement.memcpy_count and not has_control_flow and tensors_only:
        config = SessionConfig("cuda", {CUDA_GRAPH: "1"}, io_binding=True)
        yield Trial("cuda-graph", "CUDA graph", config)
