"""A SandboxMachinePool keeps as many instances as its MachinePool asks for."""

from conformance.provider.kinds import CAPI, FINALIZER, MACHINES
from nodetide.kube.client import Json
from nodetide.sandbox.manifests import manifest
from nodetide.sandbox.simulation.instances import Instances
from nodetide.sandbox.simulation.machine_pools import BareInstances
from nodetide.sandbox.simulation.machine_sets import choose_victims, member_name
from nodetide.sandbox.simulation.management import ManagementCaches, wake_owner
from nodetide.sandbox.simulation.objects import dig, is_deleting, key_of, labels_of, name_of, namespace_of
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

_POOL_NAME = CAPI.key("pool-name")


class InfrastructurePools:
    """Its queue holds the keys of MachinePools."""

    def __init__(self, management: ManagementCaches, members: Cache, instances: Instances) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        self._bare = BareInstances(instances, self.queue)
        management.follow(management.pools, self.queue)
        management.machines.on_change(wake_owner(self.queue, "MachinePool"))
        members.on_change(self._on_member_change)

    def _on_member_change(self, member: Json) -> None:
        if name := labels_of(member).get(_POOL_NAME):
            self.queue.add(f"{namespace_of(member)}/{name}")

    async def _reconcile(self, key: str) -> None:
        management = self._management
        pool = management.pools.items.get(key)
        if pool is None or is_deleting(pool):
            await self._bare.shrink(key, 0)
            return
        if management.is_paused(pool) or not (infrastructure := await management.infrastructure_of(pool)):
            return
        if dig(infrastructure, "status", "infrastructureMachineKind"):
            ids = [dig(member, "spec", "providerID") for member in await self._keep_count(pool)]
        else:
            bare = await self._bare.keep_count(pool, infrastructure)
            ids = [instance.profile.gets_provider_id and instance.provider_id for instance in bare]
        report = {
            "spec": {"providerIDList": sorted(filter(None, ids))},
            "status": {"ready": True, "replicas": len(ids)},
        }
        path = CAPI.infrastructure_pools.path(namespace_of(pool), name_of(infrastructure))
        await management.api.patch(path, report)

    async def _keep_count(self, pool: Json) -> list[Json]:
        """The provider creates SandboxMachines, and Cluster API a Machine for each."""
        api, namespace, replicas = self._management.api, namespace_of(pool), pool["spec"]["replicas"]
        # Asked of the server, since a cache may lack a new member, or a mark written just before the resize.
        selector = {"labelSelector": f"{_POOL_NAME}={name_of(pool)}"}
        members: list[Json] = (await api.get(MACHINES.path(namespace), selector))["items"]
        while len(members) < replicas:
            members.append(await api.create(MACHINES.path(namespace), _new_member(pool)))
        if len(members) > replicas:
            machines = (await api.get(CAPI.machines.path(namespace), selector))["items"]
            # A Machine that is still to come might be the one to go.
            if set(map(key_of, machines)) >= set(map(key_of, members)):
                for victim in choose_victims(machines, replicas, "Random", CAPI.key("delete-machine")):
                    await self._management.machines.delete(victim)
        return members


def _new_member(pool: Json) -> Json:
    labels = {_POOL_NAME: name_of(pool), CAPI.key("cluster-name"): pool["spec"]["clusterName"]}
    member = manifest(MACHINES.api_version, MACHINES.kind, member_name(pool), namespace_of(pool), labels)
    member["metadata"]["finalizers"] = [FINALIZER]
    return member
