"""How the cluster and its groups are doing."""

from enum import StrEnum

import msgspec

from nodetide.model.frozen import Value
from nodetide.model.groups import NodeGroup
from nodetide.model.memory import Backoff
from nodetide.model.node import NodeTemplate


class NodeClass(StrEnum):
    READY = "ready"
    NOT_STARTED = "notStarted"
    UNREADY = "unready"
    SUSPENDED = "suspended"
    BEING_DELETED = "beingDeleted"


class NodeCounts(msgspec.Struct):
    ready: int = 0
    not_started: int = 0
    unready: int = 0
    resource_unready: int = 0
    """The part of `unready` that lacks only a device."""
    suspended: int = 0
    being_deleted: int = 0
    unregistered: int = 0
    long_unregistered: int = 0

    @property
    def registered(self) -> int:
        return self.ready + self.not_started + self.unready + self.suspended + self.being_deleted


class GroupHealth(Value, frozen=True):
    group: NodeGroup
    counts: NodeCounts
    healthy: bool
    arriving: int
    """Machines that were asked for, have no Node yet, and are still expected."""
    backoff: Backoff | None
    """Only while it lasts."""
    template: NodeTemplate | None
    blocked: str = ""
    """Why raising its target would be of no use."""
    at_best: NodeTemplate | None = None
    """While a trial is due: what its next node will be, if the template is from a damaged one."""
    unseen: bool = False
    """No node has yet shown what its declaration is silent on."""
    learning: bool = False
    """Its only nodes have just joined, and may have more to show."""

    @property
    def may_grow(self) -> bool:
        """Tells whether nothing but its size and the limits could stop it."""
        return self.healthy and not (self.group.frozen or self.blocked or self.backoff)

    @property
    def growing(self) -> bool:
        return self.arriving + self.counts.not_started > 0


class Health(Value, frozen=True):
    counts: NodeCounts
    fault: str
    """Why nothing is scaled at all. Empty while the cluster is healthy."""
    groups: dict[str, GroupHealth]
    node_classes: dict[str, NodeClass]
    group_of_node: dict[str, str]
