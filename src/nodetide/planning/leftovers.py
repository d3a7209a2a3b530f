"""Removals that nobody is carrying out, because the process that began them died or gave up.

A node is marked for deletion only after its drain, so a marked one is finished off: a former leader's
request to lower the target may still land, and must then find the mark in place. All else is undone.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nodetide.model.groups import HoldKind, Instance, InstanceState, NodeGroup
from nodetide.model.node import Node
from nodetide.model.plan import Removal, RemovalKind, Reprieve
from nodetide.model.taints import CORDON_TAINT, HARD_TAINT
from nodetide.planning.snapshot import Snapshot


@dataclass(slots=True)
class Leftovers:
    finish: list[Removal] = field(default_factory=list)
    reprieves: list[Reprieve] = field(default_factory=list)


def find_leftovers(snapshot: Snapshot, discarded: set[str], *, may_remove: bool) -> Leftovers:
    """Call it inside a trial: a node that is to be reprieved counts as untainted from here on."""
    found = Leftovers()
    for group in snapshot.listing.groups:
        for instance in group.instances:
            node = snapshot.nodes.get(instance.node_name)
            tainted = bool(node and node.taints and node.taint(HARD_TAINT))
            if not (instance.marked or tainted or (node and node.own_cordon)) or not _is_adrift(
                group, instance, snapshot
            ):
                continue
            if node and tainted and instance.marked and may_remove and _can_finish(group, node, snapshot):
                found.finish.append(Removal(node, group.id, instance.id, RemovalKind.EMPTY, resumed=True))
            elif instance.id not in discarded:
                found.reprieves.append(Reprieve(group.id, instance, node))
                if node:
                    count_as_untainted(node, snapshot)
    return found


def _is_adrift(group: NodeGroup, instance: Instance, snapshot: Snapshot) -> bool:
    foreign = group.hold is not None and group.hold.kind is HoldKind.FOREIGN
    return not (
        foreign or instance.state is InstanceState.DELETING or instance.node_name in snapshot.removing
    )


def _can_finish(group: NodeGroup, node: Node, snapshot: Snapshot) -> bool:
    held = group.hold is not None and group.hold.kind is not HoldKind.SETTLING
    return (
        not (held or node.scale_down_disabled) and is_vacant(node, snapshot) and group.target > group.min_size
    )


def is_vacant(node: Node, snapshot: Snapshot) -> bool:
    residents = snapshot.cluster.columns.residents[snapshot.cluster.row_of[node.name]]
    return all(pod.policy.daemon or pod.policy.mirror or pod.gone_by for pod in residents)


def count_as_untainted(node: Node, snapshot: Snapshot) -> None:
    cluster, row = snapshot.cluster, snapshot.cluster.row_of[node.name]
    taints = tuple(
        taint
        for taint in node.taints
        if taint.key != HARD_TAINT and not (node.own_cordon and taint.key == CORDON_TAINT)
    )
    restored = replace(node, taints=taints, cordoned=node.cordoned and not node.own_cordon)
    cluster.overlay(row, restored, cluster.columns.csi_nodes[row])
