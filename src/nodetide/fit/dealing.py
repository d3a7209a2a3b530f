"""Dealing out pods that limit each other through topology spread or anti-affinity.

Each pod that is placed changes where the next may go, so this part counts in plain Python. It never
looks at a blocked node twice: a node is parked at the tally that blocks it, and comes back only when
that tally's ceiling rises.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nodetide.fit.arrays import PLENTY
from nodetide.fit.columns import Columns
from nodetide.fit.verdict import Tally, Verdict
from nodetide.fit.work import WorkBudget
from nodetide.model.node import OWN_NAME

Choose = Callable[[Sequence[int]], int | None]

_NO_DOMAIN = 0
_OWN_DOMAIN = -1


@dataclass(slots=True)
class Deal:
    on_rows: dict[int, int]
    on_new_nodes: dict[int, list[int]] = field(default_factory=dict)
    """By sketch: the number of pods on each new node like it."""


@dataclass(slots=True)
class _Slot:
    """A node with room, or a sketch."""

    row: int
    room: int
    domains: Sequence[int]
    unseen: Sequence[int] = ()
    taken: int = 0


class _Gauge:
    """A tally, kept current while pods are dealt."""

    def __init__(self, tally: Tally) -> None:
        self.counts: list[int] = tally.totals.tolist()
        self.parked: list[_Slot] = []
        self._is_domain: list[bool] = tally.domains.tolist()
        self._levels = Counter(tally.totals[tally.domains].tolist())
        self._domains = self._levels.total()
        self._tally = tally
        self.ceiling = self._find_ceiling()

    def headroom(self, domain: int) -> int:
        return PLENTY if domain == _NO_DOMAIN else self.ceiling - self.counts[domain]

    def crowd(self, domain: int, unseen: int) -> int:
        """What the domain would hold once a new node joined it."""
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
        enough = self._domains >= max(self._tally.min_domains, 1)
        return self._tally.skew + (min(self._levels) if enough else 0)


class _Dealer:
    """Nodes queue in lanes by their domain of the coarsest tally, so a full zone blocks them at once."""

    def __init__(self, gauges: list[_Gauge], count: int, budget: WorkBudget) -> None:
        self.left = count
        self._budget = budget
        self._steps_per_turn = 1 + 2 * len(gauges)
        self._gauges = gauges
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

    def deal(self) -> None:
        """Each time the ceiling rises, the lanes are served in the same order again."""
        coarsest = self._gauges[0]
        while self.left and self._ready:
            domain = self._ready.popleft()
            lane, ceiling = self._lanes[domain], coarsest.ceiling
            while self.left and lane and coarsest.ceiling == ceiling and coarsest.headroom(domain) > 0:
                self._serve(lane)
                self._spend()
            if lane:
                (self._blocked if coarsest.ceiling == ceiling else self._ready).append(domain)

    def open(self, sketches: dict[int, _Slot], choose: Choose) -> _Slot | None:
        """Add a node in the emptiest domain where one can be had."""
        by_crowd: dict[int, list[int]] = {}
        for row, sketch in sketches.items():
            if all(map(_Gauge.admits_new_node, self._gauges, sketch.domains, sketch.unseen)):
                crowd = self._gauges[0].crowd(sketch.domains[0], sketch.unseen[0])
                by_crowd.setdefault(crowd, []).append(row)
        for crowd in sorted(by_crowd):
            if (chosen := choose(by_crowd[crowd])) is not None:
                return self._join(sketches[chosen])
        return None

    def _spend(self) -> None:
        if not self._budget.spend(self._steps_per_turn):
            self.left = 0

    def _join(self, sketch: _Slot) -> _Slot:
        domains = []
        for gauge, domain, unseen in zip(self._gauges, sketch.domains, sketch.unseen, strict=True):
            domains.append(gauge.new_domain() if domain == _OWN_DOMAIN else domain)
            self._count(gauge, domains[-1], unseen)
        slot = _Slot(sketch.row, sketch.room, domains)
        self.offer(slot)
        return slot

    def _serve(self, lane: deque[_Slot]) -> None:
        slot = lane[0]
        pods = min(slot.room - slot.taken, self.left)
        for gauge, domain in zip(self._gauges, slot.domains, strict=True):
            pods = min(pods, gauge.headroom(domain))
            if pods <= 0:
                gauge.parked.append(lane.popleft())
                return
        slot.taken += pods
        self.left -= pods
        if slot.taken == slot.room:
            lane.popleft()
        for gauge, domain in zip(self._gauges, slot.domains, strict=True):
            self._count(gauge, domain, pods)

    def _count(self, gauge: _Gauge, domain: int, pods: int) -> None:
        if not gauge.add(domain, pods):
            return
        if gauge is self._gauges[0]:
            self._ready += self._blocked
            self._blocked.clear()
        parked, gauge.parked = gauge.parked, []
        for slot in parked:
            self.offer(slot)


def fold_private_tallies(columns: Columns, verdict: Verdict, nodes: int) -> None:
    """Keeping apart by host is only a limit of one pod to a node, which needs no dealing."""
    if len(verdict.tallies) != 1 or (tally := verdict.tallies[0]).min_domains < PLENTY:
        return
    codes = columns.label(tally.key).values[verdict.rows]
    sketched = (columns.nodes[row].labels.get(tally.key) for row in verdict.rows[nodes:].tolist())
    if np.bincount(codes, minlength=2)[1:].max() <= 1 and {OWN_NAME, None}.issuperset(sketched):
        verdict.room = np.where(codes == _NO_DOMAIN, verdict.room, np.minimum(verdict.room, tally.skew))
        verdict.tallies = []


def deal_within_tallies(
    columns: Columns,
    verdict: Verdict,
    nodes: int,
    count: int,
    choose: Choose,
    budget: WorkBudget,
    *,
    level: bool,
) -> Deal:
    tallies = sorted(verdict.tallies, key=lambda tally: len(tally.totals))
    roomy = verdict.room.nonzero()[0]
    rows = verdict.rows[roomy]
    domains = zip(*(columns.label(tally.key).values[rows].tolist() for tally in tallies), strict=True)
    slots = list(map(_Slot, rows.tolist(), verdict.room[roomy].tolist(), domains))
    split = int(np.searchsorted(roomy, nodes))
    sketches = {
        slot.row: _as_sketch(slot, index, tallies, columns)
        for slot, index in zip(slots[split:], roomy[split:].tolist(), strict=True)
    }

    dealer = _Dealer([_Gauge(tally) for tally in tallies], count, budget)
    for slot in _roomiest_first(slots[:split]) if level else slots[:split]:
        dealer.offer(slot)
    dealer.deal()
    opened = []
    while dealer.left and (node := dealer.open(sketches, choose)):
        opened.append(node)
        dealer.deal()

    deal = Deal({slot.row: slot.taken for slot in slots[:split] if slot.taken})
    for node in opened:
        deal.on_new_nodes.setdefault(node.row, []).append(node.taken)
    return deal


def _roomiest_first(slots: list[_Slot]) -> list[_Slot]:
    room: Counter[int] = Counter()
    for slot in slots:
        room[slot.domains[0]] += slot.room
    return sorted(slots, key=lambda slot: (-room[slot.domains[0]], -slot.room))


def _as_sketch(slot: _Slot, index: int, tallies: list[Tally], columns: Columns) -> _Slot:
    labels = columns.nodes[slot.row].labels
    return _Slot(
        slot.row,
        slot.room,
        [
            _OWN_DOMAIN if labels.get(tally.key) == OWN_NAME else domain
            for tally, domain in zip(tallies, slot.domains, strict=True)
        ],
        [tally.unseen if isinstance(tally.unseen, int) else int(tally.unseen[index]) for tally in tallies],
    )
