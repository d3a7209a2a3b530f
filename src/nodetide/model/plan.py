"""The outcome of one decision. Actuators, Events, metrics and explanations all read this."""

from enum import StrEnum
from functools import cached_property

import msgspec

from nodetide.model.demand import Demand, Share
from nodetide.model.expansion import Question
from nodetide.model.frozen import FrozenMap, Value, empty_map
from nodetide.model.groups import GroupKeys, GroupProblem, Instance, UpcomingNode
from nodetide.model.health import Health
from nodetide.model.memory import Memory
from nodetide.model.node import Node
from nodetide.model.pod import Pod
from nodetide.model.prices import Prices
from nodetide.model.quotas import QuotaUse
from nodetide.model.reasons import Kept, Refusal, WaitReason
from nodetide.model.requests import Answer, Request
from nodetide.model.savings import Replacement, Saving, Steering


class Step(StrEnum):
    """The parts of a decision that can be timed. The values are the names that users see."""

    LIST_GROUPS = "cloudProviderRefresh"
    STATE = "updateClusterState"
    QUEUE = "scaleUp:buildPodEquivalenceGroups"
    SCALE_UP = "scaleUp:estimate"
    SCALE_DOWN = "findUnneeded"


class Resize(Value, frozen=True):
    group_id: str
    current: int
    target: int
    max_size: int
    trial: bool = False
    """The node is added to learn whether it suits its pods, which the template does not promise."""
    replaces: bool = False
    """The nodes are for a replacement. No pod waits for them, so no cool-down follows."""


class Placement(Value, frozen=True):
    """Where pods of one demand are expected to run. A node that exists goes by its name."""

    demand: Demand
    nodes: dict[str | UpcomingNode, int]

    @property
    def existing(self) -> dict[str, int]:
        return {node: pods for node, pods in self.nodes.items() if isinstance(node, str)}

    @property
    def upcoming(self) -> dict[UpcomingNode, int]:
        return {node: pods for node, pods in self.nodes.items() if not isinstance(node, str)}


class Waiting(Value, frozen=True):
    """Pods for which this decision adds no node."""

    share: Share
    reason: WaitReason
    refusals: tuple[Refusal, ...] = ()
    until: float | None = None


class ScaleUp(Value, frozen=True):
    resizes: tuple[Resize, ...] = ()
    triggers: tuple[Share, ...] = ()
    """The pods that the new nodes are for."""
    waiting: tuple[Waiting, ...] = ()
    placements: tuple[Placement, ...] = ()
    """In an order in which the scheduler would accept them once all new nodes exist."""
    exhausted: frozenset[str] = frozenset()
    """The resources whose limit, cluster-wide or in a quota, kept a group from growing."""
    answers: tuple[Answer, ...] = ()
    """To the requests that were due, each of which counts on those before it."""
    question: Question | None = None
    """With the external expander's answer to this, deciding again would get further."""
    lower_bound: float | None = None
    """No new nodes that serve the same pods cost less an hour. It is proved only on request."""


class RemovalKind(StrEnum):
    EMPTY = "empty"
    UNDERUTILIZED = "underutilized"
    UNREADY = "unready"


class Removal(Value, frozen=True):
    node: Node
    group_id: str
    instance_id: str
    kind: RemovalKind
    utilization: float = 0.0
    pods: tuple[Pod, ...] = ()
    """Those to evict, each of which was shown to fit elsewhere."""
    budgets: frozenset[str] = frozenset()
    """Keys of the disruption budgets that those evictions draw on."""
    unneeded_since: float = 0.0
    resumed: bool = False
    """Whether it finishes one that got as far as marking the machine."""
    batch_size: int = 1
    """So many machines of its group must go in one call, or none goes."""
    moves: FrozenMap[str, str] = empty_map()
    """By pod key: the node that a saving has planned for it."""


