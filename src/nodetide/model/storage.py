"""Volumes, claims, and what each node can attach."""

from nodetide.model.frozen import FrozenMap, Value, empty_map
from nodetide.model.selectors import ANY_NODE, Labels, NodeSelector, Selector

IN_TREE_DRIVERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
"""The CSI driver against whose limit each migrated in-tree plugin counts."""


class Handle(Value, frozen=True):
    """What takes one attachment slot."""

    driver: str
    id: str
    in_tree_plugin: str = ""


class ClaimRef(Value, frozen=True):
    """A pod's use of a claim. The claim of a generic ephemeral volume must belong to that pod."""

    key: str
    ephemeral: bool = False
    future: "Claim | None" = None
    """The claim that a pod which does not exist yet will be given."""


class Disk(Value, frozen=True):
    """An in-tree volume written in the pod itself."""

    handle: Handle | None = None
    devices: tuple[str, ...] = ()
    """Two pods on one node may name the same device only if both are `shareable`."""
    shareable: bool = False


class Claim(Value, frozen=True):
    key: str
    uid: str = ""
    storage_class: str = ""
    volume_name: str = ""
    bound: bool = False
    size: int | None = None
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    attributes_class: str = ""
    selector: Selector = ()
    selected_node: str | None = None
    owner_uid: str = ""
    fault: str = ""
    """Why no pod can use it: it is lost, being deleted or unreadable."""


class Volume(Value, frozen=True):
    name: str
    storage_class: str = ""
    labels: Labels = empty_map()
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    attributes_class: str = ""
    node_selector: NodeSelector = ANY_NODE
    migrated_node_selector: NodeSelector | None = None
    """This replaces `node_selector` on nodes that have migrated this volume's in-tree plugin."""
    handle: Handle | None = None
    claim_key: str = ""
    claim_uid: str = ""
    available: bool = False
    deleting: bool = False


class StorageClass(Value, frozen=True):
    name: str
    provisioner: str
    waits_for_consumer: bool = False
    allowed_nodes: NodeSelector = ANY_NODE


class StorageCapacity(Value, frozen=True):
    key: str
    storage_class: str
    nodes: Selector
    largest_volume: int | None


class CsiDriver(Value, frozen=True):
    name: str
    reports_capacity: bool = False
    required_on_node: bool = False


class CsiNode(Value, frozen=True):
    limits: FrozenMap[str, int | None] = empty_map()
    """Every registered driver, with its attachment limit if it has one."""
    migrated_plugins: frozenset[str] = frozenset()


class Attachment(Value, frozen=True):
    name: str
    node_name: str
    driver: str
    volume_name: str
