"""A row for each ProvisioningRequest that has not ended."""

from collections.abc import Iterator

from nodetide.model.plan import Plan
from nodetide.report.page.rows import Row, row, shown
from nodetide.report.requests import request_fates


def request_rows(plan: Plan) -> Iterator[Row]:
    for request, fate in request_fates(plan):
        cells = {
            "name": request.key,
            "class": "atomic scale-up" if request.may_grow else "capacity check",
            "pods": request.pods,
            "reason": fate.verdict,
            "detail": shown(fate.detail),
            "until": request.until,
        }
        yield row(cells)
