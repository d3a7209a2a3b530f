"""The Cluster API objects that make up one autoscaled group."""

from collections.abc import Sequence
from typing import Literal

from nodetide.kube.client import Json
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX, ClusterApi
from nodetide.sandbox.manifests import NAMESPACE, Strings, manifest

CLUSTER_NAME = "sandbox"
CONTROL_PLANE_VERSION = "v1.35.0"


def cluster(capi: ClusterApi, name: str = CLUSTER_NAME, *, namespace: str = NAMESPACE) -> Json:
    spec = {"paused": False, "controlPlaneRef": capi.reference(capi.control_planes, namespace, name)}
    return manifest(capi.clusters.api_version, "Cluster", name, namespace, spec=spec)


def control_plane(capi: ClusterApi, name: str = CLUSTER_NAME, *, namespace: str = NAMESPACE) -> Json:
    spec, status = {"version": CONTROL_PLANE_VERSION}, control_plane_status(CONTROL_PLANE_VERSION)
    resource = capi.control_planes
    return manifest(resource.api_version, resource.kind, name, namespace, spec=spec, status=status)


def control_plane_status(version: str) -> Json:
    """It is a hosted one, since Cluster API drains no Node of a cluster that lacks control plane Machines."""
    return {
        "version": version,
        "externalManagedControlPlane": True,
        "initialization": {"controlPlaneInitialized": True},
    }


def health_check(capi: ClusterApi, group: Json, node_startup_timeout: int) -> Json:
    """It covers the Machines of one MachineDeployment or MachineSet. The timeout is in seconds."""
    spec = {"clusterName": group["spec"]["clusterName"], "selector": group["spec"]["selector"]}
    if capi.version == "v1beta2":
        spec["checks"] = {"nodeStartupTimeoutSeconds": node_startup_timeout}
    else:
        spec["nodeStartupTimeout"] = f"{node_startup_timeout}s"
    resource, metadata = capi.health_checks, group["metadata"]
    return manifest(resource.api_version, resource.kind, metadata["name"], metadata["namespace"], spec=spec)


def node_group(
    capi: ClusterApi,
    name: str,
    *,
    kind: Literal["MachineDeployment", "MachineSet", "MachinePool"] = "MachineDeployment",
    namespace: str = NAMESPACE,
    cluster_name: str = CLUSTER_NAME,
    replicas: int = 0,
    min_size: int | None = 0,
    max_size: int | None = 10,
    cpu: str = "4",
    memory: str = "16Gi",
    resources: Strings | None = None,
    architecture: str = "amd64",
    node_labels: Strings | None = None,
    node_taints: Sequence[str] = (),
    labels: Strings | None = None,
    annotations: Strings | None = None,
    machine_labels: Strings | None = None,
    deletion_order: Literal["Random", "Newest", "Oldest"] | None = None,
    pool_machines: bool = True,
) -> list[Json]:
    """The infrastructure object, then the group.

    `cpu`, `memory`, `resources` and `architecture` go into the infrastructure object's status;
    `node_labels` and `node_taints` (`key=value:Effect`) into capacity annotations. `labels` and
    `annotations` are the group's own, and `machine_labels` its template's.
    """
    is_pool = kind == "MachinePool"
    infrastructure = capi.infrastructure_pools if is_pool else capi.machine_templates
    capacity = {"cpu": cpu, "memory": memory, **(resources or {})}
    status: Json = {
        "capacity": {resource: amount for resource, amount in capacity.items() if amount},
        "nodeInfo": {"architecture": architecture, "operatingSystem": "linux"},
    }
    if is_pool and pool_machines:
        status["infrastructureMachineKind"] = "SandboxMachine"

    membership = {capi.key("cluster-name"): cluster_name}
    name_label = {
        "MachineDeployment": "deployment-name",
        "MachineSet": "set-name",
        "MachinePool": "pool-name",
    }
    selector = {**membership, capi.key(name_label[kind]): name}
    spec: Json = {
        "clusterName": cluster_name,
        "replicas": replicas,
        "template": {
            "metadata": {"labels": {**selector, **(machine_labels or {})}},
            "spec": {
                "clusterName": cluster_name,
                "bootstrap": {"dataSecretName": "simulated"},
                "infrastructureRef": capi.reference(infrastructure, namespace, name),
            },
        },
    }
    if not is_pool:
        spec["selector"] = {"matchLabels": selector}
    if deletion_order:
        spec |= deletion_fields(capi, kind, deletion_order)

    declared = {
        capi.key("cluster-api-autoscaler-node-group-min-size"): min_size,
        capi.key("cluster-api-autoscaler-node-group-max-size"): max_size,
        f"{CAPACITY_PREFIX}labels": ",".join(f"{key}={value}" for key, value in (node_labels or {}).items()),
        f"{CAPACITY_PREFIX}taints": ",".join(node_taints),
    }
    stated = {key: str(value) for key, value in declared.items() if value not in (None, "")}
    blank: Json = {} if is_pool else {"template": {"spec": {}}}
    return [
        manifest(infrastructure.api_version, infrastructure.kind, name, namespace, spec=blank, status=status),
        manifest(
            capi.resource(kind).api_version,
            kind,
            name,
            namespace,
            labels={**membership, **(labels or {})},
            annotations={**stated, **(annotations or {})},
            spec=spec,
        ),
    ]


def deletion_fields(capi: ClusterApi, kind: str, order: str) -> Json:
    """The part of a spec that says which Machine goes first."""
    if capi.version == "v1beta2":
        return {"deletion": {"order": order}}
    if kind == "MachineDeployment":
        return {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"deletePolicy": order}}}
    return {"deletePolicy": order}
