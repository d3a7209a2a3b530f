"""The linear and integer programs, which HiGHS solves. Every one is cut off by a count, never by a clock."""

from collections.abc import Iterable
from typing import NamedTuple

import highspy
import numpy as np

from nodetide.fit.arrays import Floats, Ints
from nodetide.planning.cutting_stock.patterns import Steps
from nodetide.planning.cutting_stock.problem import Nodes, Problem, Solution

_NO_LIMIT = highspy.kHighsInf
_MOST_ITERATIONS = 20_000
_STEPS_PER_RUN = 300


class Relaxation(NamedTuple):
    """The optimum if fractions of nodes could be bought."""

    cost: float
    times: Floats
    """By pattern."""
    values: Floats
    """By shape: what one more pod would add to the cost."""
    prices: Floats
    """By machine type: its price, plus the worth of what it takes from limits that are used up."""


class CoveringProgram:
    """Chooses how many nodes get each of the known patterns."""

    def __init__(self, problem: Problem) -> None:
        self.patterns: list[tuple[int, Ints]] = []
        self._known: set[tuple[int, bytes]] = set()
        self._highs = _solver()
        # Limits on memory are counted in bytes, which is too far from the prices for the solver.
        self._scale = np.maximum(problem.usage.max(axis=1, initial=0), 1)
        self._shapes = len(problem.counts)
        rows = self._shapes + len(problem.prices) + len(problem.headroom)
        self._highs.addRows(rows, np.zeros(rows), np.zeros(rows), 0, _indices(), _indices(), np.zeros(0))
        _add_columns(self._highs, problem.penalties, np.eye(self._shapes, rows))
        self.restrict_to(problem)

    def restrict_to(self, problem: Problem) -> None:
        """Takes the counts and limits of a problem with the same shapes and types."""
        self._problem = problem
        limits = np.concatenate((problem.most_nodes, problem.headroom / self._scale))
        for row, pods in enumerate(problem.counts.tolist()):
            self._highs.changeRowBounds(row, pods, _NO_LIMIT)
        for row, limit in enumerate(limits.tolist(), start=self._shapes):
            self._highs.changeRowBounds(row, -_NO_LIMIT, max(limit, 0))

    def add(self, patterns: Iterable[tuple[int, Ints]]) -> int:
        """Returns how many of them are new."""
        by_key = {(machine, pattern.tobytes()): (machine, pattern) for machine, pattern in patterns}
        if new := [each for key, each in by_key.items() if key not in self._known]:
            problem, machines = self._problem, [machine for machine, _ in new]
            own = np.equal.outer(machines, np.arange(len(problem.prices)))
            shared = problem.usage.T[machines] / self._scale
            columns = np.hstack(([pattern for _, pattern in new], own, shared))
            _add_columns(self._highs, problem.prices[machines], columns)
            self.patterns += new
            self._known.update(by_key)
        return len(new)

    def relax(self, steps: Steps) -> Relaxation | None:
        highs, problem = self._highs, self._problem
        highs.run()
        info = highs.getInfo()
        steps.spend(_STEPS_PER_RUN + (info.simplex_iteration_count + 5) * (10 + highs.getNumNz() / 200))
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        found = highs.getSolution()
        values, own, shared = np.split(found.row_dual, [self._shapes, self._shapes + len(problem.prices)])
        prices = problem.prices + np.maximum(-own - (shared / self._scale) @ problem.usage, 0)
        times = np.array(found.col_value[self._shapes :])
        return Relaxation(info.objective_function_value, times, np.maximum(values, 0), prices)

    def solve(self, most_branches: int) -> tuple[Solution, float]:
        """Returns the best whole nodes that it finds, and a cost that these patterns cannot go below."""
        highs = self._highs
        _in_whole_numbers(highs, most_branches)
        highs.run()
        found = highs.getSolution()
        times = np.rint(found.col_value[self._shapes :]).astype(int).tolist() if found.value_valid else []
        nodes = (Nodes(*each, count) for each, count in zip(self.patterns, times, strict=False) if count)
        return self._problem.without_surplus(nodes), highs.getInfo().mip_dual_bound


