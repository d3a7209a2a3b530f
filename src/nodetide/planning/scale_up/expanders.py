"""Choosing among the ways to grow."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from nodetide.model.demand import Demand
from nodetide.model.expansion import ExpanderAnswers, Proposal, Question
from nodetide.model.frozen import Memo
from nodetide.model.groups import Priorities
from nodetide.model.node import Node
from nodetide.model.plan import Plan
from nodetide.model.reasons import WaitReason


@dataclass(frozen=True, slots=True)
class Estimate:
    """What growing one group, with any that must grow beside it, would achieve."""

    group_id: str
    group_size: int
    nodes: int
    pods: int
    waste: float
    """It is the unused fraction of the new nodes' CPU, plus that of their memory."""
    placed: tuple[tuple[Demand, int], ...] = field(default=(), compare=False)


class ExternalExpander:
    """Planning does no I/O, so this goes by the answers so far, and notes the first question without one."""

    def __init__(self, answers: ExpanderAnswers, templates: dict[str, Node]) -> None:
        self.question: Question | None = None
        self._answers = answers
        self._templates = templates
        self._withheld: dict[int, WaitReason] = {}

    def narrow(self, estimates: Sequence[Estimate]) -> list[Estimate]:
        proposals = tuple(Proposal(each.group_id, each.nodes, each.placed) for each in estimates)
        question = Question(proposals, self._templates)
        allowed = self._answers.given.get(question.key)
        if allowed is None and not self._answers.reachable:
            return list(estimates)
        if allowed is None:
            self.question = self.question or question
        if not allowed:
            reason = WaitReason.EXPANDER_PENDING if allowed is None else WaitReason.EXPANDER_VETO
            self._withheld |= {id(demand): reason for each in estimates for demand, _ in each.placed}
        return [each for each in estimates if each.group_id in (allowed or ())]

    def why_withheld(self, demand: Demand) -> WaitReason | None:
        return self._withheld.get(id(demand))


class Expander:
    def __init__(
        self,
        chain: Sequence[str],
        priorities: Priorities | None,
        random: Random,
        external: ExternalExpander | None = None,
    ) -> None:
        """`external` answers for `grpc` in the chain."""
        self.external = external
        self._priority_of = Memo(priorities.of) if priorities and "priority" in chain else None
        costs: dict[str, Callable[[Estimate], float]] = {
            "least-waste": lambda each: round(each.waste, 9),
            "least-nodes": lambda each: each.nodes,
            "most-pods": lambda each: -each.pods,
            "priority": lambda each: self.rank(each.group_id),
            "random": lambda each: random.random(),
        }
        self._chain = [costs[name] for name in chain if name != "grpc"]
        self._before_external = self._chain[: chain.index("grpc")] if external else []

    def after_most_pods(self) -> "Expander":
        """Returns one that finds a group which takes all pods that are left, whatever this one prefers."""
        changed = copy.copy(self)
        changed._chain = [lambda each: -each.pods, *self._chain]
        return changed

    def rank(self, group_id: str) -> float:
        """Lower is better. A group that no pattern matches wins only if no group is matched."""
        priority = None if self._priority_of is None else self._priority_of[group_id]
        return float("inf") if priority is None else -priority

    def choose(self, estimates: Sequence[Estimate]) -> Estimate | None:
        """What the chain leaves tied goes to the smallest group, so that a decision can be predicted."""
        if self.external and estimates:
            for cost in self._before_external:
                least = min(map(cost, estimates))
                estimates = [each for each in estimates if cost(each) == least]
            if len(estimates) > 1 or not self._before_external:
                estimates = self.external.narrow(estimates)
        return min(
            estimates,
            key=lambda each: ([cost(each) for cost in self._chain], each.group_size, each.group_id),
            default=None,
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
