"""ResourceSlices, and the rules that taint their devices."""

import sys
from typing import cast
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.wire import NULL, Identity, NodeSelectorTerms, Wire
from nodetide.model.devices import Amounts, Attribute, Consumable, Device, Slice, TaintRule, Traits
from nodetide.model.frozen import FrozenMap, Memo
from nodetide.model.quantity import Quantity, to_nano
from nodetide.model.selectors import ANY_NODE, NODE_NAME, NodeSelector, equalities
from nodetide.model.taints import Taint


class _Attribute(Wire):
    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    def typed(self) -> Attribute | None:
        if self.number is not None:
            return Attribute("int", self.number)
        if self.flag is not None:
            return Attribute("bool", self.flag)
        if self.string is not None:
            return Attribute("string", self.string)
        return None if self.version is None else Attribute("version", self.version)


class _Range(Wire):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class _Policy(Wire):
    default: Quantity | None = None
    valid_values: list[Quantity] | None = None
    valid_range: _Range | None = None


class _Counter(Wire):
    value: Quantity


class _Capacity(_Counter):
    request_policy: _Policy | None = None

    def consumable(self) -> Consumable:
        policy = self.request_policy or _Policy()
        valid = policy.valid_range or _Range()
        return Consumable(
            to_nano(self.value),
            to_nano(self.value if policy.default is None else policy.default),
            to_nano(valid.min),
            None if valid.max is None else to_nano(valid.max),
            to_nano(valid.step),
            tuple(map(to_nano, policy.valid_values or ())),
        )


class _CounterSet(Wire):
    """A set that a slice offers has a `name`, and one that a device draws on a `counterSet`."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Counter] | None = None
    compatibility_groups: list[str] | None = None


class _Taint(Wire):
    key: str = ""
    value: str = ""
    effect: str = ""

    def decoded(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class _Placed(Wire, kw_only=True):
    node_name: str | None = None
    node_selector: NodeSelectorTerms | None = None
    all_nodes: bool | None = None

    def nodes(self) -> NodeSelector:
        if self.node_name:
            return (equalities({NODE_NAME: self.node_name}),)
        return (
            wire.node_selector(self.node_selector) if self.node_selector else ANY_NODE * bool(self.all_nodes)
        )


class _Device(_Placed):
    name: str
    attributes: dict[str, _Attribute] | None = None
    capacity: dict[str, _Capacity] | None = None
    consumes_counters: list[_CounterSet] | None = None
    taints: list[_Taint] | None = None
    binding_conditions: list[str] | None = None
    binds_to_node: bool | None = None
    allow_multiple_allocations: bool | None = None
    node_allocatable_resource_mappings: dict[str, Raw] | None = None
    node_allocatable_resources: dict[str, Raw] | None = None
    basic: Raw = NULL


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Placed):
    driver: str
    pool: _Pool
    per_device_node_selection: bool | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_CounterSet] | None = None


class _Slice(Wire):
    spec: _SliceSpec
    metadata: Identity | None = None


_traits: WeakValueDictionary[bytes, Traits] = WeakValueDictionary()
_shared: Memo[object, object] = Memo(lambda value: value, size=2000)


def decode_slice(raw: Raw) -> Slice:
    found = msgspec.json.decode(raw, type=_Slice)
    spec = found.spec
    devices = tuple(_device(each, spec) for each in spec.devices or ())
    if spec.per_device_node_selection:
        nodes = tuple(dict.fromkeys(term for device in devices for term in device.nodes or ()))
    else:
        nodes = spec.nodes()
    return Slice(
        sys.intern(spec.driver),
        spec.pool.name,
        devices,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        spec.node_name or "",
        None if spec.node_name else nodes,
        _counters(spec.shared_counters),
        found.metadata.name if found.metadata else "",
    )


def _device(device: _Device, spec: _SliceSpec) -> Device:
    capacity = (device.capacity or {}).items()
    decoded = Device(
        sys.intern(device.name),
        _traits_of(device, spec.driver),
        _unmodelled_feature(device),
        tuple(taint for taint in map(_Taint.decoded, device.taints or ()) if taint.repels),
        FrozenMap({name: each.consumable() for name, each in capacity}),
        _counters(device.consumes_counters),
        bool(device.binding_conditions),
        bool(device.binds_to_node),
        device.nodes() if spec.per_device_node_selection else None,
    )
    return cast(Device, _shared[decoded])  # Nodes that are alike keep one copy.


def _counters(sets: list[_CounterSet] | None) -> Amounts:
    return FrozenMap(
        (f"{each.name or each.counter_set}/{name}", to_nano(counter.value))
        for each in sets or ()
        for name, counter in (each.counters or {}).items()
    )


def _traits_of(device: _Device, driver: str) -> Traits:
    def qualified(name: str) -> str:
        return sys.intern(name if "/" in name else f"{driver}/{name}")

    multiple = bool(device.allow_multiple_allocations)
    key = msgspec.msgpack.encode((driver, device.attributes, device.capacity, multiple))
    traits = _traits.get(key)
    if traits is None:
        attributes = {qualified(name): each.typed() for name, each in (device.attributes or {}).items()}
        traits = _traits[key] = Traits(
            sys.intern(driver),
            FrozenMap({name: value for name, value in attributes.items() if value}),
            FrozenMap({qualified(name): str(each.value) for name, each in (device.capacity or {}).items()}),
            multiple,
        )
    return traits


def _unmodelled_feature(device: _Device) -> str:
    features = {
        "node allocatable resources": device.node_allocatable_resource_mappings
        or device.node_allocatable_resources,
        "compatibility groups": any(each.compatibility_groups for each in device.consumes_counters or ()),
        "list attributes": any(each.typed() is None for each in (device.attributes or {}).values()),
        "the v1beta1 format": device.basic != NULL,
    }
    return next((name for name, used in features.items() if used), "")


class _DeviceSelector(Wire):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class _RuleSpec(Wire):
    taint: _Taint
    device_selector: _DeviceSelector | None = None


class _Rule(Wire):
    spec: _RuleSpec


def decode_taint_rule(raw: Raw) -> TaintRule | None:
    """A rule without a selector, or whose taint only informs, changes nothing."""
    spec = msgspec.json.decode(raw, type=_Rule).spec
    taint, selector = spec.taint.decoded(), spec.device_selector
    return (
        TaintRule(taint, selector.driver, selector.pool, selector.device)
        if selector and taint.repels
        else None
    )
