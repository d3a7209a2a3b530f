"""Dynamic resource allocation: the devices that drivers publish, and the claims that pods make on them."""

from collections.abc import Iterable
from typing import Literal

from nodetide.model.frozen import FrozenMap, Value, empty_map
from nodetide.model.selectors import ANY_NODE, NodeSelector
from nodetide.model.taints import Taint, Toleration

DeviceId = tuple[str, str, str]
"""A device is known by its driver, its pool and its name."""

MOST_DEVICES = 32
"""One claim may hold this many."""

NEW_POOL = "(new)"
"""How the name of a template's pool starts. No real name has brackets, so no claim holds its devices."""


class Attribute(Value, frozen=True):
    kind: Literal["int", "bool", "string", "version"]
    value: int | bool | str


class Traits(Value, frozen=True, weakref=True):
    """All that a selector sees of a device. Names are qualified, as in `gpu.example.com/model`."""

    driver: str
    attributes: FrozenMap[str, Attribute] = empty_map()
    capacity: FrozenMap[str, str] = empty_map()
    multiple: bool = False
    """Several claims may each have a share of its capacity."""


Amounts = FrozenMap[str, int]
"""Counters and capacities are in billionths, which is all the precision that a quantity has."""
_UNIT = 10**9


class Consumable(Value, frozen=True):
    """One capacity of a device, and the shares of it that can be had."""

    total: int
    default: int
    """A request that names no amount gets this."""
    least: int = 0
    most: int | None = None
    step: int = 0
    values: tuple[int, ...] = ()

    def share_for(self, asked: int | None) -> int | None:
        """Rounds up to a valid amount. Returns None if there is none."""
        if asked is None:
            return self.default
        if self.values:
            return next((value for value in self.values if value >= asked), None)
        share = max(asked, self.least)
        if self.step and asked >= self.least:
            # With its default feature gates, the scheduler takes steps in whole units.
            share, least, step = (each + -each % _UNIT for each in (share, self.least, self.step))
            share += -(share - least) % step
        return share if self.most is None or share <= self.most else None


class Device(Value, frozen=True):
    name: str
    traits: Traits
    unmodelled: str = ""
    """The feature that it uses, if that makes it impossible to tell whether it is free."""
    taints: tuple[Taint, ...] = ()
    consumables: FrozenMap[str, Consumable] = empty_map()
    """By the name as it is written, which a request must repeat to the letter."""
    counters: Amounts = empty_map()
    """What it takes of its pool's counters while it is in use, by `set/counter`."""
    binds_late: bool = False
    """It has binding conditions, so its pool is tried last."""
    binds_to_node: bool = False
    nodes: NodeSelector | None = None
    """The nodes that reach it, where each device of the slice has its own."""


class Slice(Value, frozen=True):
    driver: str
    pool: str
    devices: tuple[Device, ...] = ()
    generation: int = 0
    slices_in_pool: int = 1
    node_name: str = ""
    nodes: NodeSelector | None = None
    """The nodes that reach the devices, where those are not on one node."""
    counters: Amounts = empty_map()
    name: str = ""
    """It keeps two slices with the same devices apart, which make their pool invalid."""


class Pool(Value, frozen=True):
    """The slices of a pool's newest generation."""

    driver: str
    name: str
    slices: tuple[Slice, ...]

    @property
    def complete(self) -> bool:
        return len(self.slices) == self.slices[0].slices_in_pool

    @property
    def devices(self) -> tuple[Device, ...]:
        return tuple(device for each in self.slices for device in each.devices)

    @property
    def counters(self) -> Amounts:
        return FrozenMap({name: amount for each in self.slices for name, amount in each.counters.items()})


def pools_of(slices: Iterable[Slice]) -> list[Pool]:
    found: dict[tuple[str, str], list[Slice]] = {}
    for each in slices:
        found.setdefault((each.driver, each.pool), []).append(each)
    pools = []
    for (driver, name), members in sorted(found.items()):
        newest = max(each.generation for each in members)
        pools.append(Pool(driver, name, tuple(each for each in members if each.generation == newest)))
    return pools


def template_slices(slices: Iterable[Slice]) -> tuple[Slice, ...]:
    """A node's successors will publish each complete pool as one slice, under a name of its own."""
    complete = (pool for pool in pools_of(slices) if pool.complete)
    return tuple(
        Slice(pool.driver, f"{NEW_POOL}{n}", pool.devices, counters=pool.counters)
        for n, pool in enumerate(complete)
    )


class DeviceClass(Value, frozen=True):
    selectors: tuple[str, ...] = ()
    """CEL expressions, which must all be true of a device."""
    unmodelled: str = ""
    extended_resource: str = ""
    """Pods may ask for its devices by this name, as they would for a device plugin's."""
    created: float = 0.0


class TaintRule(Value, frozen=True):
    """A DeviceTaintRule. A part of the device's id that is None stands for any."""

    taint: Taint
    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class DeviceRequest(Value, frozen=True):
    """A request for some devices of one class."""

    name: str
    """The name is `request`, or `request/alternative`."""
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1
    """None asks for all that match."""
    admin: bool = False
    """Admin access neither needs a device to be free, nor takes it."""
    tolerations: tuple[Toleration, ...] = ()
    capacity: Amounts = empty_map()


class Match(Value, frozen=True):
    """The devices given to these requests, or to all if none is named, must agree in an attribute."""

    attribute: str
    requests: tuple[str, ...] = ()
    distinct: bool = False
    """They must all differ in it instead."""

    def binds(self, request: DeviceRequest) -> bool:
        return (
            not self.requests
            or request.name in self.requests
            or request.name.partition("/")[0] in self.requests
        )


class ClaimSpec(Value, frozen=True):
    requests: tuple[tuple[DeviceRequest, ...], ...] = ()
    """Each is a list of alternatives, in order of preference."""
    matches: tuple[Match, ...] = ()
    unmodelled: str = ""

    @property
    def size(self) -> int:
        """Estimates how many devices it takes, so that large claims are placed first."""
        return sum(
            request.count or MOST_DEVICES
            for alternatives in self.requests
            for request in alternatives[:1]
            if not request.admin
        )


class Allocation(Value, frozen=True):
    devices: tuple[DeviceId, ...] = ()
    """Devices that were given for admin access are left out."""
    nodes: NodeSelector = ANY_NODE
    shares: tuple[tuple[DeviceId, Amounts], ...] = ()
    """It has a part of each of these devices, which are not among `devices`."""


class DeviceClaim(Value, frozen=True):
    spec: ClaimSpec
    allocation: Allocation | None = None
    reserved_for: frozenset[str] = frozenset()
    """Pods by name, and other consumers as `resource/name`."""
    owner_uid: str | None = None
    deleting: bool = False
    created: float = 0.0


class ClaimUse(Value, frozen=True):
    """One entry of a pod's `resourceClaims`. Claims and templates are named by key."""

    claim: str = ""
    template: str = ""
    spec: ClaimSpec | None = None
    """This stands for a claim that is unallocated and no other pod's, so that like pods share a shape."""
