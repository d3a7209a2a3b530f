"""A Cluster whose groups are those of a polled cloud. The cloud's machines boot as the sandbox's do."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.control_plane import ADMIN, SIMULATOR
from nodetide.sandbox.simulation.profiles import MachineProfile, as_declared
from nodetide.sandbox.simulation.reconciling import WorkQueue
from tests.support.clouds import CLOUDS
from tests.support.cluster import Cluster
from tests.support.stand_in import StandIn
from tests.support.waiting import eventually

_ID = f"MachineDeployment/{manifests.NAMESPACE}/"
"""Groups have the ids that they would have under Cluster API, so messages read the same."""


@asynccontextmanager
async def cloud_cluster(plane, capi, provider):
    async with AsyncExitStack() as stack:
        api, simulator_api = [
            await stack.enter_async_context(plane.connect(each)) for each in (ADMIN, SIMULATOR)
        ]
        manager = await stack.enter_async_context(StandIn(plane, simulator_api, plane, simulator_api, capi))
        cluster = CloudCluster(plane, api, plane, api, capi, manager)
        cluster.cloud = await stack.enter_async_context(CLOUDS[provider].serving(cluster.follow))
        terminating = asyncio.create_task(cluster.terminations.run())
        stack.callback(terminating.cancel)
        yield cluster
        assert not manager.simulator.faults | cluster.terminations.faults


@dataclass(frozen=True)
class Resizing:
    """The autoscaler changed a group's target."""

    time: float
    group_id: str
    before: int
    after: int

    @property
    def name(self):
        return self.group_id.removeprefix(_ID)


class CloudCluster(Cluster):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.resizings = []
        self.terminations = WorkQueue(self._terminate)
        self._instances = self.simulator.instances
        self._declarations = {}
        self._targets = {}
        self._own_targets = {}
        self._live = {}

    @property
    def flags(self):
        return self.cloud.flags

    def follow(self, groups):
        """Takes each group's target and machines, as the cloud now has them."""
        for group_id, (target, machines) in groups.items():
            name = group_id.removeprefix(_ID)
            if name not in self._declarations:
                continue
            before, self._targets[name] = self._targets.get(name, 0), target
            if target != before and self._own_targets.get(name) != target:
                self.resizings.append(Resizing(time.time(), group_id, before, target))
            earlier, self._live[name] = self._live.get(name, {}), {_name(each): each for each in machines}
            for machine in self._live[name].keys() - earlier.keys():
                instance = self._instances.launch(
                    machine, f"{manifests.NAMESPACE}/{name}", *self._declarations[name]
                )
                instance.cloud_id = self._live[name][machine]
                labels = self.cloud.node_labels(instance.profile.labels)
                instance.profile = replace(instance.profile, labels=labels)
                if instance.profile.failure:
                    self.cloud.fail_machine(instance.cloud_id, instance.profile.failure)
            for machine in earlier.keys() - self._live[name].keys():
                self._instances.by_name[machine].is_deleting = True
                self.terminations.add(machine)

    async def add_group(
        self, name, *, profile=None, wait=True, replicas=0, min_size=0, max_size=10, **options
    ):
        if profile:
            self.set_profile(name, profile)
        infrastructure, group = node_groups.node_group(self.capi, name, **options)
        self._declarations[name], self._own_targets[name] = (group, infrastructure), replicas
        declared = as_declared(MachineProfile(), group, infrastructure)
        await self.cloud.add_group(_ID + name, replicas, min_size, max_size, declared)
        del self._own_targets[name]
        if wait and not profile:
            await self.wait_for_nodes(name, replicas)

    async def replicas(self, group):
        return self._targets[group]

    async def resize(self, group, replicas):
        """Upwards."""
        self._own_targets[group] = replicas
        await self.cloud.grow(_ID + group, replicas)
        del self._own_targets[group]

    async def machines(self, group=None):
        instances = self._instances.by_name.values()
        chosen = (each for each in instances if group in (None, each.group.partition("/")[2]))
        return {each.name: {"metadata": {"name": each.name}} for each in chosen}

    async def wait_for_nodes(self, group, count):
        async def sizes():
            return len(await self.machines(group)), len(await self.nodes(group))

        await eventually(sizes, equals=(count, count))
        return list(await self.nodes(group))

    def scale_writes(self, group=None):
        return [(each.name, each.after) for each in self.resizings if group in (None, each.name)]

    async def _terminate(self, name):
        if (instance := self._instances.by_name.get(name)) and (
            left := await self._instances.terminate(instance)
        ):
            self.terminations.add_after(left, name)


def _name(machine):
    return machine.rpartition("/")[2]
