"""The bin-packer: first fit, batch by batch, on given nodes and then on those of a supply."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import PodsByRow, fill
from nodetide.fit.shortlist import Shortlist
from nodetide.planning.scale_up.ordering import MANY_BATCHES, Batch
from nodetide.planning.scale_up.supply import GroupSupply

_MOST_PASSES = 20


class BinPacker:
    """It places pods in the cluster, so use it inside a trial."""

    def __init__(self, cluster: Cluster, left: Mapping[Batch, int], *, level: bool = False) -> None:
        """With `level`, pods that spread or keep apart favour the roomiest domains."""
        self.left = dict(left)
        self.placed: list[tuple[Batch, PodsByRow]] = []
        self._cluster = cluster
        self._level = level
        self._shortlists: tuple[Shortlist, ...] = ()
        """There are two, as pods that depend on others may be offered other rows than the rest."""

    def pack(
        self,
        batches: Sequence[Batch],
        rows: Rows,
        *,
        hints: Mapping[Batch, PodsByRow] | None = None,
        supply: GroupSupply | None = None,
    ) -> None:
        """`rows` come in order of preference. With a supply, they are known to have no room left as it is."""
        first_new = len(self._cluster.columns)
        self._shortlists = Shortlist(self._cluster), Shortlist(self._cluster)
        for _, run in groupby(batches, lambda batch: batch.pod.shape.priority):
            peers = list(run)
            # Pods first return to where they were planned before, so that the same nodes suffice again.
            for batch in self._passes(peers) if hints else ():
                if hints and (hint := hints.get(batch)) and self.left[batch] == batch.count:
                    self._fill(batch, as_rows(list(hint)), caps=as_rows(list(hint.values())))
            for batch in peers:
                self._place(batch, rows, supply, first_new)
        for batch in self._passes([each for each in batches if each.depends_on_others and self.placed]):
            self._place(batch, rows, supply, first_new)

    def adopt(self, other: "BinPacker") -> None:
        """Takes over what another packer has placed of the same batches."""
        self.left |= other.left
        self.placed += other.placed

    def _passes(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        """Yields each batch with pods left, and again those that depend on others while any pod is placed."""
        for _ in range(_MOST_PASSES):
            before = len(self.placed)
            yield from (batch for batch in batches if self.left[batch])
            batches = [batch for batch in batches if batch.depends_on_others]
            if len(self.placed) == before:
                return

    def _place(self, batch: Batch, rows: Rows, supply: GroupSupply | None, first_new: int) -> None:
        if not self.left[batch]:
            return
        cluster = self._cluster
        if supply:
            new = np.arange(first_new, len(cluster.columns), dtype=np.int64)
            rows = np.concatenate((rows, new)) if batch.depends_on_others else new
        is_one_of_many = self.left[batch] == 1 and len(self.left) >= MANY_BATCHES and not batch.co_located
        if is_one_of_many and self._shortlists[0].applies_to(batch.pod):
            self._place_one(batch, rows, supply)
            return
        if batch.co_located and (
            supply is None
            or all(cluster.has_room(pod, supply.groups[0].template_row) for pod, _ in batch.co_located)
        ):
            self._fill(batch, self._with_room_for_co_located(batch, rows), supply=supply)
        self._fill(batch, rows, supply=supply)

    def _place_one(self, batch: Batch, rows: Rows, supply: GroupSupply | None) -> None:
        """Does what `_fill` would, but asks the rules only about rows with room, if at all."""
        rows = self._shortlists[batch.depends_on_others].with_room(batch.pod, rows)
        cluster, pod = self._cluster, batch.pod
        if len(rows) and (
            cluster.needs_only_room(pod) or (not self._level and cluster.surely_takes(pod, int(rows[0])))
        ):
            cluster.place(pod, row := int(rows[0]))
            self.left[batch] = 0
            self.placed.append((batch, {row: 1}))
        else:
            self._fill(batch, rows, supply=supply)

    def _fill(
        self, batch: Batch, rows: Rows, *, caps: Ints | None = None, supply: GroupSupply | None = None
    ) -> None:
        count = self.left[batch]
        if supply:
            supply.prepare(batch)
        if placed := fill(self._cluster, batch.pod, count, rows, caps=caps, supply=supply, level=self._level):
            self.left[batch] -= sum(placed.values())
            self.placed.append((batch, placed))

    def _with_room_for_co_located(self, batch: Batch, rows: Rows) -> Rows:
        """Returns the rows where a pod would leave enough for its share of those that must join it."""
        cluster, needs = self._cluster, dict[int, int]()
        for pod, count in ((batch.pod, batch.count), *batch.co_located):
            for index, amount in cluster.footprints[pod.shape].needs:
                needs[index] = needs.get(index, 0) + amount * count
        for index, amount in needs.items():
            rows = rows[cluster.columns.free[index, rows] >= -(-amount // batch.count)]
        return rows