class DrainStep(Value, frozen=True):
    """What a drain under way may do now."""

    evict: frozenset[str] = frozenset()
    """The replacements of the pods with these UIDs will all be bound, wherever the scheduler puts each."""
    awaited: tuple[str, ...] = ()
    """These pods have been evicted, and the node stays until their replacements are bound."""
    overlooked: Pod | None = None
    """The scheduler will not try this replacement again soon. It would bind a new one at once."""


class ScaleDown(Value, frozen=True, dict=True):
    removals: tuple[Removal, ...] = ()
    kept: dict[str, Kept] = {}
    """Every other node, by name."""
    in_cooldown: bool = False
    called_off: dict[str, Kept] = {}
    """Nodes being removed that are needed after all, with the reason."""
    drains: dict[str, DrainStep] = {}
    steering: Steering | None = None
    savings: tuple[Saving, ...] = ()
    """The best for each eviction comes first."""
    replacement: Replacement | None = None
    """One that has ended appears in one scan's Plan only."""
    orders: tuple[Resize, ...] = ()
    """The raises that it needs."""
    replaceable: frozenset[str] = frozenset()
    """These nodes are to go once new ones have been bought."""
    replaces: bool = False
    """Whether savings are carried out, and not only reported."""

    @cached_property
    def unneeded(self) -> list[str]:
        waiting = [name for name, kept in self.kept.items() if kept.unneeded_since is not None]
        return waiting + [removal.node.name for removal in self.removals]


class Discard(Value, frozen=True):
    """Machines that never had a node, to be removed without a drain."""

    group_id: str
    instances: tuple[Instance, ...]
    below_minimum: bool = False
    """Whether the group may fall below its minimum for it."""


class IncidentKind(StrEnum):
    """Each is also the reason of the Event that reports it."""

    TIMED_OUT = "ScaleUpTimedOut"
    MACHINES_FAILED = "ScaleUpFailed"
    UNDONE = "FailedToScaleUpGroup"


class Incident(Value, frozen=True):
    """A failed scale-up. It appears in one Plan only."""

    kind: IncidentKind
    group_id: str
    count: int
    code: str
    message: str


class Abort(Value, frozen=True):
    """A removal that nobody is carrying out, and that is to be undone."""

    group_id: str
    instance: Instance
    node: Node | None
    needed: bool = False
    """Waiting pods fit on it, so a target that was already lowered for it is to be put back."""


class Repairs(Value, frozen=True):
    aborts: tuple[Abort, ...] = ()
    discards: tuple[Discard, ...] = ()
    targets: tuple[Resize, ...] = ()
    """Targets to lower, because the machines that they ask for never came to exist."""
    released: tuple[Pod, ...] = ()
    """No drain is replacing these pods any more, so their ReplicaSets are to have them back."""


class Plan(Value, frozen=True):
    time: float
    health: Health
    repairs: Repairs
    scale_up: ScaleUp
    scale_down: ScaleDown
    memory: Memory
    nodes: dict[str, Node]
    incidents: tuple[Incident, ...] = ()
    problems: tuple[GroupProblem, ...] = ()
    """Lasting faults, which every Plan repeats until they are fixed."""
    stale: tuple[str, ...] = ()
    """The caches that could not be believed. While there is one, nothing is removed."""
    gpu_label: str = ""
    unschedulable_pods: int = 0
    untried_pods: int = 0
    """Pods of bypassed schedulers that count as pending without having been refused."""
    valid_until: float = float("inf")
    """Unless the cluster or the memory changes, deciding again before then gives the same Plan."""
    quotas: tuple[QuotaUse, ...] = ()
    requests: tuple[Request, ...] = ()
    group_keys: GroupKeys = GroupKeys()
    prices: Prices = msgspec.field(default_factory=Prices)

    @property
    def acts(self) -> bool:
        down = self.scale_down
        return bool(self.scale_up.resizes or down.removals or down.orders or self.repairs != Repairs())
