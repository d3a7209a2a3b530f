"""Addresses of Kubernetes resources."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Resource:
    """One kind at one version, such as `Resource("apps/v1", "daemonsets", "DaemonSet")`."""

    api_version: str
    plural: str
    kind: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path. Without a namespace it is cluster-scoped, or spans all namespaces."""
        parts = ["apis" if self.group else "api", *self.api_version.split("/")]
        if namespace:
            parts += ["namespaces", namespace]
        parts += [part for part in (self.plural, name, subresource) if part]
        return "/" + "/".join(quote(part, safe="") for part in parts)

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap")
EVENTS = Resource("v1", "events", "Event")
NAMESPACES = Resource("v1", "namespaces", "Namespace")
NODES = Resource("v1", "nodes", "Node")
PODS = Resource("v1", "pods", "Pod")
CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUMES = Resource("v1", "persistentvolumes", "PersistentVolume")
REPLICATION_CONTROLLERS = Resource("v1", "replicationcontrollers", "ReplicationController")
DAEMON_SETS = Resource("apps/v1", "daemonsets", "DaemonSet")
DEPLOYMENTS = Resource("apps/v1", "deployments", "Deployment")
REPLICA_SETS = Resource("apps/v1", "replicasets", "ReplicaSet")
STATEFUL_SETS = Resource("apps/v1", "statefulsets", "StatefulSet")
JOBS = Resource("batch/v1", "jobs", "Job")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
DISRUPTION_BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")
SERVICES = Resource("v1", "services", "Service")
DEVICE_CLASSES = Resource("resource.k8s.io/v1", "deviceclasses", "DeviceClass")
DEVICE_CLAIMS = Resource("resource.k8s.io/v1", "resourceclaims", "ResourceClaim")
DEVICE_CLAIM_TEMPLATES = Resource("resource.k8s.io/v1", "resourceclaimtemplates", "ResourceClaimTemplate")
DEVICE_TAINT_RULES = Resource("resource.k8s.io/v1", "devicetaintrules", "DeviceTaintRule")
DEVICE_SLICES = Resource("resource.k8s.io/v1", "resourceslices", "ResourceSlice")
CSI_DRIVERS = Resource("storage.k8s.io/v1", "csidrivers", "CSIDriver")
CSI_NODES = Resource("storage.k8s.io/v1", "csinodes", "CSINode")
STORAGE_CAPACITIES = Resource("storage.k8s.io/v1", "csistoragecapacities", "CSIStorageCapacity")
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass")
VOLUME_ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments", "VolumeAttachment")

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
"""These parameters leave finished pods out of a list or a watch."""
