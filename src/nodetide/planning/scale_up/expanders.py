"""Choosing among the ways to grow."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from nodetide.model.demand import Demand
from nodetide.model.expansion import ExpanderAnswers, Proposal, Question
from nodetide.model.frozen import Memo
from nodetide.model.groups import Priorities
from nodetide.model.node import Node
from nodetide.model.plan import Plan
from nodetide.model.prices import worth
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.reasons import WaitReason
from nodetide.planning.scale_up.supply import ExpansionOption
from nodetide.planning.state.cluster_state import ClusterState

_PREFERRED_CPUS = ((2, 1), (6, 2), (20, 4), (60, 8), (200, 16))
"""For `price`: the size of node that suits a cluster of up to so many nodes."""
_SMALL_POD = {CPU: 500, MEMORY: 500 * 2**20}
_OVERSIZE = 2


@dataclass(frozen=True, slots=True, eq=False)
class Estimate:
    """What growing one group, with any that must grow beside it, would achieve."""

    option: ExpansionOption
    group_size: int
    nodes: int
    pods: int
    waste: float
    """It is the sum of the unused fractions of the new nodes' CPU, memory and GPUs."""
    price: float
    worth: float
    """It is the price of what the pods request."""
    placed: tuple[tuple[Demand, int], ...] = ()

    @property
    def group_id(self) -> str:
        return self.option.id

    @property
    def weight(self) -> float:
        return round(self.option.weight * self.nodes, 9)

    def serves_all_of(self, other: "Estimate") -> bool:
        served = {id(demand): count for demand, count in self.placed}
        return all(served.get(id(demand), 0) >= count for demand, count in other.placed)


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
    def __init__(self, state: ClusterState, random: Random, external: ExternalExpander | None = None) -> None:
        """`external` answers for `grpc` in the chain."""
        chain, priorities = state.settings.scale_up.expanders, state.snapshot.priorities
        self.external = external
        self.rates = state.prices.rates
        self._cluster_size = len(state.snapshot.nodes)
        self._priority_of = Memo(priorities.of) if priorities and "priority" in chain else None
        self._first = next((name for name in chain if name != "priority"), "")
        self.goes_by_cost = self._first == "cheapest" and not external
        """Whether the whole mix of groups may be chosen at once."""
        self.gpu_pods_first = True
        self._small_pod = worth(_SMALL_POD, self.rates)
        self._random = random
        self._chain = self._measures(chain)
        self._before_external = self._chain[: chain.index("grpc")] if external else []

    def _measures(self, chain: Sequence[str]) -> list[Callable[[Estimate], float]]:
        costs: dict[str, Callable[[Estimate], float]] = {
            "cheapest": lambda each: round(each.price / (each.worth + 1e-3 * self._small_pod * each.pods), 9),
            "least-waste": lambda each: round(each.waste, 9),
            "least-nodes": lambda each: each.nodes,
            "most-pods": lambda each: -each.pods,
            "price": self._price_score,
            "priority": lambda each: self.rank(each.group_id),
            "random": lambda each: self._random.random(),
        }
        measures = [costs[name] for name in chain if name != "grpc"]
        return [*measures, lambda each: each.weight] if "least-waste" in chain else measures

    @property
    def spares_gpus(self) -> bool:
        """Tells whether a group with GPUs is the last resort for a pod that another group would take."""
        return self._first == "least-waste"

    def with_gpu_pods_in_turn(self) -> "Expander":
        changed = copy.copy(self)
        changed.gpu_pods_first = False
        return changed

    def by_waste(self) -> "Expander":
        """Returns one with `least-waste` in the place of `cheapest`."""
        changed = copy.copy(self)
        changed._first, changed.goes_by_cost = "least-waste", False
        changed._chain = self._measures(["priority", "least-waste"])
        return changed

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
        ranked = sorted(estimates, key=self.order)
        if self._first != "least-waste":
            return next(iter(ranked), None)
        return next((each for each in ranked if not self._is_oversize(each, ranked)), None)

    def order(self, estimate: Estimate) -> tuple[list[float], int, str]:
        return [cost(estimate) for cost in self._chain], estimate.group_size, estimate.group_id

    def _is_oversize(self, estimate: Estimate, others: Sequence[Estimate]) -> bool:
        """Waste is a fraction, so a huge machine can show less of it than one that is plenty."""
        return any(
            each.weight * _OVERSIZE <= estimate.weight
            and each.weight < estimate.weight
            and self.rank(each.group_id) <= self.rank(estimate.group_id)
            and each.serves_all_of(estimate)
            for each in others
        )

    def _price_score(self, estimate: Estimate) -> float:
        """The Cluster Autoscaler's measure, which also favours a size of node that suits the cluster's."""
        preferred = next((cpus for nodes, cpus in _PREFERRED_CPUS if self._cluster_size <= nodes), 32)
        smaller, larger = sorted((preferred * 1000, max(estimate.option.size.get(CPU, 0), 1)))
        unfitness = 1 + (larger / smaller - 1) * (1 - math.tanh((estimate.nodes - 1) / 15))
        ratio = (estimate.price + self._small_pod) / (estimate.worth + self._small_pod)
        return (1000 if estimate.option.has_gpus else unfitness) * ratio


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
