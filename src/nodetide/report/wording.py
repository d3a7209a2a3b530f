"""The Events that are built from a Plan, as the Cluster Autoscaler words them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from nodetide.model.demand import Origin, Share
from nodetide.model.plan import Incident, IncidentKind, Plan, Resize, Waiting
from nodetide.model.reasons import Cause, RefusalReason, WaitReason
from nodetide.model.settings import Settings
from nodetide.report.events import Event, EventSink, Lane, pod_ref
from nodetide.report.reasons import cause_text, counted_refusals, refusal_text

UNHELPED = (
    WaitReason.NO_GROUP_HELPS,
    WaitReason.MAX_NODES_TOTAL,
    WaitReason.TOO_COSTLY,
    WaitReason.EXPANDER_VETO,
)
_MOST_CONSUMER_EVENTS = 50


def why_not(waiting: Waiting) -> str:
    """The tail of `pod didn't trigger scale-up: `."""
    if waiting.reason is WaitReason.MAX_NODES_TOTAL:
        return cause_text(Cause(RefusalReason.MAX_NODES_TOTAL))
    if waiting.reason is WaitReason.TOO_COSTLY:
        return refusal_text(waiting.refusals[0])
    if waiting.reason is WaitReason.EXPANDER_VETO:
        return "the gRPC expander allows none of the groups that could help"
    return counted_refusals(waiting.refusals)


def triggered(plan: Plan, done: Sequence[Resize]) -> Iterator[tuple[Share, str]]:
    """Each share of pods with the resizes that serve it, unless all of those failed. A buffer is told all."""
    planned = {resize.group_id for resize in plan.scale_up.resizes}
    groups_by_demand: dict[int, set[str]] = defaultdict(set)  # By identity: hashing a demand walks its pods.
    for placement in plan.scale_up.placements:
        groups_by_demand[id(placement.demand)] |= {node.group_id for node in placement.upcoming} & planned
    for share in plan.scale_up.triggers:
        groups = groups_by_demand.get(id(share.demand)) or planned
        if not (own := [each for each in done if each.group_id in groups]):
            continue
        if share.demand.origin is Origin.BUFFER:
            yield share, f"{placeholders(share)} triggered scale-up: {changes(done)}"
        else:
            yield share, f"pod triggered scale-up: {changes(own)}"


def placeholders(share: Share) -> str:
    return f"capacity buffer {share.count} fake pods"


def changes(resizes: Sequence[Resize]) -> str:
    each_change = (
        f"{{{each.group_id} {each.current}->{each.target} (max: {each.max_size})}}" for each in resizes
    )
    return f"[{' '.join(each_change)}]"


def incident_message(incident: Incident) -> str:
    if incident.kind is IncidentKind.MACHINES_FAILED:
        return (
            f"Failed adding {incident.count} nodes to group {incident.group_id} "
            f"due to Other.{incident.code}; source errors: {incident.message}"
        )
    return incident.message


def record_obstacles(events: EventSink, plan: Plan, settings: Settings) -> None:
    """Call it in every loop. The sink throttles the repeats."""
    if plan.health.fault:
        events.on_status("ClusterUnhealthy", _unhealthy_message(plan, settings), warning=True)
    if any(waiting.reason is WaitReason.MAX_NODES_TOTAL for waiting in plan.scale_up.waiting):
        message = f"Max total nodes in cluster reached: {settings.limits.max_nodes}"
        events.on_status("MaxNodesTotalReached", message, warning=True)
    for waiting in plan.scale_up.waiting:
        if waiting.reason in UNHELPED and waiting.share.demand.origin is Origin.BUFFER:
            who, why = placeholders(waiting.share), why_not(waiting)
            message = f"{who} didn't trigger scale-up: {why}"
            events.on_buffer(waiting.share, "NotTriggerScaleUp", message, Lane.WAITING_PODS)
    for event in _pod_events(plan):
        if not events.record(event, Lane.WAITING_PODS):
            break


def _unhealthy_message(plan: Plan, settings: Settings) -> str:
    if settings.scale_up.from_zero or plan.health.counts.ready:
        return "Cluster is unhealthy"
    return "Cluster has no ready nodes." if plan.nodes else "Cluster has no nodes."


def _pod_events(plan: Plan) -> Iterator[Event]:
    pending = [waiting for waiting in plan.scale_up.waiting if waiting.share.demand.origin is Origin.PENDING]
    consumers = (
        pod
        for waiting in pending
        if waiting.reason is WaitReason.PROVISIONING_REQUEST
        for pod in waiting.share.pods
    )
    for pod in islice(consumers, _MOST_CONSUMER_EVENTS):
        request = f"ProvisioningRequest {pod.namespace}/{pod.policy.provisioning_request}"
        yield Event(
            pod_ref(pod), "", f"Unschedulable pod didn't trigger scale-up, because it's consuming {request}"
        )
    for waiting in pending:
        if waiting.reason in UNHELPED:
            message = f"pod didn't trigger scale-up: {why_not(waiting)}"
            for pod in waiting.share.pods:
                yield Event(pod_ref(pod), "NotTriggerScaleUp", message)
