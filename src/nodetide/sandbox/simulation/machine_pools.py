"""A MachinePool has Machines if its infrastructure object names a machine kind, and bare instances if not."""

from nodetide.kube.client import Json
from nodetide.sandbox.simulation.instances import Instances, SimulatedInstance
from nodetide.sandbox.simulation.machine_sets import keep_count, member_name
from nodetide.sandbox.simulation.machines import adopt_node
from nodetide.sandbox.simulation.management import ManagementCaches, scaling_phase, wake_owner
from nodetide.sandbox.simulation.objects import dig, has_condition, is_deleting, key_of, name_of
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue


class MachinePools:
    def __init__(self, management: ManagementCaches, nodes: Cache, instances: Instances) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        self._nodes = nodes
        self._instances = instances
        self._bare = BareInstances(instances, self.queue)
        management.follow(management.pools, self.queue)
        management.machines.on_change(wake_owner(self.queue, "MachinePool"))
        nodes.on_change(self._on_node_change)

    def _on_node_change(self, node: Json) -> None:
        instance = self._instances.by_name.get(name_of(node))
        if instance and instance.group in self._management.pools.items:
            self.queue.add(instance.group)

    async def _reconcile(self, key: str) -> None:
        management = self._management
        pool = management.pools.items.get(key)
        if pool is None or is_deleting(pool):
            await self._bare.shrink(key, 0)
            return
        pool = await management.with_replicas(management.pools, pool)
        if management.is_paused(pool):
            await management.report(management.pools, pool)
            return
        infrastructure = await management.infrastructure_of(pool)
        if dig(infrastructure, "status", "infrastructureMachineKind"):
            machines = management.machines_of_pool(key)
            await keep_count(management, pool, machines, {management.capi.key("pool-name"): name_of(pool)})
            members = {name_of(machine): machine["spec"].get("providerID") for machine in machines}
        else:
            bare = await self._bare.keep_count(pool, infrastructure)
            for instance in bare:
                if node := self._nodes.items.get(instance.name):
                    await adopt_node(management, self._nodes, node, pool)
            members = {i.name: i.profile.gets_provider_id and i.provider_id for i in bare}
        provider_ids = sorted(filter(None, members.values()))
        pool = await management.pools.ensure(pool, {"spec": {"providerIDList": provider_ids}})
        registered = sorted(name for name in members if name in self._nodes.items)
        ready = sum(has_condition(self._nodes.items[name], "Ready") for name in registered)
        await management.report(
            management.pools,
            pool,
            replicas=len(members),
            readyReplicas=ready,
            availableReplicas=ready,
            nodeRefs=[{"apiVersion": "v1", "kind": "Node", "name": name} for name in registered],
            phase=scaling_phase(pool["spec"]["replicas"], len(members)),
        )


class BareInstances:
    """A pool's key is added to `queue` when one of its instances has had its time to shut down."""

    def __init__(self, instances: Instances, queue: WorkQueue) -> None:
        self._instances = instances
        self._queue = queue
        self._members: dict[str, list[SimulatedInstance]] = {}

    async def keep_count(self, pool: Json, infrastructure: Json) -> list[SimulatedInstance]:
        key = key_of(pool)
        members = self._members.setdefault(key, [])
        while len(members) < pool["spec"]["replicas"]:
            members.append(self._instances.launch(member_name(pool), key, pool, infrastructure))
        await self.shrink(key, pool["spec"]["replicas"])
        return members

    async def shrink(self, key: str, size: int) -> None:
        """Nobody can choose the victim here: the oldest instances go, whatever runs on them."""
        members = self._members.get(key, [])
        surplus = len(members) - size
        leaving = [
            one for position, one in enumerate(members) if position < surplus or one.stops_at is not None
        ]
        for instance in leaving:
            if seconds_left := await self._instances.terminate(instance):
                self._queue.add_after(seconds_left, key)
            else:
                members.remove(instance)
