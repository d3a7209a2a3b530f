"""The best packing of some wants that can be found, with the new nodes that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodetide.fit.rules.topology_spread import gains_a_domain
from nodetide.model.demand import Origin
from nodetide.model.pod import PodShape
from nodetide.model.settings import BalanceSettings
from nodetide.planning.limits import by_quota
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.offers import Cart, Offer, standing_obstacle
from nodetide.planning.scale_up.ordering import Batch, batches_in_order
from nodetide.planning.scale_up.packing import Hints, Packing
from nodetide.planning.scale_up.scene import Bought, Scene
from nodetide.planning.scale_up.shopping import Shopping
from nodetide.planning.scale_up.similarity import similar_groups
from nodetide.planning.scale_up.thrift import Order, Thrift, attempts_worth_making
from nodetide.planning.wanted import Want

_MOST_PURCHASES = 4


@dataclass(frozen=True, slots=True)
class Buyer:
    """It leaves the pods and the new nodes in the cluster, and the scene as it was."""

    scene: Scene
    expander: Expander
    balance: BalanceSettings
    most_nodes: int = 0
    """Per choice of the expander. 0 means no limit."""
    shortfalls: Mapping[str, int] = field(default_factory=dict)
    """Nodes to add in any case, by group."""
    shunned: frozenset[str] = frozenset()
    """Groups that must not grow."""

    def serve(self, wants: list[Want], hints: Hints) -> Packing:
        cluster, batches = self.scene.cluster, self._batches(wants)
        mark = cluster.mark()
        packing = self._pack_until_consistent(batches, hints, by_priority=False)
        priorities = {batch.pod.shape.priority for batch in batches}
        if packing.cart.rows and self.exhausted(packing) and len(priorities) > 1:
            # The expander chooses by cost, and may have spent the last of a limit on the lesser pods.
            cluster.roll_back(mark)
            packing = self._pack_until_consistent(batches, hints, by_priority=True)
        if attempts := attempts_worth_making(packing, len(self.scene.rows)):
            limited = self.exhausted(packing)
            cluster.roll_back(mark)
            packing = self._economise(packing, self._batches(wants, tight=True), attempts)
            packing.replay()
            if limited and packing.unseated() and self.exhausted(packing) != limited:
                packing = self._spend_savings(packing, mark)
        return packing

    def worth_buying(self, packing: Packing) -> Bought:
        """The new nodes that got a pod, or that a group needs to reach its minimum."""
        used = {row for _, seats in packing.seated for row in seats}
        return {
            offer: sorted(rows, key=lambda row: row not in used)[
                : max(len(used.intersection(rows)), self.shortfalls.get(offer.id, 0))
            ]
            for offer, rows in packing.cart.rows.items()
        }

    def exhausted(self, packing: Packing) -> frozenset[str]:
        """The resources whose limit keeps a group from growing while pods are left."""
        wanting = self._offers() if any(packing.left.values()) else []
        keys = {key for offer in wanting for key in packing.cart.margin.exceeded_by(offer.charge)}
        return frozenset(resource for resources in by_quota(keys).values() for resource in resources)

    def _offers(self) -> list[Offer]:
        return [offer for offer in self.scene.offers if offer.id not in self.shunned]

    def _batches(self, wants: list[Want], *, tight: bool = False) -> list[Batch]:
        """All of a request's pods must fit, so its choosiest always go first."""
        templates, pod_index = [offer.template for offer in self.scene.offers], self.scene.cluster.pod_index
        requested = [want for want in wants if want.demand.origin is Origin.REQUEST]
        others = [want for want in wants if want.demand.origin is not Origin.REQUEST]
        batches = batches_in_order(others, templates, pod_index, tight=tight)
        return (
            batches + batches_in_order(requested, templates, pod_index, tight=True) if requested else batches
        )

    def _packing(self, batches: list[Batch], order: Order, *, level: bool = False) -> Packing:
        scene = self.scene
        cart = Cart(scene.cluster, scene.margin.copy())
        for offer, count in order.items():
            cart.add(offer, count)
        return Packing(scene.cluster, cart, scene.rows, batches, level=level)

    def _economise(self, first: Packing, batches: list[Batch], attempts: int) -> Packing:
        def attempt(order: Order) -> Packing:
            with self.scene.cluster.trial():
                packing = self._packing(batches, order, level=True)
                packing.pack({}, None, by_priority=False)
            return packing

        order = {offer: len(rows) for offer, rows in self.worth_buying(first).items()}
        idle = [
            offer for offer in self._offers() if offer not in order and not standing_obstacle(offer.health)
        ]
        thrift = Thrift(first, order, attempt, attempts)
        thrift.seat_more()
        thrift.trim(self.shortfalls, self.expander.rank)
        thrift.widen(idle, self.shortfalls, self.expander.rank)
        return thrift.best

    def _spend_savings(self, thrifty: Packing, mark: int) -> Packing:
        """What thrift has saved of a limit goes to the pods that the limit held back."""
        cluster, (order, hints) = self.scene.cluster, self._as_plan(thrifty)
        cluster.roll_back(mark)
        packing = self._pack_until_consistent(list(thrifty.left), hints, by_priority=True, order=order)
        if packing.unseated() < thrifty.unseated():
            return packing
        cluster.roll_back(mark)
        thrifty.replay()
        return thrifty

    def _as_plan(self, packing: Packing) -> tuple[Order, Hints]:
        """What it takes to pack the same way again."""
        bought = self.worth_buying(packing)
        order = {offer: len(rows) for offer, rows in bought.items()}
        return order, packing.as_hints(self.scene.names_with(bought))

    def _pack_until_consistent(
        self, batches: list[Batch], hints: Hints, *, by_priority: bool, order: Order | None = None
    ) -> Packing:
        """New nodes add spread domains, which can undo earlier placements: pack again with them all there."""
        cluster = self.scene.cluster
        order = order or {offer: self.shortfalls.get(offer.id, 0) for offer in self._offers()}
        spreading = {batch.pod.shape for batch in batches if batch.pod.shape.spread}
        mark, purchases, deferred = cluster.mark(), 0, set[Batch]()
        while True:
            packing, first_new = self._packing(batches, order), len(cluster.columns)
            shop = self._shop if purchases < _MOST_PURCHASES and not deferred else None
            packing.pack(hints, shop, by_priority=by_priority)
            packing.deferred = deferred = deferred | packing.deferred
            if not (packing.bought and spreading and self._may_be_upset(packing, spreading, first_new)):
                return packing
            purchases += 1
            order, hints = self._as_plan(packing)
            cluster.roll_back(mark)

    def _may_be_upset(self, packing: Packing, spreading: set[PodShape], first_new: int) -> bool:
        """By a new domain, or by a new node's DaemonSet pods where a constraint counts them."""
        cluster = self.scene.cluster
        daemons = {(pod.namespace, pod.labels) for offer in packing.cart.rows for pod in offer.template.pods}
        return any(packing.left.values()) or any(
            gains_a_domain(cluster.columns, shape, first_new)
            or any(
                cluster.pod_index.selects(rule.pods, *daemon) for rule in shape.spread for daemon in daemons
            )
            for shape in spreading
        )

    def _shop(self, cart: Cart) -> Shopping:
        offers = self._offers()
        similar = similar_groups({offer.id: offer.template for offer in offers}, self.balance)
        return Shopping(self.scene.cluster, cart, offers, similar, self.expander, self.most_nodes)
