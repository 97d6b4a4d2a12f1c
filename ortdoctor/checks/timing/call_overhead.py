"""Time that goes into calling the model, and not into computing it."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted, duration, listed_names, size

_SHORT_RUN_MS = 0.25
_SHORT_NODE_US = 5


@rule("call-overhead")
def call_overhead(evidence: Evidence) -> Iterator[Observation]:
    found = evidence.measurements
    for profile in found.profiles:
        run = next((run for run in evidence.runs if run.provider == profile.provider), None)
        if run is None or run.median_ms is None:
            continue
        label = provider_label(run.provider)
        calls = max(1, sum(cost.calls for cost in profile.operators))
        each_us = run.median_ms * 1000 / calls
        binding = found.best_trial("io-binding", run.provider)
        if run.provider != "cpu" and get_provider(run.provider).device and found.recurrent_state:
            state_bytes = sum(run.output_bytes.get(name, 0) for name in found.recurrent_state)
            won = binding if binding and binding.gain > 1 else None
            yield Observation(
                f"On {label}, each call copies {size(state_bytes)} of state to the host, and the "
                "next call copies it back.",
                basis="measured",
                severity="warning" if won and not run.software_device else None,
                provider=run.provider,
                tensors=list(found.recurrent_state),
                remedy=Remedy(
                    f"Keep {listed_names(found.recurrent_state)} on the device with IOBinding.",
                    config=binding.config if binding else None,
                    speedup=won.speedup if won else None,
                ),
            )
        elif run.provider == "cpu" and run.median_ms < _SHORT_RUN_MS and each_us < _SHORT_NODE_US:
            yield Observation(
                f"A run takes only {duration(run.median_ms)} for {counted(calls, 'node')}, so "
                "starting the call and each node weighs as much as the arithmetic.",
                basis="measured",
                provider="cpu",
                remedy=Remedy(
                    "Put more into each call, and reuse its buffers. A GPU will not help."
                ),
            )
