"""Whether a later decision still supports a removal that is under way."""

from nodetide.model.groups import HoldKind
from nodetide.model.plan import Plan, Removal
from nodetide.model.reasons import KeepCase, KeepReason, Kept


def second_thoughts(removal: Removal, plan: Plan) -> Kept | None:
    """Returns the reason to abort it, if there is one."""
    if plan.stale:
        return Kept(KeepReason.STALE_CACHE, names=plan.stale)
    if plan.health.fault:
        return Kept(KeepReason.CLUSTER_UNHEALTHY, message=plan.health.fault)
    if plan.health.group_of_node.get(removal.node.name) != removal.group_id:
        return Kept(KeepReason.NOT_AUTOSCALED, KeepCase.LEFT_GROUP, (removal.group_id,))
    group = plan.health.groups[removal.group_id].group
    if group.hold and group.hold.kind is not HoldKind.SETTLING:
        return Kept(KeepReason.GROUP_HELD, message=group.hold.detail)
    if group.target <= group.min_size:
        return Kept(KeepReason.MIN_SIZE, KeepCase.REACHED_MINIMUM, (group.id,), group.min_size)
    return plan.scale_down.regretted.get(removal.node.name)
