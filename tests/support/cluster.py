"""Short verbs for arranging and inspecting a sandbox cluster."""

from contextlib import AsyncExitStack, asynccontextmanager, suppress

import yaml

from nodetide.kube import resources as kinds
from nodetide.kube.errors import Conflict
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.control_plane import ADMIN, AUTOSCALER, SIMULATOR
from nodetide.sandbox.simulation.objects import annotations_of, dig, has_condition, is_deleting, name_of
from nodetide.sandbox.simulation.simulator import Simulator
from tests.support.waiting import eventually


@asynccontextmanager
async def simulated_cluster(plane, capi, management_plane=None):
    """A Cluster on control planes that already serve the CRDs."""
    management_plane = management_plane or plane
    async with AsyncExitStack() as stack:
        api, management, simulator_api, simulator_management = [
            await stack.enter_async_context(server.connect(user))
            for user in (ADMIN, SIMULATOR)
            for server in (plane, management_plane)
        ]
        simulator = Simulator(simulator_api, capi, management=simulator_management)
        await stack.enter_async_context(simulator)
        yield Cluster(plane, api, management_plane, management, capi, simulator)
        assert not simulator.faults


class Cluster:
    """The simulator runs on the test's event loop, so a test must not block that loop.

    Groups are named `name`, or `namespace/name` outside the default namespace; so are pods.
    """

    def __init__(self, plane, api, management_plane, management, capi, simulator):
        self.plane = plane
        self.api = api
        self.management_plane = management_plane
        self.management = management
        self.capi = capi
        self.simulator = simulator
        # For the program under test: may do anything, and has its own name in the audit log.
        self.kubeconfig = plane.kubeconfig_for(AUTOSCALER)
        self.management_kubeconfig = management_plane.kubeconfig_for(AUTOSCALER)
        self.set_profile = simulator.instances.set_profile
        self.release = simulator.instances.release
        self.release_late = simulator.instances.release_late
        self.removals = simulator.instances.removals
        self._kinds = {}

    # Groups

    async def add_group(self, name, *, profile=None, wait=True, **options):
        """Takes the arguments of `node_groups.node_group`. Without a profile, waits for its nodes."""
        namespace, name = _split(name, options.pop("namespace", manifests.NAMESPACE))
        key = f"{namespace}/{name}"
        if profile:
            self.set_profile(name if namespace == manifests.NAMESPACE else key, profile)
        objects = node_groups.node_group(self.capi, name, namespace=namespace, **options)
        owner = node_groups.cluster(self.capi, objects[-1]["spec"]["clusterName"], namespace=namespace)
        for shared in (manifests.namespace(namespace), owner):
            with suppress(Conflict):
                await manifests.create(self.management, shared)
        self._kinds[key] = objects[-1]["kind"]
        await manifests.create(self.management, *objects)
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
            assert (status.get("replicas"), status.get("readyReplicas"), len(nodes)) == (count,) * 3, status
            assert all(self.capi.key("owner-name") in annotations_of(node) for node in nodes.values())
            return True

        await eventually(settled)
        return list(await self.nodes(group))

    # Nodes and pods

    async def create(self, *objects):
        return await manifests.create(self.api, *objects)

    async def nodes(self, group=None):
        """Nodes by name."""
        nodes = await _by_name(self.api, kinds.NODES.path())
        if group is None:
            return nodes
        key = "/".join(_split(group))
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
        entries = self.plane.audit.entries()
        return [entry.name for entry in entries if entry.subresource == "eviction" and entry.status < 300]

    def lost_pods(self):
        """Pods that were still on a node when its machine went."""
        return [pod for removal in self.removals for pod in removal.pods]


def _split(key, default_namespace=manifests.NAMESPACE):
    namespace, _, name = key.rpartition("/")
    return namespace or default_namespace, name


async def _by_name(api, path, params=None):
    return {name_of(item): item for item in (await api.get(path, params))["items"]}


def _replicas_in(body):
    # A whole Scale object leaves out a zero.
    return body["spec"].get("replicas", 0)
