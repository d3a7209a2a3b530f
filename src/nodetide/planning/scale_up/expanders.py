"""Choosing among the ways to grow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from nodetide.model.frozen import Memo
from nodetide.model.groups import Priorities
from nodetide.model.plan import Plan


@dataclass(frozen=True, slots=True)
class Option:
    """What growing one group, with any that must grow beside it, would achieve."""

    group_id: str
    group_size: int
    nodes: int
    pods: int
    waste: float
    """The unused fraction of the new nodes' CPU, plus that of their memory."""


class Expander:
    def __init__(self, chain: Sequence[str], priorities: Priorities | None, random: Random) -> None:
        self._priority_of = Memo(priorities.of) if priorities and "priority" in chain else None
        costs: dict[str, Callable[[Option], float]] = {
            "least-waste": lambda option: round(option.waste, 9),
            "least-nodes": lambda option: option.nodes,
            "most-pods": lambda option: -option.pods,
            "priority": lambda option: self.rank(option.group_id),
            "random": lambda option: random.random(),
        }
        self._chain = [costs[name] for name in chain]

    def rank(self, group_id: str) -> float:
        """Lower is better. A group that no pattern matches wins only if no group is matched."""
        priority = None if self._priority_of is None else self._priority_of[group_id]
        return float("inf") if priority is None else -priority

    def choose(self, options: Sequence[Option]) -> Option:
        """What the chain leaves tied goes to the smallest group, so that a decision can be predicted."""
        return min(
            options, key=lambda each: ([cost(each) for cost in self._chain], each.group_size, each.group_id)
        )


def priority_problem(priorities: Priorities | None, plan: Plan) -> tuple[str, str] | None:
    """An Event's reason and message, where the priority expander could not do its part in the Plan."""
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
