"""Predictions for one graph on one provider, under any release or change to the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ortdoctor.placement.crossings import Crossing, crossings
from ortdoctor.placement.layout import Reordering, reordering
from ortdoctor.placement.partition import Partition, TypedGraph, partition
from ortdoctor.placement.tables import Signature, Table
from ortdoctor.placement.widening import added_casts
from ortdoctor.providers.registry import get_provider

_HostUse = tuple[tuple[int, ...], tuple[int, ...]] | None


@dataclass(frozen=True)
class Outcome:
    partition: Partition
    crossings: list[Crossing]

    @cached_property
    def reordered(self) -> Reordering:
        return reordering(self.partition)

    def cpu_count(self, table: Table) -> int:
        placed = len(self.partition.declined) + len(self.partition.handed_back)
        added, merged = self.reordered
        return placed + len(added_casts(self.partition, table)) + len(added) - len(merged)

    def has_copies_of_unknown_size(self) -> bool:
        """Those of fallback nodes; the others are a few numbers each."""
        return any(
            node in self.partition.fallback and scope.value(tensor).byte_count is None
            for scope, tensor, _, node in self.crossings
        )

    def lacks_cpu_kernel(self, table: Table) -> bool:
        declined = {self.partition.typed.signatures[node] for node in self.partition.declined}
        return not all(map(table.cpu_runs, declined))


class Predictor:
    def __init__(
        self, typed: TypedGraph, provider: str, options: Mapping[str, str] | None = None
    ) -> None:
        self.typed, self.provider, self.options = typed, provider, options or {}
        self._layout_ops = get_provider(provider).changes_layout(self.options)
        self._outcomes: dict[tuple[_HostUse, ...], Outcome] = {}

    def outcome(
        self, table: Table, rewrite: Callable[[Signature], Signature] = lambda same: same
    ) -> Outcome:
        """`rewrite` asks what would happen to a changed model."""
        kernels = {s: table.kernel_or_expansion(rewrite(s)) for s in self.typed.distinct}
        # Most releases treat a given model alike, so its graph is walked only a few times.
        key = tuple((k.host_inputs, k.host_outputs) if k else None for k in kernels.values())
        if key not in self._outcomes:
            placed = partition(self.typed, self.provider, kernels, self._layout_ops)
            self._outcomes[key] = Outcome(placed, crossings(placed))
        return self._outcomes[key]
