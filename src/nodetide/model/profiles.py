"""What a scheduler's configuration changes about where its pods fit."""

from nodetide.model.frozen import Value
from nodetide.model.pod import Spread
from nodetide.model.selectors import ANY_NODE, NodeSelector

FILTERS = frozenset(
    {
        "NodeName",
        "NodeUnschedulable",
        "TaintToleration",
        "NodeAffinity",
        "NodePorts",
        "NodeResourcesFit",
        "VolumeRestrictions",
        "NodeVolumeLimits",
        "VolumeBinding",
        "VolumeZone",
        "PodTopologySpread",
        "InterPodAffinity",
        "DynamicResources",
        "NodeDeclaredFeatures",
    }
)
"""The default scheduler runs these filters, and Nodetide models them."""
OTHER_PLUGINS = frozenset(
    {
        "SchedulingGates",
        "PrioritySort",
        "DefaultPreemption",
        "NodeResourcesBalancedAllocation",
        "ImageLocality",
        "DefaultBinder",
        "GangScheduling",
    }
)
"""Its other plugins refuse no node."""


class SchedulerProfile(Value, frozen=True):
    name: str
    disabled: frozenset[str] = frozenset()
    """The filters go by the scheduler's names."""
    added_affinity: NodeSelector = ANY_NODE
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()
    default_spread: tuple[Spread, ...] = ()
    """These are for pods without constraints. Each pod's owner and Services give the query."""

    def ignores(self, resource: str) -> bool:
        """Only extended resources can be ignored."""
        group, slash, _ = resource.partition("/")
        is_extended = bool(slash) and not group.endswith("kubernetes.io")
        return is_extended and (resource in self.ignored_resources or group in self.ignored_resource_groups)


class SchedulerConfig(Value, frozen=True):
    """A pod whose scheduler has no profile here is judged by the default filters."""

    path: str = ""
    profiles: tuple[SchedulerProfile, ...] = ()
    unmodelled: tuple[str, ...] = ()
    """These parts may refuse a node that Nodetide takes to fit."""

    @property
    def reads_services(self) -> bool:
        return any(each.default_spread for each in self.profiles)

    @property
    def notices(self) -> list[str]:
        return [
            f"{self.path}: {each} is not modelled, and is taken to accept every node"
            for each in self.unmodelled
        ]
