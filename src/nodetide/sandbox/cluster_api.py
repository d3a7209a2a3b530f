"""One flavour of Cluster API: its resources and keys, and minimal CRDs that serve it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import NotFound
from nodetide.kube.resources import Resource

DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
CAPACITY_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"

_INSTALL_TIMEOUT = 60.0
_ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


@dataclass(frozen=True, slots=True)
class ClusterApi:
    """A server holds one version only, since serving two needs a conversion webhook."""

    version: Literal["v1beta1", "v1beta2"] = "v1beta2"
    group: str = "cluster.x-k8s.io"

    def resource(self, kind: str) -> Resource:
        provider = "controlplane" if kind.startswith("SandboxControlPlane") else "infrastructure"
        group = f"{provider}.{self.group}" if kind.startswith("Sandbox") else self.group
        return Resource(f"{group}/{self.version}", f"{kind.lower()}s", kind)

    @property
    def clusters(self) -> Resource:
        return self.resource("Cluster")

    @property
    def machine_deployments(self) -> Resource:
        return self.resource("MachineDeployment")

    @property
    def machine_sets(self) -> Resource:
        return self.resource("MachineSet")

    @property
    def machine_pools(self) -> Resource:
        return self.resource("MachinePool")

    @property
    def machines(self) -> Resource:
        return self.resource("Machine")

    @property
    def health_checks(self) -> Resource:
        return self.resource("MachineHealthCheck")

    @property
    def control_planes(self) -> Resource:
        return self.resource("SandboxControlPlane")

    @property
    def machine_templates(self) -> Resource:
        return self.resource("SandboxMachineTemplate")

    @property
    def infrastructure_pools(self) -> Resource:
        return self.resource("SandboxMachinePool")

    def key(self, name: str) -> str:
        """A label or annotation key, such as `cluster.x-k8s.io/delete-machine`."""
        return f"{self.group}/{name}"

    def reference(self, resource: Resource, namespace: str, name: str) -> Json:
        """An `infrastructureRef` or `controlPlaneRef` as this version spells it."""
        if self.version == "v1beta2":
            return {"apiGroup": resource.group, "kind": resource.kind, "name": name}
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": name,
            "namespace": namespace,
        }

    def definitions(self) -> list[Json]:
        scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        selecting = {"status": {}, "scale": {**scale, "labelSelectorPath": ".status.selector"}}
        sizes = {"Desired": ".spec.replicas", "Current": ".status.replicas", "Ready": ".status.readyReplicas"}
        progress = {"Node": ".status.nodeRef.name", "Phase": ".status.phase"}
        return [
            definition(self.clusters, {"status": {}}),
            definition(self.machine_deployments, selecting, sizes, ["md"]),
            definition(self.machine_sets, selecting, sizes, ["ms"]),
            definition(self.machine_pools, {"status": {}, "scale": scale}, sizes, ["mp"]),
            definition(self.machines, {"status": {}}, progress, ["ma"]),
            definition(self.health_checks, {"status": {}}, short_names=["mhc"]),
            definition(self.control_planes),
            # Without a /status subresource, `kubectl apply` can state a machine's capacity.
            definition(self.machine_templates),
            definition(self.infrastructure_pools),
        ]


def definition(
    resource: Resource,
    subresources: Json | None = None,
    columns: dict[str, str] | None = None,
    short_names: Sequence[str] = (),
) -> Json:
    """A namespaced CRD that accepts any spec and status."""
    spec = {**_ANY_OBJECT, "properties": {"replicas": {"type": "integer", "format": "int32"}}}
    version = {
        "name": resource.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": subresources or {},
        "schema": {
            "openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": _ANY_OBJECT}}
        },
        "additionalPrinterColumns": [
            {"name": title, "type": "string", "jsonPath": path} for title, path in (columns or {}).items()
        ],
    }
    return {
        "apiVersion": DEFINITIONS.api_version,
        "kind": DEFINITIONS.kind,
        "metadata": {"name": str(resource)},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural, "shortNames": list(short_names)},
            "versions": [version],
        },
    }


async def install_definitions(api: ApiClient, definitions: Sequence[Json]) -> None:
    """Create CRDs, and return once they are served and discovery lists them."""
    async with asyncio.timeout(_INSTALL_TIMEOUT):
        await asyncio.gather(*(_install(api, wanted) for wanted in definitions))


async def _install(api: ApiClient, wanted: Json) -> None:
    path = DEFINITIONS.path(name=wanted["metadata"]["name"])
    installed = await api.create(DEFINITIONS.path(), wanted)
    while not await _is_served(api, installed):
        await asyncio.sleep(0.05)
        installed = await api.get(path)
    # For five seconds after a CRD is established, the server delays each create by two. Backdate it.
    conditions = [
        {**condition, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        for condition in installed["status"]["conditions"]
    ]
    await api.patch(f"{path}/status", {"status": {"conditions": conditions}})


async def _is_served(api: ApiClient, installed: Json) -> bool:
    conditions = installed.get("status", {}).get("conditions") or ()
    if not any((entry["type"], entry["status"]) == ("Established", "True") for entry in conditions):
        return False
    spec = installed["spec"]
    plural = spec["names"]["plural"]
    for version in (version["name"] for version in spec["versions"] if version["served"]):
        try:
            listed = await api.get(f"/apis/{spec['group']}/{version}")
        except NotFound:
            return False
        if all(resource["name"] != plural for resource in listed["resources"]):
            return False
    return True
