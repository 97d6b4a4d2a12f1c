"""A placement without cures or costs, and whether it is exact.

It is exact only when the graph and the table come from the release under review.
"""

from collections.abc import Mapping, Sequence

from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.client import Worker
from ortdoctor.placement.optimized import OptimizedModel, listing_all_tensors
from ortdoctor.placement.outcomes import Outcome, Predictor
from ortdoctor.placement.reasons import explained
from ortdoctor.placement.restore import Original
from ortdoctor.placement.subgraphs import split_by_rules
from ortdoctor.placement.tables import Table, table_for
from ortdoctor.providers.provider import Provider
from ortdoctor.providers.registry import PREDICTED_PROVIDERS, get_provider, provider_label
from ortdoctor.releases import NEWEST_KNOWN, release_of, release_text
from ortdoctor.schema.placement import Placement


def predict(
    worker: Worker,
    source: Skeleton,
    providers: Sequence[str],
    ort_version: str,
    options: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, Placement]:
    """For those among PREDICTED_PROVIDERS. Raises WorkerError if the CPU cannot load the model."""
    if not (providers := [p for p in providers if p in PREDICTED_PROVIDERS]):
        return {}
    original = Original(to_graph(with_shapes(source.proto)))
    optimized = OptimizedModel(worker, prepared_for(providers, source), original)
    found = {}
    for provider in map(get_provider, providers):
        given = (options or {}).get(provider.id, {})
        if provider.rule_releases:
            split = split_by_rules(provider, optimized.shaped, release_of(ort_version), given)
            note = why_rules_approximate(provider, ort_version, optimized.ort_version)
            found[provider.id] = split.placement(ort_version, note)
        else:
            table = table_for(provider.id, ort_version)
            outcome = Predictor(optimized.typed_for(table), provider.id, given).outcome(table)
            note = why_approximate(table, ort_version, optimized.ort_version)
            found[provider.id] = as_placement(outcome, table, ort_version, note)
    return found


def prepared_for(providers: Sequence[str], source: Skeleton) -> Skeleton:
    """Rules read every shape, and kernel tables read none."""
    by_rules = any(get_provider(provider).rule_releases for provider in providers)
    return listing_all_tensors(source) if by_rules else source


def as_placement(outcome: Outcome, table: Table, ort_version: str, note: str) -> Placement:
    return Placement(
        ort_version=reported_version(table, ort_version),
        basis="predicted",
        exact=not note,
        memcpy_count=len(outcome.crossings),
        cpu_nodes=explained(outcome, table),
        node_count=len(outcome.partition.typed.signatures),
        note=note,
        merged=[node.name for node in outcome.reordered.merged],
    )


def reported_version(table: Table, ort_version: str) -> str:
    return table.version if _past_last_release(table) else ort_version


def why_approximate(table: Table, ort_version: str, graph_version: str) -> str:
    """Empty when it is exact."""
    if table.release == table.reviewed == release_of(graph_version):
        return ""
    label, flag = provider_label(table.provider), f"`--ort {release_text(table.release)}`"
    if _past_last_release(table):
        return (
            f"The newest ORT with {label} is {table.version}, and this graph was optimized by "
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


def _past_last_release(table: Table) -> bool:
    last = get_provider(table.provider).last_release
    return last is not None and table.reviewed > last


def why_rules_approximate(provider: Provider, ort_version: str, graph_version: str | None) -> str:
    """Empty when it is exact. `graph_version` is None if no runtime optimized the graph."""
    release = release_of(ort_version)
    nearest = min(max(release, provider.rule_releases[0]), NEWEST_KNOWN)
    if graph_version is None:
        return (
            "This is predicted from the file's own graph and shapes, without ORT's optimizations."
        )
    if nearest != release:
        return f"This uses the rules of {provider.label} in ORT {release_text(nearest)}."
    if release != release_of(graph_version):
        flag = f"`--ort {release_text(release)}`"
        return f"This graph was optimized by ORT {graph_version}. {flag} makes it exact."
    return ""
