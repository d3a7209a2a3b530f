"""The provider on a real API server with no controllers, so each test plays Cluster API's part itself."""

import asyncio
import dataclasses
import itertools
from contextlib import suppress

from nodetide.kube.access import FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.kube.errors import Conflict, Forbidden, NotFound, TooManyRequests
from nodetide.providers.clusterapi.provider import ClusterApiProvider
from nodetide.sandbox import manifests
from nodetide.sandbox.node_groups import node_group
from tests.providers.clusterapi.builders import MD, machine, machine_set, node, settings
from tests.support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io/v1"
_SCALABLES = ["machinedeployments", "machinesets", "machinepools"]
_serial = itertools.count()


class FaultyClient(ApiClient):
    """Hands chosen requests to a test, which may send them, drop them, or act first."""

    def __init__(self, credentials):
        super().__init__(credentials)
        self._faults = []

    def intercept(self, method, suffix, handler, times=1):
        """`handler(send)` replaces the request; `await send()` sends it."""
        self._faults += [(method, suffix, handler)] * times

    def before(self, method, suffix, action, times=1):
        async def handler(send):
            await action()
            return await send()

        self.intercept(method, suffix, handler, times)

    async def request(self, method, path, **options):
        def send():
            return ApiClient.request(self, method, path, **options)

        for fault in self._faults:
            if fault[0] == method and path.endswith(fault[1]):
                self._faults.remove(fault)
                return await fault[2](send)
        return await send()


class Rig:
    def __init__(self, plane, api, capi, stack):
        self.plane, self.api, self.capi = plane, api, capi
        self.nodes = {}
        self.changes = 0
        self._stack = stack

    async def create(self, document):
        path = self.path(document["kind"], namespace=document["metadata"]["namespace"])
        created = await self.api.create(path, document)
        if document.get("status") and "status" not in created:
            await self.api.patch(
                f"{path}/{created['metadata']['name']}/status", {"status": document["status"]}
            )
        return created

    async def add_group(self, name="md", machines="", **options):
        """A group with a running Machine for each letter. Returns the owner of its Machines."""
        with suppress(Conflict):
            await manifests.create(self.api, manifests.namespace(options.get("namespace", "default")))
        infrastructure, group = node_group(self.capi, name, **{"replicas": len(machines), **options})
        if group["kind"] == "MachinePool" and machines:
            group["spec"]["providerIDList"] = [f"test://{letter}" for letter in machines]
        await self.create(infrastructure)
        owner = await self.create(group)
        if group["kind"] == "MachineDeployment":
            owner = await self.create(machine_set(owner))
        for letter in machines:
            self.nodes[letter] = node(letter)
            if options.get("pool_machines", True):
                await self.create(machine(owner, letter))
        return owner

    def path(self, kind, name="", subresource="", namespace="default"):
        return self.capi.resource(kind).path(namespace, name, subresource)

    async def patch(self, kind, name, subresource="", **body):
        return await self.api.patch(self.path(kind, name, subresource), body)

    async def set_replicas(self, replicas):
        await self.patch("MachineDeployment", "md", spec={"replicas": replicas})

    async def delete_machine(self, name):
        """Its finalizer keeps it in the deleting state."""
        await self.api.delete(self.path("Machine", name))

    async def state(self, kind="MachineDeployment"):
        """The replica count, and the names of the marked Machines that are not being deleted."""
        machines = [item["metadata"] for item in (await self.api.get(self.path("Machine")))["items"]]
        marked = [
            metadata["name"]
            for metadata in machines
            if self.capi.key("delete-machine") in metadata.get("annotations", {})
            and "deletionTimestamp" not in metadata
        ]
        return (await self.api.get(self.path(kind, "md")))["spec"]["replicas"], "".join(marked)

    async def grant(self, namespaces=("default",), without=(), **verbs):
        """A new user with upstream's verbs, and no more, by a Role in each namespace."""
        self.user = f"autoscaler-{next(_serial)}"
        for namespace in namespaces:
            await self.extend(namespace, without, **verbs)
        return self.user

    async def extend(self, namespace="default", without=(), on_scale=("get", "patch"), on_groups=()):
        group = self.capi.group
        rules = [
            (group, _SCALABLES, ["list", "watch", *on_groups]),
            (group, ["machines"], ["list", "watch", "get", "update"]),
            (group, [f"{plural}/scale" for plural in _SCALABLES], list(on_scale)),
            (f"infrastructure.{group}", ["*"], ["list", "watch"]),
        ]
        rules = [
            {"apiGroups": [api_group], "resources": kept, "verbs": verbs}
            for api_group, resources, verbs in rules
            if (kept := [name for name in resources if name not in without]) and api_group not in without
        ]
        metadata = {"name": f"role-{next(_serial)}"}
        base = f"/apis/{_RBAC}/namespaces/{namespace}"
        await self.api.create(f"{base}/roles", {"metadata": metadata, "rules": rules})
        binding = {"roleRef": {"kind": "Role", **metadata}, "subjects": [{"kind": "User", "name": self.user}]}
        await self.api.create(f"{base}/rolebindings", {"metadata": metadata, **binding})
        async with self._connect(self.user) as client:

            async def granted():
                with suppress(Forbidden), suppress(NotFound):
                    await client.get(self.path("MachineDeployment", namespace=namespace))
                    return True

            await eventually(granted)

    async def start(self, *specs, user=None, patience=10.0, **options):
        """By default as a user with upstream's verbs. An empty `user` is the administrator."""
        user = await self.grant() if user is None else user
        self.client = await self._stack.enter_async_context(self._connect(user))
        chosen = settings(
            *specs or ["namespace=default,clusterName=sandbox"], group=self.capi.group, **options
        )
        self.provider = ClusterApiProvider(self.client, chosen, patience)
        running = asyncio.create_task(self.provider.run(self._changed))
        self._stack.push_async_callback(_stop, running)
        await self.provider.synced()
        self.listing()
        return self.provider

    def listing(self):
        return self.provider.listing(self.nodes)

    def group(self, group_id=MD):
        found = [group for group in self.listing().groups if group.id == group_id]
        assert found, self.listing()
        return found[0]

    def _changed(self):
        self.changes += 1

    def _connect(self, user):
        access = self.plane.access()
        headers = {**access.headers, **({"Impersonate-User": user} if user else {})}
        return FaultyClient(FixedCredentials(dataclasses.replace(access, headers=headers)))


async def wait_until_watchable(api, resource):
    """For a moment after a new kind's first use, the server refuses watches of it with 429."""

    async def served_from_cache():
        with suppress(TooManyRequests):
            return await api.request("GET", resource.path(), params={"resourceVersion": "0"}, attempts=1)

    await eventually(served_from_cache)


async def _stop(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
