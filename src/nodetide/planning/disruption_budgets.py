"""Which disruption budgets cover a pod, and whether evicting it draws on them."""

from nodetide.model.pod import Pod, Stage
from nodetide.model.selectors import SelectorIndex
from nodetide.model.workloads import DisruptionBudget


class Budgets:
    def __init__(self) -> None:
        self.by_key: dict[str, DisruptionBudget] = {}
        self._by_namespace: dict[str, SelectorIndex[str]] = {}

    def put(self, key: str, budget: DisruptionBudget | None) -> None:
        namespace = key.partition("/")[0]
        index = self._by_namespace.setdefault(namespace, SelectorIndex())
        if budget:
            self.by_key[key] = budget
            index.add(key, budget.selector)
        else:
            self.by_key.pop(key, None)
            index.discard(key)
        if not index:
            del self._by_namespace[namespace]

    def covering(self, pod: Pod) -> list[DisruptionBudget]:
        index = self._by_namespace.get(pod.shape.namespace)
        return [] if index is None else [self.by_key[key] for key in index.matching(pod.labels)]


def is_exempt(pod: Pod) -> bool:
    """The Eviction API looks at no budget for a pod that is already leaving."""
    return pod.gone_by is not None


def draws_on(pod: Pod, budget: DisruptionBudget) -> bool:
    """Whether evicting a pod that is not exempt needs a disruption left.

    The Eviction API would let a starting pod go regardless, but the budget may be waiting for just that pod.
    """
    if pod.stage is Stage.READY:
        return True
    if budget.always_evict_unhealthy:
        return False
    return pod.stage is Stage.STARTING or not budget.healthy >= budget.wanted_healthy > 0
