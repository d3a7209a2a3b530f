"""The default scheduler's filters, one to a file."""

from nodetide.fit.rule import Rule
from nodetide.fit.rules.cordon import Cordon
from nodetide.fit.rules.declared_features import DeclaredFeatures
from nodetide.fit.rules.device_claims import DeviceClaims
from nodetide.fit.rules.disk_conflicts import DiskConflicts
from nodetide.fit.rules.host_ports import HostPorts
from nodetide.fit.rules.node_affinity import NodeAffinity
from nodetide.fit.rules.pod_affinity import PodAffinity
from nodetide.fit.rules.pod_anti_affinity import PodAntiAffinity
from nodetide.fit.rules.resources import Resources
from nodetide.fit.rules.single_pod_claims import SinglePodClaims
from nodetide.fit.rules.taints import Taints
from nodetide.fit.rules.topology_spread import TopologySpread
from nodetide.fit.rules.unmodelled import Unmodelled
from nodetide.fit.rules.usable_claims import UsableClaims
from nodetide.fit.rules.volume_affinity import VolumeAffinity
from nodetide.fit.rules.volume_binding import VolumeBinding
from nodetide.fit.rules.volume_limits import VolumeLimits
from nodetide.fit.rules.volume_zone import VolumeZone

RULES: tuple[type[Rule], ...] = (
    Unmodelled,
    UsableClaims,
    Cordon,
    Taints,
    NodeAffinity,
    HostPorts,
    Resources,
    DiskConflicts,
    SinglePodClaims,
    VolumeLimits,
    VolumeAffinity,
    VolumeBinding,
    VolumeZone,
    TopologySpread,
    PodAffinity,
    PodAntiAffinity,
    DeviceClaims,
    DeclaredFeatures,
)
"""The order is the scheduler's, so that a node is refused for the reason that it would give."""
