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
    limit = f", within the opsets of {ort_version}" if table.reviewed < table.release else ""
    return (
        f"There is no {label} table for ORT {ort_version}, so this uses that of {table.version}"
        f"{limit}. {flag} is exact for that release."
    )


def _past_last_directml(table: Table) -> bool:
    return table.provider == "directml" and table.reviewed > LAST_DIRECTML
