"""A provider other than the CPU: its speed, its outputs, and a race against the CPU."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ortdoctor.comparing.metrics import OTHER_DEVICE, Outputs
from ortdoctor.comparing.race import RUNS_PER_RACE, race
from ortdoctor.comparing.reference import Comparison, Reference
from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import CannotCheck, Experiment, cost_s
from ortdoctor.experiments.timing import steady_run
from ortdoctor.model.randomness import is_random
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.progress import Budget
from ortdoctor.providers.provider import Provider
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.environment import ProviderStatus
from ortdoctor.schema.measurement import UNBOUNDED, Run, SessionConfig, Speedup
from ortdoctor.words import listed
from ortdoctor.workload.search import FIRST_RUN

_RACE_S = 2.0
_EMULATED = "The device is emulated, so these times do not stand for a GPU."


class DeviceRun(NamedTuple):
    run: Run
    outputs: Outputs | None = None


class Agreement(NamedTuple):
    comparison: Comparison
    note: str = ""


def time_on_device(bench: Bench, status: ProviderStatus) -> Experiment[DeviceRun]:
    return Experiment(
        f"Speed on {provider_label(status.provider)}",
        partial(_time_on_device, bench, status),
        provider=status.provider,
        needs_cold_start=True,  # Starting the device is part of what the first session costs.
    )


def _time_on_device(bench: Bench, status: ProviderStatus, budget: Budget) -> DeviceRun:
    workload, case, provider = bench.workload, bench.workload.cases[0], status.provider
    reviewed = provider in bench.options.reviewed_providers
    if get_provider(provider).builds_engines and not reviewed:
        raise CannotCheck(f"It can take minutes to start; ask for it with `--provider {provider}`.")
    variant = bench.variant(SessionConfig(provider), 0 if reviewed else budget.left)
    run, outputs = Run(provider, "failed", workload.shapes(case)), None
    try:
        with variant.open() as session:
            run = replace(run, load_ms=session.load_ms, active_providers=session.providers)
            if not run.fell_back:
                first = session.run(bench.feeds, stage=FIRST_RUN, with_values=True)
                run, outputs = steady_run(session, workload, case, first, budget), first.values
    except WorkerError as error:
        if error.failure.kind == "timeout" and not reviewed:
            reason = f"It took too long; ask for it with `--provider {provider}`."
            raise CannotCheck(reason) from error
        run = replace(run, failure=error.failure)
    if status.software_device:
        run = replace(run, software_device=True, note=_EMULATED)
    return DeviceRun(run, outputs)


def compare_with_cpu(
    bench: Bench, cpu: Run, provider: str, outputs: Outputs
) -> Experiment[Agreement]:
    def compare(_: Budget) -> Agreement:
        if is_random(bench.file.skeleton):
            raise CannotCheck("The model has random operators.")
        reference = Reference(bench.variant(), [bench.feeds])
        found = _decided(reference.compare([outputs], OTHER_DEVICE))
        if found.verdict == "different" and get_provider(provider).short_float:
            return _in_full_precision(bench, get_provider(provider), reference, found)
        return Agreement(found)

    subject = f"Outputs on {provider_label(provider)}"
    return Experiment(subject, compare, provider=provider, cost_s=cost_s(cpu, sessions=1, runs=2))


def _decided(found: Comparison | None) -> Comparison:
    if found is None:
        raise CannotCheck("No floating-point output keeps its shape.")
    if found.verdict == "inconclusive":
        raise CannotCheck("Rounding alone moves this model's outputs too far.")
    return found


def _in_full_precision(
    bench: Bench, provider: Provider, reference: Reference, rounded: Comparison
) -> Agreement:
    """Shorter products move some healthy models by a tenth, so a fault must show without them."""
    how_far = f"the outputs differ from the CPU's by {rounded.difference:.0%}"
    if (outputs := _exact_outputs(bench, provider)) is None:
        if rounded.difference > OTHER_DEVICE.widest:
            return Agreement(rounded)
        raise CannotCheck(f"It multiplies in {provider.short_float}, which may be why {how_far}.")
    exact = _decided(reference.compare([outputs], OTHER_DEVICE))
    if exact.verdict == "different":
        return Agreement(exact)
    options = listed([f"`{key}={value}`" for key, value in provider.exact_options])
    note = (
        f"With {provider.short_float}, which is the default, {how_far}. With {options} they agree."
    )
    return Agreement(exact, note)


def _exact_outputs(bench: Bench, provider: Provider) -> Outputs | None:
    """None if it has no such option, or this release refuses it."""
    config = SessionConfig(provider.id, dict(provider.exact_options))
    if config.provider_options:
        with suppress(OrtError), bench.variant(config).open() as session:
            return session.outputs(bench.feeds) if provider.id in session.providers else None
    return None


def race_with_cpu(bench: Bench, cpu: Run, device: Run) -> Experiment[Speedup]:
    def run(budget: Budget) -> Speedup:
        other = bench.variant(SessionConfig(device.provider))
        with bench.variant().open() as baseline, other.open() as candidate:
            return race(baseline, candidate, bench.feeds, budget.share(1, at_most=_RACE_S))

    return Experiment(
        f"Racing {provider_label(device.provider)} against the CPU",
        run,
        provider=device.provider,
        cost_s=sum(cost_s(side, sessions=1, runs=RUNS_PER_RACE / 2) for side in (cpu, device)),
        second_session_bytes=cpu.peak_memory_bytes or 0,
    )


def with_results(device: Run, cpu: Run, agreement: Agreement | None, speed: Speedup | None) -> Run:
    if agreement:
        outputs, note = agreement
        device = replace(device, note=f"{device.note} {note}".strip())
        difference, allowed = min(UNBOUNDED, outputs.difference), min(UNBOUNDED, outputs.allowed)
        device = replace(device, output_difference=difference, output_tolerance=allowed)
    device = replace(device, versus_cpu=speed)
    return replace(device, break_even_runs=break_even_runs(cpu, device))


def break_even_runs(cpu: Run, other: Run) -> int | None:
    """After how many runs the provider's total time, session included, drops below the CPU's."""
    if other.versus_cpu is None or other.versus_cpu.verdict != "faster":
        return None
    saved_ms = (cpu.median_ms or 0) * (1 - 1 / other.versus_cpu.ratio)
    start_ms = [(run.load_ms or 0) + (run.first_run_ms or 0) for run in (cpu, other)]
    return 1 + max(0, math.ceil((start_ms[1] - start_ms[0]) / saved_ms))
