"""Session options whose defaults do not suit this model or machine."""

from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, model_rule, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.model import Model
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.words import counted, size

_WORTHWHILE_GAIN = 1.15
_NOTABLE_BYTES = 32_000_000


@model_rule("thread-settings")
def thread_settings(_: Model, evidence: Evidence) -> Iterator[Observation]:
    found, machine = evidence.measurements, evidence.environment
    trials = [found.best_trial("threads"), found.best_trial("spinning")]
    best = max(filter(None, trials), key=lambda trial: trial.gain, default=None)
    won = best if best and best.gain >= _WORTHWHILE_GAIN and not found.disturbed else None
    if machine and machine.usable_cores < machine.physical_cores:
        usable = max(1, int(machine.usable_cores))
        yield Observation(
            f"ONNX Runtime starts a thread for each of {machine.physical_cores} cores, but this "
            f"process may use only {machine.usable_cores:g}.",
            basis="measured" if won else "static",
            severity="warning" if won else None,
            provider="cpu",
            remedy=Remedy(
                f"Use {won.title.lower() if won else counted(usable, 'thread')}.",
                config=won.config if won else SessionConfig(threads=usable),
                speedup=won.speedup if won else None,
            ),
        )
    elif won:
        yield Observation(
            f"With {won.title.lower()}, this model runs {won.gain:.2f}x faster on this machine.",
            basis="measured",
            provider="cpu",
            remedy=Remedy(f"Use {won.title.lower()}.", config=won.config, speedup=won.speedup),
        )


@rule("faster-option")
def faster_option(evidence: Evidence) -> Iterator[Observation]:
    """Options that no rule of their own reports."""
    found = evidence.measurements
    for trial in found.trials:
        own_rule = trial.option in ("threads", "spinning", "fixed-shapes") or trial.config.state
        if trial.config == found.best_config and trial.gain >= _WORTHWHILE_GAIN and not own_rule:
            yield Observation(
                f"On {provider_label(trial.config.provider)}, one session option makes this model "
                f"{trial.gain:.2f}x faster: {trial.title}.",
                basis="measured",
                provider=trial.config.provider,
                remedy=Remedy("Set it up like this.", config=trial.config, speedup=trial.speedup),
            )
            return


@rule("arena-growth")
def arena_growth(evidence: Evidence) -> Iterator[Observation]:
    if not (arena := evidence.measurements.arena):
        return
    kept, without = arena.retained_bytes, arena.retained_without_arena_bytes
    if kept >= max(2 * without, without + _NOTABLE_BYTES):
        yield Observation(
            f"After one run on the largest input, the session keeps {size(kept)} more memory for "
            f"good. Without its arena, it keeps {size(without)}.",
            basis="measured",
            provider="cpu",
            remedy=Remedy(
                "Turn the arena off, or give the large runs the run option "
                "`memory.enable_memory_arena_shrinkage=cpu:0`.",
                config=SessionConfig(arena=False),
            ),
        )
