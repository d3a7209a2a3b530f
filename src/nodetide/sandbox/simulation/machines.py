"""A Machine launches an instance, finds its Node, and drains it and takes both with it when it goes."""

from contextlib import suppress

from nodetide.kube.client import Json
from nodetide.kube.errors import NotFound, TooManyRequests
from nodetide.kube.resources import PODS
from nodetide.sandbox.manifests import manifest, taint
from nodetide.sandbox.simulation.conditions import condition, find_condition, with_conditions
from nodetide.sandbox.simulation.instances import PRESSURES, UNINITIALIZED_TAINT, Instances, SimulatedInstance
from nodetide.sandbox.simulation.machine_deployments import lacks_revision, revision_of
from nodetide.sandbox.simulation.machine_sets import FINALIZER
from nodetide.sandbox.simulation.management import ManagementCaches
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    has_condition,
    is_deleting,
    is_tied_to_node,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    owner_key,
)
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

_OUTDATED_TAINT = taint("node.cluster.x-k8s.io/outdated-revision:PreferNoSchedule")
_DRAIN_RETRY_SECONDS = 0.25
_PRE_TERMINATE_HOOK = "WaitingForPreTerminateHook"
_INFRASTRUCTURE_DELETION = "WaitingForInfrastructureDeletion"
_DRAIN_LABEL = "cluster.x-k8s.io/drain"


def _is_managed(label: str) -> bool:
    domain = label.partition("/")[0]
    return domain == "node-role.kubernetes.io" or f".{domain}".endswith(
        (".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")
    )


async def adopt_node(
    management: ManagementCaches, nodes: Cache, node: Json, owner: Json, machine: Json | None = None
) -> None:
    """Give a Node its annotations and managed labels, and lift the taint that it registered with."""
    deployment = owner_key(owner, "MachineDeployment")
    if lacks_revision(management, deployment):
        return  # Cluster API 1.14 fails at comparing revisions, before it writes to the Node.
    facts = {
        "cluster-name": owner["spec"]["clusterName"],
        "cluster-namespace": namespace_of(owner),
        "owner-kind": owner["kind"],
        "owner-name": name_of(owner),
        **({"machine": name_of(machine)} if machine else {}),
    }
    labels = {**labels_of(machine or {}), **labels_of(owner["spec"]["template"])}
    taints = [entry for entry in dig(node, "spec", "taints") or () if entry["key"] != UNINITIALIZED_TAINT]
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

    def __init__(self, management: ManagementCaches, nodes: Cache, instances: Instances) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        self._cache = management.machines
        self._nodes = nodes
        self._instances = instances
        self._set_versions: dict[str, object] = {}
        self._without_revision: set[str] = set()
        named = management.machines.index(name_of)
        management.follow(management.machines, self.queue)
        nodes.on_change(lambda node: self.queue.add_each(named(name_of(node))))
        management.sets.on_change(self._on_set_change)
        management.deployments.on_change(self._on_deployment_change)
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

    def _on_deployment_change(self, changed: Json) -> None:
        management, key = self._management, key_of(changed)
        if lacks_revision(management, key):
            self._without_revision.add(key)
        elif key in self._without_revision:
            self._without_revision.remove(key)
            for machine_set in management.sets_of(key):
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
        has_joined = bool(dig(machine, "status", "nodeRef"))
        status = with_conditions(machine, [_node_health(node)]) if node or has_joined else {}
        # From then on the phase is left alone, so that whoever tests can make the Machine fail or update.
        if not has_joined and dig(machine, "status", "phase") != "Failed":
            status |= self._status(instance, node)
        await self._cache.ensure(machine, {"status": status}, "status")

    async def _launch(self, name: str, owner: Json) -> SimulatedInstance:
        group = owner_key(owner, "MachineDeployment") or key_of(owner)
        return self._instances.launch(name, group, owner, await self._management.infrastructure_of(owner))

    def _status(self, instance: SimulatedInstance, node: Json | None) -> Json:
        capi, profile = self._management.capi, instance.profile
        status: Json = {"phase": "Provisioned" if profile.gets_provider_id else "Provisioning"}
        if node:
            reference = {"apiVersion": "v1", "kind": "Node"} if capi.version == "v1beta1" else {}
            status = {"phase": "Running", "nodeRef": {**reference, "name": instance.name}}
        if not profile.failure:
            return status
        source = f'{capi.machine_templates.api_version}, Kind=SandboxMachine with name "{instance.name}"'
        message = f"Failure detected from referenced resource {source}: {profile.failure}"
        failure = {"failureReason": "CreateError", "failureMessage": message}
        if capi.version == "v1beta2":
            return {**status, "deprecated": {"v1beta1": failure}}
        # Only the releases that serve nothing newer than v1beta1 take a failure for the end.
        return {**status, **failure, **({} if profile.recovers else {"phase": "Failed"})}

    async def _remove(self, machine: Json) -> None:
        reason, message = await self._deletion_step(machine)
        deleting = with_conditions(machine, [condition("Deleting", True, reason, message)])
        machine = await self._cache.ensure(machine, {"status": {"phase": "Deleting", **deleting}}, "status")
        if reason != _INFRASTRUCTURE_DELETION:
            return
        instance = self._instances.by_name.get(name_of(machine))
        if instance and (seconds_left := await self._instances.terminate(instance)):
            self.queue.add_after(seconds_left, key_of(machine))
            return
        others = [finalizer for finalizer in machine["metadata"]["finalizers"] if finalizer != FINALIZER]
        await self._cache.ensure(machine, {"metadata": {"finalizers": others}})

    async def _deletion_step(self, machine: Json) -> tuple[str, str]:
        """The result is the reason and message of what the deletion now waits for."""
        reached = find_condition(machine, "Deleting").get("reason")
        node = self._nodes.items.get(name_of(machine))
        if node and reached not in (_PRE_TERMINATE_HOOK, _INFRASTRUCTURE_DELETION):
            if waiting := _waiting_for_hooks(machine, "pre-drain"):
                return "WaitingForPreDrainHook", waiting
            if not await drain(self._nodes, node):
                self.queue.add_after(_DRAIN_RETRY_SECONDS, key_of(machine))
                return "DrainingNode", "Drain not completed yet"
        if waiting := _waiting_for_hooks(machine, "pre-terminate"):
            return _PRE_TERMINATE_HOOK, waiting
        return _INFRASTRUCTURE_DELETION, "Waiting for SandboxMachine to be deleted"


