"""Nodes that a provider takes, and then cannot compile or run."""

from collections import defaultdict
from collections.abc import Iterator

from ortdoctor.checks.commands import freeze_remedy
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted


@model_rule("taken-then-fails")
def fails_in_a_run(model: Model, evidence: Evidence) -> Iterator[Observation]:
    ran = {run.provider for run in evidence.runs if run.status == "ok" and not run.fell_back}
    for provider in map(get_provider, evidence.placement.keys() - ran & {*evidence.providers}):
        placement = evidence.placement[provider.id]
        on_cpu = {node.name for node in placement.cpu_nodes}
        failing = defaultdict(list)
        for graph, node in (evidence.optimized or model.graph).walk():
            if node.name not in on_cpu and (why := next(provider.failures(graph, node), None)):
                failing[node.op_type, why].append(node.name)
        for (op_type, why), names in failing.items():
            yield Observation(
                f"{provider.label} takes {counted(len(names), f'{op_type} node')} with {why}, and "
                "then fails on it. ORT does not fall back to the CPU.",
                basis="predicted",
                # Another release may have learnt to run it.
                severity="error" if placement.exact else "warning",
                provider=provider.id,
                nodes=names,
                remedy=Remedy(f"Export the model without that. {provider.keeping_on_cpu}".strip()),
                cost=10,
            )


@model_rule("taken-then-fails")
def fails_to_compile(model: Model, evidence: Evidence) -> Iterator[Observation]:
    for provider, (failure, caveat, fixed) in evidence.failed_loads.items():
        remedy = Remedy("Check the chip and the options. A quantized (QDQ) model often compiles.")
        if fixed:
            advice = (
                "Freeze the input shapes: it then loads, in "
                f"{counted(fixed.partition_count or 0, 'partition')} and with "
                f"{counted(len(fixed.cpu_nodes), 'node')} on the CPU."
            )
            remedy = freeze_remedy(model, evidence, advice)
        yield Observation(
            f"{provider_label(provider)} fails to create a session, although the CPU loads the "
            "model.",
            basis="measured",
            provider=provider,
            quote=failure.message,
            details=[caveat],
            remedy=remedy,
            cost=10,
        )
