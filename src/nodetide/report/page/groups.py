"""A row for each node group, and for each thing that is wrong with one."""

from collections.abc import Iterator

from nodetide.model.health import GroupHealth
from nodetide.model.plan import Plan
from nodetide.model.quantity import CPU, GPU_RESOURCES, MEMORY
from nodetide.report.page.rows import Row, amounts, row, shown


def group_rows(plan: Plan) -> Iterator[Row]:
    planned = {resize.group_id: resize.target for resize in plan.scale_up.resizes}
    for key, health in sorted(plan.health.groups.items()):
        group, template = health.group, health.template
        state, detail = _state(health)
        yield row(
            {
                "id": key,
                "node": amounts(template.node.capacity, (CPU, MEMORY, *GPU_RESOURCES)) if template else "",
                "min": group.min_size,
                "max": group.max_size,
                "target": group.target,
                "planned": planned.get(key),
                "ready": health.counts.ready,
                "coming": health.arriving + health.counts.not_started,
                "unready": health.counts.unready,
                "reason": state,
                "detail": shown(detail),
                "until": health.backoff.until if health.backoff else None,
            }
        )


def _state(health: GroupHealth) -> tuple[str, str]:
    group = health.group
    if not health.healthy:
        return "Unhealthy", "too many of its machines are not ready"
    if health.backoff:
        return "Backoff", health.backoff.message
    if group.hold:
        return "Held", group.hold.detail
    if health.template is None:
        return "CannotGrow", group.undeclared
    if health.growing:
        return "Growing", ""
    return ("AtMaximum" if group.target >= group.max_size else "Steady"), ""


def problem_rows(plan: Plan) -> Iterator[Row]:
    for problem in plan.problems:
        yield row({"group": problem.group_id, "message": shown(problem.message)})
