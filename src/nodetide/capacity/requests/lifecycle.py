"""Where a request stands, from its conditions and the time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from nodetide.capacity.buffers.objects import NotReady
from nodetide.capacity.buffers.templates import resolved_locally, stand_in
from nodetide.capacity.records import Condition, Conditions, find, is_true
from nodetide.capacity.requests.consumers import still_to_come
from nodetide.capacity.requests.objects import (
    ACCEPTED,
    BOOKING_EXPIRED,
    FAILED,
    PROVISIONED,
    REQUESTS,
    RequestObject,
)
from nodetide.kube.client import Json
from nodetide.kube.decode.wire import seconds
from nodetide.model.demand import Demand, Origin
from nodetide.model.duration import format_duration
from nodetide.model.pod import Owner, PodShape
from nodetide.model.reasons import WaitReason
from nodetide.model.requests import Request, RequestStage
from nodetide.model.settings import HOUR, MINUTE, RequestSettings

BOOKED_FOR = 10 * MINUTE
TRIED_FOR = KEPT_FOR = 7 * 24 * HOUR
TEMPLATE_GRACE = 5.0
"""A request and its templates are separate writes, which come by separate watches."""

Templates = Callable[[str], Json | None]
"""A PodTemplate's `template`, by key."""
_NOT_FOUND = "CapacityIsNotFound"


@dataclass(frozen=True, slots=True)
class RequestState:
    request: Request | None = None
    """None once it is over, and for one that is not ours."""
    ending: Condition | None = None
    """It is over, and has yet to be told so."""
    review_at: float = math.inf
    """When time alone changes this."""
    obsolete: bool = False
    """Whether it is to be deleted."""


class _TemplateMissing(NotReady):
    pass


def assess(
    found: RequestObject,
    templates: Templates | None,
    placed: Mapping[PodShape, int],
    settings: RequestSettings,
    now: float,
) -> RequestState:
    """`templates` is None while they cannot be read. `placed` are its consuming pods that have a node."""
    conditions = found.status.conditions
    if found.metadata.deletion_timestamp or not found.is_for(settings.instance):
        return RequestState()
    if is_true(conditions, FAILED) or is_true(conditions, BOOKING_EXPIRED):
        stamps = (_stamp(found, kind) for kind in (FAILED, PROVISIONED) if is_true(conditions, kind))
        delete_at = min(stamps, default=math.inf) + KEPT_FOR
        return RequestState(obsolete=True) if now >= delete_at else RequestState(review_at=delete_at)
    if is_true(conditions, PROVISIONED):
        return _booked(found, templates, placed, now)
    return _open(found, templates, settings, now)


def _booked(
    found: RequestObject, templates: Templates | None, placed: Mapping[PodShape, int], now: float
) -> RequestState:
    until = _stamp(found, PROVISIONED) + BOOKED_FOR
    if sum(placed.values()) >= found.pods:
        return _ended(BOOKING_EXPIRED, "CapacityBookingConsumed", "All of its pods have been placed")
    if now >= until:
        message = f"Its room was held for {format_duration(BOOKED_FOR)}, and is free again"
        return _ended(BOOKING_EXPIRED, "CapacityReservationTimeExpired", message)
    try:
        demands = _demands(found, templates, placed) if templates else ()
    except NotReady as error:
        return _ended(FAILED, "FailedToBookCapacity", f"Its room cannot be held: {error}")
    request = Request(found.reference, RequestStage.BOOKED, found.pods, demands, found.may_grow, until=until)
    return RequestState(request, review_at=until)


