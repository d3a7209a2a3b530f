"""A MachineDeployment owns one MachineSet per template, and rolls from the old sets to the newest."""

import hashlib

import msgspec

from nodetide.kube.client import Json
from nodetide.sandbox.manifests import manifest
from nodetide.sandbox.node_groups import deletion_fields
from nodetide.sandbox.simulation.management import (
    REVISION,
    ManagementCaches,
    scaling_phase,
    scaling_up,
    selector_text,
    wake_owner,
)
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    reference_to,
    replacing,
)
from nodetide.sandbox.simulation.reconciling import WorkQueue

_HASH_LABEL = "machine-template-hash"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SURGE = 1


def rollout_sizes(
    desired: int, old: list[int], new: int, new_ready: int, leaving: int = 0
) -> tuple[list[int], int]:
    """The next sizes of the old sets, oldest first, and of the new one: one extra, none unavailable.

    Machines that are `leaving` an old set count until they have gone.
    """
    new = min(desired, max(new, desired + _SURGE - sum(old) - leaving))
    surplus = sum(old) - (desired - min(new_ready, new))
    shrunk = []
    for size in old:
        cut = min(size, max(surplus, 0))
        shrunk.append(size - cut)
        surplus -= cut
    return shrunk, new


def revision_of(machine_set: Json) -> int:
    return int(annotations_of(machine_set).get(REVISION, 0))


def lacks_revision(management: ManagementCaches, key: str) -> bool:
    """A deployment has none while a pause keeps it from making a set for its template."""
    deployment = management.deployments.items.get(key)
    if deployment is None or not deployment["spec"].get("paused"):
        return False
    return all(labels_of(item).get(_HASH_LABEL) != _hash_of(deployment) for item in management.sets_of(key))


class MachineDeployments:
    def __init__(self, management: ManagementCaches) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        management.follow(management.deployments, self.queue)
        management.sets.on_change(wake_owner(self.queue, "MachineDeployment"))

    async def _reconcile(self, key: str) -> None:
        management = self._management
        deployment = management.deployments.items.get(key)
        if deployment is None or is_deleting(deployment):
            return
        deployment = await management.with_replicas(management.deployments, deployment)
        sets = sorted(management.sets_of(key), key=revision_of)
        if not management.is_paused(deployment):
            await self._steer(deployment, sets)
        existing = sum(_count(machine_set, "replicas") for machine_set in sets)
        ready = sum(_count(machine_set, "readyReplicas") for machine_set in sets)
        template_hash = _hash_of(deployment)
        current = sum(
            _count(item, "replicas") for item in sets if labels_of(item).get(_HASH_LABEL) == template_hash
        )
        up_to_date = "upToDateReplicas" if management.capi.version == "v1beta2" else "updatedReplicas"
        await management.report(
            management.deployments,
            deployment,
            # Only the MachineSet says that preflight checks hold it.
            [scaling_up(deployment["spec"]["replicas"], existing)],
            (),
            **{up_to_date: current},
            replicas=existing,
            readyReplicas=ready,
            availableReplicas=ready,
            selector=selector_text(deployment) or None,
            phase=scaling_phase(deployment["spec"]["replicas"], existing),
        )

    async def _steer(self, deployment: Json, sets: list[Json]) -> None:
        cache, desired = self._management.sets, deployment["spec"]["replicas"]
        if sets and deployment["spec"].get("paused"):  # This halts rollouts, but not scaling.
            *others, scaled = [item for item in sets if item["spec"]["replicas"]] or sets
            size = max(desired - sum(older["spec"]["replicas"] for older in others), 0)
            await cache.ensure(scaled, {"spec": {"replicas": size}})
            return
        template_hash = _hash_of(deployment)
        new = next((item for item in sets if labels_of(item).get(_HASH_LABEL) == template_hash), None)
        old = [item for item in sets if item is not new]
        revision = max(revision_of(new or {}), max(map(revision_of, old), default=0) + 1)
        old_sizes, size = rollout_sizes(
            desired,
            [item["spec"]["replicas"] for item in old],
            dig(new, "spec", "replicas") or 0,
            _count(new, "readyReplicas"),
            sum(max(_count(item, "replicas") - item["spec"]["replicas"], 0) for item in old),
        )
        wanted = self._set_for(deployment, template_hash, revision, size)
        if new is None:
            await cache.api.create(cache.resource.path(namespace_of(deployment)), wanted)
        else:
            await cache.ensure(new, _replacing_metadata(new, wanted))
        for machine_set, old_size in zip(old, old_sizes, strict=True):
            await cache.ensure(machine_set, {"spec": {"replicas": old_size}})

    def _set_for(self, deployment: Json, template_hash: str, revision: int, replicas: int) -> Json:
        capi, spec = self._management.capi, deployment["spec"]
        identity = {
            capi.key("cluster-name"): spec["clusterName"],
            capi.key("deployment-name"): name_of(deployment),
            _HASH_LABEL: template_hash,
        }
        labels = {**labels_of(spec["template"]), **identity}
        annotations = {
            key: value for key, value in annotations_of(deployment).items() if key != _LAST_APPLIED
        }
        order = dig(spec, "deletion", "order") or dig(spec, "strategy", "rollingUpdate", "deletePolicy")
        machine_set = manifest(
            capi.machine_sets.api_version,
            "MachineSet",
            f"{name_of(deployment)}-{template_hash}",
            namespace_of(deployment),
            labels,
            {**annotations, REVISION: str(revision)},
            spec={
                "clusterName": spec["clusterName"],
                "replicas": replicas,
                "selector": {"matchLabels": {**(dig(spec, "selector", "matchLabels") or {}), **identity}},
                "template": {
                    "metadata": {**spec["template"].get("metadata", {}), "labels": labels},
                    "spec": spec["template"]["spec"],
                },
                **(deletion_fields(capi, "MachineSet", order) if order else {}),
            },
        )
        machine_set["metadata"]["ownerReferences"] = [reference_to(deployment)]
        return machine_set


def _count(machine_set: Json | None, field: str) -> int:
    return dig(machine_set, "status", field) or 0


def _hash_of(deployment: Json) -> str:
    """Labels, annotations and taints change in place; any other change to the template is a rollout."""
    rolled = {key: value for key, value in deployment["spec"]["template"]["spec"].items() if key != "taints"}
    return hashlib.sha256(msgspec.json.encode(rolled, order="sorted")).hexdigest()[:5]


def _replacing_metadata(current: Json, wanted: Json) -> Json:
    """`wanted` as a patch that also removes what the MachineDeployment no longer says."""
    template = wanted["spec"]["template"]
    template["spec"] = replacing(dig(current, "spec", "template", "spec"), template["spec"])
    template["metadata"]["labels"] = replacing(labels_of(current["spec"]["template"]), labels_of(template))
    metadata = {
        "labels": replacing(labels_of(current), labels_of(wanted)),
        "annotations": replacing(annotations_of(current), annotations_of(wanted)),
    }
    return {"metadata": metadata, "spec": wanted["spec"]}
