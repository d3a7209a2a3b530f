"""Making do with fewer nodes than were chosen.

Nodes are chosen for one batch after another, so early batches fill nodes that later ones would have had to
spread over. Once all the nodes are known, the pods are packed afresh on fewer and fewer of them.
"""

from collections.abc import Callable, Mapping

from nodetide.planning.scale_up.offers import Offer
from nodetide.planning.scale_up.ordering import has_rules_between_pods, wide_keys
from nodetide.planning.scale_up.packing import Packing

Order = dict[Offer, int]
"""How many nodes to add to each group."""

# In nodes filled, so that a decision stays quick. Without rules between pods little is to gain.
_WORK = 3_000
_WORK_WITH_RULES = 20_000


def attempts_worth_making(packing: Packing, old_nodes: int) -> int:
    batches, cart = packing.left, packing.cart
    if any(has_rules_between_pods(batch.pod.shape) for batch in batches):
        worth, work = bool(cart.rows or (packing.seated and packing.unseated())), _WORK_WITH_RULES
    else:
        # Between nodes of different sizes, the expander's choice stands.
        sizes = {tuple(offer.cost.items()) for offer in cart.rows}
        worth, work = len(batches) > 1 and len(sizes) == 1, _WORK
    effort = sum(10 + old_nodes // 200 + len(seats) for _, seats in packing.seated) + len(batches)
    attempts = work // max(effort, 1) if worth else 0
    return attempts if attempts > len(cart.rows) else 0  # Too few to try each group once gain nothing.


class Thrift:
    def __init__(
        self, first: Packing, order: Order, attempt: Callable[[Order], Packing], attempts: int
    ) -> None:
        """`attempt` packs the pods with these new nodes, and leaves the cluster as it found it."""
        self.best = first
        self._order = order
        self._attempt = attempt
        self._attempts = attempts
        self._zone_keys = _zone_keys(first)

    def seat_more(self) -> None:
        if unseated := self.best.unseated():
            first = self.best
            if self._adopt(self._order) and self.best.unseated() == unseated:
                self.best = first

    def trim(self, least: Mapping[str, int], rank: Callable[[str], float]) -> None:
        """The least favoured and largest groups give way first. A zone that pods spread to keeps a node."""
        floor = {
            offer: max(least.get(offer.id, 0), offer in self._zone_keys and not offer.health.group.target)
            for offer in self._order
        }
        steps = dict.fromkeys(self._order, 1)
        while spare := [offer for offer, step in steps.items() if step and self._order[offer] > floor[offer]]:
            offer = max(spare, key=lambda each: (rank(each.id), self._size(each), each.id))
            step = min(steps[offer], self._order[offer] - floor[offer])
            fewer = self._order | {offer: self._order[offer] - step}
            steps[offer] = step * 2 if self._adopt(fewer) else step // 2

    def widen(self, idle: list[Offer], least: Mapping[str, int], rank: Callable[[str], float]) -> None:
        """Share the same number of nodes with the zones still at zero, though no single app needed them."""
        for donor, keys in self._zone_keys.items():
            alike = [
                offer
                for offer in (*self._order, *idle)
                if (offer.cost, offer.template.node.taints) == (donor.cost, donor.template.node.taints)
                and rank(offer.id) == rank(donor.id)
                and not (offer.health.group.target or least.get(offer.id) or None in offer.place(keys))
            ]
            zones = list({offer.place(keys): offer for offer in reversed(alike)}.values())[::-1]
            nodes = [self._order.get(offer, 0) for offer in zones]
            if 0 in nodes and max(nodes) > 1:
                each, extra = divmod(sum(nodes), len(zones))
                self._adopt(self._order | {offer: each + (n < extra) for n, offer in enumerate(zones)})

    def _size(self, offer: Offer) -> int:
        return offer.health.group.target + self._order[offer]

    def _adopt(self, order: Order) -> bool:
        """If no want loses a seat by it."""
        if not self._attempts:
            return False
        self._attempts -= 1
        packing = self._attempt(order)
        if adopted := packing.unseated() <= self.best.unseated():
            packing.deferred = self.best.deferred
            self.best, self._order = packing, order
        return adopted


def _zone_keys(packing: Packing) -> dict[Offer, set[str]]:
    """For the groups whose new nodes got pods that spread beyond hosts: the topologies of those spreads."""
    offer_of = {row: offer for offer, rows in packing.cart.rows.items() for row in rows}
    found: dict[Offer, set[str]] = {}
    for batch, seats in packing.seated:
        if batch.pod.shape.spread and (keys := wide_keys(batch.pod.shape)):
            for row in filter(offer_of.__contains__, seats):
                found.setdefault(offer_of[row], set()).update(keys)
    return found
