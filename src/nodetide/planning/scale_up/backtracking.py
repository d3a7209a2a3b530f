"""A depth-first search for a place for every pod of a small request, where greedy packing fell just short.

Greedy packing fails where an early pod set takes a group, a zone or the last of a limit that a later one
needs, and where the pods fit only in one particular mix.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodetide.fit.arrays import as_rows
from nodetide.model.memory import PlacementHints
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.scale_up.simulation import Packing
from nodetide.planning.scale_up.supply import ExpansionOption, PlannedNodes, rows_of

_MOST_PODS = 48
_MOST_STEPS = 500
_MOST_OLD_NODES = 3

_Seats = list[tuple[Batch, int]]


def searched_packings(orchestrator: Orchestrator, greedy: Packing) -> Iterator[Packing]:
    """Each is packed again by the usual rules, so the search only proposes."""
    batches, missing = list(greedy.pods.left), sum(greedy.pods.left.values())
    pods = sum(batch.count for batch in batches)
    if pods > _MOST_PODS or missing > max(3, pods // 3) or missing == pods:
        return
    short_first = sorted(batches, key=lambda batch: (bool(batch.leader), not greedy.pods.left[batch]))
    for order in dict.fromkeys((tuple(short_first), tuple(batches))):
        search = _Search(orchestrator, [batch for batch in order for _ in range(batch.count)])
        if found := search.seat(orchestrator.simulation.start({}), []):
            nodes, seats = found
            additions = {option: len(rows) for option, rows in nodes.rows.items()}
            yield orchestrator.pack(order, search.hints(nodes, seats), additions)


class _Search:
    def __init__(self, orchestrator: Orchestrator, pods: Sequence[Batch]) -> None:
        self._simulation = orchestrator.simulation
        self._cluster = orchestrator.simulation.cluster
        self._options = sorted(
            (option for option in orchestrator.options if option.health.may_grow),
            key=lambda option: orchestrator.expander.rank(option.id),
        )
        self._pods = pods
        self._steps = _MOST_STEPS

    def seat(self, nodes: PlannedNodes, seats: _Seats) -> tuple[PlannedNodes, _Seats] | None:
        if len(seats) == len(self._pods):
            return nodes, seats
        batch = self._pods[len(seats)]
        for place in self._places(batch, nodes, seats):
            if not self._steps:
                break
            self._steps -= 1
            with self._cluster.trial():
                if isinstance(place, ExpansionOption):
                    more = nodes.copy()
                    more.reserve(place)
                    (row,) = more.open(place, 1)
                else:
                    more, row = nodes, place
                self._cluster.place(batch.pod, row)
                if found := self.seat(more, [*seats, (batch, row)]):
                    return found
        return None

    def hints(self, nodes: PlannedNodes, seats: _Seats) -> PlacementHints:
        new, hints = self._simulation.upcoming_nodes(nodes.rows), PlacementHints()
        for (batch, row), pods in Counter(seats).items():
            hints.setdefault(batch.key, {})[new.get(row) or self._simulation.node_at(row)] = pods
        return hints

    def _places(self, batch: Batch, nodes: PlannedNodes, seats: _Seats) -> list[int | ExpansionOption]:
        """Like pods take rows in rising order, so that no arrangement is tried twice."""
        in_order = seats and seats[-1][0] is batch and not batch.depends_on_others
        first = seats[-1][1] if in_order else 0
        old = as_rows([row for row in self._simulation.rows if row >= first])
        new = as_rows([row for row in nodes.all_rows() if row >= first])
        options = [option for option in self._options if nodes.room_for(option)]
        old, new = (rows[self._cluster.check(batch.pod, rows).fits] for rows in (old, new))
        opens = self._cluster.check(batch.pod, rows_of(options)).fits
        return [
            *sorted(old.tolist())[:_MOST_OLD_NODES],
            *new.tolist(),
            *(option for option, fits in zip(options, opens, strict=True) if fits),
        ]
