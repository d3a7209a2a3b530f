"""Claims, volumes, and the objects of `storage.k8s.io`."""

import sys

import msgspec
from msgspec import Raw
from msgspec.json import decode
from msgspec.structs import replace

from nodetide.kube.decode import wire
from nodetide.kube.decode.disks import AWS_EBS, CINDER, GCE_PD, InTreeSources
from nodetide.kube.decode.requests import Requirements
from nodetide.kube.decode.wire import (
    Expression,
    Identity,
    LabelSelector,
    Metadata,
    NodeSelectorTerm,
    NodeSelectorTerms,
    Quantities,
    Wire,
)
from nodetide.model.frozen import FrozenMap, Memo
from nodetide.model.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from nodetide.model.quantity import Quantity, to_milli
from nodetide.model.selectors import ANY_NODE, Labels, NodeSelector, Operator, Requirement
from nodetide.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    Handle,
    StorageCapacity,
    StorageClass,
    Volume,
)

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_DRIVER_ZONE_KEYS = {
    AWS_EBS: "topology.ebs.csi.aws.com/zone",
    GCE_PD: "topology.gke.io/zone",
    CINDER: "topology.cinder.csi.openstack.org/zone",
}

# Many thousands of volumes say the same few things.
_sets: Memo[tuple[str, ...], frozenset[str]] = Memo(frozenset, 100)
_selectors: Memo[NodeSelector, NodeSelector] = Memo(lambda selector: selector, 2000)


class _Phase(Wire):
    phase: str = ""


class _ClaimSpec(Wire):
    storage_class_name: str | None = None
    volume_name: str = ""
    resources: Requirements | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    selector: LabelSelector | None = None


class _Claim(Wire):
    metadata: Metadata
    spec: _ClaimSpec
    status: _Phase | None = None


def decode_claim(raw: Raw) -> Claim:
    claim = decode(raw, type=_Claim)
    metadata, spec = claim.metadata, claim.spec
    owner = wire.controller_of(metadata.owner_references)
    fault = ""
    if claim.status and claim.status.phase == "Lost":
        fault = f'bound to non-existent persistentvolume "{spec.volume_name}"'
    elif metadata.deletion_timestamp:
        fault = "is being deleted"
    return Claim(
        key=metadata.key,
        uid=metadata.uid,
        storage_class=_class_of(metadata, spec.storage_class_name),
        volume_name=spec.volume_name,
        bound=bool(spec.volume_name) and metadata.annotation("pv.kubernetes.io/bind-completed") is not None,
        size=_bytes(((spec.resources or Requirements()).requests or {}).get("storage")),
        access_modes=_sets[spec.access_modes or ()],
        block=spec.volume_mode == "Block",
        attributes_class=spec.volume_attributes_class_name or "",
        selector=wire.label_selector(spec.selector) if spec.selector else (),
        selected_node=metadata.annotation("volume.kubernetes.io/selected-node"),
        owner_uid=owner.uid if owner else "",
        fault=fault,
    )


class _Csi(Wire):
    driver: str
    volume_handle: str


class _VolumeAffinity(Wire):
    required: NodeSelectorTerms | None = None


class _VolumeSpec(InTreeSources):
    storage_class_name: str | None = None
    capacity: Quantities | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    node_affinity: _VolumeAffinity | None = None
    claim_ref: Identity | None = None
    csi: _Csi | None = None


class _Volume(Wire):
    metadata: Metadata
    spec: _VolumeSpec
    status: _Phase | None = None


def decode_volume(raw: Raw) -> Volume:
    volume = decode(raw, type=_Volume)
    metadata, spec = volume.metadata, volume.spec
    labels = wire.labels_of(metadata.labels)
    required = spec.node_affinity.required if spec.node_affinity else None
    # The scheduler matches a volume against a node's labels alone.
    selector = _selectors[wire.node_selector(required, read_fields=False)] if required else ANY_NODE
    handle = spec.in_tree_handle(labels.get(BETA_ZONE) or labels.get(ZONE, ""))
    zone_key = _DRIVER_ZONE_KEYS.get(handle.in_tree_plugin) if handle else None
    return Volume(
        name=metadata.name,
        storage_class=_class_of(metadata, spec.storage_class_name),
        labels=labels,
        size=_bytes((spec.capacity or {}).get("storage")) or 0,
        access_modes=_sets[spec.access_modes or ()],
        block=spec.volume_mode == "Block",
        attributes_class=spec.volume_attributes_class_name or "",
        node_selector=selector,
        migrated_node_selector=_after_migration(required, labels, zone_key) if zone_key else None,
        handle=Handle(sys.intern(spec.csi.driver), spec.csi.volume_handle) if spec.csi else handle,
        claim_key=spec.claim_ref.key if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        available=volume.status is None or volume.status.phase in ("", "Available"),
        deleting=metadata.deletion_timestamp is not None,
    )


