"""Pods go on existing nodes, then on arriving ones, then on new ones."""

from collections import Counter
from collections.abc import Iterator
from random import Random

from nodetide.model.demand import Share
from nodetide.model.health import NodeClass
from nodetide.model.memory import Memory
from nodetide.model.node import Node
from nodetide.model.plan import Placement, Resize, ScaleUp, Waiting
from nodetide.model.quantity import CPU
from nodetide.model.quotas import NODES, QuotaUse
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import Settings
from nodetide.planning import daemons
from nodetide.planning.limits import Cost, Margin, by_quota, charge_of, cost_of
from nodetide.planning.quotas import UNKNOWN_NODE
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.offers import AT_MAX_NODES, Cart, Offer, node_name, standing_obstacle
from nodetide.planning.scale_up.ordering import Batch, batches_in_order
from nodetide.planning.scale_up.packing import Hints, Packing
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.shopping import Shopping
from nodetide.planning.scale_up.similarity import similar_groups
from nodetide.planning.scale_up.thrift import Order, Thrift, attempts_worth_making
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Want

_MOST_PURCHASES = 4


class ScaleUpPlanner:
    """Use it inside a trial. It leaves the pods where it planned them, so scale-down spares their room."""

    def __init__(
        self,
        snapshot: Snapshot,
        survey: Survey,
        quotas: tuple[QuotaUse, ...],
        settings: Settings,
        random: Random,
    ) -> None:
        self._quotas = quotas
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
        self._prefer_busy_nodes(memory)
        margin = Margin.for_growth(self._settings.limits, self._costs(), self._quotas)
        batches = self._batches(wants)
        mark = self._cluster.mark()
        packing = self._pack_until_consistent(batches, margin, hints, by_priority=False)
        priorities = {batch.pod.shape.priority for batch in batches}
        if packing.cart.rows and self._exhausted(packing) and len(priorities) > 1:
            # The expander chooses by cost, and may have spent the last of a limit on the lesser pods.
            self._cluster.roll_back(mark)
            packing = self._pack_until_consistent(batches, margin, hints, by_priority=True)
        if attempts := attempts_worth_making(packing, len(self._existing + self._arriving)):
            self._cluster.roll_back(mark)
            packing = self._economise(packing, self._batches(wants, tight=True), margin, attempts)
            packing.replay()
        bought = self._worth_buying(packing)
        names = self._final_names(bought)
        if self._arriving or any(bought.values()):
            memory.seats = packing.as_hints(names)
        triggers, waiting = self._fates(wants, packing)
        return ScaleUp(
            tuple(self._resizes(bought, packing.cart.margin)),
            tuple(triggers),
            tuple(waiting),
            tuple(
                Placement(batch.want.demand, {names[row]: pods for row, pods in seats.items()})
                for batch, seats in packing.seated
            ),
            self._exhausted(packing),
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
                self._offers.append(Offer(each, template, sketch, cost, self._charge(template.node)))

    def _charge(self, node: Node) -> Cost:
        return charge_of(node, self._snapshot.listing.gpu_label, self._snapshot.quotas)

    def _prefer_busy_nodes(self, memory: Memory) -> None:
        """So that a buffer, or a pod about to be scheduled, does not hold on to a node that could go."""
        columns, unneeded = self._cluster.columns, memory.unneeded_since
        cpu = columns.resource(CPU)  # On its own line, since a new resource replaces `free`.
        free = columns.free[cpu].tolist()
        self._existing.sort(
            key=lambda row: (columns.nodes[row].uid in unneeded, free[row], columns.names[row])
        )

    def _batches(self, wants: list[Want], *, tight: bool = False) -> list[Batch]:
        templates = [offer.template for offer in self._offers]
        return batches_in_order(wants, templates, self._cluster.census, tight=tight)

    def _packing(self, batches: list[Batch], margin: Margin, order: Order, *, level: bool = False) -> Packing:
        cart = Cart(self._cluster, margin.copy())
        for offer, count in order.items():
            cart.add(offer, count)
        return Packing(self._cluster, cart, self._existing + self._arriving, batches, level=level)

    def _economise(self, first: Packing, batches: list[Batch], margin: Margin, attempts: int) -> Packing:
        def attempt(order: Order) -> Packing:
            with self._cluster.trial():
                packing = self._packing(batches, margin, order, level=True)
                packing.pack({}, None, by_priority=False)
            return packing

        order = {offer: len(rows) for offer, rows in self._worth_buying(first).items()}
        idle = [offer for offer in self._offers if offer not in order and not standing_obstacle(offer.health)]
        shortfalls, rank = self._shortfalls(), self._expander.rank
        thrift = Thrift(first, order, attempt, attempts)
        thrift.seat_more()
        thrift.trim(shortfalls, rank)
        thrift.widen(idle, shortfalls, rank)
        return thrift.best

    def _pack_until_consistent(
        self, batches: list[Batch], margin: Margin, hints: Hints, *, by_priority: bool
    ) -> Packing:
        """New nodes add spread domains, which can undo earlier placements: pack again with them all there."""
        shortfalls = self._shortfalls()
        order = {offer: shortfalls.get(offer.id, 0) for offer in self._offers}
        spread = any(batch.pod.shape.spread for batch in batches)
        mark, purchases, deferred = self._cluster.mark(), 0, set[Batch]()
        while True:
            packing = self._packing(batches, margin, order)
            shop = self._shop if purchases < _MOST_PURCHASES and not deferred else None
            packing.pack(hints, shop, by_priority=by_priority)
            packing.deferred = deferred = deferred | packing.deferred
            if not (packing.bought and spread):
                return packing
            purchases += 1
            bought = self._worth_buying(packing)
            order = {offer: len(rows) for offer, rows in bought.items()}
            hints = packing.as_hints(self._final_names(bought))
            self._cluster.roll_back(mark)

    def _costs(self) -> Iterator[Cost]:
        gpu_label, health = self._snapshot.listing.gpu_label, self._survey.health
        for name, node in self._snapshot.nodes.items():
            group = health.groups.get(health.group_of_node.get(name, ""))
            yield cost_of(node, gpu_label, group.template.node if group and group.template else None)
        for each in health.groups.values():
            cost = cost_of(each.template.node, gpu_label) if each.template else {NODES: 1}
            yield {key: amount * each.arriving for key, amount in cost.items()}

    def _shop(self, cart: Cart) -> Shopping:
        similar = similar_groups({offer.id: offer.template for offer in self._offers}, self._settings.balance)
        most_nodes = self._settings.scale_up.max_nodes_per_scale_up
        return Shopping(self._cluster, cart, self._offers, similar, self._expander, most_nodes)

    def _worth_buying(self, packing: Packing) -> dict[Offer, list[int]]:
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

    def _resizes(self, bought: dict[Offer, list[int]], margin: Margin) -> Iterator[Resize]:
        groups = self._survey.health.groups
        added = {offer.id: len(rows) for offer, rows in bought.items()}
        # A minimum can be restored without knowing what the nodes will be.
        for group_id, short in self._shortfalls().items():
            if groups[group_id].template is None:
                added[group_id], charge = 0, self._charge(UNKNOWN_NODE)
                while added[group_id] < short and not margin.exceeded_by(charge):
                    added[group_id] += 1
                    margin.spend(charge)
        for group_id, count in sorted(added.items()):
            if count:
                group = groups[group_id].group
                yield Resize(group_id, group.target, group.target + count, group.max_size)

    def _fates(self, wants: list[Want], packing: Packing) -> tuple[list[Share], list[Waiting]]:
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

    def _exhausted(self, packing: Packing) -> frozenset[str]:
        wanting = self._offers if any(packing.left.values()) else []
        keys = {key for offer in wanting for key in packing.cart.margin.exceeded_by(offer.charge)}
        return frozenset(resource for resources in by_quota(keys).values() for resource in resources)


def _refused(share: Share, refusals: Refusals) -> Waiting:
    found = refusals.of(share.demand.sample)
    at_ceiling = any(refusal.text == AT_MAX_NODES for refusal in found)
    return Waiting(share, WaitReason.MAX_NODES_TOTAL if at_ceiling else WaitReason.NO_GROUP_HELPS, found)
