"""A SandboxMachine launches an instance, and takes it along when it goes."""

from conformance.provider.kinds import FINALIZER
from nodetide.kube.client import Json
from nodetide.sandbox.simulation.instances import Instances, SimulatedInstance
from nodetide.sandbox.simulation.management import ManagementCaches
from nodetide.sandbox.simulation.objects import is_deleting, key_of, name_of, owner_key
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue


class InfrastructureMachines:
    """Cluster API gives a Machine and its SandboxMachine the same name."""

    def __init__(self, management: ManagementCaches, cache: Cache, instances: Instances) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        self._cache = cache
        self._instances = instances
        management.follow(cache, self.queue)
        management.machines.on_change(lambda machine: self.queue.add(key_of(machine)))
        # The watch that brings a new set may lag behind the one that brings its Machines.
        management.sets.on_change(lambda item: self.queue.add_each(management.machines_of_set(key_of(item))))

    async def _reconcile(self, key: str) -> None:
        item = self._cache.items.get(key)
        if item is None or self._management.is_paused(self._management.machines.items.get(key, item)):
            return
        if is_deleting(item):
            await self._remove(item)
        elif owner := self._owner(key):
            item = await self._cache.ensure(item, {"metadata": {"finalizers": [FINALIZER]}})
            instance = self._instances.by_name.get(name_of(item)) or await self._launch(name_of(item), owner)
            await self._cache.ensure(item, _report(instance))

    def _owner(self, key: str) -> Json | None:
        """The set or pool of the Machine, once there is a Machine."""
        if machine := self._management.machines.items.get(key):
            for owners in (self._management.sets, self._management.pools):
                if owner := owners.items.get(owner_key(machine, owners.resource.kind)):
                    return owner
        return None

    async def _launch(self, name: str, owner: Json) -> SimulatedInstance:
        group = owner_key(owner, "MachineDeployment") or key_of(owner)
        return self._instances.launch(name, group, owner, await self._management.infrastructure_of(owner))

    async def _remove(self, item: Json) -> None:
        instance = self._instances.by_name.get(name_of(item))
        if instance and (seconds_left := await self._instances.terminate(instance)):
            self.queue.add_after(seconds_left, key_of(item))
        else:
            await self._cache.ensure(item, {"metadata": {"finalizers": []}})


def _report(instance: SimulatedInstance) -> Json:
    profile = instance.profile
    status: Json = {"initialization": {"provisioned": profile.gets_provider_id}}
    if profile.failure:
        status |= {"failureReason": "CreateError", "failureMessage": profile.failure}
    return {
        "spec": {"providerID": instance.provider_id if profile.gets_provider_id else None},
        "status": status,
    }