def resource_prices(problem: Problem) -> tuple[Floats, float]:
    """Returns the worth of a unit of each resource, and the least cost, if pods were a fluid."""
    for_sale = problem.available > 0
    capacities, prices, nodes = (
        problem.capacities[for_sale],
        problem.prices[for_sale],
        problem.available[for_sale],
    )
    scale = np.maximum(capacities.max(axis=0), 1)
    shares, wanted = capacities / scale, problem.counts @ problem.sizes
    dearest = np.divide(prices[:, None], shares, out=np.zeros_like(shares), where=shares > 0).max(axis=0)
    highs = _solver()
    highs.addRows(
        len(prices), np.full(len(prices), -_NO_LIMIT), prices, 0, _indices(), _indices(), np.zeros(0)
    )
    _add_columns(highs, -wanted / scale, shares.T, dearest)
    # A type of which there are few may be a bargain, without setting the prices for the rest.
    _add_columns(highs, nodes.astype(float), -np.eye(len(prices)))
    highs.run()
    rates = np.maximum(highs.getSolution().col_value[: len(scale)], 0) / scale
    return rates, float(wanted @ rates - np.maximum(capacities @ rates - prices, 0) @ nodes)


def best_pattern(problem: Problem, machine: int, values: Floats, most_branches: int) -> tuple[Ints, float]:
    """Returns the most valuable pattern that it finds, and a value that no pattern exceeds."""
    most, capacity = np.minimum(problem.most_pods[machine], problem.counts), problem.capacities[machine]
    pattern, (shapes,) = np.zeros_like(most), (most * values > 0).nonzero()
    if not len(shapes):
        return pattern, 0.0
    highs, scale, none = _solver(), np.maximum(capacity, 1), np.full(len(capacity), -_NO_LIMIT)
    highs.addRows(len(capacity), none, capacity / scale, 0, _indices(), _indices(), np.zeros(0))
    _add_columns(highs, -values[shapes], problem.sizes[shapes] / scale, most[shapes].astype(float))
    _in_whole_numbers(highs, most_branches)
    highs.run()
    if (found := highs.getSolution()).value_valid:
        pattern[shapes] = np.rint(found.col_value)
    # The solver allows a node to be overfull by a millionth.
    return pattern * (pattern @ problem.sizes <= capacity).all(), -highs.getInfo().mip_dual_bound


def _solver() -> highspy.Highs:
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    options = {"output_flag": False, "threads": 1, "simplex_iteration_limit": _MOST_ITERATIONS}
    # New columns leave the last basis feasible, which suits the primal method.
    for name, value in (options | {"simplex_strategy": 4}).items():
        highs.setOptionValue(name, value)
    return highs


def _in_whole_numbers(highs: highspy.Highs, most_branches: int) -> None:
    count = highs.getNumCol()
    highs.changeColsIntegrality(count, _indices(range(count)), np.ones(count, np.uint8))
    options = {"mip_max_nodes": most_branches, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "simplex_strategy": 1}
    # These start searches of their own, which the count of branches does not limit.
    options |= {
        f"mip_heuristic_run_{name}": False
        for name in ("rins", "rens", "root_reduced_cost", "feasibility_jump")
    }
    for name, value in (options | {"mip_allow_restart": False}).items():
        highs.setOptionValue(name, value)


def _add_columns(highs: highspy.Highs, costs: Floats, columns: Floats, most: Floats | None = None) -> None:
    column, row = columns.nonzero()
    starts, count = np.searchsorted(column, range(len(columns))), len(columns)
    upper = np.full(count, _NO_LIMIT) if most is None else most
    highs.addCols(
        count, costs, np.zeros(count), upper, len(row), _indices(starts), _indices(row), columns[column, row]
    )


def _indices(numbers: Iterable[int] = ()) -> np.typing.NDArray[np.int32]:
    return np.fromiter(numbers, np.int32)
