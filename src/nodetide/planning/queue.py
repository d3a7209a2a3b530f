"""The pods that wait for room, gathered into demands."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from nodetide.model.demand import Demand, Origin, Share
from nodetide.model.groups import ObjectRef
from nodetide.model.kinds import Kind
from nodetide.model.plan import Waiting
from nodetide.model.pod import Pod, Stage
from nodetide.model.reasons import WaitReason
from nodetide.model.requests import Request, RequestStage
from nodetide.model.settings import PodSettings
from nodetide.planning.clock import Clock
from nodetide.planning.snapshot import Snapshot

MERGED_FROM = 20
"""Fewer pods with a claim each stay apart, so that each one's reasons name its own claim."""
_ALWAYS_MERGED_AMONG = 1000
"""From this many such pods, planning each apart takes too long, so even two alike are merged."""
_UNTRIED_HOLDS_ROOM_FOR = 60.0
_PROACTIVE_KINDS = {Kind.REPLICA_SET: "apps/v1", Kind.STATEFUL_SET: "apps/v1", Kind.JOB: "batch/v1"}


@dataclass(frozen=True, slots=True, eq=False)
class QueuedDemand:
    demand: Demand
    key: Hashable
    """It is the same in every decision."""
    no_scale_up: WaitReason | None = None
    """With a reason here, it may take room that exists but may not trigger scale-up."""
    until: float | None = None

    @property
    def rank(self) -> tuple[int, int]:
        """The lower rank is served first."""
        return self.demand.origin.value, -self.demand.sample.shape.priority


@dataclass(slots=True)
class DemandQueue:
    demands: list[QueuedDemand] = field(default_factory=list)
    ignored: list[Waiting] = field(default_factory=list)
    unschedulable: int = 0
    untried: int = 0


def is_pending(pod: Pod, settings: PodSettings) -> bool:
    """The pod must be unbound."""
    bypassed = pod.stage is Stage.UNTRIED and pod.shape.scheduler in settings.bypassed_schedulers
    return (pod.stage is Stage.UNSCHEDULABLE or bypassed) and pod.gone_by is None and not pod.nominated_node


def build_queue(snapshot: Snapshot, settings: PodSettings, clock: Clock) -> DemandQueue:
    """Call it inside a trial, as it puts nominated pods on their nodes."""
    queue = DemandQueue()
    sorted_out: dict[WaitReason | None, list[Pod]] = {}
    for pod in filter(snapshot.is_allowed, snapshot.unbound.values()):
        if is_pending(pod, settings):
            queue.unschedulable += pod.stage is Stage.UNSCHEDULABLE
            queue.untried += pod.stage is Stage.UNTRIED
            sorted_out.setdefault(_why_no_scale_up(pod, snapshot, settings, clock), []).append(pod)
        elif pod.gone_by is not None or pod.stage is Stage.GATED or snapshot.is_expendable(pod):
            continue
        elif pod.nominated_node in snapshot.nodes:
            snapshot.cluster.place(pod, snapshot.cluster.row_of[pod.nominated_node])
        elif _is_about_to_be_tried(pod, clock):
            reason = WaitReason.PROVISIONING_REQUEST if _is_consumer(pod, settings) else WaitReason.UNTRIED
            sorted_out.setdefault(reason, []).append(pod)

    _add_buffers(queue, snapshot)
    if snapshot.requests:
        _add_bookings(queue, sorted_out, snapshot)
    # Which labels tell pods apart is known only once every selector has been seen.
    for shape in {pod.shape for pods in sorted_out.values() for pod in pods}:
        snapshot.cluster.pod_index.note_selectors(shape)
    for held_by, pods in sorted_out.items():
        for key, demand in _demands(pods, snapshot):
            if held_by in (WaitReason.EXPENDABLE, WaitReason.DAEMON):
                queue.ignored.append(Waiting(Share.of(demand), held_by))
            else:
                until = _old_enough_at(demand.sample, settings) if held_by is WaitReason.TOO_NEW else None
                queue.demands.append(QueuedDemand(demand, (key, held_by), held_by, until))
    if settings.proactive:
        queue.demands += _expected(
            snapshot, settings, settings.proactive_limit - queue.unschedulable - queue.untried
        )
    return queue


def _is_about_to_be_tried(pod: Pod, clock: Clock) -> bool:
    """A new node's DaemonSet pods are counted with its template instead."""
    untried = pod.stage is Stage.UNTRIED and not pod.policy.daemon
    return untried and not clock.passed(pod.created + _UNTRIED_HOLDS_ROOM_FOR)


def _add_buffers(queue: DemandQueue, snapshot: Snapshot) -> None:
    for demand in snapshot.buffers:
        if snapshot.is_expendable(demand.sample):
            queue.ignored.append(Waiting(Share.of(demand), WaitReason.EXPENDABLE))
        elif snapshot.is_allowed(demand.sample):
            snapshot.cluster.pod_index.note_selectors(demand.sample.shape)
            held_by = WaitReason.BUFFER_CHANGING if demand.provisional else None
            queue.demands.append(QueuedDemand(demand, demand.source, held_by))


def demands_of(request: Request) -> list[QueuedDemand]:
    """A booking holds the room that it finds, and adds none."""
    held_by = WaitReason.BOOKED_ROOM_TAKEN if request.stage is RequestStage.BOOKED else None
    return [
        QueuedDemand(demand, (request.source, index), held_by) for index, demand in enumerate(request.demands)
    ]


