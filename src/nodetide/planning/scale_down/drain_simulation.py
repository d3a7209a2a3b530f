"""Finding other nodes for the pods of a node."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from nodetide.fit.arrays import Rows, as_rows
from nodetide.fit.fill import fill
from nodetide.fit.work import steps_per_pod
from nodetide.model.frozen import FOR_A_WHOLE_CLUSTER, Memo
from nodetide.model.pod import Pod, PodShape
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.reasons import Cause, KeepReason, Kept, Stranded
from nodetide.model.taints import HARD_TAINT, Taint
from nodetide.planning.scale_down.co_location import CoLocation, Reservations
from nodetide.planning.scale_down.surge import still_running
from nodetide.planning.snapshot import Snapshot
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

    def __init__(
        self,
        snapshot: Snapshot,
        destinations: Rows,
        costly: CostlyMoves,
        reservations: Reservations,
        targets: Mapping[str, int] | None = None,
        new_rows: Sequence[int] = (),
    ) -> None:
        """`destinations` are in order of preference. A pod first tries its row in `targets`."""
        self.moves: dict[str, int] = {}
        """By pod key: where it went. It is kept only if there are `targets`, as that takes time."""
        self._targets = targets
        self._new_rows = new_rows
        self.hosts: set[int] = set()
        """The rows that were given pods."""
        self._snapshot = snapshot
        self._cluster = cluster = snapshot.cluster
        self._destinations = destinations
        self._costly = costly
        self._reservations = reservations
        self._open = np.zeros(len(cluster.columns), np.bool_)
        self._open[destinations] = True
        self._routes: dict[object, _Route] = {}
        self._new_routes: list[tuple[Pod, _Route]] = []
        """These were found while the latest node was tainted, so they leave it out."""
        self._known: dict[object, tuple[_Route, bool]] = {}
        self._urgency: Memo[PodShape, int] = Memo(largest_first, FOR_A_WHOLE_CLUSTER)

    def vacate(self, row: int) -> Kept | None:
        """Moves all pods off the row, or changes nothing and returns what is in the way."""
        cluster = self._cluster
        cluster.work.stop_if_interrupted()
        mark, was_open = cluster.mark(), self._open[row]
        self._open[row], self._new_routes = False, []
        # Its empty shell stays, since topology spread still counts the node while its pods move.
        cluster.taint(row, _HARD_TAINT)
        hosts: list[int] = []
        if obstacle := self._move(row, hosts):
            cluster.roll_back(mark)
            self._open[row] = was_open
            for pod, route in self._new_routes:
                if (rows := self._admitting(pod)) is not None:
                    route.rows, route.position = rows, 0
            return obstacle
        self.hosts.update(hosts)
        return None

    def close(self, row: int) -> None:
        """No pod moves to the row from now on."""
        self._open[row] = False

    def reserve(self, pod: Pod) -> Kept | None:
        """Keeps room for the replacement of a pod that has left its node."""
        hosts: list[int] = []
        if not (self._go_to_target(pod, 1, hosts) or self._search(pod, 1, self._way_of((pod, 1))[0], hosts)):
            return self._explain(pod, pod.node_name)
        self.hosts.update(hosts)
        return None

    def _move(self, row: int, hosts: list[int]) -> Kept | None:
        cluster, urgency, must_move = self._cluster, self._urgency, self._snapshot.must_move
        evicted = [entry for entry in cluster.columns.residents[row].items() if must_move(entry[0])]
        evicted.sort(key=lambda entry: (urgency[entry[0].shape], entry[0].name))
        if cluster.columns.nodes[row].slices:
            evicted.sort(key=lambda entry: self._device_urgency(entry[0]))
        is_followed = cluster.affinities.is_followed
        if any(
            pod.shape.spread
            or pod.shape.affinity
            or is_followed(pod)
            or (pod.policy.replace_first and pod.shape.anti_affinity)
            for pod, _ in evicted
        ):
            obstacle = self._move_one_by_one(dict(evicted), row, hosts)
            cluster.clear(row)
            return obstacle
        cluster.clear(row)
        stranded = self._move_at_once(evicted, hosts)
        return self._explain(stranded, cluster.columns.names[row]) if stranded else None

    def _move_one_by_one(self, left: dict[Pod, int], row: int, hosts: list[int]) -> Kept | None:
        """As in a real drain, each pod moves while the later ones are still on the node."""
        co_location = CoLocation(self._snapshot, row, self._reservations, self._new_rows)
        while left:
            first: Kept | None = None
            for pod in co_location.in_order(left):
                obstacle = self._move_with_peers(pod, left, co_location, hosts)
                if obstacle is None:
                    break
                # A follower's want of a node only reflects what holds its leader.
                first = (
                    obstacle if first is None or (obstacle.stranded and obstacle.stranded.follows) else first
                )
                if not co_location.depends_on_order(pod, left):
                    return obstacle
            else:
                return first
        return None

    def _move_with_peers(
        self, pod: Pod, left: dict[Pod, int], co_location: CoLocation, hosts: list[int]
    ) -> Kept | None:
        cluster, mark, known_hosts = self._cluster, self._cluster.mark(), len(hosts)
        group = co_location.evicted_with(pod)
        if stranded := co_location.obstacle_to(group):
            return Kept(KeepReason.NO_PLACE, stranded=stranded)
        for each in group:
            cluster.lift(each, co_location.row, left[each])
        with still_running(cluster, group, co_location.row):
            stuck = self._move_at_once([(each, left[each]) for each in group], hosts)
            obstacle = self._explain(stuck, cluster.columns.names[co_location.row]) if stuck else None
        if obstacle:
            cluster.roll_back(mark)
            del hosts[known_hosts:]
            return obstacle
        for each in group:
            del left[each]
        return None

    def _device_urgency(self, pod: Pod) -> int:
        specs = self._cluster.devices.needs(pod).specs if pod.shape.device_claims else ()
        return -sum(spec.size for spec in specs)

    def _move_at_once(self, evicted: list[tuple[Pod, int]], hosts: list[int]) -> Pod | None:
        """Returns the first pod that finds no room."""
        if self._targets:
            evicted = [(pod, count) for pod, count in evicted if not self._go_to_target(pod, count, hosts)]
        for (route, needs_only_room), run in groupby(evicted, self._way_of):
            queue = deque(run)
            while queue:
                # Most pods need nothing but room, and most of those find it where the previous pod did.
                row = route.current
                may_pour = needs_only_room and self._targets is None and row >= 0 and self._open[row]
                if may_pour and self._cluster.pour(queue, row):
                    hosts.append(row)
                if queue:
                    pod, count = queue.popleft()
                    pod = self._cluster.storage.replacement(pod)
                    if not self._search(pod, count, route, hosts):
                        return pod
        return None

    def _go_to_target(self, pod: Pod, count: int, hosts: list[int]) -> bool:
        row = self._targets.get(pod.key) if self._targets else None
        if row is None or count > 1 or not self._open[row]:
            return False
        if not fill(self._cluster, self._cluster.storage.replacement(pod), 1, as_rows([row])):
            return False
        hosts.append(row)
        self._record_move(pod, row)
        return True

    def _search(self, pod: Pod, count: int, route: _Route, hosts: list[int]) -> bool:
        self._cluster.work.budget_of(pod).left += count * steps_per_pod(len(self._open))
        row = route.current
        if count == 1 and row >= 0 and self._open[row] and self._cluster.surely_takes(pod, row):
            self._cluster.place(pod, row)
            hosts.append(row)
            self._record_move(pod, row)
            return True
        near = route.rows[route.position : route.position + _NEARBY]
        for rows in (near[:_FIRST_LOOK], near[_FIRST_LOOK:], route.rows):
            placed = fill(self._cluster, pod, count, rows[self._open[rows]])
            hosts += placed
            count -= sum(placed.values())
            if not count:
                route.current = hosts[-1]
                self._record_move(pod, hosts[-1])
                route.position += int((near == route.current).argmax())
                return True
        return False

    def _record_move(self, pod: Pod, row: int) -> None:
        if self._targets is not None:
            self.moves[pod.key] = row

    def _way_of(self, entry: tuple[Pod, int]) -> tuple[_Route, bool]:
        pod = entry[0]
        return self._known.get((pod.shape, pod.labels)) or self._learn(pod)

    def _learn(self, pod: Pod) -> tuple[_Route, bool]:
        key = pod.shape.node_constraints
        self._costly.recall(pod)
        route = self._routes.get(key)
        if route is None and (rows := self._admitting(pod)) is not None:
            route = self._routes[key] = _Route(rows)
            self._new_routes.append((pod, route))
        if route is None or self._cluster.work.budget_of(pod).exceeded:
            return _Route(self._destinations[:0]), False
        known = self._known[pod.shape, pod.labels] = route, self._cluster.needs_only_room(pod)
        return known

    def _admitting(self, pod: Pod) -> Rows | None:
        """None if the pod is past its work budget, which says nothing of other pods."""
        rows = self._destinations[self._cluster.admitting(pod, self._destinations)]
        return None if self._cluster.work.budget_of(pod).exceeded else rows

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


def largest_first(shape: PodShape) -> int:
    """One number sorts quickest."""
    return -(shape.requests.get(CPU, 0) << 64) - shape.requests.get(MEMORY, 0)
