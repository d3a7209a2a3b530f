"""DeviceClasses, ResourceSlices, ResourceClaims and their templates."""

import sys
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.wire import NULL, Metadata, NodeSelectorTerms, Wire
from nodetide.model.devices import (
    Allocation,
    Attribute,
    ClaimSpec,
    Device,
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    Match,
    Slice,
    Traits,
)
from nodetide.model.frozen import FrozenMap, Memo
from nodetide.model.quantity import Quantity
from nodetide.model.selectors import ANY_NODE


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


class _ClassSpec(Wire):
    selectors: list[_Selector] | None = None


class _Class(Wire):
    spec: _ClassSpec | None = None


def decode_device_class(raw: Raw) -> DeviceClass:
    spec = msgspec.json.decode(raw, type=_Class).spec or _ClassSpec()
    return DeviceClass(_expressions(spec.selectors))


def unreadable_device_class(raw: Raw, cause: str) -> DeviceClass:
    return DeviceClass(unmodelled=f"could not be read: {cause}")


def _expressions(selectors: list[_Selector] | None) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors or ())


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


class _Capacity(Wire):
    value: Quantity


class _Taint(Wire):
    effect: str = ""


class _Device(Wire):
    name: str
    attributes: dict[str, _Attribute] | None = None
    capacity: dict[str, _Capacity] | None = None
    consumes_counters: list[Raw] | None = None
    taints: list[_Taint] | None = None
    binding_conditions: list[str] | None = None
    binds_to_node: bool | None = None
    allow_multiple_allocations: bool | None = None
    node_allocatable_resource_mappings: dict[str, Raw] | None = None
    basic: Raw = NULL


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Wire):
    driver: str
    pool: _Pool
    node_name: str | None = None
    node_selector: NodeSelectorTerms | None = None
    per_device_node_selection: bool | None = None
    all_nodes: bool | None = None
    devices: list[_Device] | None = None


class _Slice(Wire):
    spec: _SliceSpec


_traits: WeakValueDictionary[bytes, Traits] = WeakValueDictionary()


def decode_slice(raw: Raw) -> Slice:
    spec = msgspec.json.decode(raw, type=_Slice).spec
    if spec.node_name:
        nodes = None
    elif spec.node_selector:
        nodes = wire.node_selector(spec.node_selector)
    else:
        nodes = ANY_NODE if spec.all_nodes or spec.per_device_node_selection else ()
    return Slice(
        sys.intern(spec.driver),
        spec.pool.name,
        tuple(
            Device(sys.intern(each.name), _traits_of(each, spec.driver), _unmodelled_feature(each, spec))
            for each in spec.devices or ()
        ),
        spec.pool.generation,
        spec.pool.resource_slice_count,
        spec.node_name or "",
        nodes,
    )


def _traits_of(device: _Device, driver: str) -> Traits:
    def qualified(name: str) -> str:
        return sys.intern(name if "/" in name else f"{driver}/{name}")

    key = msgspec.msgpack.encode((driver, device.attributes, device.capacity))
    traits = _traits.get(key)
    if traits is None:
        attributes = {qualified(name): each.typed() for name, each in (device.attributes or {}).items()}
        traits = _traits[key] = Traits(
            sys.intern(driver),
            FrozenMap({name: value for name, value in attributes.items() if value}),
            FrozenMap({qualified(name): str(each.value) for name, each in (device.capacity or {}).items()}),
        )
    return traits


def _unmodelled_feature(device: _Device, spec: _SliceSpec) -> str:
    features = {
        "partitioning (consumesCounters)": device.consumes_counters,
        "consumable capacity (allowMultipleAllocations)": device.allow_multiple_allocations,
        "device taints": any(taint.effect != "None" for taint in device.taints or ()),
        "binding conditions": device.binding_conditions or device.binds_to_node,
        "perDeviceNodeSelection": spec.per_device_node_selection,
        "nodeAllocatableResourceMappings": device.node_allocatable_resource_mappings,
        "list attributes": any(each.typed() is None for each in (device.attributes or {}).values()),
        "the v1beta1 format": device.basic != NULL,
    }
    return next((name for name, used in features.items() if used), "")


class _CapacityRequests(Wire):
    requests: dict[str, Raw] | None = None


