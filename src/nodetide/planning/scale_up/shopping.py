"""Adding nodes for the pods that existing and arriving nodes cannot take.

It goes in rounds. Each group that could help is tried out, the expander picks one, its nodes and pods
join the cluster, and the next round deals with the pods that are left. An estimate is kept for as long
as no round touches its pods. Where there is nothing to choose, the estimates are skipped.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nodetide.fit.arrays import PLENTY, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import fill
from nodetide.model.quantity import CPU, MEMORY
from nodetide.planning.scale_up.expanders import Expander, Option
from nodetide.planning.scale_up.offers import Cart, Fleet, Offer, standing_obstacle
from nodetide.planning.scale_up.ordering import Batch, wide_keys
from nodetide.planning.scale_up.seating import Seated, passes, with_room_for_escort

_Core = tuple[Offer, ...]


@dataclass(frozen=True, slots=True)
class _Recipe:
    """One way to grow a group and those like it."""

    core: _Core
    shunned: frozenset[Offer] = frozenset()
    """Not to be used for other zones."""
    captives_first: bool = False
    """Whether pods that no other group suits go before the rest."""


@dataclass(frozen=True, slots=True)
class _Estimate:
    option: Option
    recipe: _Recipe
    left: dict[Batch, int]
    """For every batch that was considered."""
    grown: set[Offer]
    full: set[Offer]
    """The groups that it takes from zero to their maximum."""
    cut_short: bool
    stranded: int
    """Followers whose leaders it puts where no group can bring them."""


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
        if seated := self._buy_outright():
            return seated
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

    def _cores(self) -> Iterator[tuple[Offer, _Core]]:
        """Each group that some pod wants and that can grow, with those that would grow beside it."""
        leads = [offer for offer in self._offers.values() if self._cart.can_add(offer)]
        open_ids = {offer.id for offer in leads}
        wanted = set[Offer]().union(*self._suitable.values())
        for lead in sorted(
            wanted.intersection(leads), key=lambda offer: (self._expander.rank(offer.id), offer.id)
        ):
            yield lead, tuple(self._offers[each] for each in self._similar[lead.id] if each in open_ids)

    def _buy_outright(self) -> Seated:
        """If no pod has a choice and all get a seat, the order of the rounds makes no difference."""
        cores = list(dict.fromkeys(core for _, core in self._cores()))
        core_of = {offer: core for core in cores for offer in core}
        if len(core_of) < sum(map(len, cores)) or any(
            batch.pod.shape.affinity or (offers and not offers.issubset(core_of.get(next(iter(offers)), ())))
            for batch, offers in self._suitable.items()
        ):
            return []
        undo, seated = self._cart.undoing(), Seated()
        for core in cores:
            _, left, more = self._pack(_Recipe(core))
            if any(left.values()):
                undo()
                return []
            seated += more
        self._left.update((batch, 0) for batch, _ in seated)
        return seated

    def _best(self) -> _Estimate | None:
        estimates: dict[_Core, _Estimate] = {}
        for lead, core in self._cores():
            if core not in self._estimates:
                self._estimates[core] = self._estimate(lead, core)
            if estimate := self._estimates[core]:
                estimates[core] = estimate
        fewest = min((each.stranded for each in estimates.values()), default=0)
        by_option = {each.option: each for each in estimates.values() if each.stranded == fewest}
        return by_option[self._expander.choose(list(by_option))] if by_option else None

    def _estimate(self, lead: Offer, core: _Core) -> _Estimate | None:
        best = self._try(lead, _Recipe(core))
        if best is None or best.cut_short or not any(best.left.values()):
            return best
        for recipe in list(self._fewer_zones(best)):
            other = self._try(lead, recipe)
            if other and other.option.pods > best.option.pods:
                best = other
        if len(core) > 1 and self._shuts_out(best):
            alone = self._try(lead, _Recipe((lead,), frozenset(self._offers.values())))
            if alone and alone.option.pods >= best.option.pods:
                return alone
        if self._crowds_out(best):
            return self._try(lead, replace(best.recipe, captives_first=True))
        return best

    def _fewer_zones(self, estimate: _Estimate) -> Iterator[_Recipe]:
        """A first node in a new zone makes that zone count, which can strand pods if it gets no more."""
        if not any(count and wide_keys(batch.pod.shape) for batch, count in estimate.left.items()):
            return
        core = estimate.recipe.core
        least = min((offer.health.group.max_size for offer in estimate.full), default=0)
        smallest = frozenset(offer for offer in estimate.full if offer.health.group.max_size == least)
        if smallest and (others := tuple(offer for offer in core if offer not in smallest)):
            yield _Recipe(others, smallest)
        if not estimate.grown.issubset(core):
            yield _Recipe(core, frozenset(self._offers.values()))

    def _shuts_out(self, estimate: _Estimate) -> bool:
        """Whether balancing may have put pods in every zone that others will not share with them."""
        shapes = [batch.pod.shape for batch in estimate.left]
        return any(count == batch.count for batch, count in estimate.left.items()) and any(
            wide_keys(shape) and not shape.spread for shape in shapes
        )

    def _crowds_out(self, estimate: _Estimate) -> bool:
        """Whether pods that have a choice of groups got room that pods without one are left to wait for."""
        core, left = estimate.recipe.core, estimate.left
        captives = {batch for batch in left if self._is_captive(batch, core)}
        return any(left[batch] for batch in captives) and any(
            left[batch] < self._left[batch] for batch in left.keys() - captives
        )

    def _is_captive(self, batch: Batch, core: _Core) -> bool:
        return not any(self._cart.can_add(offer) for offer in self._suitable[batch].difference(core))

    def _try(self, lead: Offer, recipe: _Recipe) -> _Estimate | None:
        cart = self._cart
        size, undo = cart.size_of(lead), cart.undoing()
        fleet, left, seated = self._pack(recipe)
        stranded = self._stranded(left, seated)
        grown = set(fleet.opened.values())
        at_maximum = {offer for offer in grown if cart.size_of(offer) >= offer.health.group.max_size}
        undo()
        if not seated:
            return None
        pods = sum(sum(seats.values()) for _, seats in seated)
        option = Option(lead.id, size, len(fleet.opened), pods, _waste(fleet, seated))
        full = {offer for offer in at_maximum if not cart.size_of(offer)}
        return _Estimate(option, recipe, left, grown, full, fleet.cut_short, stranded)

    def _stranded(self, left: dict[Batch, int], seated: Seated) -> int:
        served = {batch.want.key for batch, _ in seated}
        stranded = 0
        for batch, offers in self._suitable.items():
            if batch.pod.shape.affinity and (batch.leader or batch.want).key in served:
                count = left.get(batch, self._left[batch])
                sketches = as_rows([offer.sketch for offer in offers])
                if count and not self._cluster.check(batch.pod, sketches).room.any():
                    stranded += count
        return stranded

    def _pack(self, recipe: _Recipe) -> tuple[Fleet, dict[Batch, int], Seated]:
        cluster, core = self._cluster, recipe.core
        fleet = Fleet(self._cart, core, self._most_nodes)
        batches = [batch for batch, offers in self._suitable.items() if not offers.isdisjoint(core)]
        if recipe.captives_first:
            batches.sort(key=lambda batch: (-batch.pod.shape.priority, not self._is_captive(batch, core)))
        left = {batch: self._left[batch] for batch in batches}
        seated: Seated = []
        earlier = np.concatenate((self._old_rows, as_rows(self._cart.all_rows())))
        first_new = len(cluster.columns)

        def seat(batch: Batch, rows: Rows) -> None:
            if seats := fill(cluster, batch.pod, left[batch], rows, supply=fleet):
                left[batch] -= sum(seats.values())
                seated.append((batch, seats))

        for batch in passes(batches, left):
            rows = np.arange(first_new, len(cluster.columns), dtype=np.int64)
            if batch.depends_on_others:
                rows = np.concatenate((earlier, rows))
            fleet.offer(self._companions(batch, recipe))
            if batch.escort and all(cluster.has_room(pod, core[0].sketch) for pod, _ in batch.escort):
                seat(batch, with_room_for_escort(cluster, batch, rows))
            seat(batch, rows)
        return fleet, left, seated

    def _companions(self, batch: Batch, recipe: _Recipe) -> list[Offer]:
        """Groups to use in zones where the core has none: the expander's favourites, then the most alike."""
        if not (keys := wide_keys(batch.pod.shape)):
            return []
        core, suitable = recipe.core, self._suitable[batch] - recipe.shunned

        def preference(offer: Offer) -> tuple[object, ...]:
            unlike = [abs(offer.cost.get(name, 0) - core[0].cost.get(name, 0)) for name in (CPU, MEMORY)]
            return self._expander.rank(offer.id), len(offer.template.node.taints), unlike, offer.id

        covered = {offer.place(keys) for offer in core if offer in suitable}
        return sorted((offer for offer in suitable if offer.place(keys) not in covered), key=preference)

    def _commit(self, estimate: _Estimate) -> Seated:
        fleet, left, seated = self._pack(estimate.recipe)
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
            if (touched.isdisjoint(kept.left) if kept else not (entangled and seated))
        }
        if not seated:
            self._estimates |= {core: None for core, kept in self._estimates.items() if kept is estimate}
        return seated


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
