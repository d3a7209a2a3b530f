"""DeviceClasses, ResourceClaims and their templates."""

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.wire import NULL, Metadata, NodeSelectorTerms, Quantities, Wire
from nodetide.model.devices import (
    Allocation,
    Amounts,
    ClaimSpec,
    DeviceClaim,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    Match,
)
from nodetide.model.frozen import FrozenMap, Memo
from nodetide.model.quantity import to_nano
from nodetide.model.selectors import ANY_NODE


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


class _ClassSpec(Wire):
    extended_resource_name: str | None = None
    selectors: list[_Selector] | None = None


class _Class(Wire):
    metadata: Metadata | None = None
    spec: _ClassSpec | None = None


def decode_device_class(raw: Raw) -> DeviceClass:
    found = msgspec.json.decode(raw, type=_Class)
    spec, created = (
        found.spec or _ClassSpec(),
        wire.seconds((found.metadata or Metadata()).creation_timestamp),
    )
    return DeviceClass(_expressions(spec.selectors), "", spec.extended_resource_name or "", created)


def unreadable_device_class(raw: Raw, cause: str) -> DeviceClass:
    return DeviceClass(unmodelled=f"could not be read: {cause}")


def _expressions(selectors: list[_Selector] | None) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors or ())


def _amounts(quantities: Quantities | None) -> Amounts:
    return FrozenMap({name: to_nano(text) for name, text in (quantities or {}).items()})


class _CapacityRequests(Wire):
    requests: Quantities | None = None


class _Ask(Wire):
    device_class_name: str
    name: str = ""
    selectors: list[_Selector] | None = None
    allocation_mode: str = ""
    count: int = 0
    admin_access: bool | None = None
    capacity: _CapacityRequests | None = None
    tolerations: list[wire.Toleration] | None = None
    derived_attributes: list[Raw] | None = None

    def named(self, name: str) -> DeviceRequest:
        count = None if self.allocation_mode == "All" else self.count or 1
        return DeviceRequest(
            name,
            self.device_class_name,
            _expressions(self.selectors),
            count,
            bool(self.admin_access),
            tuple(each.decoded() for each in self.tolerations or ()),
            _amounts(self.capacity.requests if self.capacity else None),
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
    share_id: str | None = msgspec.field(default=None, name="shareID")
    consumed_capacity: Quantities | None = None

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: NodeSelectorTerms | None = None

    def decoded(self) -> Allocation:
        results = [each for each in (self.devices and self.devices.results) or () if not each.admin_access]
        return Allocation(
            tuple(each.id for each in results if not each.share_id),
            wire.node_selector(self.node_selector) if self.node_selector else ANY_NODE,
            tuple((each.id, _amounts(each.consumed_capacity)) for each in results if each.share_id),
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
        wishes = (spec and spec.devices) or _Wishes()
        requests = tuple(request.alternatives() for request in wishes.requests or ())
    except ValueError as error:
        return ClaimSpec(unmodelled=f"could not be read: {error}")
    return ClaimSpec(
        requests,
        tuple(
            Match(
                each.match_attribute or each.distinct_attribute, each.requests or (), not each.match_attribute
            )
            for each in wishes.constraints or ()
        ),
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
            if ask.derived_attributes:
                return "uses derivedAttributes"
    for constraint in wishes.constraints or ():
        if not (constraint.match_attribute or constraint.distinct_attribute):
            return "has an unknown constraint"
    return ""


_specs = Memo(_read_spec, size=2000)
