"""The problem, and its solutions. A pattern is what one node holds: so many pods of each shape."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nodetide.fit.arrays import PLENTY, Floats, Ints


class Nodes(NamedTuple):
    """So many nodes of one machine type, each with the same pattern."""

    machine: int
    pattern: Ints
    times: int


Solution = list[Nodes]


@dataclass(frozen=True, eq=False)
class Problem:
    sizes: Floats
    """By shape and resource."""
    counts: Ints
    penalties: Floats
    """By shape: what it costs to leave one pod out. It exceeds the price of any node."""
    capacities: Floats
    """By machine type and resource: what is free on a new node."""
    prices: Floats
    most_pods: Ints
    """By machine type and shape: how many one node takes. It is 0 where the node refuses the shape."""
    most_nodes: Ints
    usage: Floats
    """By limit and machine type: what a node takes of a limit that several types share."""
    headroom: Floats
    """By limit."""

    @classmethod
    def without_shared_limits(
        cls,
        sizes: Floats,
        counts: Ints,
        penalty: float,
        capacities: Floats,
        prices: Floats,
        most_pods: Ints,
        most_nodes: Ints,
    ) -> Self:
        """`most_pods` need not allow for the resources."""
        penalties, most_pods = np.full(len(counts), penalty), within_resources(most_pods, sizes, capacities)
        usage, headroom = np.zeros((0, len(prices))), np.zeros(0)
        return cls(sizes, counts, penalties, capacities, prices, most_pods, most_nodes, usage, headroom)

    @cached_property
    def available(self) -> Ints:
        """Returns how many nodes of each type could be added, if no other type were."""
        with np.errstate(divide="ignore", invalid="ignore"):
            within = np.where(self.usage > 0, self.headroom[:, None] // self.usage, PLENTY)
        least = np.minimum(self.most_nodes, within.min(axis=0, initial=PLENTY))
        return np.array(np.maximum(least, 0), np.int64)

    def after(self, solution: Iterable[Nodes]) -> Self:
        """Returns what is left to solve once these nodes are bought."""
        counts, bought = self.counts.copy(), np.zeros_like(self.most_nodes)
        for machine, pattern, times in solution:
            counts -= pattern * times
            bought[machine] += times
        return replace(
            self,
            counts=np.maximum(counts, 0),
            most_nodes=self.most_nodes - bought,
            headroom=self.headroom - self.usage @ bought,
        )

    def price_of(self, solution: Iterable[Nodes]) -> float:
        return float(sum(self.prices[each.machine] * each.times for each in solution))

    def cost_of(self, solution: Solution) -> float:
        """Returns the price of the nodes, plus the penalties for the pods that they leave out."""
        return self.price_of(solution) + float(self.after(solution).counts @ self.penalties)

    def nodes_by_machine(self, solution: Iterable[Nodes]) -> Ints:
        return self.most_nodes - self.after(solution).most_nodes

    def without_surplus(self, solution: Iterable[Nodes]) -> Solution:
        """Takes out the pods that the patterns hold beyond the counts, and the nodes that this empties."""
        left, exact = self.counts.copy(), Solution()
        for machine, full, wanted in solution:
            while wanted and (pattern := np.minimum(full, left)).any():
                times = min(wanted, repeats(pattern, left))
                exact.append(Nodes(machine, pattern, times))
                left -= pattern * times
                wanted -= times
        return exact


def within_resources(most_pods: Ints, sizes: Floats, capacities: Floats) -> Ints:
    for size, capacity in zip(sizes.T, capacities.T, strict=True):
        fit = np.where(size > 0, capacity[:, None] // np.maximum(size, 1), PLENTY)
        most_pods = np.minimum(most_pods, np.minimum(fit, PLENTY).astype(np.int64))
    return most_pods


def repeats(pattern: Ints, counts: Ints) -> int:
    """Returns how many nodes with this pattern the pods would fill."""
    held = pattern > 0
    return int((counts[held] // pattern[held]).min())
