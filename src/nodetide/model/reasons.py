"""Why a pod waits, and why a node stays. The values are the names that users see."""

from enum import StrEnum

from nodetide.model.frozen import Value


class WaitReason(StrEnum):
    FITS_EXISTING_NODE = "FitsExistingNode"
    NODE_ARRIVING = "NodeArriving"
    NO_GROUP_HELPS = "NoGroupHelps"
    """See each group's refusal."""
    MAX_NODES_TOTAL = "MaxNodesTotalReached"
    NEXT_DECISION = "MaxNodesPerScaleUp"
    CLUSTER_UNHEALTHY = "ClusterUnhealthy"
    UNTRIED = "NotTriedByScheduler"
    TOO_NEW = "ScaleUpDelay"
    EXPENDABLE = "Expendable"
    DAEMON = "DaemonSetPod"
    PROVISIONING_REQUEST = "ConsumesProvisioningRequest"
    REQUEST_NOT_MET = "ProvisioningRequestNotMet"
    BOOKED_ROOM_TAKEN = "BookedRoomTaken"
    BUFFER_CHANGING = "BufferStatusOutdated"
    TOO_COSTLY = "TooCostlyToPlan"
    """It exceeded its work budget. Each refusal says how."""


def too_costly(why: str) -> str:
    """How Events and conditions word an exceeded work budget."""
    return f"too costly to plan: {why}"


class Refusal(Value, frozen=True):
    """Why some groups cannot help a pod."""

    text: str
    """As Events word it, such as `Insufficient cpu` or `max node group size reached`."""
    groups: tuple[str, ...]
    detail: str = ""
    """The numbers and names behind it."""


class KeepReason(StrEnum):
    """Where the Cluster Autoscaler has a name for the reason, this is that name."""

    NOT_AUTOSCALED = "NotAutoscaled"
    SCALE_DOWN_DISABLED = "ScaleDownDisabled"
    ANNOTATION = "ScaleDownDisabledAnnotation"
    CLUSTER_UNHEALTHY = "ClusterUnhealthy"
    UNREADABLE = "UnexpectedError"
    BEING_DELETED = "CurrentlyBeingDeleted"
    STARTING = "NotStarted"
    RESTING = "RecentlyUnremovable"
    GROUP_HELD = "NodeGroupHeld"
    MIN_SIZE = "NodeGroupMinSizeReached"
    UNREADY_DISABLED = "ScaleDownUnreadyDisabled"
    NOT_UNDERUTILIZED = "NotUnderutilized"
    BLOCKED_BY_POD = "BlockedByPod"
    NO_PLACE = "NoPlaceToMovePods"
    TOO_COSTLY = "TooCostlyToPlan"
    RESOURCE_MINIMUM = "MinimalResourceLimitExceeded"

    # The node is unneeded, and waits:
    NOT_UNNEEDED_LONG_ENOUGH = "NotUnneededLongEnough"
    NOT_UNREADY_LONG_ENOUGH = "NotUnreadyLongEnough"
    ON_COMPLETION = "BlockedByOnCompletionPod"
    COOLDOWN = "WaitingForCooldown"
    STALE_CACHE = "WaitingForFreshCache"
    GROUP_SETTLING = "WaitingForNodeGroup"
    BUDGET_TURN = "WaitingForDisruptionBudget"
    REMOVAL_TURN = "WaitingForOtherRemovals"


class PodRule(StrEnum):
    """The rule by which one pod keeps its node."""

    CONTROLLER_NOT_FOUND = "ControllerNotFound"
    MIN_REPLICAS = "MinReplicasReached"
    NOT_REPLICATED = "NotReplicated"
    SYSTEM_POD = "UnmovableKubeSystemPod"
    NOT_SAFE_TO_EVICT = "NotSafeToEvictAnnotation"
    LOCAL_STORAGE = "LocalStorageRequested"
    DISRUPTION_BUDGET = "NotEnoughPdb"
    PINNED = "PinnedToNode"
    UNMODELLED = "RuleNotModelled"


class Blocker(Value, frozen=True):
    pod_key: str
    rule: PodRule
    detail: str


class Kept(Value, frozen=True):
    reason: KeepReason
    detail: str = ""
    utilization: float | None = None
    blocker: Blocker | None = None
    unneeded_since: float | None = None
    """Set where the node is unneeded and only waits."""
    until: float | None = None
    """When this reason runs out, if time alone ends it."""