def _after_migration(required: NodeSelectorTerms | None, labels: Labels, zone_key: str) -> NodeSelector:
    """A migrated volume names its zone by the CSI driver's own label."""
    terms = (required and required.node_selector_terms) or [NodeSelectorTerm()]
    expressions = [each for term in terms for each in term.match_expressions or ()]
    keys, with_values = {each.key for each in expressions}, {each.key for each in expressions if each.values}
    zone = next((key for among in (keys, labels) for key in (ZONE, BETA_ZONE) if key in among), ZONE)
    successors = {zone: zone_key, BETA_REGION: REGION} if zone == BETA_ZONE else {zone: zone_key}
    renamed = {old: new for old, new in successors.items() if old in with_values}
    zones = tuple(filter(None, labels.get(zone, "").split("__")))
    added = [Expression(zone_key, Operator.IN, zones)] if zones and zone not in renamed else []
    if not required and not added:
        return ANY_NODE

    def migrated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = [replace(each, key=renamed.get(each.key, each.key)) for each in term.match_expressions or ()]
        return replace(term, match_expressions=kept + added)

    return _selectors[wire.node_selector(NodeSelectorTerms(list(map(migrated, terms))), read_fields=False)]


class _TopologyValues(Wire):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Wire):
    match_label_expressions: list[_TopologyValues] | None = None


class _Class(Wire):
    metadata: Identity
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None


def decode_storage_class(raw: Raw) -> StorageClass:
    found = decode(raw, type=_Class)
    allowed = tuple(
        tuple(Requirement(each.key, Operator.IN, each.values) for each in topology.match_label_expressions)
        for topology in found.allowed_topologies or ()
        if topology.match_label_expressions
    )
    return StorageClass(
        found.metadata.name,
        found.provisioner,
        waits_for_consumer=found.volume_binding_mode == "WaitForFirstConsumer",
        allowed_nodes=allowed if found.allowed_topologies else ANY_NODE,
    )


class _Capacity(Wire):
    metadata: Identity
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def decode_storage_capacity(raw: Raw) -> StorageCapacity:
    found = decode(raw, type=_Capacity)
    largest = found.capacity if found.maximum_volume_size is None else found.maximum_volume_size
    nodes = wire.label_selector(found.node_topology)
    return StorageCapacity(found.metadata.key, found.storage_class_name, nodes, _bytes(largest))


class _DriverSpec(Wire):
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None


class _Driver(Wire):
    metadata: Identity
    spec: _DriverSpec | None = None


def decode_csi_driver(raw: Raw) -> CsiDriver:
    driver = decode(raw, type=_Driver)
    spec = driver.spec or _DriverSpec()
    return CsiDriver(
        driver.metadata.name, bool(spec.storage_capacity), bool(spec.prevent_pod_scheduling_if_missing)
    )


class _Count(Wire):
    count: int | None = None


class _NodeDriver(Wire):
    name: str
    allocatable: _Count | None = None


class _CsiNodeSpec(Wire):
    drivers: list[_NodeDriver] | None = None


class _CsiNode(Wire):
    metadata: Metadata
    spec: _CsiNodeSpec | None = None


def decode_csi_node(raw: Raw) -> CsiNode:
    found = decode(raw, type=_CsiNode)
    drivers = (found.spec or _CsiNodeSpec()).drivers or ()
    migrated = found.metadata.annotation("storage.alpha.kubernetes.io/migrated-plugins") or ""
    return CsiNode(
        FrozenMap((sys.intern(driver.name), (driver.allocatable or _Count()).count) for driver in drivers),
        _sets[tuple(filter(None, migrated.split(",")))],
    )


class _AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Wire):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = msgspec.field(default_factory=_AttachmentSource)


class _Attachment(Wire):
    metadata: Identity
    spec: _AttachmentSpec


def decode_attachment(raw: Raw) -> Attachment:
    found = decode(raw, type=_Attachment)
    spec = found.spec
    volume_name = spec.source.persistent_volume_name or ""
    return Attachment(found.metadata.name, sys.intern(spec.node_name), sys.intern(spec.attacher), volume_name)


def _class_of(metadata: Metadata, stated: str | None) -> str:
    annotated = metadata.annotation(_BETA_CLASS)
    return sys.intern((stated or "") if annotated is None else annotated)


def _bytes(quantity: Quantity | None) -> int | None:
    return None if quantity is None else -(-to_milli(quantity) // 1000)
