"""What a Plan tells of a CapacityQuota."""

from collections.abc import Iterator

from nodetide.model.plan import Plan
from nodetide.model.quantity import format_amount
from nodetide.model.quotas import Quota
from nodetide.report.documents import QuotaLimit


def selector_text(quota: Quota) -> str:
    return ", ".join(map(str, quota.selector))


def pods_held_back(plan: Plan, quota: Quota) -> int:
    """Those that a group would grow for, and that this quota is a reason why it does not."""
    return sum(
        waiting.share.count
        for waiting in plan.scale_up.waiting
        if any(each.quota_id == quota.id for refusal in waiting.refusals for each in refusal.cause.quotas)
    )


def quota_limits(plan: Plan) -> Iterator[QuotaLimit]:
    for use in plan.quotas:
        held_back = pods_held_back(plan, use.quota)
        for name, limit in use.quota.limits.items():
            yield QuotaLimit(
                quota=use.quota.name,
                resource=name,
                limit=format_amount(name, limit),
                used=format_amount(name, use.used[name] + use.arriving[name]),
                pods_held_back=held_back,
            )
