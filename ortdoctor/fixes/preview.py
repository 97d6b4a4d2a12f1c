"""Tries the default rewrites in what is left of a `check` run, if that can be enough."""

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.race import RUNS_PER_RACE
from ortdoctor.runtime.client import WorkerError

_SUBJECT = "Trying the fixes"
_TOO_SLOW = "It did not fit in the time; run `ortdoctor fix`, which takes longer."

_IMPORT_S = 1.5
_SECONDS_PER_NODE = 0.0004
_FEWEST_SESSIONS = 5
_FEWEST_RUNS = RUNS_PER_RACE + 6


def shortest_preview_s(bench: Bench) -> float:
    editing_s = _IMPORT_S + bench.workload.model.facts.node_count * _SECONDS_PER_NODE
    return editing_s + bench.cost_s("cpu", sessions=_FEWEST_SESSIONS, runs=_FEWEST_RUNS)


def preview_fixes(bench: Bench, command: list[str]) -> None:
    """Set `evidence.fix`, or say why not, and write nothing. The baseline must have run.

    `command` is the `ortdoctor fix` command that would write the result.
    """
    if not bench.holds_two_sessions(_SUBJECT):
        return
    if shortest_preview_s(bench) > bench.budget.left:
        bench.skip(_SUBJECT, _TOO_SLOW)
        return
    bench.progress.step(_SUBJECT)

    from ortdoctor.fixes.timed_search import search_in_time  # Slow to import.

    with bench.attempt(_SUBJECT):
        try:
            bench.evidence.fix, answered = search_in_time(bench, command)
        except WorkerError:
            raise
        except Exception:  # The rest of the report must not be lost.
            bench.skip(_SUBJECT, "The model could not be edited; `ortdoctor fix` says why.")
            return
        if not answered:
            bench.skip(_SUBJECT, _TOO_SLOW)
