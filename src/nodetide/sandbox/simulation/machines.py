"""A Machine launches an instance, finds its Node, and takes both with it when it goes. It never drains."""

from nodetide.kube.client import Json
from nodetide.sandbox.manifests import taint
from nodetide.sandbox.simulation.instances import UNINITIALIZED_TAINT, Instance, Instances
from nodetide.sandbox.simulation.machine_deployments import revision_of
from nodetide.sandbox.simulation.machine_sets import FINALIZER
from nodetide.sandbox.simulation.management import Management
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    owner_key,
)
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

_OUTDATED_TAINT = taint("node.cluster.x-k8s.io/outdated-revision:PreferNoSchedule")
_HOOKS = (
    "pre-drain.delete.hook.machine.cluster.x-k8s.io",
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io",
)


def _is_managed(label: str) -> bool:
    domain = label.partition("/")[0]
    return domain == "node-role.kubernetes.io" or f".{domain}".endswith(
        (".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")
    )


async def adopt_node(
    management: Management, nodes: Cache, node: Json, owner: Json, machine: Json | None = None
) -> None:
    """Give a Node its annotations and managed labels, and lift the taint that it registered with."""
    facts = {
        "cluster-name": owner["spec"]["clusterName"],
        "cluster-namespace": namespace_of(owner),
        "owner-kind": owner["kind"],
        "owner-name": name_of(owner),
        **({"machine": name_of(machine)} if machine else {}),
    }
    labels = {**labels_of(machine or {}), **labels_of(owner["spec"]["template"])}
    taints = [entry for entry in dig(node, "spec", "taints") or () if entry["key"] != UNINITIALIZED_TAINT]
    deployment = owner_key(owner, "MachineDeployment")
    if not (deployment and any(revision_of(s) > revision_of(owner) for s in management.sets_of(deployment))):
        taints = [entry for entry in taints if entry != _OUTDATED_TAINT]
    elif _OUTDATED_TAINT not in taints:
        taints.append(_OUTDATED_TAINT)
    metadata = {
        "annotations": {management.capi.key(name): value for name, value in facts.items()},
        "labels": {key: value for key, value in labels.items() if _is_managed(key)},
    }
    await nodes.ensure(node, {"metadata": metadata, "spec": {"taints": taints}})


class Machines:
    """Machines without the finalizer were written by someone else, and are left as they are."""

    def __init__(self, management: Management, nodes: Cache, instances: Instances) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        self._cache = management.machines
        self._nodes = nodes
        self._instances = instances
        self._set_versions: dict[str, object] = {}
        named = management.machines.index(name_of)
        management.follow(management.machines, self.queue)
        nodes.on_change(lambda node: self.queue.add_each(named(name_of(node))))
        management.sets.on_change(self._on_set_change)
        management.pools.on_change(
            lambda pool: self.queue.add_each(management.machines_of_pool(key_of(pool)))
        )

    def _on_set_change(self, changed: Json) -> None:
        management, key = self._management, key_of(changed)
        # A set's status changes with each of its Machines; waking them all for that would be quadratic.
        version = (changed["metadata"]["uid"], changed["metadata"]["generation"], revision_of(changed))
        if key not in management.sets.items:
            self._set_versions.pop(key, None)
        elif self._set_versions.get(key) == version:
            return
        else:
            self._set_versions[key] = version
        deployment = owner_key(changed, "MachineDeployment")
        for machine_set in (changed, *(management.sets_of(deployment) if deployment else ())):
            self.queue.add_each(management.machines_of_set(key_of(machine_set)))

    async def _reconcile(self, key: str) -> None:
        management = self._management
        machine = self._cache.items.get(key)
        if machine is None or FINALIZER not in machine["metadata"].get("finalizers", ()):
            return
        if management.is_paused(machine):
            return
        if is_deleting(machine):
            await self._remove(machine)
            return
        for owners in (management.sets, management.pools):
            if await management.has_lost_owner(machine, owners):
                await self._cache.delete(machine)
                return
            if owner := owners.items.get(owner_key(machine, owners.resource.kind)):
                await self._provision(machine, owner)

    async def _provision(self, machine: Json, owner: Json) -> None:
        name = name_of(machine)
        instance = self._instances.by_name.get(name) or await self._launch(name, owner)
        if instance.profile.gets_provider_id and not machine["spec"].get("providerID"):
            machine = await self._cache.ensure(machine, {"spec": {"providerID": instance.provider_id}})
        if node := self._nodes.items.get(name):
            await adopt_node(self._management, self._nodes, node, owner, machine)
        # From here on the status is left alone, so that whoever tests can make the Machine fail or update.
        if not dig(machine, "status", "nodeRef") and dig(machine, "status", "phase") != "Failed":
            await self._cache.ensure(machine, {"status": self._status(instance, node)}, "status")

    async def _launch(self, name: str, owner: Json) -> Instance:
        group = owner_key(owner, "MachineDeployment") or key_of(owner)
        return self._instances.launch(name, group, owner, await self._management.infrastructure_of(owner))

    def _status(self, instance: Instance, node: Json | None) -> Json:
        is_v1beta1 = self._management.capi.version == "v1beta1"
        if node:
            reference = {"apiVersion": "v1", "kind": "Node"} if is_v1beta1 else {}
            return {"phase": "Running", "nodeRef": {**reference, "name": instance.name}}
        phase = "Provisioned" if instance.profile.gets_provider_id else "Provisioning"
        if not instance.profile.failure:
            return {"phase": phase}
        failure = {"failureReason": "CreateError", "failureMessage": instance.profile.failure}
        return (
            {"phase": "Failed", **failure}
            if is_v1beta1
            else {"phase": phase, "deprecated": {"v1beta1": failure}}
        )

    async def _remove(self, machine: Json) -> None:
        machine = await self._cache.ensure(machine, {"status": {"phase": "Deleting"}}, "status")
        if any(key.startswith(_HOOKS) for key in annotations_of(machine)):
            return
        instance = self._instances.by_name.get(name_of(machine))
        if instance and (seconds_left := await self._instances.terminate(instance)):
            self.queue.add_after(seconds_left, key_of(machine))
            return
        others = [finalizer for finalizer in machine["metadata"]["finalizers"] if finalizer != FINALIZER]
        await self._cache.ensure(machine, {"metadata": {"finalizers": others}})
