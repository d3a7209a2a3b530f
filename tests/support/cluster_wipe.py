"""Emptying a shared control plane between tests."""

import asyncio
from contextlib import suppress

from nodetide.kube import resources as kinds
from nodetide.kube.errors import ApiError, NotFound
from nodetide.kube.resources import Resource
from nodetide.sandbox.cluster_api import DEFINITIONS
from tests.support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"

# Wiped in this order: what could refuse or undo a deletion goes before what it acts on.
_OWNERS = [
    Resource(_ADMISSION, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
    Resource(_ADMISSION, "validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
    Resource(_ADMISSION, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
    Resource(_ADMISSION, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
    kinds.DEPLOYMENTS,
    kinds.DAEMON_SETS,
    kinds.STATEFUL_SETS,
    kinds.JOBS,
    kinds.REPLICATION_CONTROLLERS,
]
_THE_REST = [
    kinds.PODS,
    kinds.NODES,
    kinds.CLAIMS,
    kinds.VOLUMES,
    kinds.CONFIG_MAPS,
    kinds.LEASES,
    kinds.DISRUPTION_BUDGETS,
    kinds.CSI_DRIVERS,
    kinds.CSI_NODES,
    kinds.STORAGE_CAPACITIES,
    kinds.STORAGE_CLASSES,
    kinds.VOLUME_ATTACHMENTS,
    Resource("v1", "limitranges", "LimitRange"),
    Resource("v1", "podtemplates", "PodTemplate"),
    Resource("v1", "resourcequotas", "ResourceQuota"),
    Resource("v1", "secrets", "Secret"),
    Resource("v1", "serviceaccounts", "ServiceAccount"),
    Resource("v1", "services", "Service"),
    Resource("apps/v1", "controllerrevisions", "ControllerRevision"),
    Resource("batch/v1", "cronjobs", "CronJob"),
    Resource("node.k8s.io/v1", "runtimeclasses", "RuntimeClass"),
    Resource("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass"),
    Resource("resource.k8s.io/v1", "deviceclasses", "DeviceClass"),
    Resource("resource.k8s.io/v1", "resourceclaims", "ResourceClaim"),
    Resource("resource.k8s.io/v1", "devicetaintrules", "DeviceTaintRule"),
    Resource("resource.k8s.io/v1", "resourceclaimtemplates", "ResourceClaimTemplate"),
    Resource("resource.k8s.io/v1", "resourceslices", "ResourceSlice"),
    Resource(_RBAC, "rolebindings", "RoleBinding"),
    Resource(_RBAC, "roles", "Role"),
    Resource(_RBAC, "clusterrolebindings", "ClusterRoleBinding"),
    Resource(_RBAC, "clusterroles", "ClusterRole"),
]
_MADE_BY_CONTROLLERS = {
    "ControllerRevision",
    "Event",
    "Job",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "ReplicaSet",
    "ResourceClaim",
}
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


async def wipe(api):
    """Delete all that the API server did not create itself. CRDs stay, since they are slow to install."""
    definitions = (await api.get(DEFINITIONS.path()))["items"]
    custom = [resource for definition in definitions if (resource := _served(definition))]
    waves = [list(_OWNERS), [kinds.REPLICA_SETS], _THE_REST + custom, [kinds.EVENTS]]

    async def sweep():
        found = []
        for wave in waves:
            deleted = await asyncio.gather(*(_delete_all(api, resource) for resource in wave))
            found += [name for names in deleted for name in names]
            wave[:] = [
                resource
                for resource, names in zip(wave, deleted, strict=True)
                if names or resource.kind in _MADE_BY_CONTROLLERS
            ]
        return found

    # A controller may have been creating something meanwhile.
    await eventually(sweep, equals=[])
    await eventually(lambda: _delete_all(api, kinds.NAMESPACES), equals=[])


async def delete_definitions(api, keep=()):
    await eventually(lambda: _delete_all(api, DEFINITIONS, keep), equals=[])


def _served(definition):
    spec = definition["spec"]
    # The stored version needs no conversion webhook.
    for version in sorted(spec["versions"], key=lambda version: not version["storage"]):
        if version["served"]:
            return Resource(f"{spec['group']}/{version['name']}", spec["names"]["plural"], "")
    return None


async def _delete_all(api, resource, keep=()):
    try:
        listed = (await api.get(resource.path()))["items"]
    except NotFound:
        return []
    doomed = [
        item["metadata"]
        for item in listed
        if not _is_built_in(resource, item["metadata"]) and item["metadata"]["name"] not in keep
    ]
    for start in range(0, len(doomed), 16):
        await asyncio.gather(*(_delete(api, resource, metadata) for metadata in doomed[start : start + 16]))
    return [f"{resource}/{metadata['name']}" for metadata in doomed]


def _is_built_in(resource, metadata):
    if resource.kind == "ServiceAccount":
        return metadata["name"] == "default"
    return resource is not DEFINITIONS and any(
        entry["manager"] == "kube-apiserver" and "subresource" not in entry
        for entry in metadata.get("managedFields", ())
    )


async def _delete(api, resource, metadata):
    name = metadata["name"]
    path = resource.path(metadata.get("namespace", ""), name)
    # A webhook that is down refuses writes for a moment after its configuration went. The next sweep retries.
    with suppress(ApiError):
        await api.delete(path, _AT_ONCE)
        if metadata.get("finalizers") and resource is not DEFINITIONS:
            await api.patch(path, {"metadata": {"finalizers": None}})
        if resource is kinds.NAMESPACES:
            # It is empty by now, and the namespace controller would take five seconds to see that.
            await api.update(f"{path}/finalize", {"metadata": {"name": name}, "spec": {"finalizers": []}})
