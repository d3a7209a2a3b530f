"""One attempt at finding a seat for every pod."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import fill
from nodetide.planning.scale_up.offers import Cart
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.scale_up.seating import Seated, passes, with_room_for_escort
from nodetide.planning.scale_up.shopping import Shopping

Hints = dict[int, dict[str, int]]
"""By batch: the nodes that its pods were planned to go on, and how many on each."""


class Packing:
    def __init__(
        self,
        cluster: Cluster,
        cart: Cart,
        old_rows: list[int],
        batches: Sequence[Batch],
        *,
        level: bool = False,
    ) -> None:
        """`old_rows` are the existing and arriving nodes, in order of preference."""
        self.cart = cart
        self.left = {batch: batch.count for batch in batches}
        self.seated: Seated = []
        self.deferred: set[Batch] = set()
        self.bought = False
        self._cluster = cluster
        self._old_rows = old_rows
        self._level = level

    def pack(self, hints: Hints, shop: Callable[[Cart], Shopping] | None, *, by_priority: bool) -> None:
        """Real pods get both room and new nodes before any other origin gets either.

        So does each priority before the next, if `by_priority`. That packs less tightly.
        """
        tiers: dict[tuple[int, int], list[Batch]] = {}
        for batch in self.left:
            priority = (batch.leader or batch.want).demand.sample.shape.priority if by_priority else 0
            tiers.setdefault((batch.want.demand.origin.value, -priority), []).append(batch)
        for _, batches in sorted(tiers.items()):
            self._seat(batches, hints)
            if shop and (left := {batch: self.left[batch] for batch in batches if self.left[batch]}):
                self._buy(shop(self.cart), left)

    def unseated(self) -> Counter[int]:
        """By want, for those that may have nodes added."""
        found: Counter[int] = Counter()
        for batch, count in self.left.items():
            if count and not batch.want.barred:
                found[batch.want.key] += count
        return found

    def replay(self) -> None:
        """Bring back its nodes and pods, on the same rows, after the cluster was rolled back."""
        self.cart.reopen()
        for batch, seats in self.seated:
            for row, pods in seats.items():
                self._cluster.place(batch.pod, row, pods)

    def as_hints(self, names: Sequence[str]) -> Hints:
        hints: Hints = {}
        for batch, seats in self.seated:
            hint = hints.setdefault(batch.key, {})
            for row, pods in seats.items():
                hint[names[row]] = hint.get(names[row], 0) + pods
        return hints

    def _seat(self, batches: list[Batch], hints: Hints) -> None:
        """Pods first return to where they were planned before, so that the same nodes suffice again."""
        numbers = self._old_rows + self.cart.all_rows()
        rows, names = as_rows(numbers), self._cluster.columns.names
        row_of = {names[row]: row for row in numbers} if hints else {}
        for _, run in groupby(batches, lambda batch: batch.pod.shape.priority):
            peers = list(run)
            for batch in passes(peers, self.left) if hints else ():
                if hinted := self._still_hinted(batch, hints, row_of):
                    self._fill(batch, as_rows(list(hinted)), as_rows(list(hinted.values())))
            for batch in peers:
                if batch.escort:
                    self._fill(batch, with_room_for_escort(self._cluster, batch, rows))
                self._fill(batch, rows)
        for batch in passes([batch for batch in batches if batch.depends_on_others], self.left):
            self._fill(batch, rows)

    def _still_hinted(self, batch: Batch, hints: Hints, row_of: dict[str, int]) -> dict[int, int]:
        """Nothing once the batch has used its hint."""
        hint = hints.get(batch.key, {}) if self.left[batch] == batch.count else {}
        return {row_of[name]: pods for name, pods in hint.items() if name in row_of}

    def _fill(self, batch: Batch, rows: Rows, caps: Ints | None = None) -> None:
        if seats := fill(self._cluster, batch.pod, self.left[batch], rows, caps=caps, level=self._level):
            self.left[batch] -= sum(seats.values())
            self.seated.append((batch, seats))

    def _buy(self, shopping: Shopping, left: dict[Batch, int]) -> None:
        before = len(self._cluster.columns)
        self.seated += shopping.buy_for(left, as_rows(self._old_rows))
        self.left |= left
        self.deferred |= shopping.deferred
        self.bought |= len(self._cluster.columns) > before
