"""Finding other nodes for the pods of a node."""

from collections import Counter, deque
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from nodetide.fit.arrays import Rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import fill
from nodetide.fit.work import steps_per_pod
from nodetide.model.frozen import FOR_A_WHOLE_CLUSTER, Memo
from nodetide.model.pod import Pod, PodShape
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.reasons import Cause, KeepReason, Kept, Stranded
from nodetide.model.taints import HARD_TAINT, Taint
from nodetide.planning.work_budgets import CostlyMoves

# Looking near the last destination first keeps the cost per pod independent of the cluster's size.
_FIRST_LOOK = 32
_NEARBY = 1024
_HARD_TAINT = Taint(HARD_TAINT)


@dataclass(slots=True, eq=False)
class _Route:
    """The destinations that admit one node selector and set of tolerations, and the one being filled."""

    rows: Rows
    position: int = 0
    current: int = -1


class DrainSimulation:
    """Use it inside a trial. Moves add up: pods stay where they were put, and a vacated node takes none."""

    def __init__(self, cluster: Cluster, destinations: Rows, costly: CostlyMoves) -> None:
        """`destinations` are in order of preference."""
        self.hosts: set[int] = set()
        """The rows that were given pods."""
        self._cluster = cluster
        self._destinations = destinations
        self._costly = costly
        self._open = np.zeros(len(cluster.columns), np.bool_)
        self._open[destinations] = True
        self._routes: dict[object, _Route] = {}
        self._known: dict[object, tuple[_Route, bool]] = {}
        self._urgency: Memo[PodShape, int] = Memo(_urgency, FOR_A_WHOLE_CLUSTER)

    def vacate(self, row: int) -> Kept | None:
        """Moves all pods off the row, or changes nothing and returns what is in the way."""
        cluster, columns = self._cluster, self._cluster.columns
        cluster.work.stop_if_interrupted()
        mark, was_open = cluster.mark(), self._open[row]
        self._open[row] = False
        # Its empty shell stays, since topology spread still counts the node while its pods move.
        node = columns.nodes[row]
        cluster.taint(row, _HARD_TAINT)
        urgency = self._urgency
        hosts: list[int] = []
        evicted = [entry for entry in cluster.clear(row) if entry[0].outlives_its_node]
        evicted.sort(key=lambda entry: (urgency[entry[0].shape], entry[0].name))
        if node.slices:
            evicted.sort(key=lambda entry: self._device_urgency(entry[0]))
        if stranded := self._move(evicted, hosts):
            obstacle = self._explain(stranded, node.name)
            cluster.roll_back(mark)
            self._open[row] = was_open
            return obstacle
        self.hosts.update(hosts)
        return None

    def _device_urgency(self, pod: Pod) -> tuple[bool, int]:
        specs = self._cluster.devices.needs(pod).specs if pod.shape.device_claims else ()
        return bool(pod.shape.affinity), -sum(spec.size for spec in specs)

    def _move(self, evicted: list[tuple[Pod, int]], hosts: list[int]) -> Pod | None:
        """Returns the first pod that finds no room."""
        for (route, needs_only_room), run in groupby(evicted, self._way_of):
            queue = deque(run)
            while queue:
                # Most pods need nothing but room, and most of those find it where the previous pod did.
                row = route.current
                if needs_only_room and row >= 0 and self._open[row] and self._cluster.pour(queue, row):
                    hosts.append(row)
                if queue:
                    pod, count = queue.popleft()
                    if not self._search(pod, count, route, hosts):
                        return pod
        return None

    def _search(self, pod: Pod, count: int, route: _Route, hosts: list[int]) -> bool:
        self._cluster.work.budget_of(pod).left += count * steps_per_pod(len(self._open))
        near = route.rows[route.position : route.position + _NEARBY]
        for rows in (near[:_FIRST_LOOK], near[_FIRST_LOOK:], route.rows):
            placed = fill(self._cluster, pod, count, rows[self._open[rows]])
            hosts += placed
            count -= sum(placed.values())
            if not count:
                route.current = hosts[-1]
                route.position += int((near == route.current).argmax())
                return True
        return False

    def _way_of(self, entry: tuple[Pod, int]) -> tuple[_Route, bool]:
        pod = entry[0]
        return self._known.get((pod.shape, pod.labels)) or self._learn(pod)

    def _learn(self, pod: Pod) -> tuple[_Route, bool]:
        key = (pod.shape.node_selector, pod.shape.tolerations)
        self._costly.recall(pod)
        route = self._routes.get(key) or _Route(
            self._destinations[self._cluster.admitting(pod, self._destinations)]
        )
        if self._cluster.work.budget_of(pod).exceeded:  # No row admits it, which says nothing of other pods.
            return _Route(self._destinations[:0]), False
        self._routes[key] = route
        known = self._known[pod.shape, pod.labels] = route, self._cluster.needs_only_room(pod)
        return known

    def _explain(self, pod: Pod, node_name: str) -> Kept:
        rows = self._destinations[self._open[self._destinations]]
        rejections = self._cluster.check(pod, rows, explain=True).rejections or ()
        if excess := self._costly.remember(pod):
            return Kept(KeepReason.TOO_COSTLY, stranded=Stranded(pod.key, too_costly=excess))
        causes: Counter[Cause] = Counter()
        for rejection in rejections:
            causes[rejection.cause] += int(np.count_nonzero(rejection.refused))
        moved_from = "" if pod.node_name == node_name else pod.node_name
        return Kept(KeepReason.NO_PLACE, stranded=Stranded(pod.key, tuple(causes.most_common()), moved_from))


def _urgency(shape: PodShape) -> int:
    """Large pods first, and followers after the pods that they may follow. One number sorts quickest."""
    return (bool(shape.affinity) << 128) - (shape.requests.get(CPU, 0) << 64) - shape.requests.get(MEMORY, 0)
