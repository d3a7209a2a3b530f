"""The work budget of each demand, and the demands that have exceeded theirs."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from nodetide.fit.cluster import Cluster
from nodetide.fit.work import BASE_STEPS, WorkBudget, steps_per_pod
from nodetide.model.demand import Demand, Origin, Share
from nodetide.model.memory import Costly, Memory
from nodetide.model.plan import Waiting
from nodetide.model.reasons import Cause, Refusal, RefusalReason, WaitReason
from nodetide.model.requests import Request
from nodetide.planning.costly import fingerprint

_MOST_CREDITED = 100
"""Of the pods that a buffer or a request asks for. They cost their author nothing, unlike real ones."""
_REPACKINGS = 4


class WorkBudgets:
    """The demands of one buffer or request share a budget, and so do the pending pods of one shape."""

    def __init__(
        self, cluster: Cluster, demands: Iterable[Demand], requests: Sequence[Request], memory: Memory
    ) -> None:
        self._cluster = cluster
        self._demands: dict[Hashable, list[Demand]] = {}
        self._budgets: dict[Hashable, WorkBudget] = {}
        for demand in demands:
            self._demands.setdefault(author_of(demand), []).append(demand)
        # A request has no demands while it waits for its next try.
        waiting = {request.source for request in requests}
        self._refused = memory.too_costly = {
            author: costly
            for author, costly in memory.too_costly.items()
            if (
                costly.fingerprint == self._fingerprint(author)
                if author in self._demands
                else author in waiting
            )
        }

    def open(self, groups: int) -> None:
        """Give a full budget to each demand that is not refused. Every group may be tried for its pods."""
        work, nodes = self._cluster.work, len(self._cluster.columns)
        per_pod = steps_per_pod(nodes) * (groups + _REPACKINGS)
        self._budgets = {}
        for author, demands in self._demands.items():
            if author not in self._refused:
                pods = sum(demand.count for demand in demands)
                credited = pods if demands[0].pods else min(pods, _MOST_CREDITED)
                # A request is packed alone, so it also pays for the planner's attempts. Others share those.
                per_fill = steps_per_pod(nodes) * 2 if demands[0].origin is Origin.REQUEST else 0
                budget = self._budgets[author] = WorkBudget(BASE_STEPS + credited * per_pod, per_fill)
                for demand in demands:
                    work.assign(demand.sample, budget)
                    work.charge_check(demand.sample, nodes)

    def refuse_exceeded(self) -> bool:
        """Returns whether any more demands are refused."""
        exceeded = {author: budget.exceeded for author, budget in self._budgets.items() if budget.exceeded}
        for author, why in exceeded.items():
            self._refused[author] = Costly(self._fingerprint(author), why)
            del self._budgets[author]
        return bool(exceeded)

    def why_refused(self, demand: Demand) -> str:
        costly = self._refused.get(author_of(demand)) if self._refused else None
        return costly.why if costly else ""

    def waiting(self, group_ids: Iterable[str]) -> Iterator[Waiting]:
        for author, costly in self._refused.items():
            cause = Cause(RefusalReason.TOO_COSTLY, message=costly.why)
            refusals = (Refusal(cause, tuple(sorted(group_ids))),)
            for demand in self._demands.get(author, ()):
                yield Waiting(Share(demand, 0, demand.count), WaitReason.TOO_COSTLY, refusals)

    def _fingerprint(self, author: Hashable) -> int:
        demands = self._demands[author]
        parts = frozenset(
            (fingerprint(self._cluster, each.sample), None if each.pods else each.sample.labels)
            for each in demands
        )
        return hash((parts, sum(each.count for each in demands)))


def author_of(demand: Demand) -> Hashable:
    return demand.source or demand.sample.shape
