"""A group's nodes, sorted out once for as long as the group and they stay the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from nodetide.model.disruption import MaxDisrupted, Window
from nodetide.model.groups import Instance, InstanceState, NodeGroup
from nodetide.model.health import NodeClass
from nodetide.model.node import Node
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.state.readiness import Readiness


@dataclass(frozen=True, slots=True)
class GroupSettings:
    """A group's own options, where it has any, over the flags."""

    utilization_threshold: float
    gpu_utilization_threshold: float
    unneeded_time: float
    unready_time: float
    provision_time: float
    startup_time: float
    ignore_daemon_utilization: bool
    windows: tuple[Window, ...]
    max_disrupted: MaxDisrupted | None


class GroupMember(Struct, frozen=True, gc=False):
    group: NodeGroup
    instance: Instance
    settings: GroupSettings


class Census:
    def __init__(
        self, group: NodeGroup, settings: GroupSettings, nodes: Mapping[str, Node], readiness: Readiness
    ) -> None:
        self.members = {
            each.node_name: GroupMember(group, each, settings)
            for each in group.instances
            if each.node_name in nodes
        }
        staying = [
            nodes[name]
            for name, member in self.members.items()
            if member.instance.state is not InstanceState.DELETING and not nodes[name].deleting
        ]
        self.oldest_first = sorted(
            (node for node in staying if not node.unreadable), key=attrgetter("created", "name")
        )
        """It leaves out the nodes that are being deleted."""
        self.outdated = {each.node_name for each in group.instances if each.outdated}
        self.classes = dict.fromkeys(self.members, NodeClass.BEING_DELETED)
        """No node counts as starting here, since that depends on the time."""
        self.classes |= {node.name: class_of(node, False, readiness) for node in staying}
        self.marked = [each for each in group.instances if _is_marked(each, nodes)]
        """A removal has left its mark, taint or cordon on these, whether or not it still goes on."""
        self._names = [each.node_name for each in group.instances]
        self._made_from = group, settings, readiness, list(map(nodes.get, self._names))

    def holds_for(
        self, group: NodeGroup, settings: GroupSettings, nodes: Mapping[str, Node], readiness: Readiness
    ) -> bool:
        return self._made_from == (group, settings, readiness, list(map(nodes.get, self._names)))


def _is_marked(instance: Instance, nodes: Mapping[str, Node]) -> bool:
    node = nodes.get(instance.node_name)
    return instance.marked or bool(node and (node.own_cordon or (node.taints and node.taint(HARD_TAINT))))


def class_of(node: Node, starting: bool, readiness: Readiness) -> NodeClass:
    if node.suspended:
        return NodeClass.SUSPENDED
    if starting:
        return NodeClass.NOT_STARTED
    return NodeClass.READY if readiness.is_ready(node) else NodeClass.UNREADY
