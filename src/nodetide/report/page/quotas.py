"""A row for each CapacityQuota."""

from collections.abc import Iterable, Iterator
from typing import Any

from nodetide.model.plan import Plan
from nodetide.model.quantity import format_amount
from nodetide.model.quotas import UNREAD, InvalidQuota, QuotaUse
from nodetide.report.page.rows import Row, row, shown
from nodetide.report.view import pods_held_back


def quota_rows(plan: Plan, invalid: Iterable[InvalidQuota]) -> Iterator[Row]:
    for each in invalid:
        yield row({"name": each.name, "selector": "", "limits": [], "trouble": shown(each.why)})
    for use in plan.quotas:
        if (quota := use.quota) != UNREAD:
            cells = {
                "name": quota.name,
                "selector": shown(", ".join(map(str, quota.selector)) or "all nodes"),
                "limits": [_limit(use, name) for name in quota.limits],
                "full": any(
                    use.used[name] + use.arriving[name] >= most for name, most in quota.limits.items()
                ),
                "held_back": pods_held_back(plan, quota),
                "trouble": "",
            }
            yield row(cells, quota.id, *quota.limits)


def _limit(use: QuotaUse, name: str) -> dict[str, Any]:
    most, used, coming = use.quota.limits[name], use.used[name], use.arriving[name]
    whole = max(most, used + coming, 1)
    words = f"{format_amount(name, used)} of {format_amount(name, most)} {name}"
    more = f" · {format_amount(name, coming)} coming" if coming else ""
    return {"used": used / whole, "coming": coming / whole, "words": shown(words + more)}