def _open(
    found: RequestObject, templates: Templates | None, settings: RequestSettings, now: float
) -> RequestState:
    created = seconds(found.metadata.creation_timestamp) or now
    refusal, lifetime = find(found.status.conditions, PROVISIONED), _lifetime(found)
    if now >= created + lifetime:
        return _ended(FAILED, "Expired", f"It was not provisioned within {format_duration(lifetime)}")

    def waiting(until: float | None, detail: str) -> RequestState:
        request = Request(
            found.reference, RequestStage.WAITING, found.pods, (), found.may_grow, until=until, detail=detail
        )
        return RequestState(request, review_at=min(until or math.inf, created + lifetime))

    if refusal and now < (retry_at := _retry_at(found, settings)):
        return waiting(retry_at, refusal.message)
    if templates is None:
        return waiting(None, "PodTemplates cannot be read")
    try:
        demands = _demands(found, templates, {})
    except NotReady as error:
        if isinstance(error, _TemplateMissing) and found.metadata.uid and now < created + TEMPLATE_GRACE:
            return waiting(created + TEMPLATE_GRACE, str(error))
        return _ended(FAILED, "FailedToCreatePods", f"Its pods cannot be worked out: {error}")
    request = Request(found.reference, RequestStage.DUE, found.pods, demands, found.may_grow)
    return RequestState(request, review_at=created + lifetime)


def _lifetime(found: RequestObject) -> float:
    """ValidUntilSeconds bounds the retries, so there is always a first try."""
    text = found.spec.parameters.valid_until_seconds
    if found.may_grow and text.isascii() and text.isdecimal() and find(found.status.conditions, PROVISIONED):
        return min(float(text), TRIED_FOR)
    return TRIED_FOR


def _retry_at(found: RequestObject, settings: RequestSettings) -> float:
    """Waiting once more for as long as all waits so far, and the first, doubles the wait with no counter."""
    refused = _stamp(found, PROVISIONED)
    waited = refused - (_stamp(found, ACCEPTED) or refused)
    wait = min(max(waited, 0) + settings.initial_backoff, settings.max_backoff)
    return refused + max(wait, 1)  # A stamp has whole seconds.


def _demands(
    found: RequestObject, templates: Templates, placed: Mapping[PodShape, int]
) -> tuple[Demand, ...]:
    """Raises NotReady."""
    metadata, counts = found.metadata, [each.count for each in found.spec.pod_sets]
    if min(counts, default=0) < 1:
        raise NotReady("spec.podSets must list pod sets, each with a count from 1 up")
    owner = Owner(REQUESTS.group, REQUESTS.kind, metadata.name, metadata.uid)
    samples = []
    for key in found.template_keys:
        if (template := templates(key)) is None:
            raise _TemplateMissing(f"PodTemplate {key} was not found")
        samples.append(stand_in(resolved_locally(template), metadata.namespace, owner))
    left = still_to_come([(each.shape, count) for each, count in zip(samples, counts, strict=True)], placed)
    return tuple(
        Demand(sample, count, Origin.REQUEST, source=found.reference)
        for sample, count in zip(samples, left, strict=True)
        if count
    )


def _ended(kind: str, reason: str, message: str) -> RequestState:
    return RequestState(ending=Condition(kind, "True", reason, message))


def _stamp(found: RequestObject, kind: str) -> float:
    """0 where there is none that can be read."""
    condition = find(found.status.conditions, kind)
    try:
        return seconds(datetime.fromisoformat(condition.last_transition_time)) if condition else 0.0
    except ValueError:
        return 0.0


def granted(found: RequestObject, message: str, *, grew: bool) -> Conditions:
    reason = "CapacityIsProvisioned" if grew else "CapacityIsFound"
    return (*_accepted(found), Condition(PROVISIONED, "True", reason, message))


def refused(found: RequestObject, message: str, *, too_costly: bool = False) -> Conditions:
    """Kueue keeps a workload's quota while its request is retried, and lets go of it on Failed."""
    reason = WaitReason.TOO_COSTLY.value if too_costly else _NOT_FOUND
    if not found.may_grow and found.spec.parameters.no_retry == "true":
        return (*_accepted(found), Condition(FAILED, "True", reason, message))
    outlook = "It will be tried again" + (" once its PodTemplates change" if too_costly else "")
    return (*_accepted(found), Condition(PROVISIONED, "False", reason, f"{message}. {outlook}"))


def _accepted(found: RequestObject) -> Conditions:
    """Only once, since the wait between tries grows with the time since then."""
    if is_true(found.status.conditions, ACCEPTED):
        return ()
    return (Condition(ACCEPTED, "True", "Accepted", "Nodetide is serving this request"),)
