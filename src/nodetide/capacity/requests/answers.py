"""The conditions that tell a request its answer."""

from nodetide.capacity.conditions import Condition, Conditions, is_true
from nodetide.capacity.requests.objects import ACCEPTED, FAILED, PROVISIONED, RequestObject
from nodetide.model.reasons import WaitReason

_NOT_FOUND = "CapacityIsNotFound"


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
