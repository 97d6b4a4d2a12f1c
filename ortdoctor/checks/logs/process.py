"""Logged faults of the process, and the messages that need no action or that we do not know."""

from collections.abc import Iterator

from ortdoctor.checks.logs.logged import explains, logged
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.words import counted

_MOST_UNKNOWN_ERRORS = 3


@explains("out-of-memory", "out-of-memory")
def out_of_memory(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        "ORT could not get the memory that it asked for.",
        nodes=message.names,
        remedy=Remedy(
            "Use a smaller batch or input. If memory climbs from run to run, use fewer distinct "
            "shapes, and on CUDA set `arena_extend_strategy` to `kSameAsRequested`."
        ),
    )


@explains("affinity", "thread-settings")
def affinity(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "ORT sized its thread pool for the whole machine, and failed to pin threads to cores "
        "that this process may not use. The extra threads compete for the cores that it has.",
        severity="warning",
        provider="cpu",
        remedy=Remedy(
            "Set `intra_op_num_threads` to the number of cores that the process may use."
        ),
        cost=2,
    )


@explains("memory-pattern", "harmless-warning")
def memory_pattern(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "DirectML does not use memory patterns, so ORT turned them off. That slows nothing.",
        provider="directml",
        remedy=Remedy("To silence it, turn the memory pattern off in the session's options."),
    )


@rule("harmless-warning")
def some_nodes_on_cpu(evidence: Evidence) -> Iterator[Observation]:
    """Where the log says more, the rules on placement have the word."""
    for message in [] if evidence.placement else logged(evidence, "some-on-cpu"):
        yield Observation(
            "Some nodes stayed on the CPU. ORT says so for most models with a free dimension, "
            "as it keeps shape arithmetic there on purpose. This log does not say which nodes.",
            basis="measured",
            quote=message.text,
            remedy=Remedy("Log at severity 0, or run `ortdoctor MODEL --static`, to see which."),
        )


@rule("logged-error")
def unknown_errors(evidence: Evidence) -> Iterator[Observation]:
    errors = {m.text: m for log in evidence.logs for m in log.messages if m.kind == "unknown"}
    for message in list(errors.values())[:_MOST_UNKNOWN_ERRORS]:
        times = f", {counted(message.count, 'time')}" if message.count > 1 else ""
        yield Observation(
            f"ORT reported an error that ortdoctor has no explanation for{times}.",
            basis="measured",
            quote=message.text,
            nodes=message.names,
            remedy=Remedy(
                "Run `ortdoctor MODEL` with the same `--shape`, to see if it fails there."
            ),
        )