def _waiting_for_hooks(machine: Json, stage: str) -> str:
    prefix = f"{stage}.delete.hook.machine.cluster.x-k8s.io"
    hooks = ",".join(sorted(key for key in annotations_of(machine) if key.startswith(prefix)))
    return hooks and f"Waiting for {stage} hooks to succeed (hooks: {hooks})"


def _node_health(node: Json | None) -> Json:
    if node is None:
        return condition("NodeHealthy", False, "NodeDeleted")
    if has_condition(node, "Ready", "False") or any(has_condition(node, kind) for kind in PRESSURES):
        return condition("NodeHealthy", False, "NodeNotHealthy")
    if has_condition(node, "Ready") and all(has_condition(node, kind, "False") for kind in PRESSURES):
        return condition("NodeHealthy", True, "NodeHealthy")
    return condition("NodeHealthy", "Unknown", "NodeHealthyUnknown")


async def drain(nodes: Cache, node: Json) -> bool:
    """Cordon the Node and evict its pods, within their budgets. Returns whether none is left to wait for."""
    await nodes.ensure(node, {"spec": {"unschedulable": True}})
    listed = await nodes.api.get(PODS.path(), {"fieldSelector": f"spec.nodeName={name_of(node)}"})
    # No kubelet will confirm that a pod of an unreachable Node has ended.
    is_unreachable = has_condition(node, "Ready", "Unknown")
    left = [
        pod
        for pod in listed["items"]
        if not is_tied_to_node(pod)
        and labels_of(pod).get(_DRAIN_LABEL) != "skip"
        and not (is_unreachable and is_deleting(pod))
    ]
    for pod in left:
        if not is_deleting(pod):
            eviction = manifest("policy/v1", "Eviction", name_of(pod), namespace_of(pod))
            with suppress(NotFound, TooManyRequests):
                path = PODS.path(namespace_of(pod), name_of(pod), "eviction")
                await nodes.api.request("POST", path, body=eviction, attempts=1)
    return not left
