"""The instances of MachinePools that have no Machines."""

from nodetide.kube.client import Json
from nodetide.sandbox.simulation.instances import Instance, Instances
from nodetide.sandbox.simulation.machine_sets import member_name
from nodetide.sandbox.simulation.objects import key_of
from nodetide.sandbox.simulation.reconciling import WorkQueue


class BareInstances:
    """A pool's key is added to `queue` when one of its instances has had its time to shut down."""

    def __init__(self, instances: Instances, queue: WorkQueue) -> None:
        self._instances = instances
        self._queue = queue
        self._members: dict[str, list[Instance]] = {}

    async def keep_count(self, pool: Json, infrastructure: Json) -> list[Instance]:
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
