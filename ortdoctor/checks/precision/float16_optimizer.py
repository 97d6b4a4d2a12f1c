"""The releases whose optimizer fails on float16 layer normalizations."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.precision.floats import float32_remedy
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.ort.messages import meaning_of
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage

_AVOID_FUSION = (
    "Upgrade to ORT 1.28 or later, set the optimization level to `ORT_ENABLE_BASIC`, "
    "or give the CPU a float32 model."
)


@model_rule("float16-optimizer-failure")
def float16_layer_norms(model: Model, evidence: Evidence) -> Iterator[Observation]:
    """The fusion fails when two normalizations share the cast of their exponent."""
    if not evidence.reviews_cpu_between((1, 23), (1, 27)):
        return
    failure = evidence.load_failure
    failed = failure is not None and meaning_of(failure).kind == "float16-fusion"
    if not failed and any(run.provider == "cpu" and run.load_ms for run in evidence.runs):
        return
    squares = [
        power.name
        for graph, node in model.graph.walk()
        if (power := _square_under(graph, node)) and graph.value(power.input(1)).dtype == "float16"
    ]
    if len(squares) < 2:
        return
    yield Observation(
        f"On the CPU, this ORT release {'fails' if failed else 'is likely to fail'} while it "
        f"fuses the model's {len(squares):,} float16 layer normalizations.",
        basis="measured" if failed else "predicted",
        severity="error" if failed else "warning",
        provider="cpu",
        quote=failure.message if failure and failed else "",
        nodes=squares,
        remedy=float32_remedy(model, evidence, _AVOID_FUSION),
    )


def _square_under(graph: Graph, root: Node) -> Node | None:
    """The Pow in `sqrt(mean(pow(x, 2)) + epsilon)`."""
    shifted = _source(graph, root, "Add") if root.op_type == "Sqrt" else None
    mean = shifted and _source(graph, shifted, "ReduceMean")
    return mean and _source(graph, mean, "Pow")


def _source(graph: Graph, node: Node, *op_types: str) -> Node | None:
    return next(filter(None, (graph.maker(name, *op_types) for name in node.inputs)), None)


@explains("float16-fusion", "float16-optimizer-failure")
def float16_fusion(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The CPU provider of ORT 1.23 to 1.27 fails while it fuses float16 layer normalizations.",
        provider="cpu",
        remedy=Remedy(_AVOID_FUSION),
    )
