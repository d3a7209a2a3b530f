"""Work budgets, so that no one object can hold up a decision.

Work is counted in steps and never in time, so the same cluster gives the same Plan. A step is about a
microsecond. Only work that grows with what a user wrote is counted: ordinary checks are free.
"""

from nodetide.model.pod import Pod, PodShape

BASE_STEPS = 2_000_000
"""What every budget starts with."""
OVER_BUDGET = "placing its pods takes more steps than its work budget allows"

_FREE_CHECK_STEPS = 1000
_FREE_NAMES = 32
_STEPS_PER_VOLUME = 20
_TOO_MANY_RULES = "its pods have too many scheduling constraints"


class TooCostly(Exception):
    """A rule gives up on a pod. The message says what takes too much work."""


class Interrupted(Exception):
    """The decision is no longer wanted."""


class WorkBudget:
    __slots__ = ("exceeded", "left", "steps_per_fill")

    def __init__(self, steps: int = BASE_STEPS, steps_per_fill: int = 0) -> None:
        self.left = steps
        self.steps_per_fill = steps_per_fill
        self.exceeded = ""
        """Why its pods fit nowhere from now on."""

    def spend(self, steps: int, why: str = OVER_BUDGET) -> bool:
        """Returns whether the work may go on."""
        self.left -= steps
        if self.left < 0:
            self.refuse(why)
        return not self.exceeded

    def refuse(self, why: str) -> None:
        self.exceeded = self.exceeded or why


class Work:
    """The budgets of one phase of a decision. A pod that was assigned none shares its shape's."""

    def __init__(self) -> None:
        self.interrupted = False
        """Another thread sets this to end the decision."""
        self.reset()

    def reset(self) -> None:
        self._by_pod: dict[Pod, WorkBudget] = {}
        self._by_shape: dict[PodShape, WorkBudget] = {}
        self._check_steps: dict[PodShape, int] = {}

    def assign(self, pod: Pod, budget: WorkBudget) -> None:
        self._by_pod[pod] = budget

    def budget_of(self, pod: Pod) -> WorkBudget:
        budget = self._by_pod.get(pod) or self._by_shape.get(pod.shape)
        if budget is None:
            budget = self._by_shape[pod.shape] = WorkBudget()
        return budget

    def charge_check(self, pod: Pod, nodes: int) -> WorkBudget:
        """Pay for one check of the pod, before it runs, in a cluster of so many nodes. Raises Interrupted."""
        self.stop_if_interrupted()
        budget, steps = self.budget_of(pod), self._check_steps.get(pod.shape)
        if steps is None:
            steps = self._check_steps[pod.shape] = _check_steps(pod.shape)
        if (excess := steps + _STEPS_PER_VOLUME * len(pod.volumes) - _FREE_CHECK_STEPS) > 0:
            budget.spend(excess * (1 + nodes // 1000), _TOO_MANY_RULES)
        return budget

    def stop_if_interrupted(self) -> None:
        if self.interrupted:
            raise Interrupted


def steps_per_pod(nodes: int) -> int:
    """Returns what a budget gains for each time that one pod is expected to be placed."""
    return 200 + nodes // 10


def _check_steps(shape: PodShape) -> int:
    """Returns the steps for each thousand nodes. Every label key and resource name also adds a column."""
    selectors, keys = list(shape.node_selector), set[str]()
    rules = shape.affinity + shape.anti_affinity + shape.spread
    steps = len(shape.tolerations) + 2 * len(shape.host_ports) + 10 * len(shape.device_claims)
    for rule in rules:
        steps += 40 + len(rule.pods.namespaces) // 4
        selectors += rule.pods.selector, rule.pods.namespace_selector or ()
        keys.add(rule.topology_key)
    for selector in selectors:
        for requirement in selector:
            steps += 5 + len(requirement.values) // 4
            keys.add(requirement.key)
    return steps + 300 * max(len(keys) - _FREE_NAMES, 0) + 2000 * max(len(shape.requests) - _FREE_NAMES, 0)
