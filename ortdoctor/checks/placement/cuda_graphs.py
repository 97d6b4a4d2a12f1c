"""What stops a model from being captured as a CUDA graph."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.placement.cpu_nodes import working_node_count
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.checks.shapes.data_dependent import data_dependent_nodes
from ortdoctor.model.graph import Node
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import counted, listed, tallied


@rule("cuda-graph-blockers")
def cuda_graph_blockers(evidence: Evidence) -> Iterator[Observation]:
    placement = evidence.placement.get("cuda")
    if placement is None:
        return
    control_flow: list[Node] = []
    data_dependent: list[Node] = []
    if graph := evidence.optimized or (evidence.model and evidence.model.graph):
        control_flow = [node for _, node in graph.walk() if node.subgraphs]
        data_dependent = [node for _, node in data_dependent_nodes(graph)]
    working = working_node_count(placement)
    blockers = {
        counted(placement.memcpy_count, "Memcpy node"): placement.memcpy_count,
        f"{counted(working, 'node')} of real work on the CPU": working,
        f"control flow ({_operators(control_flow)})": len(control_flow),
        f"data-dependent shapes ({_operators(data_dependent)})": len(data_dependent),
    }
    if present := [text for text, count in blockers.items() if count]:
        yield Observation(
            f"`enable_cuda_graph` cannot be used with this model, which has {listed(present)}.",
            basis=placement.basis,
            provider="cuda",
            nodes=[node.name for node in (*control_flow, *data_dependent)],
            extent=sum(blockers.values()),
            cost=0.5,
            minor=True,
        )


def _operators(nodes: list[Node]) -> str:
    return tallied(node.op_type for node in nodes)


@explains("graph-capture", "cuda-graph-blockers")
def graph_capture(message: LogMessage, _: Evidence) -> Observation:
    cause = "has If, Loop or Scan" if "blocker" in message.values else "leaves nodes on the CPU"
    return Observation(
        f"The session was refused, as it asks for graph capture and the model {cause}.",
        severity="error",
        remedy=Remedy("Turn graph capture off. `ortdoctor MODEL --static` lists what blocks it."),
    )
