"""A prediction is exact only when the graph and the table come from the release under review."""

from ortdoctor.placement.tables import Table
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.releases import LAST_DIRECTML, release_of, release_text


def reported_version(table: Table, ort_version: str) -> str:
    return table.version if _past_last_directml(table) else ort_version


def why_approximate(table: Table, ort_version: str, graph_version: str) -> str:
    """Empty when it is exact."""
    if table.release == table.reviewed == release_of(graph_version):
        return ""
    label, flag = provider_label(table.provider), f"`--ort {release_text(table.release)}`"
    if _past_last_directml(table):
        return (
            f"The newest ORT with DirectML is {table.version}, and this graph was optimized by "
            f"{graph_version}. {flag} makes it exact."
        )
    if table.release == table.reviewed:
        return f"This graph was optimized by ORT {graph_version}. {flag} makes it exact."
    return (
        f"There is no {label} table for ORT {ort_version}, so this uses that of {table.version}. "
        f"{flag} is exact for that release."
    )


def why_unoptimized(table: Table, *, loads: bool) -> str:
    start = "This is predicted from the file's own graph, without ORT's optimizations, because"
    if not loads:
        return f"{start} the CPU provider cannot load the model."
    if table.reviewed < table.release:
        return (
            f"{start} ORT {release_text(table.reviewed)} is too old to run here. It uses the "
            f"kernels of {table.version}, within the older release's opsets."
        )
    return f"{start} no runtime optimized it. `--ort {release_text(table.release)}` makes it exact."


def _past_last_directml(table: Table) -> bool:
    return table.provider == "directml" and table.reviewed > LAST_DIRECTML
