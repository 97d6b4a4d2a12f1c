"""Models that ORT's own optimizer has spoilt, or will fail on."""

from collections.abc import Iterator

from ortdoctor.checks.field.patterns import root_mean_square
from ortdoctor.checks.field.precision import float32_remedy
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.model import Model
from ortdoctor.schema.releases import Release
from ortdoctor.schema.words import counted

SAVE_PORTABLY = (
    "Ship the original model, or save it again from the original with `--save-optimized basic`."
)
AVOID_FLOAT16_FUSION = (
    "Upgrade to ORT 1.28 or later, set the optimization level to `ORT_ENABLE_BASIC`, "
    "or give the CPU a float32 model."
)


def _reviews_cpu_between(evidence: Evidence, first: Release, last: Release) -> bool:
    return "cpu" in evidence.providers and first <= (evidence.release or (0, 0)) <= last


@model_rule("hardware-specific-graph")
def blocked_layout(model: Model, evidence: Evidence) -> Iterator[Observation]:
    nodes = [node.name for _, node in model.graph.walk() if node.domain == "com.microsoft.nchwc"]
    if nodes:
        yield Observation(
            f"The model was saved at optimization level ALL, with {counted(len(nodes), 'node')} "
            "laid out for one kind of processor. On another it fails, or gives wrong outputs "
            "with no error.",
            nodes=nodes,
            remedy=Remedy(SAVE_PORTABLY),
        )


@model_rule("saved-copy-nodes")
def saved_copy_nodes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    copies = ("MemcpyFromHost", "MemcpyToHost")
    nodes = [node.name for _, node in model.graph.walk() if node.op_type in copies]
    if nodes and _reviews_cpu_between(evidence, (1, 15), (1, 22)):
        yield Observation(
            f"The model was saved from a GPU session with {counted(len(nodes), 'Memcpy node')} "
            "in it, which the CPU provider cannot load before ORT 1.23.",
            provider="cpu",
            nodes=nodes,
            remedy=Remedy(SAVE_PORTABLY),
        )


@model_rule("float16-optimizer-failure")
def float16_layer_norms(model: Model, evidence: Evidence) -> Iterator[Observation]:
    """The fusion fails when two normalizations share the cast of their exponent."""
    if not _reviews_cpu_between(evidence, (1, 23), (1, 27)):
        return
    if any(run.provider == "cpu" and run.load_ms is not None for run in evidence.runs):
        return
    squares = [
        nodes[-1].name
        for graph, node in model.graph.walk()
        if (nodes := root_mean_square(graph, node))
        and nodes[-1].op_type == "Pow"
        and graph.value(nodes[-1].input(1)).dtype == "float16"
    ]
    if len(squares) < 2:
        return
    failure = evidence.load_failure
    failed = failure is not None and "InsertedPrecisionFreeCast" in failure.message
    yield Observation(
        f"On the CPU, this ORT release {'fails' if failed else 'is likely to fail'} while it "
        f"fuses the model's {len(squares):,} float16 layer normalizations.",
        basis="measured" if failed else "predicted",
        severity="error" if failed else "warning",
        provider="cpu",
        quote=failure.message if failure and failed else "",
        nodes=squares,
        remedy=float32_remedy(model, evidence, AVOID_FLOAT16_FUSION),
    )
