"""One attempt at finding a seat for every pod."""

from collections.abc import Callable, Sequence

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import fill
from nodetide.planning.scale_up.offers import Cart
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.scale_up.shopping import Seated, Shopping

Hints = dict[int, dict[str, int]]
"""By batch: the nodes that its pods were planned to go on, and how many on each."""


class Packing:
    def __init__(self, cluster: Cluster, cart: Cart, old_rows: list[int], batches: Sequence[Batch]) -> None:
        """`old_rows` are the existing and arriving nodes, in order of preference."""
        self.cart = cart
        self.left = {batch: batch.count for batch in batches}
        self.seated: Seated = []
        self.deferred: set[Batch] = set()
        self.bought = False
        self._cluster = cluster
        self._old_rows = old_rows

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
        for batch in batches:
            hinted = {row_of[name]: pods for name, pods in hints.get(batch.key, {}).items() if name in row_of}
            if hinted:
                self._fill(batch, as_rows(list(hinted)), as_rows(list(hinted.values())))
            self._fill(batch, rows)
        for batch in batches:
            if batch.leader:
                self._fill(batch, rows)

    def _fill(self, batch: Batch, rows: Rows, caps: Ints | None = None) -> None:
        if seats := fill(self._cluster, batch.pod, self.left[batch], rows, caps=caps):
            self.left[batch] -= sum(seats.values())
            self.seated.append((batch, seats))

    def _buy(self, shopping: Shopping, left: dict[Batch, int]) -> None:
        before = len(self._cluster.columns)
        self.seated += shopping.buy_for(left, as_rows(self._old_rows))
        self.left |= left
        self.deferred |= shopping.deferred
        self.bought |= len(self._cluster.columns) > before
