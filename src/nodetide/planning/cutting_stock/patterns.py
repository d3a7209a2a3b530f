"""Finding patterns: all of them where they are few, and otherwise valuable ones."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from nodetide.fit.arrays import Floats, Ints
from nodetide.planning.cutting_stock.problem import Problem

_STEPS_PER_PASS = 35
_CELLS_PER_STEP = 250
_MOST_SHAPES = 200
"""Among so many, there is one for any gap."""


class Steps:
    """The effort that is left. It is counted, so that plans repeat. A step is about a microsecond."""

    def __init__(self, left: float, whole: "Steps | None" = None) -> None:
        self.left = left
        self._whole = whole

    def __bool__(self) -> bool:
        return bool(self.left > 0)

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self._whole is not None:
            self._whole.spend(steps)

    def share(self, fraction: float) -> "Steps":
        return Steps(self.left * fraction, self)


def fill_nodes(
    problem: Problem, machines: Ints, values: Floats, greed: Floats, steps: Steps, first: Ints | int
) -> Ints:
    """Fills one node of each given type with valuable pods, all at once, and returns their patterns.

    Each pass adds the shape that would earn most from what is free, so it favours pods in the proportions of
    the free room. A node's `greed`, from 0 to 1, makes it favour large pods too. Each node starts with
    one pod of its `first` shape.
    """
    (shapes,) = ((problem.counts > 0) & (values > 0)).nonzero()
    shapes = shapes[:: 1 + len(shapes) // _MOST_SHAPES]
    patterns = np.zeros((len(machines), len(problem.counts)), np.int64)
    nodes, free = np.arange(len(machines)), problem.capacities[machines] - problem.sizes[first]
    patterns[nodes, first] = 1
    allowed = np.minimum(problem.most_pods[machines], problem.counts) - patterns
    sizes, log_values, allowed = problem.sizes[shapes], np.log(values[shapes]), allowed[:, shapes]
    by_resource, power = np.ascontiguousarray(sizes.T)[:, None, :], greed[:, None] - 1
    while len(shapes):
        steps.spend(_STEPS_PER_PASS + allowed.size * sizes.shape[1] / _CELLS_PER_STEP)
        # Amounts are whole numbers, so half a unit keeps the division safe and changes no comparison.
        share = (by_resource * (1 / (free + 0.5)).T.copy()[:, :, None]).max(axis=0)
        merit = np.where((share < 1) & (allowed > 0), log_values + power * np.log(share), -np.inf)
        best = merit.argmax(axis=1)
        if not (fits := merit[nodes, best] > -np.inf).any():
            break
        pods = (
            np.minimum(np.maximum(0.3 // share[nodes, best], 1), allowed[nodes, best]).astype(np.int64) * fits
        )
        patterns[nodes, shapes[best]] += pods
        allowed[nodes, best] -= pods
        free -= sizes[best] * pods[:, None]
    return patterns


def every_pattern(problem: Problem, limit: int) -> list[tuple[int, Ints]] | None:
    """Returns each type's patterns that no further pod fits into, or None if there are more than `limit`."""
    (shapes,) = problem.counts.nonzero()
    sizes = problem.sizes[shapes].tolist()

    def extend(start: list[int], free: list[float], most: list[int]) -> Iterator[list[int]]:
        index = len(start)
        size = sizes[index]
        fit = min(most[index], *(int(room // need) for room, need in zip(free, size, strict=True) if need))
        if index + 1 == len(sizes):
            yield [*start, fit]
            return
        for pods in range(fit, -1, -1):
            rest = [room - need * pods for room, need in zip(free, size, strict=True)]
            yield from extend([*start, pods], rest, most)

    found: list[tuple[int, Ints]] = []
    for machine in problem.available.nonzero()[0].tolist():
        most = np.minimum(problem.most_pods[machine], problem.counts)
        tried = list(
            islice(extend([], problem.capacities[machine].tolist(), most[shapes].tolist()), limit + 1)
        )
        if (limit := limit - len(tried)) < 0:
            return None
        patterns = np.zeros((len(tried), len(most)), np.int64)
        patterns[:, shapes] = tried
        free = problem.capacities[machine] - patterns @ problem.sizes
        has_room = (problem.sizes <= free[:, None, :]).all(axis=2) & (patterns < most)
        found += ((machine, each) for each in patterns[~has_room.any(axis=1) & patterns.any(axis=1)])
    return found
