"""Adding nodes for the pods that existing and arriving nodes cannot take.

It goes in rounds. Each group that could help is tried out, the expander picks one, its nodes and pods
join the cluster, and the next round deals with the pods that are left. An estimate is kept for as long
as no round touches its pods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nodetide.fit.arrays import PLENTY, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import Seats, fill
from nodetide.model.node import HOSTNAME
from nodetide.model.pod import PodShape
from nodetide.model.quantity import CPU, MEMORY
from nodetide.planning.scale_up.expanders import Expander, Option
from nodetide.planning.scale_up.offers import Cart, Fleet, Offer, standing_obstacle
from nodetide.planning.scale_up.ordering import Batch

Seated = list[tuple[Batch, Seats]]
"""In the order of placing."""

_Core = tuple[Offer, ...]


@dataclass(frozen=True, slots=True)
class _Estimate:
    option: Option
    core: _Core
    across_zones: bool
    considered: set[Batch]
    strands_followers: bool


class Shopping:
    def __init__(
        self,
        cluster: Cluster,
        cart: Cart,
        offers: Sequence[Offer],
        similar: Mapping[str, list[str]],
        expander: Expander,
        most_nodes: int,
    ) -> None:
        self.deferred: set[Batch] = set()
        """Left for the next decision, because one option may add only `most_nodes`."""
        self._cluster = cluster
        self._cart = cart
        self._offers = {offer.id: offer for offer in offers if not standing_obstacle(offer.health)}
        self._similar = similar
        self._expander = expander
        self._most_nodes = most_nodes or PLENTY
        self._left: dict[Batch, int] = {}
        self._suitable: dict[Batch, set[Offer]] = {}
        self._estimates: dict[_Core, _Estimate | None] = {}
        self._old_rows: Rows = as_rows([])

    def buy_for(self, left: dict[Batch, int], old_rows: Rows) -> Seated:
        """`left` is in packing order, and is counted down. `old_rows` were there before any purchase."""
        self._left, self._old_rows = left, old_rows
        offers = list(self._offers.values())
        self._suitable = {batch: self._suiting(batch, offers) for batch in left if not batch.want.barred}
        seated: Seated = []
        while estimate := self._best():
            seated += self._commit(estimate)
        return seated

    def _suiting(self, batch: Batch, offers: list[Offer]) -> set[Offer]:
        """The groups whose node takes the pod now, or may once other pods are placed."""
        sketches = as_rows([offer.sketch for offer in offers])
        if batch.leader:
            possible = self._cluster.admitting(batch.pod, sketches)
        else:
            possible = self._cluster.check(batch.pod, sketches).room > 0
        return {offers[index] for index in possible.nonzero()[0].tolist()}

    def _best(self) -> _Estimate | None:
        leads = [offer for offer in self._offers.values() if self._cart.can_add(offer)]
        open_ids = {offer.id for offer in leads}
        wanted = set[Offer]().union(*self._suitable.values())
        estimates: dict[_Core, _Estimate] = {}
        for lead in sorted(
            wanted.intersection(leads), key=lambda offer: (self._expander.rank(offer.id), offer.id)
        ):
            core = tuple(self._offers[each] for each in self._similar[lead.id] if each in open_ids)
            if core not in self._estimates:
                self._estimates[core] = self._estimate(lead, core)
            if estimate := self._estimates[core]:
                estimates[core] = estimate
        choices = [each for each in estimates.values() if not each.strands_followers] or list(
            estimates.values()
        )
        by_option = {estimate.option: estimate for estimate in choices}
        return by_option[self._expander.choose(list(by_option))] if by_option else None

    def _estimate(self, lead: Offer, core: _Core) -> _Estimate | None:
        wide, stuck = self._try(lead, core, across_zones=True)
        if not stuck:
            return wide
        # A first node in a new zone makes that zone count, which can strand pods if it gets no more.
        narrow, _ = self._try(lead, core, across_zones=False)
        return narrow if narrow and (wide is None or narrow.option.pods > wide.option.pods) else wide

    def _try(self, lead: Offer, core: _Core, *, across_zones: bool) -> tuple[_Estimate | None, bool]:
        """Also tells whether pods were left over although groups beyond the core grew."""
        size = self._cart.size_of(lead)
        with self._cart.trial():
            fleet, left, seated = self._pack(core, across_zones)
            strands = self._strands_followers(seated)
        if not seated:
            return None, False
        pods = sum(sum(seats.values()) for _, seats in seated)
        option = Option(lead.id, size, len(fleet.opened), pods, _waste(fleet, seated))
        stuck = not fleet.cut_short and any(left.values()) and not set(fleet.opened.values()) <= set(core)
        return _Estimate(option, core, across_zones, set(left), strands), stuck

    def _strands_followers(self, seated: Seated) -> bool:
        """Whether leaders went where no group can bring their followers."""
        served = {batch.want.key for batch, _ in seated}
        return any(
            not self._cluster.check(batch.pod, as_rows([offer.sketch for offer in offers])).room.any()
            for batch, offers in self._suitable.items()
            if batch.leader and batch.leader.key in served and batch.want.key not in served
        )

    def _pack(self, core: _Core, across_zones: bool) -> tuple[Fleet, dict[Batch, int], Seated]:
        fleet = Fleet(self._cart, core, self._most_nodes)
        left = {
            batch: self._left[batch]
            for batch, offers in self._suitable.items()
            if not offers.isdisjoint(core)
        }
        seated: Seated = []
        earlier = np.concatenate((self._old_rows, as_rows(self._cart.all_rows())))
        first_new = len(self._cluster.columns)
        progress = True
        while progress:
            progress = False
            for batch in (batch for batch, count in left.items() if count):
                shape = batch.pod.shape
                rows = np.arange(first_new, len(self._cluster.columns), dtype=np.int64)
                if shape.spread or shape.affinity:  # Pods placed since may have made older nodes eligible.
                    rows = np.concatenate((earlier, rows))
                fleet.offer(self._companions(batch, core) if across_zones and _spans_zones(shape) else ())
                if seats := fill(self._cluster, batch.pod, left[batch], rows, supply=fleet):
                    left[batch] -= sum(seats.values())
                    seated.append((batch, seats))
                    progress = True
            progress = progress and any(count and batch.leader for batch, count in left.items())
        return fleet, left, seated

    def _companions(self, batch: Batch, core: _Core) -> list[Offer]:
        """Groups to use in zones where the core has none: the expander's favourites, then the most alike."""
        shape = batch.pod.shape
        keys = sorted({rule.topology_key for rule in shape.spread + shape.anti_affinity} - {HOSTNAME})
        suitable = self._suitable[batch]

        def place(offer: Offer) -> tuple[str | None, ...]:
            return tuple(offer.template.node.labels.get(key) for key in keys)

        def preference(offer: Offer) -> tuple[object, ...]:
            unlike = [abs(offer.cost.get(name, 0) - core[0].cost.get(name, 0)) for name in (CPU, MEMORY)]
            return self._expander.rank(offer.id), len(offer.template.node.taints), unlike, offer.id

        covered = {place(offer) for offer in core if offer in suitable}
        return sorted((offer for offer in suitable if place(offer) not in covered), key=preference)

    def _commit(self, estimate: _Estimate) -> Seated:
        fleet, left, seated = self._pack(estimate.core, estimate.across_zones)
        self._left.update(left)
        grown = set(fleet.opened.values())
        new_rows = as_rows(list(fleet.opened))
        for batch, offers in self._suitable.items():
            if batch not in left and not offers.isdisjoint(grown):
                seats = fill(self._cluster, batch.pod, self._left[batch], new_rows)
                self._left[batch] -= sum(seats.values())
                seated += [(batch, seats)] if seats else []
        if fleet.cut_short:
            self.deferred.update(batch for batch, count in left.items() if count)

        touched = {batch for batch, _ in seated} | self.deferred
        self._suitable = {
            batch: offers
            for batch, offers in self._suitable.items()
            if self._left[batch] and batch not in self.deferred
        }
        # A group that was of no use may become so for pods that depend on where others are.
        entangled = any(batch.pod.shape.spread or batch.leader for batch in self._suitable)
        self._estimates = {
            core: kept
            for core, kept in self._estimates.items()
            if (kept.considered.isdisjoint(touched) if kept else not (entangled and seated))
        }
        if not seated:
            self._estimates[estimate.core] = None
        return seated


def _spans_zones(shape: PodShape) -> bool:
    return any(rule.topology_key != HOSTNAME for rule in shape.spread + shape.anti_affinity)


def _waste(fleet: Fleet, seated: Seated) -> float:
    on_new = [
        (batch.pod.shape.requests, sum(n for row, n in seats.items() if row in fleet.opened))
        for batch, seats in seated
    ]
    waste = 0.0
    for name in (CPU, MEMORY):
        if capacity := sum(offer.template.node.capacity.get(name, 0) for offer in fleet.opened.values()):
            waste += 1 - sum(requests.get(name, 0) * pods for requests, pods in on_new) / capacity
    return waste