class _Ask(Wire):
    device_class_name: str
    name: str = ""
    selectors: list[_Selector] | None = None
    allocation_mode: str = ""
    count: int = 0
    admin_access: bool | None = None
    capacity: _CapacityRequests | None = None

    def named(self, name: str) -> DeviceRequest:
        count = None if self.allocation_mode == "All" else self.count or 1
        return DeviceRequest(
            name, self.device_class_name, _expressions(self.selectors), count, bool(self.admin_access)
        )


class _Request(Wire):
    name: str
    exactly: _Ask | None = None
    first_available: list[_Ask] | None = None

    def alternatives(self) -> tuple[DeviceRequest, ...]:
        if self.exactly:
            return (self.exactly.named(self.name),)
        return tuple(each.named(f"{self.name}/{each.name}") for each in self.first_available or ())


class _Constraint(Wire):
    requests: tuple[str, ...] | None = None
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Wishes(Wire):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None


class _ClaimSpec(Wire):
    devices: _Wishes | None = None


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: NodeSelectorTerms | None = None

    def decoded(self) -> Allocation:
        results = (self.devices and self.devices.results) or ()
        return Allocation(
            tuple((each.driver, each.pool, each.device) for each in results if not each.admin_access),
            wire.node_selector(self.node_selector) if self.node_selector else ANY_NODE,
        )


class _Consumer(Wire):
    name: str
    resource: str = "pods"


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class _Specified(Wire):
    spec: Raw = NULL


class _Claim(_Specified):
    metadata: Metadata | None = None
    status: _ClaimStatus | None = None


class _Template(Wire):
    spec: _Specified


def decode_device_claim(raw: Raw) -> DeviceClaim:
    claim = msgspec.json.decode(raw, type=_Claim)
    metadata, status = claim.metadata or Metadata(), claim.status or _ClaimStatus()
    owner = wire.controller_of(metadata.owner_references)
    return DeviceClaim(
        _specs[bytes(claim.spec)],
        status.allocation.decoded() if status.allocation else None,
        frozenset(
            each.name if each.resource == "pods" else f"{each.resource}/{each.name}"
            for each in status.reserved_for or ()
        ),
        owner.uid if owner else None,
        metadata.deletion_timestamp is not None,
        wire.seconds(metadata.creation_timestamp),
    )


def unreadable_device_claim(raw: Raw, cause: str) -> DeviceClaim:
    return DeviceClaim(unreadable_claim_template(raw, cause))


def decode_claim_template(raw: Raw) -> ClaimSpec:
    return _specs[bytes(msgspec.json.decode(raw, type=_Template).spec.spec)]


def unreadable_claim_template(raw: Raw, cause: str) -> ClaimSpec:
    return ClaimSpec(unmodelled=f"could not be read: {cause}")


def _read_spec(text: bytes) -> ClaimSpec:
    """A spec that does not parse leaves the rest of its claim readable, so its devices still count."""
    try:
        spec = msgspec.json.decode(text, type=_ClaimSpec | None)
    except msgspec.ValidationError as error:
        return ClaimSpec(unmodelled=f"could not be read: {error}")
    wishes = (spec and spec.devices) or _Wishes()
    return ClaimSpec(
        tuple(request.alternatives() for request in wishes.requests or ()),
        tuple(Match(each.match_attribute, each.requests or ()) for each in wishes.constraints or ()),
        _unmodelled_wish(wishes),
    )


def _unmodelled_wish(wishes: _Wishes) -> str:
    for request in wishes.requests or ():
        asks = [request.exactly] if request.exactly else request.first_available
        if not asks:
            return f"has neither exactly nor firstAvailable in request {request.name}"
        for ask in asks:
            if ask.allocation_mode not in ("", "ExactCount", "All"):
                return f"uses allocationMode {ask.allocation_mode}"
            if ask.count < 0:
                return f"has a negative count in request {request.name}"
            if ask.capacity and ask.capacity.requests:
                return "uses consumable capacity (capacity.requests)"
    for constraint in wishes.constraints or ():
        if not constraint.match_attribute:
            return "uses distinctAttribute" if constraint.distinct_attribute else "has an unknown constraint"
    return ""


_specs = Memo(_read_spec, size=2000)
