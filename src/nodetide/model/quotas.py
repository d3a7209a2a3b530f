"""Limits on what the nodes with certain labels may add up to."""

from nodetide.model.frozen import FrozenMap, Value
from nodetide.model.quantity import Resources
from nodetide.model.selectors import Selector

NODES = "nodes"


class Quota(Value, frozen=True):
    name: str
    selector: Selector
    limits: Resources
    """By NODES, the name of a resource, or a GPU type."""

    @property
    def id(self) -> str:
        return f"CapacityQuota/{self.name}"


UNREAD = Quota("", (), FrozenMap({NODES: 0}))
"""Stands in for the quotas until they have been read, so that no growth gets ahead of them."""


class QuotaUse(Value, frozen=True):
    """Both amounts have the keys of the quota's limits."""

    quota: Quota
    used: Resources
    """By nodes that exist."""
    arriving: Resources
    """By those that were asked for before this decision."""


class InvalidQuota(Value, frozen=True):
    """It limits nothing."""

    name: str
    why: str
