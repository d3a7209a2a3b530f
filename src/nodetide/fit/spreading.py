"""Distributes pods that limit each other through topology spread or anti-affinity.

Each pod that is placed changes where the next may go, so this part counts in plain Python. It never
looks at a blocked node twice: a node is parked at the skew limit that blocks it, and comes back only when
that skew limit's ceiling rises.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nodetide.fit.arrays import PLENTY
from nodetide.fit.columns import Columns
from nodetide.fit.verdict import SkewLimit, Verdict
from nodetide.fit.work import WorkBudget
from nodetide.model.node import OWN_NAME

Choose = Callable[[Sequence[int]], int | None]

_NO_DOMAIN = 0
_OWN_DOMAIN = -1


@dataclass(slots=True)
class Distribution:
    on_rows: dict[int, int]
    on_new_nodes: dict[int, list[int]] = field(default_factory=dict)
    """The number of pods on each new node, by its template row."""


@dataclass(slots=True)
class _Slot:
    """A node with room, or a template row."""

    row: int
    room: int
    domains: Sequence[int]
    unseen: Sequence[int] = ()
    taken: int = 0


class _DomainCounts:
    """A skew limit, kept current while pods are placed."""

    def __init__(self, limit: SkewLimit) -> None:
        self.counts: list[int] = limit.totals.tolist()
        self.parked: list[_Slot] = []
        self._is_domain: list[bool] = limit.domains.tolist()
        self._levels = Counter(limit.totals[limit.domains].tolist())
        self._domains = self._levels.total()
        self._limit = limit
        self.ceiling = self._find_ceiling()

    def headroom(self, domain: int) -> int:
        return PLENTY if domain == _NO_DOMAIN else self.ceiling - self.counts[domain]

    def crowd(self, domain: int, unseen: int) -> int:
        """Returns what the domain would hold once a new node joined it."""
        return unseen + (0 if domain == _OWN_DOMAIN else self.counts[domain])

    def admits_new_node(self, domain: int, unseen: int) -> bool:
        return domain == _NO_DOMAIN or self.crowd(domain, unseen) < self.ceiling

    def new_domain(self) -> int:
        self.counts.append(0)
        self._is_domain.append(False)
        return len(self.counts) - 1

    def add(self, domain: int, pods: int) -> bool:
        """Returns whether the ceiling rose."""
        if domain == _NO_DOMAIN:
            return False
        before = self.counts[domain]
        self.counts[domain] += pods
        self._levels[before + pods] += 1
        if not self._is_domain[domain]:
            self._is_domain[domain] = True
            self._domains += 1
        elif self._levels[before] > 1:
            self._levels[before] -= 1
            return False
        else:
            del self._levels[before]
        lower, self.ceiling = self.ceiling, self._find_ceiling()
        return self.ceiling > lower

    def _find_ceiling(self) -> int:
        enough = self._domains >= max(self._limit.min_domains, 1)
        return self._limit.skew + (min(self._levels) if enough else 0)


class _Spreader:
    """Nodes queue in lanes by their domain of the coarsest skew limit, so a full zone blocks them at once."""

    def __init__(self, counters: list[_DomainCounts], count: int, budget: WorkBudget) -> None:
        self.left = count
        self._budget = budget
        self._steps_per_turn = 1 + 2 * len(counters)
        self._counters = counters
        self._lanes: dict[int, deque[_Slot]] = {}
        self._ready: deque[int] = deque()
        self._blocked: list[int] = []

    def offer(self, slot: _Slot) -> None:
        lane = self._lanes.get(slot.domains[0])
        if lane is None:
            lane = self._lanes[slot.domains[0]] = deque()
        if not lane:
            self._ready.append(slot.domains[0])
        lane.append(slot)

    def spread(self) -> None:
        """Each time the ceiling rises, the lanes are served in the same order again."""
        coarsest = self._counters[0]
        while self.left and self._ready:
            domain = self._ready.popleft()
            lane, ceiling = self._lanes[domain], coarsest.ceiling
            while self.left and lane and coarsest.ceiling == ceiling and coarsest.headroom(domain) > 0:
                self._serve(lane)
                self._spend()
            if lane:
                (self._blocked if coarsest.ceiling == ceiling else self._ready).append(domain)

    def open(self, template_rows: dict[int, _Slot], choose: Choose) -> _Slot | None:
        """Add a node in the emptiest domain where one can be had."""
        by_crowd: dict[int, list[int]] = {}
        for row, template_row in template_rows.items():
            if all(
                map(_DomainCounts.admits_new_node, self._counters, template_row.domains, template_row.unseen)
            ):
                crowd = self._counters[0].crowd(template_row.domains[0], template_row.unseen[0])
                by_crowd.setdefault(crowd, []).append(row)
        for crowd in sorted(by_crowd):
            if (chosen := choose(by_crowd[crowd])) is not None:
                return self._join(template_rows[chosen])
        return None

    def _spend(self) -> None:
        if not self._budget.spend(self._steps_per_turn):
            self.left = 0

    def _join(self, template_row: _Slot) -> _Slot:
        domains = []
        for counter, domain, unseen in zip(
            self._counters, template_row.domains, template_row.unseen, strict=True
        ):
            domains.append(counter.new_domain() if domain == _OWN_DOMAIN else domain)
            self._count(counter, domains[-1], unseen)
        slot = _Slot(template_row.row, template_row.room, domains)
        self.offer(slot)
        return slot

    def _serve(self, lane: deque[_Slot]) -> None:
        slot = lane[0]
        pods = min(slot.room - slot.taken, self.left)
        for counter, domain in zip(self._counters, slot.domains, strict=True):
            pods = min(pods, counter.headroom(domain))
            if pods <= 0:
                counter.parked.append(lane.popleft())
                return
        slot.taken += pods
        self.left -= pods
        if slot.taken == slot.room:
            lane.popleft()
        for counter, domain in zip(self._counters, slot.domains, strict=True):
            self._count(counter, domain, pods)

    def _count(self, counter: _DomainCounts, domain: int, pods: int) -> None:
        if not counter.add(domain, pods):
            return
        if counter is self._counters[0]:
            self._ready += self._blocked
            self._blocked.clear()
        parked, counter.parked = counter.parked, []
        for slot in parked:
            self.offer(slot)


def fold_per_node_limit(columns: Columns, verdict: Verdict, nodes: int) -> None:
    """Keeping apart by host is only a limit of one pod to a node, which needs no counting."""
    if len(verdict.skew_limits) != 1 or (limit := verdict.skew_limits[0]).min_domains < PLENTY:
        return
    codes = columns.label(limit.key).values[verdict.rows]
    on_templates = (columns.nodes[row].labels.get(limit.key) for row in verdict.rows[nodes:].tolist())
    if np.bincount(codes, minlength=2)[1:].max() <= 1 and {OWN_NAME, None}.issuperset(on_templates):
        verdict.room = np.where(codes == _NO_DOMAIN, verdict.room, np.minimum(verdict.room, limit.skew))
        verdict.skew_limits = []


def spread_within_limits(
    columns: Columns,
    verdict: Verdict,
    nodes: int,
    count: int,
    choose: Choose,
    budget: WorkBudget,
    *,
    level: bool,
) -> Distribution:
    skew_limits = sorted(verdict.skew_limits, key=lambda limit: len(limit.totals))
    roomy = verdict.room.nonzero()[0]
    rows = verdict.rows[roomy]
    domains = zip(*(columns.label(limit.key).values[rows].tolist() for limit in skew_limits), strict=True)
    slots = list(map(_Slot, rows.tolist(), verdict.room[roomy].tolist(), domains))
    split = int(np.searchsorted(roomy, nodes))
    template_rows = {
        slot.row: _as_template_row(slot, index, skew_limits, columns)
        for slot, index in zip(slots[split:], roomy[split:].tolist(), strict=True)
    }

    spreader = _Spreader([_DomainCounts(limit) for limit in skew_limits], count, budget)
    for slot in _roomiest_first(slots[:split]) if level else slots[:split]:
        spreader.offer(slot)
    spreader.spread()
    opened = []
    while spreader.left and (node := spreader.open(template_rows, choose)):
        opened.append(node)
        spreader.spread()

    distribution = Distribution({slot.row: slot.taken for slot in slots[:split] if slot.taken})
    for node in opened:
        distribution.on_new_nodes.setdefault(node.row, []).append(node.taken)
    return distribution


def _roomiest_first(slots: list[_Slot]) -> list[_Slot]:
    room: Counter[int] = Counter()
    for slot in slots:
        room[slot.domains[0]] += slot.room
    return sorted(slots, key=lambda slot: (-room[slot.domains[0]], -slot.room))


def _as_template_row(slot: _Slot, index: int, skew_limits: list[SkewLimit], columns: Columns) -> _Slot:
    labels = columns.nodes[slot.row].labels
    return _Slot(
        slot.row,
        slot.room,
        [
            _OWN_DOMAIN if labels.get(limit.key) == OWN_NAME else domain
            for limit, domain in zip(skew_limits, slot.domains, strict=True)
        ],
        [
            limit.unseen if isinstance(limit.unseen, int) else int(limit.unseen[index])
            for limit in skew_limits
        ],
    )
