"""How a way of serving is put into words."""

from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.report import Report
from ortdoctor.schema.throughput import ServingPoint
from ortdoctor.words import counted, duration, rate


def set_up_text(point: ServingPoint) -> str:
    threads, callers = counted(point.threads, "thread"), counted(point.concurrency, "caller")
    return f"batch {point.batch:,}, {threads}, {callers}"


def of_throughput(report: Report) -> str:
    """The verdict's opening, if a set-up was chosen."""
    if not (report.throughput and (best := report.throughput.best)):
        return ""
    provider = report.throughput.provider
    where = "this CPU" if provider == "cpu" else provider_label(provider)
    if report.throughput.software_device:
        where += " (an emulated device)"
    elif report.measurements.disturbed:
        where += " (on a busy machine)"
    return (
        f"It serves {rate(best.items_per_s)} items a second on {where}, at a p95 of "
        f"{duration(best.p95_ms)}."
    )
