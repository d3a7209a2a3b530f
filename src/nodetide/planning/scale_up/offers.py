"""The nodes that can be had, and the nodes that one decision has asked for so far."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from nodetide.fit.arrays import Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.model.duration import format_duration
from nodetide.model.health import GroupHealth
from nodetide.model.node import NodeTemplate
from nodetide.model.quotas import NODES
from nodetide.model.reasons import Cause, ExceededQuota, RefusalReason
from nodetide.planning.limits import Cost, Margin, by_quota, is_unread

NOT_READY = Cause(RefusalReason.GROUP_NOT_READY)


@dataclass(frozen=True, slots=True, eq=False)
class Offer:
    """A group whose next node is known."""

    health: GroupHealth
    template: NodeTemplate
    sketch: int
    cost: Cost
    charge: Cost = field(default_factory=dict)
    """Its cost, and what it takes from the quotas that select it."""

    @property
    def id(self) -> str:
        return self.health.group.id

    def place(self, keys: Iterable[str]) -> tuple[str | None, ...]:
        """Its domain in each of these topologies."""
        return tuple(self.template.node.labels.get(key) for key in sorted(keys))


def node_name(group_id: str, ordinal: int) -> str:
    return f"{group_id}#{ordinal}"


def standing_obstacle(health: GroupHealth) -> tuple[Cause, str] | None:
    """Why a group may not grow whatever its size, with the detail."""
    group = health.group
    if group.hold and group.frozen:
        return NOT_READY, group.hold.detail
    if health.blocked:
        return NOT_READY, health.blocked
    if not health.healthy:
        return NOT_READY, f"{health.counts.unready} of its {health.counts.registered} nodes are not ready"
    if backoff := health.backoff:
        return (
            Cause(RefusalReason.BACKOFF),
            f"for {format_duration(backoff.duration)}: {backoff.message}",
        )
    return None


def _over_the_limit(exceeded: dict[str, list[str]]) -> tuple[Cause, str]:
    if NODES in exceeded.get("", ()):
        return Cause(RefusalReason.MAX_NODES_TOTAL), ""
    if any(map(is_unread, exceeded)):
        return NOT_READY, "the CapacityQuotas have not been read yet"
    quotas = tuple(ExceededQuota(quota_id, tuple(resources)) for quota_id, resources in exceeded.items())
    return Cause(RefusalReason.QUOTA, quotas=quotas), ""


class Cart:
    """New nodes, each both charged against the limits and present in the cluster."""

    def __init__(self, cluster: Cluster, margin: Margin) -> None:
        self.rows: dict[Offer, list[int]] = {}
        self.margin = margin
        self._cluster = cluster
        self._reserved: dict[Offer, int] = {}

    def all_rows(self) -> list[int]:
        return sorted(row for rows in self.rows.values() for row in rows)

    def size_of(self, offer: Offer) -> int:
        return offer.health.group.target + self._reserved.get(offer, 0)

    def can_add(self, offer: Offer) -> bool:
        return self.size_of(offer) < offer.health.group.max_size and not self.margin.exceeded_by(offer.charge)

    def obstacle(self, offer: Offer) -> tuple[Cause, str] | None:
        if standing := standing_obstacle(offer.health):
            return standing
        if self.size_of(offer) >= offer.health.group.max_size:
            return Cause(RefusalReason.MAX_GROUP_SIZE), f"the maximum is {offer.health.group.max_size}"
        exceeded = self.margin.exceeded_by(offer.charge)
        return _over_the_limit(by_quota(exceeded)) if exceeded else None

    def reserve(self, offer: Offer) -> None:
        self._reserved[offer] = self._reserved.get(offer, 0) + 1
        self.margin.spend(offer.charge)

    def open(self, offer: Offer, count: int) -> range:
        rows = self.rows.setdefault(offer, [])
        first = offer.health.arriving + len(rows)
        opened = self._cluster.add_nodes(
            offer.template, [node_name(offer.id, first + n) for n in range(count)]
        )
        rows += opened
        return opened

    def reopen(self) -> None:
        """After the cluster was rolled back to before the first of them."""
        nodes = sorted((row, n, offer) for offer, rows in self.rows.items() for n, row in enumerate(rows))
        for offer, run in groupby(nodes, itemgetter(-1)):
            names = [node_name(offer.id, offer.health.arriving + n) for _, n, _ in run]
            self._cluster.add_nodes(offer.template, names)

    def add(self, offer: Offer, count: int) -> int:
        """As many of `count` as the limits allow."""
        added = 0
        while added < count and self.can_add(offer):
            self.reserve(offer)
            added += 1
        return len(self.open(offer, added)) if added else 0

    def undoing(self) -> Callable[[], None]:
        """What brings the cart and the cluster back to how they are now."""
        rows = {offer: list(rows) for offer, rows in self.rows.items()}
        before, mark = (rows, self.margin.copy(), dict(self._reserved)), self._cluster.mark()

        def undo() -> None:
            self._cluster.roll_back(mark)
            self.rows, self.margin, self._reserved = before

        return undo


class Fleet:
    """The NodeSupply for one option: its core groups, kept level, and behind them any others on offer."""

    def __init__(self, cart: Cart, core: Sequence[Offer], most_nodes: int) -> None:
        self.core = core
        self.opened: dict[int, Offer] = {}
        self.cut_short = False
        self.template_rows: Rows = as_rows([])
        self._cart = cart
        self._nodes_left = most_nodes
        self._on_offer: dict[int, tuple[int, Offer]] = {}

    def offer(self, others: Sequence[Offer] = ()) -> None:
        """Set what the next pods may use: the core, then `others` in order of preference."""
        self._on_offer = {offer.sketch: (tier, offer) for tier, offer in enumerate(others, start=1)}
        self._on_offer |= {offer.sketch: (0, offer) for offer in self.core}
        self.template_rows = as_rows(list(self._on_offer))

    def reserve(self, sketches: Sequence[int]) -> int | None:
        cart = self._cart
        ranked = []
        for sketch in sketches:
            tier, offer = self._on_offer[sketch]
            ranked.append((tier, cart.size_of(offer), sketch, offer))
        ranked.sort()
        for _, _, sketch, offer in ranked:
            if cart.can_add(offer):
                self.cut_short = not self._nodes_left
                if self.cut_short:
                    return None
                self._nodes_left -= 1
                cart.reserve(offer)
                return sketch
        return None

    def open(self, sketch: int, count: int) -> range:
        offer = self._on_offer[sketch][1]
        rows = self._cart.open(offer, count)
        self.opened.update(dict.fromkeys(rows, offer))
        return rows
