"""Volume sources, and the CSI handles that in-tree disks turn into."""

import msgspec

from nodetide.kube.decode.wire import Wire
from nodetide.model.storage import IN_TREE_DRIVERS, ClaimRef, Disk, Handle

AWS_EBS, GCE_PD, AZURE_DISK, CINDER, PORTWORX = IN_TREE_DRIVERS


class Source(Wire):
    """The fields that matter, of whichever source this is."""

    volume_id: str = msgspec.field(default="", name="volumeID")
    disk_uri: str = msgspec.field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    monitors: list[str] | None = None
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False
    claim_name: str = ""
    medium: str = ""


class InTreeSources(Wire):
    aws_elastic_block_store: Source | None = None
    gce_persistent_disk: Source | None = None
    azure_disk: Source | None = None
    cinder: Source | None = None
    portworx_volume: Source | None = None

    def in_tree_handle(self, zones: str = "") -> Handle | None:
        """`zones` is a PersistentVolume's zone label, which is part of a GCE disk's handle."""
        if source := self.aws_elastic_block_store:
            plugin, name = AWS_EBS, source.volume_id
            name = name.rstrip("/").rpartition("/")[2] if name.startswith("aws://") else name
        elif source := self.gce_persistent_disk:
            place = f"zones/{zones or 'UNSPECIFIED'}"
            if "__" in zones:
                place = "regions/" + zones.partition("__")[0].rpartition("-")[0]
            plugin, name = GCE_PD, f"projects/UNSPECIFIED/{place}/disks/{source.pd_name}"
        elif source := self.azure_disk:
            plugin, name = AZURE_DISK, source.disk_uri
        elif source := self.cinder:
            plugin, name = CINDER, source.volume_id
        elif source := self.portworx_volume:
            plugin, name = PORTWORX, source.volume_id
        else:
            return None
        return Handle(IN_TREE_DRIVERS[plugin], name, plugin)


class PodVolume(InTreeSources):
    name: str = ""
    persistent_volume_claim: Source | None = None
    ephemeral: Wire | None = None
    iscsi: Source | None = None
    rbd: Source | None = None
    host_path: Wire | None = None
    empty_dir: Source | None = None

    @property
    def is_local(self) -> bool:
        return self.host_path is not None or (
            self.empty_dir is not None and self.empty_dir.medium != "Memory"
        )

    def scheduled_as(self, namespace: str, pod_name: str) -> ClaimRef | Disk | None:
        """None for a volume that has no bearing on where the pod fits."""
        if source := self.persistent_volume_claim:
            return ClaimRef(f"{namespace}/{source.claim_name}")
        if self.ephemeral:
            return ClaimRef(f"{namespace}/{pod_name}-{self.name}", ephemeral=True)
        if source := self.iscsi:
            return Disk(None, (f"iscsi:{source.iqn}",), source.read_only)
        if source := self.rbd:
            devices = tuple(
                f"rbd:{monitor} {source.pool} {source.image}" for monitor in source.monitors or ()
            )
            return Disk(None, devices, source.read_only)
        handle = self.in_tree_handle()
        if source := self.aws_elastic_block_store:
            return Disk(handle, (f"ebs:{source.volume_id}",))
        if source := self.gce_persistent_disk:
            return Disk(handle, (f"gce:{source.pd_name}",), source.read_only)
        return Disk(handle) if handle else None
