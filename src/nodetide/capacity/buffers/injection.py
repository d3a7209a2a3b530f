"""From a buffer's status to the demand that the planner sees, whoever wrote that status."""

from dataclasses import dataclass

from nodetide.capacity.buffers.objects import ACTIVE_CAPACITY, Buffer, NotReady, PodTemplate
from nodetide.capacity.buffers.sizing import MOST_PODS, too_many
from nodetide.capacity.buffers.status import PROVISIONING, READY, is_left_over
from nodetide.capacity.buffers.templates import placeholder
from nodetide.capacity.records import Condition, find, is_true
from nodetide.model.demand import Demand, Origin
from nodetide.model.reasons import WaitReason

_INJECTED = Condition(PROVISIONING, "True", "FakePodsInjected", "")


@dataclass(frozen=True, slots=True)
class Injection:
    demand: Demand | None = None
    condition: Condition | None = None
    """None leaves `Provisioning` as it is."""


def inject(
    buffer: Buffer, template: PodTemplate | None, earlier: Demand | None = None, *, restored: bool = False
) -> Injection:
    """`template` is the one that the status names. If that is `restored` when lost, its loss frees no room.

    A template and a status are two writes. Between them the `earlier` demand stands.
    """
    status = buffer.status
    provisioning = find(status.conditions, PROVISIONING)
    injected = provisioning and (
        provisioning.status == "True" or provisioning.reason == WaitReason.TOO_COSTLY
    )
    considered = is_true(status.conditions, READY) or injected
    if not considered or status.provisioning_strategy != ACTIVE_CAPACITY or is_left_over(buffer):
        return Injection()
    ready = find(status.conditions, READY)
    if status.pod_template_ref is None or status.replicas is None or (ready and ready.status == "False"):
        return _refused("NotReadyForProvisioning", "The buffer is not ready")
    if status.replicas <= 0:
        return _refused("BufferIsEmpty", "The buffer has 0 replicas")
    if status.replicas > MOST_PODS:
        return _refused("FailedToMakeFakePods", too_many(status.replicas))
    if earlier and earlier.source != buffer.reference:
        earlier = None
    if template is None:
        missing = f'PodTemplate "{status.pod_template_ref.name}" was not found'
        return Injection(earlier) if restored else _refused("FailedToGetPodTemplate", missing)
    try:
        sample = placeholder(buffer, template.template)
    except NotReady as error:
        return _refused("FailedToMakeFakePods", str(error))
    matches = status.pod_template_generation in (None, template.metadata.generation)
    demand = Demand(sample, status.replicas, Origin.BUFFER, source=buffer.reference, provisional=not matches)
    return Injection(demand, _INJECTED) if matches else Injection(earlier or demand)


def too_costly(why: str) -> Condition:
    """The buffer stays a demand meanwhile, so that the planner sees when it changes."""
    message = f"The buffer is too costly to plan: {why}. It holds no room until it changes"
    return Condition(PROVISIONING, "False", WaitReason.TOO_COSTLY.value, message)


def _refused(reason: str, message: str) -> Injection:
    return Injection(None, Condition(PROVISIONING, "False", reason, message))
