"""Short verbs for arranging and inspecting a sandbox cluster."""

import itertools
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import yaml

from nodetide.kube import resources as kinds
from nodetide.kube.errors import Conflict
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.control_plane import ADMIN, AUTOSCALER, SIMULATOR
from nodetide.sandbox.simulation.conditions import find_condition
from nodetide.sandbox.simulation.machine_sets import SKIP_PREFLIGHT_CHECKS
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    has_condition,
    is_deleting,
    key_of,
    name_of,
    owner_key,
    template_of,
)
from tests.support.stand_in import StandIn
from tests.support.waiting import eventually

_DELETION_HOOK = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test"


@asynccontextmanager
async def simulated_cluster(plane, capi, management_plane=None, manager=StandIn):
    """A Cluster on control planes that already serve the CRDs."""
    management_plane = management_plane or plane
    async with AsyncExitStack() as stack:
        api, management, simulator_api, simulator_management = [
            await stack.enter_async_context(server.connect(user))
            for user in (ADMIN, SIMULATOR)
            for server in (plane, management_plane)
        ]
        running = manager(plane, simulator_api, management_plane, simulator_management, capi)
        await stack.enter_async_context(running)
        yield Cluster(plane, api, management_plane, management, capi, running)
        assert not running.simulator.faults


class Cluster:
    """The simulator runs on the test's event loop, so a test must not block that loop.

    Groups are named `name`, or `namespace/name` outside the default namespace; so are pods.
    """

    cloud = None
    flags = ()
    """These choose the provider."""

    def __init__(self, plane, api, management_plane, management, capi, manager):
        self.plane = plane
        self.api = api
        self.management_plane = management_plane
        self.management = management
        self.capi = capi
        self.manager = manager
        self.simulator = simulator = manager.simulator
        self.shortest_startup_timeout = manager.shortest_startup_timeout
        self.stop_manager = manager.stop
        self.start_manager = manager.start
        self.delay_reconciles = manager.delay_reconciles
        # For the program under test: may do anything, and has its own name in the audit log.
        self.kubeconfig = plane.kubeconfig_for(AUTOSCALER)
        self.management_kubeconfig = management_plane.kubeconfig_for(AUTOSCALER)
        self.set_profile = simulator.instances.set_profile
        self.release = simulator.instances.release
        self.release_late = simulator.instances.release_late
        self.removals = simulator.instances.removals
        self._kinds = {}
        self._held = set()
        self._template_numbers = itertools.count(2)

    # Groups

    async def add_cluster(self, name=node_groups.CLUSTER_NAME, namespace=manifests.NAMESPACE):
        """Creates a Cluster and all that the manager needs for it, unless they exist."""
        for each in (
            manifests.namespace(namespace),
            node_groups.control_plane(self.capi, name, namespace=namespace),
            *self.manager.cluster_objects(namespace, name),
        ):
            with suppress(Conflict):
                await manifests.create(self.management, each)

    async def add_group(self, name, *, profile=None, wait=True, **options):
        """Takes the arguments of `node_groups.node_group`. Without a profile, waits for its nodes."""
        namespace, name = _split(name, options.pop("namespace", manifests.NAMESPACE))
        key = f"{namespace}/{name}"
        if profile:
            self.set_profile(name if namespace == manifests.NAMESPACE else key, profile)
        objects = node_groups.node_group(self.capi, name, namespace=namespace, **options)
        await self.add_cluster(objects[-1]["spec"]["clusterName"], namespace)
        self._kinds[key] = objects[-1]["kind"]
        await manifests.create(self.management, *objects)
        if self._held:
            await self._skip_preflight_checks(key, True)
        if wait and not profile:
            await self.wait_for_nodes(key, options.get("replicas", 0))
        return await self.group(key)

    def group_path(self, group, subresource=""):
        namespace, name = _split(group)
        kind = self._kinds.get(f"{namespace}/{name}", "MachineDeployment")
        return self.capi.resource(kind).path(namespace, name, subresource)

    async def group(self, group):
        return await self.management.get(self.group_path(group))

    async def patch_group(self, group, patch):
        return await self.management.patch(self.group_path(group), patch)

    async def replicas(self, group):
        return (await self.group(group))["spec"]["replicas"]

    async def resize(self, group, replicas):
        """Not through /scale, so it does not show in `scale_writes`."""
        await self.patch_group(group, {"spec": {"replicas": replicas}})

    async def machines(self, group=None):
        """Machines by name, deleting ones included."""
        if group is None:
            return await _by_name(self.management, self.capi.machines.path())
        namespace, name = _split(group)
        kind = self._kinds.get(f"{namespace}/{name}", "MachineDeployment")
        label = self.capi.key(f"{kind.removeprefix('Machine').lower()}-name")
        path = self.capi.machines.path(namespace)
        return await _by_name(self.management, path, {"labelSelector": f"{label}={name}"})

    async def machine_sets(self, group):
        """A MachineDeployment's sets, or the group itself if it is a MachineSet."""
        key = _key(group)
        sets = (await self.management.get(self.capi.machine_sets.path(_split(group)[0])))["items"]
        return [each for each in sets if key == (owner_key(each, "MachineDeployment") or key_of(each))]

    async def annotate_machine(self, machine, annotations):
        path = self.capi.machines.path(*_split(machine))
        await self.management.patch(path, {"metadata": {"annotations": annotations}})

    async def marked_machines(self):
        mark = self.capi.key("delete-machine")
        return [name for name, machine in (await self.machines()).items() if mark in annotations_of(machine)]

    async def wait_for_nodes(self, group, count):
        """Wait until the group has settled at `count` nodes that can take pods; return their names."""

        async def settled():
            status = (await self.group(group)).get("status", {})
            nodes = await self.nodes(group)
            ready = sum(has_condition(node, "Ready") for node in nodes.values())
            # v1beta1 leaves out a zero.
            found = (status.get("replicas"), len(nodes), status.get("readyReplicas", 0))
            assert found == (count, count, ready), status
            assert all(self.capi.key("owner-name") in annotations_of(node) for node in nodes.values())
            return True

        await eventually(settled)
        return list(await self.nodes(group))

    # What others do to a group

    async def add_health_check(self, group, *, node_startup_timeout):
        """Machines that have no node after so many seconds, or have lost it, are replaced."""
        assert node_startup_timeout >= self.shortest_startup_timeout
        check = node_groups.health_check(self.capi, await self.group(group), node_startup_timeout)
        await manifests.create(self.management, check)

    async def change_template(self, group, **capacity):
        """Point the group at a copy of its infrastructure template, with this capacity. Does not wait."""
        templates, (namespace, name) = self.capi.machine_templates, _split(group)
        old = await self.management.get(templates.path(namespace, template_of(await self.group(group))))
        new = {**old, "metadata": {"namespace": namespace, "name": f"{name}-{next(self._template_numbers)}"}}
        new["status"]["capacity"] |= capacity
        await manifests.create(self.management, new)
        spec = {"infrastructureRef": {"name": name_of(new)}}
        await self.patch_group(group, {"spec": {"template": {"spec": spec}}})

    async def block_deletion(self, machine):
        """Delete a Machine, and return once its node is drained and a pre-terminate hook holds it."""
        path = self.capi.machines.path(*_split(machine))
        await self.annotate_machine(machine, {_DELETION_HOOK: ""})
        await self.management.delete(path)

        async def waits_for():
            return find_condition(await self.management.get(path), "Deleting").get("reason")

        await eventually(waits_for, equals="WaitingForPreTerminateHook")

    async def unblock_deletion(self, machine):
        await self.annotate_machine(machine, {_DELETION_HOOK: None})

    async def hold_new_machines(self, group):
        """Begin an upgrade of the control plane. The groups that are not held skip preflight checks."""
        self._held.add(_key(group))
        for key, kind in self._kinds.items():
            if kind != "MachinePool":
                await self._skip_preflight_checks(key, key not in self._held)
        await self._upgrade_control_plane(group, "spec")

    async def release_new_machines(self, group):
        """The upgrade ends with the last hold. The real manager may take 15 s to notice."""
        self._held.remove(_key(group))
        if self._held:
            await self._skip_preflight_checks(group, True)
        else:
            await self._upgrade_control_plane(group, "status")

    async def _upgrade_control_plane(self, group, part):
        """A version in `spec` that `status` does not have yet is an upgrade in progress."""
        name = (await self.group(group))["spec"]["clusterName"]
        path = self.capi.control_planes.path(_split(group)[0], name)
        release, _, patch = (await self.management.get(path))["status"]["version"].rpartition(".")
        await self.management.patch(path, {part: {"version": f"{release}.{int(patch) + 1}"}})

    async def _skip_preflight_checks(self, group, skip):
        value = "All" if skip else None
        patch = {"metadata": {"annotations": {SKIP_PREFLIGHT_CHECKS: value}}}
        await self.patch_group(group, patch)
        # A MachineDeployment passes the annotation on, but later, and not while it is paused.
        for each in await self.machine_sets(group):
            await self.management.patch(self.capi.machine_sets.path(*_split(key_of(each))), patch)

    # Nodes and pods

    async def create(self, *objects):
        return await manifests.create(self.api, *objects)

    async def nodes(self, group=None):
        """Nodes by name."""
        nodes = await _by_name(self.api, kinds.NODES.path())
        if group is None:
            return nodes
        key = _key(group)
        members = {name for name, one in self.simulator.instances.by_name.items() if one.group == key}
        return {name: node for name, node in nodes.items() if name in members}

    async def taints(self, node):
        """The keys of a node's taints."""
        taints = dig(await self.api.get(kinds.NODES.path(name=node)), "spec", "taints")
        return [taint["key"] for taint in taints or ()]

    async def deploy(self, name, replicas=1, **options):
        """Takes the arguments of `manifests.deployment`. Does not wait."""
        await self.create(manifests.deployment(name, replicas, **options))

    async def scale(self, deployment, replicas):
        await self.api.patch(kinds.DEPLOYMENTS.path(*_split(deployment)), {"spec": {"replicas": replicas}})

    async def undeploy(self, deployment):
        await self.api.delete(kinds.DEPLOYMENTS.path(*_split(deployment)))

    async def pods(self, app=None):
        """Pods of all namespaces, by name."""
        return await _by_name(self.api, kinds.PODS.path(), {"labelSelector": f"app={app}"} if app else None)

    async def placement(self, app=None):
        """The node of each pod that is Ready and not terminating."""
        return {
            name: pod["spec"]["nodeName"]
            for name, pod in (await self.pods(app)).items()
            if has_condition(pod, "Ready") and not is_deleting(pod)
        }

    async def unschedulable(self, app=None):
        pods = await self.pods(app)
        return [name for name, pod in pods.items() if has_condition(pod, "PodScheduled", "False")]

    async def wait_for_running(self, app, count):
        """Wait for exactly `count` running pods; return their placement."""

        async def running():
            return len(await self.placement(app))

        await eventually(running, equals=count)
        return await self.placement(app)

    async def wait_for_unschedulable(self, app, count):
        async def unschedulable():
            return len(await self.unschedulable(app))

        await eventually(unschedulable, equals=count)

    # What happened

    async def events(self, reason=None, about=None):
        return [
            event
            for event in (await self.api.get(kinds.EVENTS.path()))["items"]
            if reason in (None, event.get("reason")) and about in (None, event["involvedObject"].get("name"))
        ]

    async def status(self):
        """The autoscaler's status document."""
        stored = await self.api.get(kinds.CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status"))
        return yaml.safe_load(stored["data"]["status"])

    async def wait_for_status_message(self, *texts):
        """Wait for a line of the status message that holds all the texts."""

        async def shown():
            lines = (await self.status()).get("message", "").splitlines()
            assert any(all(text in line for text in texts) for line in lines), lines
            return True

        await eventually(shown)

    def scale_writes(self, group=None):
        """(group name, replicas) for each write to a group's /scale that the server accepted, in order."""
        return [
            (entry.name, _replicas_in(entry.body))
            for entry in self.management_plane.audit.entries()
            if entry.is_write
            and entry.subresource == "scale"
            and entry.resource.startswith("machine")
            and entry.status < 300
            and "dryRun" not in entry.uri
            and (group is None or (entry.namespace, entry.name) == _split(group))
        ]

    def evictions(self):
        """The names of the pods whose eviction the server accepted, in order."""
        entries = (entry for entry in self.plane.audit.entries() if "dryRun" not in entry.uri)
        return [entry.name for entry in entries if entry.subresource == "eviction" and entry.status < 300]

    def lost_pods(self):
        """Pods that were still on a node, now gone, when its machine began to go."""
        return [pod for removal in self.removals for pod in removal.pods]


def _split(key, default_namespace=manifests.NAMESPACE):
    namespace, _, name = key.rpartition("/")
    return namespace or default_namespace, name


def _key(group):
    return "/".join(_split(group))


async def _by_name(api, path, params=None):
    return {name_of(item): item for item in (await api.get(path, params))["items"]}


def _replicas_in(body):
    # A whole Scale object leaves out a zero.
    return body["spec"].get("replicas", 0)
