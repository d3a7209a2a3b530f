"""Pods go on existing nodes, then on arriving ones, then on new ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.fit.fill import fill
from nodetide.model.demand import Share
from nodetide.model.health import NodeClass
from nodetide.model.memory import Memory
from nodetide.model.plan import Placement, Resize, ScaleUp, Waiting
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import Settings
from nodetide.planning import daemons
from nodetide.planning.limits import NODES, Cost, Margin, cost_of
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.offers import AT_MAX_NODES, Cart, Offer, node_name, standing_obstacle
from nodetide.planning.scale_up.ordering import Batch, batches_in_order
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.shopping import Seated, Shopping
from nodetide.planning.scale_up.similarity import similar_groups
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Want

_MOST_PURCHASES = 4

_Hints = dict[int, dict[str, int]]


@dataclass(slots=True)
class _Packing:
    cart: Cart
    left: dict[Batch, int]
    seated: Seated = field(default_factory=list)
    deferred: set[Batch] = field(default_factory=set)
    bought: bool = False


class ScaleUpPlanner:
    """Use it inside a trial. It leaves the pods where it planned them, so scale-down spares their room."""

    def __init__(self, snapshot: Snapshot, survey: Survey, settings: Settings, random: Random) -> None:
        self._snapshot = snapshot
        self._cluster = snapshot.cluster
        self._survey = survey
        self._settings = settings
        self._expander = Expander(settings.scale_up.expanders, snapshot.priorities, random)
        self._offers: list[Offer] = []
        self._existing: list[int] = []
        self._arriving: list[int] = []

    def plan(self, wants: list[Want], memory: Memory) -> ScaleUp:
        hints, memory.seats = memory.seats, {}
        if not wants and not any(self._shortfalls().values()):
            return ScaleUp()
        self._set_the_scene()
        batches = batches_in_order(wants, [offer.template for offer in self._offers], self._cluster.census)
        packing = self._pack_until_consistent(batches, hints)
        bought = self._worth_buying(packing)
        names = self._final_names(bought)
        if self._arriving or any(bought.values()):
            memory.seats = _as_hints(packing.seated, names)
        triggers, waiting = self._fates(wants, packing)
        return ScaleUp(
            tuple(self._resizes(bought)),
            tuple(triggers),
            tuple(waiting),
            tuple(
                Placement(batch.want.demand, {names[row]: pods for row, pods in seats.items()})
                for batch, seats in packing.seated
            ),
            self._exhausted(packing) if any(packing.left.values()) else frozenset(),
        )

    def _shortfalls(self) -> dict[str, int]:
        if not self._settings.scale_up.enforce_min_size:
            return {}
        groups = self._survey.health.groups.values()
        return {
            each.group.id: max(each.group.min_size - each.group.target, 0)
            for each in groups
            if not standing_obstacle(each)
        }

    def _set_the_scene(self) -> None:
        cluster, health = self._cluster, self._survey.health
        for name, found in health.node_classes.items():
            row = cluster.row_of[name]
            if found is NodeClass.BEING_DELETED or name in self._snapshot.removing:
                continue
            if promised := self._survey.starting.get(name):
                cluster.overlay(row, promised.node, promised.csi_node)
                started = {
                    daemons.identity(pod) for pod in daemons.system_pods(cluster.columns.residents[row], name)
                }
                for pod in promised.pods:
                    if pod.conduct.daemon and daemons.identity(pod) not in started:
                        cluster.place(pod, row, reserve=False)
            (self._arriving if promised else self._existing).append(row)
        for group_id, each in sorted(health.groups.items()):
            if template := each.template:
                self._arriving += cluster.add_nodes(
                    template, [node_name(group_id, n) for n in range(each.arriving)]
                )
                (sketch,) = cluster.add_nodes(template, [f"a new node of {group_id}"], sketch=True)
                cost = cost_of(template.node, self._snapshot.listing.gpu_label)
                self._offers.append(Offer(each, template, sketch, cost))

    def _pack_until_consistent(self, batches: list[Batch], hints: _Hints) -> _Packing:
        """New nodes add spread domains, which can undo earlier placements: pack again with them all there."""
        margin = Margin.for_growth(self._settings.limits, self._costs())
        shortfalls = self._shortfalls()
        nodes = {offer: shortfalls.get(offer.id, 0) for offer in self._offers}
        spread = any(batch.pod.shape.spread for batch in batches)
        mark, purchases, deferred = self._cluster.mark(), 0, set[Batch]()
        while True:
            packing = _Packing(Cart(self._cluster, margin.copy()), {batch: batch.count for batch in batches})
            for offer, count in nodes.items():
                packing.cart.add(offer, count)
            self._seat(packing, hints)
            if purchases < _MOST_PURCHASES and not deferred:
                self._shop(packing)
            packing.deferred = deferred = deferred | packing.deferred
            if not (packing.bought and spread):
                return packing
            purchases += 1
            bought = self._worth_buying(packing)
            nodes, hints = (
                {offer: len(rows) for offer, rows in bought.items()},
                _as_hints(packing.seated, self._final_names(bought)),
            )
            self._cluster.roll_back(mark)

    def _costs(self) -> Iterator[Cost]:
        gpu_label, health = self._snapshot.listing.gpu_label, self._survey.health
        for name, node in self._snapshot.nodes.items():
            group = health.groups.get(health.group_of_node.get(name, ""))
            yield cost_of(node, gpu_label, group.template.node if group and group.template else None)
        for each in health.groups.values():
            yield from [
                cost_of(each.template.node, gpu_label) if each.template else {NODES: 1}
            ] * each.arriving

    def _seat(self, packing: _Packing, hints: _Hints) -> None:
        """Pods first return to where they were planned before, so that the same nodes suffice again."""
        numbers = self._existing + self._arriving + packing.cart.all_rows()
        rows, names = as_rows(numbers), self._cluster.columns.names
        row_of = {names[row]: row for row in numbers} if hints else {}
        for batch in packing.left:
            if hinted := {
                row_of[name]: pods for name, pods in hints.get(batch.key, {}).items() if name in row_of
            }:
                self._fill(packing, batch, as_rows(list(hinted)), as_rows(list(hinted.values())))
            self._fill(packing, batch, rows)
        for batch in packing.left:
            if batch.leader:
                self._fill(packing, batch, rows)

    def _fill(self, packing: _Packing, batch: Batch, rows: Rows, caps: Ints | None = None) -> None:
        if seats := fill(self._cluster, batch.pod, packing.left[batch], rows, caps=caps):
            packing.left[batch] -= sum(seats.values())
            packing.seated.append((batch, seats))

    def _shop(self, packing: _Packing) -> None:
        left = {batch: count for batch, count in packing.left.items() if count}
        if not left:
            return
        similar = similar_groups({offer.id: offer.template for offer in self._offers}, self._settings.balance)
        most_nodes = self._settings.scale_up.max_nodes_per_scale_up
        shopping = Shopping(self._cluster, packing.cart, self._offers, similar, self._expander, most_nodes)
        before = len(self._cluster.columns)
        packing.seated += shopping.buy_for(left, as_rows(self._existing + self._arriving))
        packing.left |= left
        packing.deferred = shopping.deferred
        packing.bought = len(self._cluster.columns) > before

    def _worth_buying(self, packing: _Packing) -> dict[Offer, list[int]]:
        """The new nodes that got a pod, or that a group needs to reach its minimum."""
        used = {row for _, seats in packing.seated for row in seats}
        shortfalls = self._shortfalls()
        return {
            offer: sorted(rows, key=lambda row: row not in used)[
                : max(len(used.intersection(rows)), shortfalls.get(offer.id, 0))
            ]
            for offer, rows in packing.cart.rows.items()
        }

    def _final_names(self, bought: dict[Offer, list[int]]) -> list[str]:
        names = list(self._cluster.columns.names)
        for offer, rows in bought.items():
            for ordinal, row in enumerate(rows, start=offer.health.arriving):
                names[row] = node_name(offer.id, ordinal)
        return names

    def _resizes(self, bought: dict[Offer, list[int]]) -> Iterator[Resize]:
        groups = self._survey.health.groups
        added = {offer.id: len(rows) for offer, rows in bought.items()}
        # A minimum can be restored without knowing what the nodes will be.
        added |= {
            group_id: short for group_id, short in self._shortfalls().items() if not groups[group_id].template
        }
        for group_id, count in sorted(added.items()):
            if count:
                group = groups[group_id].group
                yield Resize(group_id, group.target, group.target + count, group.max_size)

    def _fates(self, wants: list[Want], packing: _Packing) -> tuple[list[Share], list[Waiting]]:
        where = dict.fromkeys(self._existing, WaitReason.FITS_EXISTING_NODE)
        where |= dict.fromkeys(self._arriving, WaitReason.NODE_ARRIVING)
        counts: dict[int, Counter[WaitReason | None]] = {want.key: Counter() for want in wants}
        for batch, seats in packing.seated:
            for row, pods in seats.items():
                counts[batch.want.key][where.get(row)] += pods
        deferred = {batch.want.key for batch in packing.deferred}
        refusals = Refusals(self._cluster, packing.cart, self._offers, self._survey.health.groups)

        triggers, waiting = [], []
        for want in wants:
            start = 0
            for reason in (WaitReason.FITS_EXISTING_NODE, WaitReason.NODE_ARRIVING, None):
                if count := counts[want.key][reason]:
                    share, start = Share(want.demand, start, count), start + count
                    waiting += [Waiting(share, reason)] if reason else []
                    triggers += [] if reason else [share]
            if start < want.demand.count:
                rest = Share(want.demand, start, want.demand.count - start)
                barred = want.barred or (WaitReason.NEXT_DECISION if want.key in deferred else None)
                waiting.append(
                    Waiting(rest, barred, until=want.until) if barred else _refused(rest, refusals)
                )
        return triggers, waiting

    def _exhausted(self, packing: _Packing) -> frozenset[str]:
        return frozenset(key for offer in self._offers for key in packing.cart.margin.exceeded_by(offer.cost))


def _refused(share: Share, refusals: Refusals) -> Waiting:
    found = refusals.of(share.demand.sample)
    at_ceiling = any(refusal.text == AT_MAX_NODES for refusal in found)
    return Waiting(share, WaitReason.MAX_NODES_TOTAL if at_ceiling else WaitReason.NO_GROUP_HELPS, found)


def _as_hints(seated: Seated, names: list[str]) -> _Hints:
    hints: _Hints = {}
    for batch, seats in seated:
        hint = hints.setdefault(batch.key, {})
        for row, pods in seats.items():
            hint[names[row]] = hint.get(names[row], 0) + pods
    return hints
