"""Limits on what the nodes with certain labels may add up to."""

from nodetide.model.frozen import FrozenMap, Value
from nodetide.model.quantity import Resources
from nodetide.model.selectors import Selector

NODES = "nodes"


class Quota(Value, frozen=True):
    name: str
    selector: Selector
    limits: Resources
    """Each key is NODES, the name of a resource, or a GPU type."""

    @property
    def id(self) -> str:
        return f"CapacityQuota/{self.name}"


UNREAD = Quota("", (), FrozenMap({NODES: 0}))
"""This stands in for the quotas until they have been read, so that no growth gets ahead of them."""


class QuotaUse(Value, frozen=True):
    """Both amounts have the keys of the quota's limits."""

    quota: Quota
    used: Resources
    """What the nodes that exist add up to."""
    arriving: Resources
    """What the nodes that were asked for before this decision add up to."""


class InvalidQuota(Value, frozen=True):
    """A quota that cannot be used, and so limits nothing."""

    name: str
    why: str
