"""Builders of small Kubernetes objects, and `create` to send them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.resources import Resource

Strings = Mapping[str, str]

NAMESPACE = "default"
ZONE_LABEL = "topology.kubernetes.io/zone"
DEFAULT_CAPACITY = {"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"}
# The sandbox provisions claims of every storage class whose provisioner ends with this name.
CSI_DRIVER = "disk.sandbox.nodetide"


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def resource_of(manifest: Json) -> Resource:
    """Its resource, by the usual English plural of its kind."""
    kind = manifest["kind"]
    stem = kind.lower()
    plural = f"{stem}es" if stem.endswith("s") else f"{stem[:-1]}ies" if stem.endswith("y") else f"{stem}s"
    return Resource(manifest["apiVersion"], plural, kind)


async def create(api: ApiClient, *manifests: Json) -> list[Json]:
    """Create the objects in order. A `status` that the server ignores on creation is then written too."""
    created = []
    for wanted in manifests:
        resource, namespace = resource_of(wanted), wanted["metadata"].get("namespace", "")
        stored = await api.create(resource.path(namespace), wanted)
        if "status" in wanted and resource.kind != "Node" and stored.get("status") != wanted["status"]:
            path = resource.path(namespace, stored["metadata"]["name"], "status")
            stored = await api.patch(path, {"status": wanted["status"]})
        created.append(stored)
    return created


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str = "",
    labels: Strings | None = None,
    annotations: Strings | None = None,
    **fields: Any,
) -> Json:
    metadata = _stated(name=name, namespace=namespace, labels=labels, annotations=annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name: str, labels: Strings | None = None) -> Json:
    return manifest("v1", "Namespace", name, labels=labels)


def taint(text: str) -> Json:
    """From `key=value:Effect`, `key:Effect` or `key`, which means NoSchedule."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return _stated(key=key, value=value, effect=effect or "NoSchedule")


def ready_condition(ready: bool) -> Json:
    now = timestamp()
    reason = "KubeletReady" if ready else "KubeletNotReady"
    return {
        "type": "Ready",
        "status": str(ready),
        "reason": reason,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }


def node(
    name: str,
    *,
    capacity: Strings | None = None,
    allocatable: Strings | None = None,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    taints: Sequence[str] = (),
    provider_id: str = "",
    ready: bool = True,
) -> Json:
    """`capacity` overlays 4 CPU and 16 GiB, and `allocatable` overlays that."""
    capacity = {**DEFAULT_CAPACITY, **(capacity or {})}
    usual = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return manifest(
        "v1",
        "Node",
        name,
        labels={**usual, **(labels or {})},
        annotations=annotations,
        spec=_stated(providerID=provider_id, taints=[taint(text) for text in taints]),
        status={
            "capacity": capacity,
            "allocatable": {**capacity, **(allocatable or {})},
            "conditions": [ready_condition(ready)],
        },
    )


def csi_node(name: str, limits: Mapping[str, int | None]) -> Json:
    """`limits` gives each driver's most attached volumes, or None for no limit."""
    drivers = [
        {"name": driver, "nodeID": name, **({} if limit is None else {"allocatable": {"count": limit}})}
        for driver, limit in limits.items()
    ]
    return manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def pod_template(
    *,
    cpu: str = "100m",
    memory: str = "64Mi",
    resources: Strings | None = None,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    node_name: str = "",
    node_selector: Strings | None = None,
    tolerate: Sequence[str] = (),
    claims: Sequence[str] = (),
    spec: Json | None = None,
) -> Json:
    """`resources` are extended ones, `tolerate` holds taint keys, and `spec` overlays the pod's spec."""
    requests = _stated(cpu=cpu, memory=memory, **(resources or {}))
    container = {
        "name": "main",
        "image": "simulated",
        "resources": _stated(requests=requests, limits=resources),
    }
    built = _stated(
        containers=[container],
        nodeName=node_name,
        nodeSelector=node_selector,
        tolerations=[{"key": key, "operator": "Exists"} for key in tolerate],
        volumes=[{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims],
    )
    return {"metadata": _stated(labels=labels, annotations=annotations), "spec": {**built, **(spec or {})}}


def pod(name: str, *, namespace: str = NAMESPACE, **template: Any) -> Json:
    """Takes the arguments of `pod_template`."""
    built = pod_template(**template)
    return manifest("v1", "Pod", name, namespace, **built["metadata"], spec=built["spec"])


def deployment(name: str, replicas: int = 1, *, namespace: str = NAMESPACE, **template: Any) -> Json:
    """Takes the arguments of `pod_template`. Its pods are labelled `app=<name>`, as are the next two's."""
    return _workload("Deployment", name, namespace, template, replicas=replicas)


def daemon_set(name: str, *, namespace: str = NAMESPACE, **template: Any) -> Json:
    return _workload("DaemonSet", name, namespace, template)


def stateful_set(
    name: str, replicas: int = 1, *, namespace: str = NAMESPACE, storage_class: str = "", **template: Any
) -> Json:
    """With `storage_class`, each pod has a volume of its own."""
    claims = [{"metadata": {"name": "data"}, "spec": _claim_spec(storage_class)}] if storage_class else []
    fields = {"replicas": replicas, "podManagementPolicy": "Parallel", "volumeClaimTemplates": claims}
    return _workload("StatefulSet", name, namespace, template, **fields)


def disruption_budget(
    app: str,
    *,
    namespace: str = NAMESPACE,
    min_available: int | str | None = None,
    max_unavailable: int | str | None = None,
) -> Json:
    limit = {"maxUnavailable": max_unavailable} if min_available is None else {"minAvailable": min_available}
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return manifest("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec)


def storage_class(name: str, provisioner: str = CSI_DRIVER) -> Json:
    fields: Json = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return manifest("storage.k8s.io/v1", "StorageClass", name, **fields)


def claim(name: str, storage_class: str, *, namespace: str = NAMESPACE) -> Json:
    return manifest("v1", "PersistentVolumeClaim", name, namespace, spec=_claim_spec(storage_class))


def bound_claim(name: str, driver: str = CSI_DRIVER, **volume_spec: Any) -> list[Json]:
    """A CSI volume and the claim that is bound to it, both of this name."""
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": driver, "volumeHandle": name},
        **volume_spec,
    }
    wanted = claim(name, "")
    wanted["spec"]["volumeName"] = name
    return [manifest("v1", "PersistentVolume", name, spec=spec), wanted]


def _claim_spec(storage_class: str) -> Json:
    resources = {"requests": {"storage": "1Gi"}}
    return {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": resources}


def _workload(kind: str, name: str, namespace: str, template: Json, **fields: Any) -> Json:
    pods = pod_template(**{**template, "labels": {**(template.get("labels") or {}), "app": name}})
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pods, **fields}
    return manifest("apps/v1", kind, name, namespace, spec=spec)


def _stated(**fields: Any) -> Json:
    return {
        key: dict(value) if isinstance(value, Mapping) else value for key, value in fields.items() if value
    }
