"""The running pods that exceeded their work budget in a drain simulation."""

from nodetide.fit.cluster import Cluster
from nodetide.model.memory import Memory
from nodetide.model.pod import Pod
from nodetide.planning.costly import fingerprint


class CostlyMoves:
    """It starts every budget afresh. Pods that a scan no longer has to move are forgotten."""

    def __init__(self, cluster: Cluster, memory: Memory) -> None:
        self._cluster = cluster
        self._memory = memory
        self._earlier, memory.too_costly_to_move = memory.too_costly_to_move, {}
        cluster.work.reset()

    def recall(self, pod: Pod) -> None:
        """Refuse the pod untried, if it is as it was when it exceeded its budget."""
        if self._earlier and (why := self._earlier.get(key := fingerprint(self._cluster, pod))):
            self._cluster.work.budget_of(pod).refuse(why)
            self._memory.too_costly_to_move[key] = why

    def remember(self, pod: Pod) -> str:
        """Returns how the pod exceeded its budget, if it did."""
        if why := self._cluster.work.budget_of(pod).exceeded:
            self._memory.too_costly_to_move[fingerprint(self._cluster, pod)] = why
        return why
