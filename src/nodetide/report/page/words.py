"""Reasons in plain words. They are chosen here and not in the browser, so that a search finds them."""

import re

_WORDS = {
    "NodePlanned": "Node planned",
    "FitsExistingNode": "Fits an existing node",
    "NodeArriving": "Node on its way",
    "NoGroupHelps": "No group can help",
    "MaxNodesTotalReached": "Cluster is at its node limit",
    "MaxNodesPerScaleUp": "Left for the next decision",
    "NotTriedByScheduler": "Not tried by the scheduler",
    "ScaleUpDelay": "Too new",
    "ConsumesProvisioningRequest": "Relies on its provisioning request",
    "DaemonSetPod": "DaemonSet pod",
    "Due": "Due for removal",
    "AwaitingScan": "Not examined yet",
    "NotAutoscaled": "In no group",
    "NotUnderutilized": "In use",
    "NotStarted": "Starting",
    "CurrentlyBeingDeleted": "Being removed",
    "NodeGroupMinSizeReached": "Group at its minimum",
    "NotUnneededLongEnough": "Unneeded",
    "NotUnreadyLongEnough": "Unready and unneeded",
    "NoPlaceToMovePods": "Pods fit nowhere else",
    "ScaleDownDisabledAnnotation": "Annotated to stay",
    "NotReplicated": "Pod has no controller",
    "NotSafeToEvictAnnotation": "Pod is not safe to evict",
    "LocalStorageRequested": "Pod has local storage",
    "UnmovableKubeSystemPod": "kube-system pod",
    "NotEnoughPdb": "Disruption budget",
}
_INNER_CAPITAL = re.compile(r"(?<=[a-z])[A-Z]")


def in_words(reason: str) -> str:
    """One that is not listed is spelt out from its name."""
    return _WORDS.get(reason) or _INNER_CAPITAL.sub(lambda letter: f" {letter[0].lower()}", reason)
