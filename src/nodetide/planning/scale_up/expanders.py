"""Choosing among the ways to grow."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from nodetide.model.frozen import Memo
from nodetide.model.groups import Priorities
from nodetide.model.plan import Plan


@dataclass(frozen=True, slots=True)
class Estimate:
    """What growing one group, with any that must grow beside it, would achieve."""

    group_id: str
    group_size: int
    nodes: int
    pods: int
    waste: float
    """It is the unused fraction of the new nodes' CPU, plus that of their memory."""


class Expander:
    def __init__(self, chain: Sequence[str], priorities: Priorities | None, random: Random) -> None:
        self._priority_of = Memo(priorities.of) if priorities and "priority" in chain else None
        costs: dict[str, Callable[[Estimate], float]] = {
            "least-waste": lambda each: round(each.waste, 9),
            "least-nodes": lambda each: each.nodes,
            "most-pods": lambda each: -each.pods,
            "priority": lambda each: self.rank(each.group_id),
            "random": lambda each: random.random(),
        }
        self._chain = [costs[name] for name in chain]

    def after_most_pods(self) -> "Expander":
        """Returns one that finds a group which takes all pods that are left, whatever this one prefers."""
        changed = copy.copy(self)
        changed._chain = [lambda each: -each.pods, *self._chain]
        return changed

    def rank(self, group_id: str) -> float:
        """Lower is better. A group that no pattern matches wins only if no group is matched."""
        priority = None if self._priority_of is None else self._priority_of[group_id]
        return float("inf") if priority is None else -priority

    def choose(self, estimates: Sequence[Estimate]) -> Estimate:
        """What the chain leaves tied goes to the smallest group, so that a decision can be predicted."""
        return min(
            estimates, key=lambda each: ([cost(each) for cost in self._chain], each.group_size, each.group_id)
        )


def priority_problem(priorities: Priorities | None, plan: Plan) -> tuple[str, str] | None:
    """Returns an Event's reason and message, where the priority expander could not do its part."""
    if priorities and priorities.fault and priorities.tiers:
        message = f"the priority expander keeps its last valid priorities: {priorities.fault}"
        return "PriorityConfigMapInvalid", message
    if priorities is None or priorities.fault:
        fault = priorities.fault if priorities else "it does not exist, or may not be read"
        return "PriorityConfigMapInvalid", f"the priority expander ignores its ConfigMap: {fault}"
    grown = [resize.group_id for resize in plan.scale_up.resizes]
    if unmatched := [group_id for group_id in grown if priorities.of(group_id) is None]:
        return (
            "PriorityConfigMapNoGroupMatched",
            f"no pattern matched a group that could help, so {unmatched[0]} grew",
        )
    if unmatched := [group_id for group_id in plan.health.groups if priorities.of(group_id) is None]:
        return (
            "PriorityConfigMapNotMatchedGroup",
            f"no pattern matches {unmatched[0]}, so it is the last resort",
        )
    return None
