"""The least that a provider may be: it polls a cloud whose writes are relative and unconditional."""

import asyncio
import itertools
from dataclasses import dataclass, field

from nodetide.model.groups import GroupListing, Instance, InstanceState, NodeGroup
from nodetide.model.node import Node
from nodetide.providers.protocol import Outdated, Unavailable

_POLL_INTERVAL = 0.05


@dataclass
class CloudGroup:
    min_size: int
    max_size: int
    registers: bool
    machines: list[str] = field(default_factory=list)


class Cloud:
    """It makes a machine as soon as it is asked to, and never says whether a write was a repeat."""

    def __init__(self):
        self.groups = {}
        self.nodes = {}
        self.replies_to_lose = 0
        self._serial = itertools.count()

    def increase(self, name, delta):
        group = self.groups[name]
        for _ in range(delta):
            group.machines.append(machine := f"{name}-{next(self._serial):03}")
            if group.registers:
                self.nodes[machine] = Node(machine, provider_id=machine)
        self._reply()

    def delete(self, name, machines):
        for machine in machines:
            self.groups[name].machines.remove(machine)
            self.nodes.pop(machine, None)
        self._reply()

    def _reply(self):
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            raise TimeoutError


class InMemoryProvider:
    def __init__(self, cloud):
        self._cloud = cloud
        self._seen = {}
        self._nodes = {}
        self._synced = asyncio.Event()
        self._on_change = lambda: None

    async def check(self):
        self._poll()

    async def run(self, on_change):
        self._on_change = on_change
        while True:
            self._poll()
            self._synced.set()
            await asyncio.sleep(_POLL_INTERVAL)

    async def synced(self):
        await self._synced.wait()

    def stale(self):
        return []

    async def confirm(self):
        self._poll()
        return True

    def listing(self, nodes=None):
        self._nodes = self._nodes if nodes is None else nodes
        return GroupListing(
            tuple(
                NodeGroup(name, lowest, highest, len(machines), tuple(map(self._instance, machines)))
                for name, (lowest, highest, machines) in self._seen.items()
            )
        )

    async def resize(self, group_id, current, target):
        _, highest, machines = self._read(group_id)
        if len(machines) != current or not current <= target <= highest:
            raise Outdated(f"{group_id}: it has {len(machines)} machines of at most {highest}")
        self._write(self._cloud.increase, group_id, target - current)

    async def remove(
        self, group_id, instance_ids, *, below_minimum=False, unregistered=False, objection=lambda _: ""
    ):
        lowest, _, machines = self._read(group_id)
        going = [each for each in instance_ids if each in machines]
        if len(machines) - len(going) < lowest and not below_minimum:
            raise Outdated(f"{group_id}: it would fall below its minimum")
        for each in going:
            joined = unregistered and self._instance(each).node_name and f"{each} has gained a node"
            if why := joined or objection(each):
                raise Outdated(f"{group_id}: {why}")
        self._write(self._cloud.delete, group_id, going)

    def _instance(self, machine):
        name = next((node.name for node in self._nodes.values() if node.provider_id == machine), "")
        return Instance(machine, InstanceState.RUNNING if name else InstanceState.CREATING, name)

    def _read(self, group_id):
        self._poll()
        if group_id not in self._seen:
            raise Outdated(f"{group_id}: it is not a node group")
        return self._seen[group_id]

    def _write(self, call, group_id, argument):
        try:
            call(group_id, argument)
        except TimeoutError as error:
            raise Unavailable(f"{group_id}: the cloud did not answer") from error
        finally:
            self._poll()

    def _poll(self):
        groups = self._cloud.groups.items()
        seen = {name: (each.min_size, each.max_size, tuple(each.machines)) for name, each in groups}
        if seen != self._seen:
            self._seen = seen
            self._on_change()
