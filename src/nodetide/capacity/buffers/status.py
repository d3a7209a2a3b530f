"""The status that the controller gives a buffer. Equal input gives an equal status, which is not written."""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.capacity.buffers.objects import ACTIVE_CAPACITY, Buffer, BufferStatus, PodTemplate
from nodetide.capacity.buffers.resource_quotas import Allowance, RoomRequest
from nodetide.capacity.records import Condition, Named, find, upsert, without
from nodetide.kube.resources import Resource
from nodetide.model.demand import BufferState

READY = "ReadyForProvisioning"
LIMITED = "LimitedByQuotas"
PROVISIONING = "Provisioning"
EVENT_DRIVEN = "EventDrivenReconciliation"

WATCHING = Condition(EVENT_DRIVEN, "True", "WatchEstablished", "")
QUOTAS_UNREADABLE = Condition(
    LIMITED, "Unknown", "Forbidden", "Quotas are not applied: no permission to list and watch resourcequotas"
)
_NOT_READY = "Buffer not ready for provisioning: "
_TROUBLES = ((READY, "False"), (LIMITED, "True"), (PROVISIONING, "False"))


@dataclass(frozen=True, slots=True)
class Resolution:
    """What a spec came to: an `ask` or a `fault`, and the managed template if it got that far."""

    template: PodTemplate | None = None
    ask: RoomRequest | None = None
    fault: str = ""
    passing: bool = False
    """Whether the fault is the API server's, so that the spec's real answer is still unknown."""


def watch_forbidden(resource: Resource) -> Condition:
    message = f"No permission to list and watch {resource} in all namespaces; polling its scale instead"
    return Condition(EVENT_DRIVEN, "False", "Forbidden", message)


def watch_unsupported(resource: Resource) -> Condition:
    message = f"The API server cannot watch {resource}; polling its scale instead"
    return Condition(EVENT_DRIVEN, "False", "WatchNotSupported", message)


def with_condition(buffer: Buffer, condition: Condition | None, now: float) -> Buffer:
    """None changes nothing."""
    if condition is None:
        return buffer
    conditions = upsert(buffer.status.conditions, condition, buffer.metadata.generation, now)
    return replace(buffer, status=replace(buffer.status, conditions=conditions))


def without_condition(buffer: Buffer, kind: str) -> Buffer:
    conditions = without(buffer.status.conditions, kind)
    return replace(buffer, status=replace(buffer.status, conditions=conditions))


def with_resolution(
    buffer: Buffer, resolution: Resolution, admission: Allowance | None, now: float
) -> Buffer:
    """`admission` is what the quotas made of the ask, or None if they cannot be read."""
    template, ask = resolution.template, resolution.ask
    status = BufferStatus(
        ACTIVE_CAPACITY,
        Named(template.metadata.name) if template else None,
        template.metadata.generation if template else None,
        (admission or ask).count if ask else None,
        buffer.status.conditions,
    )
    buffer = replace(buffer, status=status)
    if ask is None:
        buffer = with_condition(
            buffer, Condition(READY, "False", "error", _NOT_READY + resolution.fault), now
        )
    else:
        buffer = with_condition(buffer, Condition(READY, "True", "AttributesSetSuccessfully", "ready"), now)
    if ask is None or not ask.requests:
        return without_condition(buffer, LIMITED)
    return with_condition(buffer, _limited(ask, admission) if admission else QUOTAS_UNREADABLE, now)


def state_of(buffer: Buffer) -> BufferState:
    spec, status = buffer.spec, buffer.status
    target, named = spec.scalable_ref, spec.pod_template_ref
    follows = f"{target.kind} {target.name}" if target else f"PodTemplate {named.name}" if named else ""
    found = (each for bad in _TROUBLES for each in status.conditions if (each.type, each.status) == bad)
    trouble = next((each.message or each.reason for each in found), "")
    return BufferState(buffer.metadata.key, follows, status.replicas, trouble)


def is_left_over(buffer: Buffer) -> bool:
    """Whether its status dates from before it was moved to another controller's strategy."""
    status, ready = buffer.status, find(buffer.status.conditions, READY)
    if buffer.is_ours or ready is None or status.provisioning_strategy != ACTIVE_CAPACITY:
        return False
    managed = status.pod_template_ref == Named(buffer.managed_template_name)
    outdated = ready.observed_generation != buffer.metadata.generation
    return outdated and (managed or ready.message.startswith(_NOT_READY))


def handed_over(buffer: Buffer) -> Buffer:
    others = without(buffer.status.conditions, READY, LIMITED, PROVISIONING, EVENT_DRIVEN)
    return replace(buffer, status=BufferStatus(conditions=others))


def _limited(ask: RoomRequest, admission: Allowance) -> Condition:
    if not admission.limited_by:
        return Condition(LIMITED, "False", "ResourceQuotasAllocated", "")
    quotas = ", ".join(admission.limited_by)
    message = f"Buffer replicas limited from {ask.count} to {admission.count} due to quotas: {quotas}"
    return Condition(LIMITED, "True", "ResourceQuotasAllocated", message)
