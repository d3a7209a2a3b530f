"""Whether a later decision still supports a removal that is under way."""

from nodetide.model.groups import HoldKind
from nodetide.model.plan import Plan, Removal


def second_thoughts(removal: Removal, plan: Plan) -> str:
    """The reason to call it off, or an empty string."""
    if plan.stale:
        return f"the cache of {', '.join(plan.stale)} may be behind"
    if plan.health.fault:
        return plan.health.fault
    if plan.health.group_of_node.get(removal.node.name) != removal.group_id:
        return f"it is no longer a node of {removal.group_id}"
    group = plan.health.groups[removal.group_id].group
    if group.hold and group.hold.kind is not HoldKind.SETTLING:
        return group.hold.detail
    if group.target <= group.min_size:
        return f"{group.id} is now at its minimum of {group.min_size}"
    return plan.scale_down.regretted.get(removal.node.name, "")
