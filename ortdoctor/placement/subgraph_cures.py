"""Changes that would join a model's partitions, each checked by predicting again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ortdoctor.model.graph import Graph
from ortdoctor.model.respellings import rewrite_of, with_respellings
from ortdoctor.placement.cures import is_heavy
from ortdoctor.placement.subgraphs import Split, split_by_rules
from ortdoctor.releases import Release, release_text
from ortdoctor.schema.placement import Cure, CureKind


def is_better(after: Split, now: Split) -> bool:
    """More partitions pay off only where the heavy arithmetic leaves the CPU."""
    (cpu, count), (cpu_now, count_now) = ((len(s.on_cpu), len(s.partitions)) for s in (after, now))
    heavy, heavy_now = (sum(is_heavy(node.op_type) for node in s.on_cpu) for s in (after, now))
    if not count or heavy > heavy_now:
        return False
    return count < count_now or (cpu < cpu_now and (count <= (count_now or 1) or heavy < heavy_now))


def cure_of(
    kind: CureKind, target: str, now: Split, after: Split, options: Mapping[str, str] | None = None
) -> Cure:
    left = {node.name for node in after.on_cpu}
    cured = [node.name for node in now.on_cpu if node.name not in left]
    return Cure(kind, target, len(left), 0, cured, len(after.partitions), dict(options or {}))


@dataclass(frozen=True)
class RuleCures:
    """For a provider that is predicted by rules."""

    now: Split
    release: Release
    options: Mapping[str, str]
    fixed_graph: Callable[[], Graph | None]

    def all(self) -> Iterator[Cure]:
        """One that makes two changes is listed only if it beats each of them alone."""
        if not self.now.on_cpu:
            return
        yield from self._newer_release()
        fixed, rivals = self.fixed_graph(), [self.now]
        for change in [{}, *self.now.provider.other_options(self.options)]:
            plain = self._split(self.now.graph, change) if change else self.now
            tries: list[tuple[CureKind, str, Split]] = [("option", "", plain)]
            tries.append(("rewrite", *self._respelt(plain, change)))
            if fixed:  # `fix --freeze` makes the rewrites too.
                tries.append(("fixed-shape", *self._respelt(self._split(fixed, change), change)))
            own, kept = [self.now], []
            for (kind, target, after), rival in zip(tries, rivals * len(tries), strict=False):
                if all(is_better(after, other) for other in (*own, rival)):
                    own.append(after)
                    yield cure_of(kind, target, self.now, after, change)
                kept.append(own[-1])
            rivals = rivals if change else kept

    def _split(self, graph: Graph, change: Mapping[str, str]) -> Split:
        return split_by_rules(self.now.provider, graph, self.release, {**self.options, **change})

    def _respelt(self, split: Split, change: Mapping[str, str]) -> tuple[str, Split]:
        """The ids of the rewrites that help, and the result."""
        nodes = [node for node in split.declined if rewrite_of(node.op_type)]
        kept = []
        for rewrite in dict.fromkeys(rewrite_of(node.op_type) for node in nodes):
            own = [node for node in nodes if rewrite_of(node.op_type) == rewrite]
            graph = with_respellings(split.graph, own)
            if graph and rewrite and is_better(after := self._split(graph, change), split):
                kept.append(rewrite)
                split = after
        return ",".join(kept), split

    def _newer_release(self) -> Iterator[Cure]:
        """The oldest of the best."""
        best, provider = (self.release, self.now), self.now.provider
        for release in (one for one in provider.rule_releases[1:] if one > self.release):
            after = split_by_rules(provider, self.now.graph, release, self.options)
            best = (release, after) if is_better(after, best[1]) else best
        if is_better(best[1], self.now):
            yield cure_of("release", release_text(best[0]), self.now, best[1])
