"""What some nodes will cost in the end, given that the scheduler knows nothing of their packing.

This is a rough model of the default scheduler. It takes pods in no useful order, gives each the emptiest and
best balanced of the nodes that have arrived, and spreads siblings. Pods that it leaves out need more nodes.
"""

import numpy as np

from nodetide.fit.arrays import Floats, Ints
from nodetide.planning.cutting_stock.problem import Problem

_WAVES = (1, 2, 6)
"""In each trial the nodes arrive in so many waves."""
_LATER_PURCHASE = 1.15
"""Pods that are left over are large, and cost this many times what their requests are worth."""


def expected_bill(problem: Problem, nodes: Ints, values: Floats) -> float:
    """`nodes` is by machine type. Every call draws the same orders, so that the results can be compared."""
    machines = np.repeat(np.arange(len(nodes)), nodes)
    left_out = 0.0
    for trial, waves in enumerate(_WAVES):
        random, left = np.random.default_rng(trial), problem.counts.copy()
        halves = random.permutation(np.tile(np.arange(len(left)), 2)).tolist()
        for wave in range(waves):
            _schedule(problem, machines[wave::waves], halves, left)
        left_out += float(left @ values)
    return float(nodes @ problem.prices + _LATER_PURCHASE * left_out / len(_WAVES))


def _schedule(problem: Problem, machines: Ints, order: list[int], left: Ints) -> None:
    """Each shape comes up twice, with half of its pods. Those that find room are taken off `left`."""
    free, allowed = problem.capacities[machines], problem.most_pods[machines].T.copy()
    whole, halves = np.maximum(free[:, :2], 1), ((left + 1) // 2).tolist()
    for shape in order:
        size, pods = problem.sizes[shape], min(halves[shape], left[shape])
        while pods:
            after = free - size
            (fitting,) = ((after >= 0).all(axis=1) & (allowed[shape] > 0)).nonzero()
            if not len(fitting):
                break
            if len(fitting) > pods:
                # The two default scores, for being empty and for being balanced, sum to the scarcer share.
                scarcer = (after[fitting, :2] / whole[fitting]).min(axis=1)
                fitting = fitting[np.argsort(-scarcer, kind="stable")[:pods]]
            free[fitting] = after[fitting]
            allowed[shape, fitting] -= 1
            left[shape] -= len(fitting)
            pods -= len(fitting)


def fit_for_a_mix(problem: Problem, rates: Floats) -> Floats:
    """Returns, from 0 to 1, how well each type's price is spent on pods that come in no particular order."""
    pods = (problem.most_pods > 0) * problem.counts
    total, squares = pods @ problem.sizes, pods @ problem.sizes**2
    with np.errstate(divide="ignore", invalid="ignore"):
        # On average, half of the pod that no longer fits is wasted.
        usable = problem.capacities - squares / total / 2
        share = np.where(total > 0, usable / total, np.inf).min(axis=1).clip(0, 1)
    worth: Floats = share * (total @ rates) / problem.prices
    return worth / (worth.max() or 1)
