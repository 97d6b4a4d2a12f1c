"""Judges the outputs against those of the source framework."""

from ortdoctor.comparing.reference import Reference
from ortdoctor.comparing.rounding import beyond_rounding
from ortdoctor.experiments.experiment import CannotCheck, Experiment
from ortdoctor.experiments.outputs.sweep import Sweep
from ortdoctor.model.randomness import is_random
from ortdoctor.progress import Budget
from ortdoctor.schema.outputs import ExpectedOutputs


def judge_expected(sweep: Sweep) -> Experiment[ExpectedOutputs] | None:
    if (probe := sweep.furthest) is None:
        return None

    def run(_: Budget) -> ExpectedOutputs:
        errors = sweep.expected.errors
        reference = Reference(probe.variant, [probe.feeds], [probe.outputs])
        if is_random(probe.variant.model):
            if max(error.of_worst_part for error in errors) > probe.rounding.allowed:
                raise CannotCheck("The model has random operators, so it cannot meet `--expected`.")
            return ExpectedOutputs(errors, probe.rounding.label, None)
        mismatch = beyond_rounding(errors, reference, probe.rounding)
        return ExpectedOutputs(errors, probe.rounding.label, mismatch)

    return probe.experiment("the expected outputs", run, sessions=0, runs=0)
