"""What a Plan tells of a CapacityQuota."""

from nodetide.model.plan import Plan
from nodetide.model.quotas import Quota


def selector_text(quota: Quota) -> str:
    return ", ".join(map(str, quota.selector))


def pods_held_back(plan: Plan, quota: Quota) -> int:
    """Those that a group would grow for, and that this quota is a reason why it does not."""
    named = f'"{quota.id}"'
    return sum(
        waiting.share.count
        for waiting in plan.scale_up.waiting
        if any(named in refusal.text for refusal in waiting.refusals)
    )
