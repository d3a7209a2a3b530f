"""The provider against the sandbox's Cluster API, which chooses its own victims."""

import asyncio

from nodetide.providers.clusterapi.provider import ClusterApiProvider
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.providers.clusterapi.builders import node, nodes, settings
from tests.support.cluster_definitions import STRICTEST_FLAVOURS, on_flavours
from tests.support.waiting import eventually


@on_flavours(*STRICTEST_FLAVOURS)
async def test_each_kind_grows_from_zero_and_loses_exactly_the_chosen_machines(cluster):
    kinds = {"deployment": "MachineDeployment", "set": "MachineSet", "pool": "MachinePool"}
    for name, kind in kinds.items():
        await cluster.add_group(name, kind=kind)
    provider = ClusterApiProvider(cluster.management, settings())

    async def grow_and_shrink(name, group_id):
        await provider.resize(group_id, 0, 4)
        *kept, third, fourth = sorted(await cluster.wait_for_nodes(name, 4))
        assert await provider.confirm()
        present = [node(key, one["spec"]["providerID"]) for key, one in (await cluster.nodes()).items()]
        (group,) = (group for group in provider.listing(nodes(*present)).groups if group.id == group_id)
        ids = {instance.node_name: instance.id for instance in group.instances}
        await asyncio.gather(*(provider.remove(group_id, [ids[one]]) for one in (third, fourth, third)))
        assert sorted(await cluster.wait_for_nodes(name, 2)) == kept

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(provider.run(lambda: None))
        await provider.synced()
        assert all(group.declared for group in provider.listing({}).groups)
        await asyncio.gather(
            *(grow_and_shrink(name, f"{kind}/default/{name}") for name, kind in kinds.items())
        )
        running.cancel()


async def test_a_raise_is_taken_back_but_for_older_machines_and_those_that_have_a_node(cluster):
    kinds = {"deployment": "MachineDeployment", "set": "MachineSet", "pool": "MachinePool"}
    for name, kind in kinds.items():
        await cluster.add_group(name, kind=kind, profile=MachineProfile(registers=False))
    provider = ClusterApiProvider(cluster.management, settings())

    async def raise_and_retract(name, group_id):
        await provider.rehearse(group_id, 9)
        await provider.resize(group_id, 0, 1)
        older = await eventually(lambda: cluster.machines(name))
        ids = [f"default/{each}" for each in older]
        await provider.resize(group_id, 1, 4)
        assert await provider.retract(group_id, 1, 3, ids) == 0
        assert await provider.retract(group_id, 1, 3, ids) == 0

        async def left():
            return list(await cluster.machines(name))

        await eventually(left, equals=list(older))
        cluster.set_profile(name, MachineProfile())
        await provider.resize(group_id, 1, 2)

        async def joined():
            return any(
                "nodeRef" in each.get("status", {}) for each in (await cluster.machines(name)).values()
            )

        await eventually(joined)
        assert await provider.retract(group_id, 1, 1, ids) == 1
        assert await cluster.replicas(name) == 2

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(provider.run(lambda: None))
        await provider.synced()
        provider.listing({})
        await asyncio.gather(
            *(raise_and_retract(name, f"{kind}/default/{name}") for name, kind in kinds.items())
        )
        running.cancel()
