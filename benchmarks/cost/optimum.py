"""The cheapest packing that a long offline solve finds. It is the yardstick of the other measures."""

import numpy as np

from benchmarks.cost.workloads import DAEMON, MOST_PODS, Workload
from nodetide.planning.cutting_stock.column_generation import ColumnGeneration
from nodetide.planning.cutting_stock.patterns import Steps
from nodetide.planning.cutting_stock.problem import Problem
from nodetide.planning.cutting_stock.programs import best_pattern, resource_prices
from nodetide.planning.cutting_stock.search import cheapest

_STEPS = 20_000_000
_EXACT_ROUNDS = 40
_BRANCHES = 500


def cheapest_known(workload: Workload, effort: float = 1.0) -> float:
    """The best of a long search, and of an integer program over patterns from exact knapsacks."""
    problem = _problem(workload)
    solutions = [cheapest(problem, Steps(_STEPS * effort), near_enough=1.0005)]
    _, fluid = resource_prices(problem)
    if problem.cost_of(solutions[0]) > 1.005 * fluid:
        generation = ColumnGeneration(problem, solutions[0], Steps(_STEPS * effort))
        for _ in range(int(_EXACT_ROUNDS * effort) + 1):
            found = generation.relax(problem)
            best = (
                (each, best_pattern(problem, each, found.values, 50)[0]) for each in range(len(found.prices))
            )
            if not generation.program.add(each for each in best if each[1].any()):
                break
        whole = generation.whole_nodes(generation.relax(problem))
        solutions.append(whole + cheapest(problem.after(whole), Steps(_STEPS * effort / 4)))
        generation.program.restrict_to(problem)
        solutions.append(generation.program.solve(int(_BRANCHES * effort) + 1)[0])
    return min(map(problem.cost_of, solutions))


def _problem(workload: Workload) -> Problem:
    sizes = np.array([(*size, 1) for size, _ in workload.apps], float)
    counts = np.array([replicas for _, replicas in workload.apps])
    capacities = np.array([(*size, MOST_PODS) for size, _ in workload.machines.values()], float) - (
        *DAEMON,
        1,
    )
    prices = np.array([price for _, price in workload.machines.values()])
    most_pods, most_nodes = np.full((len(prices), len(counts)), MOST_PODS), np.full(len(prices), counts.sum())
    return Problem.without_shared_limits(
        sizes, counts, 2 * prices.max(), capacities, prices, most_pods, most_nodes
    )
