"""The work budget of each demand, and the demands that have exceeded theirs."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from nodetide.fit.cluster import Cluster
from nodetide.fit.work import BASE_STEPS, WorkBudget, steps_per_pod
from nodetide.model.demand import Demand, Origin, Share
from nodetide.model.memory import Costly
from nodetide.model.plan import Waiting
from nodetide.model.pod import Pod
from nodetide.model.reasons import Cause, Refusal, RefusalReason, WaitReason
from nodetide.model.requests import Request

_MOST_CREDITED = 100
"""Of the pods that a buffer or a request asks for. They cost their author nothing, unlike real ones."""
_REPACKINGS = 4


class WorkBudgets:
    """The demands of one buffer or request share a budget, and so do the pending pods of one shape."""

    def __init__(
        self,
        cluster: Cluster,
        demands: Iterable[Demand],
        requests: Sequence[Request],
        refused: Mapping[Hashable, Costly],
    ) -> None:
        self._cluster = cluster
        self._demands: dict[Hashable, list[Demand]] = {}
        self._budgets: dict[Hashable, WorkBudget] = {}
        for demand in demands:
            self._demands.setdefault(_author(demand), []).append(demand)
        # A request has no demands while it waits for its next try.
        waiting = {request.source for request in requests}
        self.refused = {
            author: costly
            for author, costly in refused.items()
            if (
                costly.fingerprint == self._fingerprint(author)
                if author in self._demands
                else author in waiting
            )
        }

    def open(self, groups: int) -> None:
        """Gives a full budget to each demand that is not refused. Every group may be tried for its pods."""
        work, nodes = self._cluster.work, len(self._cluster.columns)
        per_pod = steps_per_pod(nodes) * (groups + _REPACKINGS)
        self._budgets = {}
        for author, demands in self._demands.items():
            if author not in self.refused:
                pods = sum(demand.count for demand in demands)
                credited = pods if demands[0].pods else min(pods, _MOST_CREDITED)
                # A request is packed alone, so it also pays for the planner's attempts. Others share those.
                per_fill = steps_per_pod(nodes) * 2 if demands[0].origin is Origin.REQUEST else 0
                budget = self._budgets[author] = WorkBudget(BASE_STEPS + credited * per_pod, per_fill)
                for demand in demands:
                    work.assign(demand.sample, budget)
                    work.charge_check(demand.sample, nodes)
        self.refuse_exceeded()

    def refuse_exceeded(self) -> bool:
        """Returns whether any more demands are refused."""
        exceeded = {author: budget.exceeded for author, budget in self._budgets.items() if budget.exceeded}
        for author, why in exceeded.items():
            self.refused[author] = Costly(self._fingerprint(author), why)
            del self._budgets[author]
        return bool(exceeded)

    def why_refused(self, demand: Demand) -> str:
        costly = self.refused.get(_author(demand)) if self.refused else None
        return costly.why if costly else ""

    def waiting(self, group_ids: Iterable[str]) -> Iterator[Waiting]:
        for author, costly in self.refused.items():
            cause = Cause(RefusalReason.TOO_COSTLY, message=costly.why)
            refusals = (Refusal(cause, tuple(sorted(group_ids))),)
            for demand in self._demands.get(author, ()):
                yield Waiting(Share.of(demand), WaitReason.TOO_COSTLY, refusals)

    def _fingerprint(self, author: Hashable) -> Hashable:
        demands = self._demands[author]
        parts = frozenset(
            (_fingerprint(self._cluster, each.sample), None if each.pods else each.sample.labels)
            for each in demands
        )
        return parts, sum(each.count for each in demands)


class CostlyMoves:
    """Knows the running pods that exceeded their budget in a drain simulation."""

    def __init__(self, cluster: Cluster, earlier: Mapping[Hashable, str]) -> None:
        self.refused: dict[Hashable, str] = {}
        self._cluster = cluster
        self._earlier = earlier

    def recall(self, pod: Pod) -> None:
        """Refuses the pod untried, if it is as it was when it exceeded its budget."""
        if self._earlier and (why := self._earlier.get(key := _fingerprint(self._cluster, pod))):
            self._cluster.work.budget_of(pod).refuse(why)
            self.refused[key] = why

    def remember(self, pod: Pod) -> str:
        """Returns how the pod exceeded its budget, if it did."""
        if why := self._cluster.work.budget_of(pod).exceeded:
            self.refused[_fingerprint(self._cluster, pod)] = why
        return why


def _fingerprint(cluster: Cluster, pod: Pod) -> Hashable:
    """A shape may only name its device claims, so what they and their classes ask for is added."""
    if not pod.shape.device_claims:
        return pod.shape
    specs, classes = cluster.devices.needs(pod).specs, cluster.devices.inventory.classes
    asks = (ask for spec in specs for alternatives in spec.requests for ask in alternatives)
    return pod.shape, specs, tuple(classes.get(ask.device_class) for ask in asks)


def _author(demand: Demand) -> Hashable:
    return demand.source or demand.sample.shape
