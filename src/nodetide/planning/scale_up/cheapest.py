"""The `cheapest` expander's proposal: the whole mix of groups at once, for the pods of a greedy packing."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nodetide.fit.arrays import Ints
from nodetide.model.memory import PlacementHints
from nodetide.model.node import HOSTNAME, ZONE
from nodetide.planning.cutting_stock.patterns import Steps
from nodetide.planning.cutting_stock.problem import Problem, Solution
from nodetide.planning.cutting_stock.search import solve
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.scale_up.cutting_problem import Item, Shape, problem_of, shapes_of
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.ordering import Batch, wide_keys
from nodetide.planning.scale_up.simulation import Packing
from nodetide.planning.scale_up.supply import ExpansionOption, PlannedNodes

_LEAST_STEPS, _STEPS_PER_POD, _MOST_STEPS = 20_000, 1500, 450_000
_WIDEST_RANGE = 1e6
"""Of the factors by which the prices of less favoured groups are raised."""

_Load = Counter[Batch]
"""The pods on one node."""


def cheapest_packing(orchestrator: Orchestrator, greedy: Packing) -> Packing:
    """Pods keep their places on existing nodes, and on the new ones that the problem cannot express."""
    simulation = orchestrator.simulation
    old, loads = orchestrator.hints_of(greedy), _loads(greedy)
    kept, items = _divide(orchestrator, greedy, loads)
    simulation.show(None)
    nodes = simulation.committed.copy()
    for option, _ in kept:
        nodes.reserve(option)
    rank = orchestrator.expander.rank
    # Once all pods are served, a group of lower priority can only make the score worse.
    lowest = math.inf if greedy.unserved() else max(rank(each.id) for each in greedy.nodes.rows)
    options = [
        each
        for each in orchestrator.options
        if rank(each.id) <= lowest
        and each.health.may_grow
        and nodes.room_for(each)
        and not each.group.options.zero_or_max
    ]
    if not (options and (shapes := shapes_of(simulation.cluster, items, options))):
        return greedy
    groups = _Groups(orchestrator, options, problem_of(simulation.cluster, shapes, options, nodes))
    steps = Steps(min(_LEAST_STEPS + _STEPS_PER_POD * items.total(), _MOST_STEPS))
    solution = solve(groups.merged, steps)
    planned = [*kept, *_with_batches(groups.deal(solution, nodes), shapes)]

    rows = defaultdict[ExpansionOption, list[int]](list)
    for number, (option, _) in enumerate(planned):
        rows[option].append(number)
    upcoming, was_new = (
        simulation.upcoming_nodes(rows),
        set(simulation.upcoming_nodes(greedy.nodes.rows).values()),
    )
    hints: PlacementHints = {
        key: {node: pods for node, pods in hint.items() if node not in was_new} for key, hint in old.items()
    }
    for number, (_, load) in enumerate(planned):
        for batch, pods in load.items():
            hints.setdefault(batch.key, {})[upcoming[number]] = pods
    additions = {option: len(numbers) for option, numbers in rows.items()}
    return orchestrator.pack(list(greedy.pods.left), hints, additions)


def _loads(packing: Packing) -> defaultdict[int, _Load]:
    loads = defaultdict[int, _Load](Counter)
    for batch, placed in packing.pods.placed:
        for row, pods in placed.items():
            loads[row][batch] += pods
    return loads


def _divide(
    orchestrator: Orchestrator, greedy: Packing, loads: defaultdict[int, _Load]
) -> tuple[list[tuple[ExpansionOption, _Load]], Counter[Item]]:
    """Returns the new nodes that stay as they are, and the pods that are to be packed again."""
    keys = defaultdict[QueuedDemand | None, set[str]](set)
    for batch in greedy.pods.left:
        near = {term.topology_key for term in batch.pod.shape.affinity}
        keys[batch.queued] |= wide_keys(batch.pod.shape) | near
        keys[batch.leader] |= near
    kept, items = [], Counter[Item]()
    for option, rows in greedy.new_rows().items():
        labels, needed = option.template.node.labels, orchestrator.minimums.get(option.id, 0)
        for number, load in enumerate(loads[row] for row in rows):
            must_stay = number < needed or option.group.options.zero_or_max
            if must_stay or any(HOSTNAME in keys[batch.queued] for batch in load):
                kept.append((option, load))
                continue
            for batch, pods in load.items():
                if not batch.queued.no_scale_up:
                    items[
                        Item(batch, tuple((key, labels.get(key)) for key in sorted(keys[batch.queued])))
                    ] += pods
    for batch, pods in greedy.pods.left.items():
        if pods and not (batch.queued.no_scale_up or keys[batch.queued]):
            items[Item(batch)] += pods
    return kept, items


class _Groups:
    """Groups that differ only in where they are make one type, and share its nodes evenly."""

    def __init__(
        self, orchestrator: Orchestrator, options: Sequence[ExpansionOption], problem: Problem
    ) -> None:
        self._options, self._problem = options, problem
        ranks, similar = (
            [orchestrator.expander.rank(each.id) for each in options],
            orchestrator.similar_groups(),
        )
        families = defaultdict[Hashable, list[int]](list)
        for index, option in enumerate(options):
            peers = tuple(similar[option.id])
            alike = peers if len(peers) > 1 else (option.price, problem.capacities[index].tobytes())
            families[alike, ranks[index]].append(index)
        types = defaultdict[Hashable, list[int]](list)
        for number, family in enumerate(families.values()):
            for index in family:
                takes = problem.most_pods[index] > 0
                types[number, takes.tobytes(), problem.usage[:, index].tobytes()].append(index)
        family_of = {index: family for family in families.values() for index in family}
        self._members = list(types.values())
        self._families = [family_of[each[0]] for each in self._members]
        first = [each[0] for each in self._members]
        prices = np.array([problem.prices[each].mean() for each in self._families])
        prices *= _surcharges([ranks[index] for index in first], prices.max() / prices.min())
        self.merged = replace(
            problem,
            penalties=problem.penalties / problem.prices.max() * prices.max(),
            capacities=np.array([problem.capacities[each].min(axis=0) for each in self._members]),
            prices=prices,
            most_pods=np.array([problem.most_pods[each].min(axis=0) for each in self._members]),
            most_nodes=np.array([problem.most_nodes[each].sum() for each in self._members]),
            usage=problem.usage[:, first],
        )

    def deal(self, solution: Solution, nodes: PlannedNodes) -> Iterator[tuple[ExpansionOption, Ints]]:
        """Gives each node to the smallest group that suits it, on a tie in the zone that has got least."""
        problem, spent = self._problem, defaultdict[str | None, float](float)

        def suiting(machine: int, pattern: Ints) -> list[ExpansionOption]:
            used, own = pattern @ problem.sizes, problem.usage[:, self._members[machine][0]]
            return [
                self._options[index]
                for index in self._families[machine]
                if (pattern <= problem.most_pods[index]).all()
                and (used <= problem.capacities[index]).all()
                and (problem.usage[:, index] <= own).all()
            ]

        def zone(option: ExpansionOption) -> str | None:
            return option.template.node.labels.get(ZONE)

        choices = [(suiting(machine, pattern), pattern, times) for machine, pattern, times in solution]
        for options, pattern, times in sorted(choices, key=lambda each: len(each[0])):
            for _ in range(times):
                if able := list(filter(nodes.room_for, options)):
                    chosen = min(able, key=lambda each: (nodes.size_of(each), spent[zone(each)], each.price))
                    nodes.reserve(chosen)
                    spent[zone(chosen)] += chosen.price
                    yield chosen, pattern


def _surcharges(ranks: Sequence[float], spread: float) -> list[float]:
    """Returns factors that make any node of a less favoured group dearer than any of a more favoured one."""
    tiers = sorted(set(ranks))
    step = min(100 * spread, _WIDEST_RANGE ** (1 / max(len(tiers) - 1, 1)))
    return [step ** tiers.index(rank) for rank in ranks]


def _with_batches(
    dealt: Iterator[tuple[ExpansionOption, Ints]], shapes: Sequence[Shape]
) -> Iterator[tuple[ExpansionOption, _Load]]:
    waiting = [deque((item.batch, pods) for item, pods in each.items.items()) for each in shapes]
    for option, pattern in dealt:
        load = _Load()
        for shape in pattern.nonzero()[0].tolist():
            wanted, queue = int(pattern[shape]), waiting[shape]
            while wanted and queue:
                batch, pods = queue.popleft()
                load[batch] += (taken := min(pods, wanted))
                wanted -= taken
                if pods > taken:
                    queue.appendleft((batch, pods - taken))
        yield option, load
