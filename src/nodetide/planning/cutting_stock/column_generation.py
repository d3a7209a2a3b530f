"""Column generation, for pods that are large or many of a kind, and for limits that cannot serve them all.

The linear program says what each shape is worth. Patterns that are worth more than their node's price
join it, until none is found. Its whole nodes are then bought, and the same is done for the rest.
"""

import numpy as np

from nodetide.fit.arrays import Floats
from nodetide.planning.cutting_stock.patterns import Steps, fill_nodes
from nodetide.planning.cutting_stock.problem import Nodes, Problem, Solution
from nodetide.planning.cutting_stock.programs import CoveringProgram, Relaxation

_TRIES = 96
_MOST_ROUNDS = 60
_MOST_DIVES = 3
_TOLERANCE = 1e-6


class ColumnGeneration:
    def __init__(self, problem: Problem, start: Solution, steps: Steps) -> None:
        self.program = CoveringProgram(problem)
        self._problem = problem
        self._steps = steps
        self._random = np.random.default_rng(0)
        self.program.add((each.machine, each.pattern) for each in start)

    def relax(self, problem: Problem) -> Relaxation | None:
        self.program.restrict_to(problem)
        for _ in range(_MOST_ROUNDS):
            found = self.program.relax(self._steps)
            if not (found and self._steps and self._add_better_patterns(problem, found.values, found.prices)):
                return found
        return self.program.relax(self._steps)

    def whole_nodes(self, relaxation: Relaxation) -> Solution:
        """Returns nodes for most of the pods."""
        bought, rest, found = Solution(), self._problem, relaxation
        for _ in range(_MOST_DIVES):
            times = np.floor(found.times + _TOLERANCE).astype(int).tolist()
            whole = (Nodes(*each, count) for each, count in zip(self.program.patterns, times, strict=False))
            if not (more := rest.without_surplus(whole)):
                break
            bought, rest = bought + more, rest.after(more)
            if not (self._steps and rest.counts.any() and (again := self.relax(rest))):
                break
            found = again
        return bought

    def _add_better_patterns(self, problem: Problem, values: Floats, prices: Floats) -> int:
        """Each try starts from a type and a shape that are drawn by what they would earn together."""
        alone = np.minimum(problem.most_pods, problem.counts) * values / prices[:, None]
        odds = (alone**2 * (problem.available > 0)[:, None]).ravel()
        if not odds.any():
            return 0
        machines, first = np.divmod(self._random.choice(len(odds), _TRIES, p=odds / odds.sum()), len(values))
        patterns = fill_nodes(problem, machines, values, self._random.random(_TRIES), self._steps, first)
        better = patterns @ values > prices[machines] * (1 + _TOLERANCE)
        return self.program.add(zip(machines[better].tolist(), patterns[better], strict=True))
