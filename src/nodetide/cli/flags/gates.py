"""The feature gates that may be set, because they leave the scheduler's verdicts as Nodetide models them."""

from collections.abc import Mapping

_UNRELATED_TO_FIT = frozenset(
    {
        "ClientsAllowCBOR",
        "ClientsPreferCBOR",
        "ContextualLogging",
        "InOrderInformers",
        "InformerResourceVersion",
        "InterPodAffinityHostnameFastPath",
        "LoggingAlphaOptions",
        "LoggingBetaOptions",
        "SchedulerAsyncAPICalls",
        "SchedulerAsyncPreemption",
        "SchedulerQueueingHints",
        "WatchListClient",
    }
)
_AS_MODELLED = {
    "AllAlpha": False,
    "AllBeta": True,
    "DynamicResourceAllocation": True,
    "InPlacePodVerticalScaling": True,
    "MatchLabelKeysInPodAffinity": True,
    "MatchLabelKeysInPodTopologySpread": True,
    "NodeInclusionPolicyInPodTopologySpread": True,
    "PodLevelResources": True,
    "SidecarContainers": True,
}


def leave_fit_alone(gates: Mapping[str, bool]) -> bool:
    return all(name in _UNRELATED_TO_FIT or _AS_MODELLED.get(name) is value for name, value in gates.items())
