"""The Events that a Plan's waiting pods get."""

from collections.abc import Iterator
from itertools import islice

from nodetide.model.demand import Origin
from nodetide.model.plan import Plan
from nodetide.model.reasons import WaitReason
from nodetide.report import wording
from nodetide.report.events import Event, pod_ref

_MOST_CONSUMER_EVENTS = 50


def waiting_events(plan: Plan) -> Iterator[Event]:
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
        if waiting.reason in wording.UNHELPED:
            message = f"pod didn't trigger scale-up: {wording.why_not(waiting)}"
            for pod in waiting.share.pods:
                yield Event(pod_ref(pod), "NotTriggerScaleUp", message)