def _add_bookings(
    queue: DemandQueue, sorted_out: dict[WaitReason | None, list[Pod]], snapshot: Snapshot
) -> None:
    """While a request lasts it stands for its pending pods, which must not take room a second time."""
    for request in snapshot.requests:
        for demand in request.demands:
            snapshot.cluster.pod_index.note_selectors(demand.sample.shape)
        if request.stage is RequestStage.BOOKED:
            queue.demands += demands_of(request)
    lasting = {(each.source.namespace, each.source.name) for each in snapshot.requests}
    spoken_for: list[Pod] = []
    on_their_own: list[Pod] = []
    for pod in sorted_out.get(WaitReason.PROVISIONING_REQUEST, ()):
        (spoken_for if (pod.namespace, pod.policy.provisioning_request) in lasting else on_their_own).append(
            pod
        )
    sorted_out[WaitReason.PROVISIONING_REQUEST] = on_their_own
    for _, demand in _demands(spoken_for, snapshot):
        queue.ignored.append(Waiting(Share.of(demand), WaitReason.PROVISIONING_REQUEST))


def _is_consumer(pod: Pod, settings: PodSettings) -> bool:
    return settings.consumers_wait and bool(pod.policy.provisioning_request)


def _why_no_scale_up(pod: Pod, snapshot: Snapshot, settings: PodSettings, clock: Clock) -> WaitReason | None:
    if snapshot.is_expendable(pod):
        return WaitReason.EXPENDABLE
    if pod.policy.daemon:
        return WaitReason.DAEMON
    if _is_consumer(pod, settings):
        return WaitReason.PROVISIONING_REQUEST
    if (settings.scale_up_delay or pod.policy.scale_up_delay) and not clock.passed(
        _old_enough_at(pod, settings)
    ):
        return WaitReason.TOO_NEW
    return None


def _old_enough_at(pod: Pod, settings: PodSettings) -> float:
    return pod.created + max(settings.scale_up_delay, pod.policy.scale_up_delay)


def _demands(pods: Iterable[Pod], snapshot: Snapshot) -> Iterator[tuple[Hashable, Demand]]:
    visible = snapshot.cluster.pod_index.visible
    alike: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        alike.setdefault((pod.shape, visible[pod.labels], pod.volumes), []).append(pod)
    merged = _merge_pods_with_fresh_claims(alike, snapshot)
    for key, group in (alike | merged).items():
        group.sort(key=attrgetter("created", "name"))
        sample = replace(group[0], claims_apiece=True) if key in merged else group[0]
        yield key, Demand(sample, len(group), Origin.PENDING, tuple(group))


def _merge_pods_with_fresh_claims(
    alike: dict[Hashable, list[Pod]], snapshot: Snapshot
) -> dict[Hashable, list[Pod]]:
    """Takes the pods of StatefulSets out of `alike`, where each is alone because of its claims."""
    lone = {key: pods[0] for key, pods in alike.items() if pods[0].volumes and len(pods) == 1}
    if len(lone) < MERGED_FROM:
        return {}
    storage, visible = snapshot.cluster.storage, snapshot.cluster.pod_index.visible
    users = Counter(claim.key for pod in snapshot.unbound.values() for claim in storage.claims_of(pod))
    found: dict[Hashable, list[Hashable]] = {}
    for key, pod in lone.items():
        if (claims := storage.fresh_claims(pod)) and all(users[claim.key] == 1 for claim in claims):
            wanted = tuple((claim.storage_class, claim.size) for claim in claims)
            found.setdefault((pod.shape, visible[pod.labels], wanted), []).append(key)
    fewest = 2 if len(lone) >= _ALWAYS_MERGED_AMONG else MERGED_FROM
    return {key: [alike.pop(each)[0] for each in keys] for key, keys in found.items() if len(keys) >= fewest}


def _expected(snapshot: Snapshot, settings: PodSettings, limit: int) -> Iterator[QueuedDemand]:
    """Replicas that are not created yet are taken to be like their newest sibling."""
    missing = {
        controller.uid: (controller, short)
        for kind in _PROACTIVE_KINDS
        for controller in snapshot.controllers[kind].values()
        if (short := (controller.replicas or 0) - snapshot.pods_by_owner[controller.uid]) > 0
    }
    newest: dict[str, Pod] = {}
    for pod in snapshot.pods.values() if missing else ():
        if pod.owner and pod.owner.uid in missing and pod.created >= newest.get(pod.owner.uid, pod).created:
            newest[pod.owner.uid] = pod
    for uid, sibling in sorted(newest.items()):
        controller, short = missing[uid]
        counts = snapshot.is_allowed(sibling) and not snapshot.is_expendable(sibling)
        if limit > 0 and counts and not _is_consumer(sibling, settings):
            name = controller.key.partition("/")[2]
            source = ObjectRef(
                _PROACTIVE_KINDS[Kind(controller.kind)], controller.kind, sibling.namespace, name, uid
            )
            # The sibling's claims are its own, and those of the next pod do not exist yet.
            sample = Pod(name, sibling.shape, sibling.labels, owner=sibling.owner)
            yield QueuedDemand(Demand(sample, min(short, limit), Origin.EXPECTED, source=source), uid)
            limit -= short
