"""Removals that have begun: whether each still holds, and what to do with those that nobody carries out.

A machine is marked for deletion only after its drain, so an orphaned removal that got that far is finished:
a former leader's request to lower the target may still land, and must then find the mark in place. Every
other one is aborted. So is any removal of a node that waiting pods need, which saves adding one.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodetide.fit.arrays import as_rows
from nodetide.model.groups import HoldKind, Instance, InstanceState, NodeGroup
from nodetide.model.health import NodeClass
from nodetide.model.node import Node
from nodetide.model.plan import Abort, Placement, Plan, Removal, RemovalKind
from nodetide.model.reasons import KeepCase, KeepReason, Kept
from nodetide.model.taints import CORDON_TAINT, HARD_TAINT
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state.cluster_state import ClusterState

_GOES_WITHIN = 600.0
"""A node that outlasts its deletion taint by more than this may be stuck, so no pod waits for it to go."""


@dataclass(slots=True)
class BegunRemovals:
    to_finish: list[Removal] = field(default_factory=list)
    to_abort: list[Abort] = field(default_factory=list)
    called_off: dict[str, Kept] = field(default_factory=dict)
    """This process is carrying these out, and is to stop."""


def revalidate(removal: Removal, plan: Plan) -> Kept | None:
    """Returns the reason to abort a removal that is under way, if a later decision gives one."""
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
    return plan.scale_down.called_off.get(removal.node.name)


def orphaned_removals(state: ClusterState) -> BegunRemovals:
    """Call it inside a trial: a node whose removal is to be aborted counts as untainted from here on."""
    snapshot, found = state.snapshot, BegunRemovals()
    may_remove = state.settings.scale_down.enabled and not state.health.fault
    discarded = {instance.id for each in state.repairs.discards for instance in each.instances}
    for group in snapshot.listing.groups:
        for instance in snapshot.censuses[group.id].marked:
            if not _is_orphaned(group, instance, snapshot):
                continue
            node = snapshot.nodes.get(instance.node_name)
            tainted = node and node.taint(HARD_TAINT)
            if node and tainted and instance.marked and may_remove and _can_finish(group, node, snapshot):
                found.to_finish.append(Removal(node, group.id, instance.id, RemovalKind.EMPTY, resumed=True))
            elif instance.id not in discarded:
                found.to_abort.append(Abort(group.id, instance, node))
                if node:
                    _count_as_untainted(node, snapshot)
    return found


def leaving_nodes(state: ClusterState, orphaned: BegunRemovals) -> list[str]:
    """Returns the nodes whose removal goes ahead, and could still be called off."""
    snapshot, names = state.snapshot, []
    going = snapshot.removing.keys() | {removal.node.name for removal in orphaned.to_finish}
    for name, member in state.members.items():
        group, instance, node = member.group, member.instance, snapshot.nodes[name]
        if instance.state is InstanceState.DELETING:
            can_stay = instance.recallable and not group.frozen and group.target < group.max_size
            can_stay = can_stay and _is_empty(node, snapshot)
        else:
            can_stay = name in going
        if can_stay and not node.deleting and state.readiness.is_ready(node):
            names.append(name)
    return sorted(names)


def offer_leaving_nodes(
    snapshot: Snapshot, names: Sequence[str], queue: Collection[QueuedDemand]
) -> list[str]:
    """Call it inside a trial. Returns those that a pod fits on, which count as untainted from here on."""
    cluster, useful = snapshot.cluster, set[int]()
    if names and queue:
        with cluster.trial():
            for name in names:
                _count_as_untainted(snapshot.nodes[name], snapshot)
            rows = as_rows([cluster.row_of[name] for name in names])
            for each in queue:
                useful.update(cluster.check(each.demand.sample, rows).fits.nonzero()[0].tolist())
                if len(useful) == len(names):
                    break
    offered = [names[index] for index in sorted(useful)]
    for name in offered:
        _count_as_untainted(snapshot.nodes[name], snapshot)
    return offered


def hide_deleted_nodes(state: ClusterState, offered: Collection[str]) -> None:
    """Call it inside a trial. Pods that spread wait for an emptied node to go, and need no new one."""
    snapshot = state.snapshot
    for name, found in state.health.node_classes.items() if state.health.counts.being_deleted else ():
        node = snapshot.nodes[name]
        taint = node.taint(HARD_TAINT) if found is NodeClass.BEING_DELETED and name not in offered else None
        since = int(taint.value[:12]) if taint and taint.value.isdecimal() else 0
        if not state.clock.passed(since + _GOES_WITHIN) and _is_empty(node, snapshot):
            snapshot.cluster.hide(snapshot.cluster.row_of[name])


def keep_needed_nodes(
    state: ClusterState, orphaned: BegunRemovals, leaving: Collection[str], placements: Iterable[Placement]
) -> BegunRemovals:
    """Aborts the removals of the nodes that scale-up has given pods."""
    if not (leaving or orphaned.to_abort):
        return orphaned
    needed_by = {node: each.demand.sample.key for each in placements for node in each.nodes}
    found = BegunRemovals(
        [removal for removal in orphaned.to_finish if removal.node.name not in needed_by],
        [replace(each, needed=each.instance.node_name in needed_by) for each in orphaned.to_abort],
    )
    for name in filter(needed_by.__contains__, leaving):
        if name in state.snapshot.removing:
            found.called_off[name] = Kept(KeepReason.NO_PLACE, KeepCase.PENDING_POD_FITS, (needed_by[name],))
        else:
            member = state.members[name]
            found.to_abort.append(
                Abort(member.group.id, member.instance, state.snapshot.nodes[name], needed=True)
            )
    return found


def _is_orphaned(group: NodeGroup, instance: Instance, snapshot: Snapshot) -> bool:
    foreign = group.hold is not None and group.hold.kind is HoldKind.FOREIGN
    return not (
        foreign or instance.state is InstanceState.DELETING or instance.node_name in snapshot.removing
    )


def _can_finish(group: NodeGroup, node: Node, snapshot: Snapshot) -> bool:
    held = group.hold is not None and group.hold.kind is not HoldKind.SETTLING
    is_protected = node.scale_down_disabled or node.do_not_disrupt
    return not (held or is_protected) and _is_empty(node, snapshot) and group.target > group.min_size


def _is_empty(node: Node, snapshot: Snapshot) -> bool:
    residents = snapshot.cluster.columns.residents[snapshot.cluster.row_of[node.name]]
    return all(
        pod.policy.daemon or pod.policy.mirror or pod.gone_by or snapshot.is_expendable(pod)
        for pod in residents
    )


def _count_as_untainted(node: Node, snapshot: Snapshot) -> None:
    cluster, row = snapshot.cluster, snapshot.cluster.row_of[node.name]
    ours = (HARD_TAINT, CORDON_TAINT) if node.own_cordon else (HARD_TAINT,)
    taints = tuple(taint for taint in node.taints if taint.key not in ours)
    restored = replace(node, taints=taints, cordoned=node.cordoned and not node.own_cordon)
    cluster.overlay(row, restored, cluster.columns.csi_nodes[row])
