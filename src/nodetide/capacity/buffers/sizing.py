"""How many pods a buffer asks for, before ResourceQuotas."""

from collections.abc import Mapping

from nodetide.capacity.buffers.objects import NotReady, Spec
from nodetide.model.quantity import CPU, Quantity, Resources, to_milli

MOST_PODS = 1_000_000
"""The largest supported cluster runs 150,000."""


def wanted_count(spec: Spec, requests: Resources, base: int | None) -> int:
    """`base` is the followed workload's replicas, if there is one. Raises NotReady."""
    sizes = [] if spec.replicas is None else [spec.replicas]
    if spec.percentage is not None and base is not None:
        sizes.append(-(-spec.percentage * base // 100))
    count = max(sizes, default=None)
    if spec.limits is not None:
        allowed = _within_limits(spec.limits, requests)
        count = allowed if count is None else min(count, allowed)
    if count is None:
        raise NotReady("it has no size; set replicas, percentage or limits")
    if count > MOST_PODS:
        raise NotReady(too_many(count))
    return max(count, 0)


def too_many(count: int) -> str:
    return f"{count} pods are more than the {MOST_PODS} that one buffer may hold"


def in_milli(requests: Resources) -> dict[str, int]:
    return {name: amount if name == CPU else amount * 1000 for name, amount in requests.items()}


def _within_limits(limits: Mapping[str, Quantity], requests: Resources) -> int:
    try:
        fits = [to_milli(limits[name]) // each for name, each in in_milli(requests).items() if name in limits]
    except ValueError as error:
        raise NotReady(f"limits: {error}") from error
    if not fits:
        requested = ", ".join(requests) or "nothing"
        raise NotReady(f"limits name no resource that the pod requests; it requests {requested}")
    return min(fits)
