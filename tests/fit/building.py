"""Small manifests, and a Snapshot of them."""

from types import SimpleNamespace

from nodetide.fit.feasibility import judge
from nodetide.report.reasons import cause_text
from tests.referee import ours
from tests.referee.dice import HOSTNAME, manifest

STORAGE = "storage.k8s.io/v1"
DRIVER = "disk.example.com"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, labels=None, **room):
    status = {"allocatable": {"cpu": "4", "pods": "110"} | room}
    return manifest("v1", "Node", name, {"labels": {HOSTNAME: name} | (labels or {})}, status=status)


def pod(name, *, cpu="0", labels=None, namespace="default", claims=(), nominated="", volumes=(), **spec):
    mounted = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
    spec = {"containers": [{"resources": {"requests": {"cpu": cpu}}}], "volumes": [*mounted, *volumes]} | spec
    metadata = {"namespace": namespace, "labels": labels}
    return manifest("v1", "Pod", name, metadata, spec=spec, status={"nominatedNodeName": nominated})


def affinity(field, app, **term):
    return {
        field: {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}} | term]}
    }


def storage_class(name, provisioner=DRIVER):
    return manifest(
        STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )


def claim(name, storage_class_name, size="1Gi", mode="ReadWriteOnce"):
    spec = {
        "storageClassName": storage_class_name,
        "accessModes": [mode],
        "resources": {"requests": {"storage": size}},
    }
    return manifest("v1", "PersistentVolumeClaim", name, {"namespace": "default"}, spec=spec)


def csi_node(name, limits):
    drivers = [{"name": driver, "allocatable": {"count": count}} for driver, count in limits.items()]
    return manifest(STORAGE, "CSINode", name, spec={"drivers": drivers})


def snapshot(*objects):
    return ours.snapshot_of(ours.decoded(objects))


def verdict(found, name="it"):
    nominees = [each for each in found.unbound.values() if each.nominated_node]
    judged = judge(found.cluster, found.pods[f"default/{name}"], nominees)
    refused = {node: cause_text(cause) for node, cause in judged.refused.items()}
    return SimpleNamespace(fits=judged.fits, refused=refused)


def fits(*objects):
    """The nodes for the pod named `it`."""
    return verdict(snapshot(*objects)).fits
