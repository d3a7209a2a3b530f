"""The feature gates that may be set. None has any effect, as Nodetide reads the fields that objects have."""

from collections.abc import Mapping

from nodetide.cli.flags.gate_names import GATE_NAMES
from nodetide.model.errors import did_you_mean

# Each value asks for filters that are not modelled, and has not been a default in any release since 1.28.
_NOT_MODELLED = {
    "AllAlpha": True,
    "AllBeta": False,
    "DRADeviceTaintRules": True,
    "DRAListTypeAttributes": True,
    "DRANodeAllocatableResources": True,
    "DRAWorkloadResourceClaims": True,
    "GangScheduling": True,
    "MatchLabelKeysInPodTopologySpread": False,
    "MinDomainsInPodTopologySpread": False,
    "NodeInclusionPolicyInPodTopologySpread": False,
    "ReadWriteOncePod": False,
    "TaintTolerationComparisonOperators": True,
    "TopologyAwareWorkloadScheduling": True,
}


def objection_to_gates(gates: Mapping[str, bool]) -> str:
    """The result is empty if every gate may be set so."""
    for name, value in gates.items():
        if name not in GATE_NAMES:
            return f"remove the unknown gate {name}{did_you_mean(name, GATE_NAMES)}"
        if _NOT_MODELLED.get(name) is value:
            return f"remove {name}={str(value).lower()}"
    return ""
