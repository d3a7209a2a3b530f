"""Packing node by node: the largest pod that is left, in the pattern that gives most for its price."""

from dataclasses import replace

import numpy as np

from nodetide.fit.arrays import Floats, Ints
from nodetide.planning.cutting_stock.patterns import Steps, fill_nodes
from nodetide.planning.cutting_stock.problem import Nodes, Problem, Solution, repeats

_FEWEST_MACHINES = 6
_CELLS = 1500
"""With fewer shapes, more types are tried for each node."""
_GREEDS = np.array([0.15, 0.6])
_STEPS_PER_NODE = 150


def pack_sequentially(problem: Problem, values: Floats, rates: Floats, steps: Steps) -> Solution:
    """`values` are what pods are worth, and `rates` what resources are. It stops when the steps run out."""
    solution = Solution()
    for shape in np.lexsort((-(problem.sizes @ rates), -problem.penalties)).tolist():
        while problem.counts[shape] and steps:
            steps.spend(_STEPS_PER_NODE)
            machines = _promising(problem, shape, rates)
            if not len(machines):
                problem = replace(problem, counts=problem.counts * (np.arange(len(values)) != shape))
                break
            machines, greed = np.repeat(machines, len(_GREEDS)), np.tile(_GREEDS, len(machines))
            patterns = fill_nodes(problem, machines, values, greed, steps, shape)
            best = int((patterns @ values / problem.prices[machines]).argmax())
            machine, pattern = int(machines[best]), patterns[best]
            times = min(repeats(pattern, problem.counts), int(problem.available[machine]))
            solution.append(Nodes(machine, pattern, times))
            problem = problem.after(solution[-1:])
    return solution


def pack_with_corrections(
    problem: Problem, values: Floats, rates: Floats, steps: Steps, passes: int
) -> Solution:
    """Packs several times. Pods that ended on wasteful nodes gain in value, so they are placed earlier."""
    worth, solutions = problem.sizes @ rates, list[Solution]()
    for _ in range(passes):
        solutions.append(solution := pack_sequentially(problem, values, rates, steps))
        if not (solution and steps):
            break
        pods = np.array([each.pattern * each.times for each in solution])
        dearness = np.array([problem.prices[each.machine] / (each.pattern @ worth) for each in solution])
        values = values * (dearness / np.median(dearness) @ pods / np.maximum(pods.sum(axis=0), 1)).clip(
            0.8, 1.5
        )
    return min(solutions, key=problem.cost_of)


def _promising(problem: Problem, shape: int, rates: Floats) -> Ints:
    """Returns the types that give most for their price: to any pods, to those left, and to this shape."""
    (machines,) = (problem.available * problem.most_pods[:, shape]).nonzero()
    each = max(_CELLS // int(np.count_nonzero(problem.counts)), _FEWEST_MACHINES) // 3
    if len(machines) <= 3 * each:
        return machines
    capacities, wanted = problem.capacities[machines], problem.counts @ problem.sizes
    worths = (
        np.minimum(capacities, wanted) @ rates,
        np.minimum(capacities[:, wanted > 0] / wanted[wanted > 0], 1).min(axis=1),
        np.minimum(problem.most_pods[machines, shape], problem.counts[shape]),
    )
    ranked = np.argsort(-np.array(worths) / problem.prices[machines], kind="stable")
    return machines[np.unique(ranked[:, :each])]
