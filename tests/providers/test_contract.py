"""What the loop relies on from every provider. A new provider adds a Harness and a subclass of Contract."""

import asyncio
import json
import tomllib
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from nodetide.kube.access import FixedCredentials
from nodetide.kube.errors import Unreachable
from nodetide.model.groups import InstanceState
from nodetide.model.node import Node
from nodetide.providers import optional, registry
from nodetide.providers.clusterapi.provider import ClusterApiProvider
from nodetide.providers.protocol import Outdated, ProviderError
from nodetide.sandbox.simulation.objects import is_deleting
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.providers.clusterapi.builders import node, nodes, settings
from tests.providers.clusterapi.rig import FaultyClient
from tests.providers.in_memory import Cloud, CloudGroup, InMemoryProvider
from tests.support.aws_server import DISCOVERY
from tests.support.grpc_server import ServedGroup
from tests.support.waiting import eventually


class Harness:
    """A running provider with one group, and the cloud behind it. Machines go by their nodes' names."""

    changes = 0

    @asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.provider.run(self._changed))
        try:
            await self.provider.synced()
            yield self
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def listed(self):
        assert await self.provider.confirm()
        self.provider.listing(await self.nodes())
        return self.cached()

    def cached(self):
        (group,) = self.provider.listing().groups
        return group

    async def ids(self):
        """The instance ids, in the order of `machines`."""
        return sorted(each.id for each in (await self.listed()).instances)

    async def settles_at(self, count):
        async def figures():
            return await self.target(), len(await self.machines())

        await eventually(figures, equals=(count, count))
        return await self.machines()

    def _changed(self):
        self.changes += 1


class InMemoryHarness(Harness):
    id = "workers"

    def __init__(self):
        self._cloud = Cloud()
        self.provider = InMemoryProvider(self._cloud)

    async def add_group(self, size, min_size=0, max_size=10):
        self._cloud.groups[self.id] = CloudGroup(min_size, max_size, registers=True)
        await self.grow_by_hand(size)
        return await self.listed()

    async def grow_by_hand(self, count):
        self._cloud.increase(self.id, count)

    def stop_registering(self):
        self._cloud.groups[self.id].registers = False

    def lose_next_reply(self):
        self._cloud.replies_to_lose = 1

    async def target(self):
        return len(await self.machines())

    async def machines(self):
        return sorted(self._cloud.groups[self.id].machines)

    async def nodes(self):
        return dict(self._cloud.nodes)


class ClusterApiHarness(Harness):
    id = "MachineDeployment/default/workers"

    def __init__(self, cluster, client):
        self._cluster, self._client = cluster, client
        self.provider = ClusterApiProvider(client, settings())

    async def add_group(self, size, min_size=0, max_size=10):
        await self._cluster.add_group("workers", replicas=size, min_size=min_size, max_size=max_size)
        return await self.listed()

    async def grow_by_hand(self, count):
        await self._cluster.resize("workers", await self.target() + count)

    def stop_registering(self):
        self._cluster.set_profile("workers", MachineProfile(registers=False))

    def lose_next_reply(self):
        async def lose(send):
            await send()
            raise Unreachable("the reply was lost")

        self._client.intercept("PATCH", "/scale", lose)

    async def target(self):
        return await self._cluster.replicas("workers")

    async def machines(self):
        found = await self._cluster.machines("workers")
        return sorted(name for name, each in found.items() if not is_deleting(each))

    async def nodes(self):
        found = await self._cluster.nodes()
        return nodes(*(node(name, each["spec"]["providerID"]) for name, each in found.items()))


class PolledHarness(Harness):
    """Every machine has a Node at once, until registering stops."""

    id = "workers"
    _registered = None

    def __init__(self, server, provider):
        self._server, self.provider = server, provider

    async def nodes(self):
        machines = await self.machines()
        return {
            each: Node(each, uid=each, provider_id=each)
            for each in machines
            if each in (self._registered or machines)
        }

    def stop_registering(self):
        self._registered = [each.id for each in self.cached().instances]


class GrpcHarness(PolledHarness):
    async def add_group(self, size, min_size=0, max_size=10):
        self._server.groups[self.id] = ServedGroup(min_size, max_size)
        await self.grow_by_hand(size)
        return await self.listed()

    async def grow_by_hand(self, count):
        self._server.grow(self.id, count)

    def lose_next_reply(self):
        for method in ("NodeGroupIncreaseSize", "NodeGroupDeleteNodes"):
            self._server.lose_reply(method)

    async def target(self):
        return self._server.groups[self.id].target

    async def machines(self):
        return sorted(self._server.groups[self.id].machines)


class AwsHarness(PolledHarness):
    async def add_group(self, size, min_size=0, max_size=10):
        self._server.add_group(self.id, size, min_size, max_size)
        return await self.listed()

    async def grow_by_hand(self, count):
        self._server.asg.set_desired_capacity(
            AutoScalingGroupName=self.id, DesiredCapacity=await self.target() + count
        )

    def lose_next_reply(self):
        for action in ("SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup"):
            self._server.lose_reply(action)

    async def target(self):
        return self._server.group(self.id)["DesiredCapacity"]

    async def machines(self):
        return self._server.machines(self.id)


class ExampleHarness(PolledHarness):
    """The example's machines are files."""

    async def add_group(self, size, min_size=0, max_size=10):
        (self._server / self.id).mkdir()
        (self._server / self.id / "group.json").write_text(
            json.dumps({"minSize": min_size, "maxSize": max_size})
        )
        await self.grow_by_hand(size)
        return await self.listed()

    async def grow_by_hand(self, count):
        for _ in range(count):
            (self._server / self.id / f"{uuid.uuid4()}.machine").touch()

    def lose_next_reply(self):
        pytest.skip("a folder loses no reply")

    async def target(self):
        return len(await self.machines())

    async def machines(self):
        return sorted(f"folder://{each.stem}" for each in (self._server / self.id).glob("*.machine"))


class Contract:
    async def test_the_listing_has_the_bounds_and_matches_each_machine_to_its_node(self, cloud):
        group = await cloud.add_group(2, min_size=1, max_size=5)
        assert (group.id, group.min_size, group.max_size, group.target) == (cloud.id, 1, 5, 2)
        assert sorted(each.node_name for each in group.instances) == await cloud.machines()
        assert {each.state for each in group.instances} == {InstanceState.RUNNING}
        assert cloud.provider.stale() == []

    async def test_a_change_by_others_is_announced_and_a_raise_decided_before_it_is_refused(self, cloud):
        await cloud.add_group(1)
        before = cloud.changes
        await cloud.grow_by_hand(1)
        with pytest.raises(Outdated):
            await cloud.provider.resize(cloud.id, 1, 4)
        await eventually(lambda: cloud.changes > before and cloud.cached().target == 2)
        assert await cloud.target() == 2

    async def test_a_raise_shows_at_once_and_stays_within_the_maximum(self, cloud):
        await cloud.add_group(0, max_size=3)
        await optional.rehearse(cloud.provider, cloud.id, 3)
        assert await cloud.target() == 0
        await cloud.provider.resize(cloud.id, 0, 3)
        assert cloud.cached().target == 3
        with pytest.raises(Outdated):
            await cloud.provider.resize(cloud.id, 3, 4)
        with pytest.raises(Outdated):
            await cloud.provider.resize("no such group", 0, 1)
        await cloud.settles_at(3)

    async def test_a_raise_whose_reply_is_lost_is_made_once_even_if_it_is_repeated(self, cloud):
        await cloud.add_group(1)
        cloud.lose_next_reply()
        for _ in range(2):
            with suppress(ProviderError):
                await cloud.provider.resize(cloud.id, 1, 3)
        assert (await cloud.listed()).target == await cloud.target() == 3

    async def test_lowering_the_target_never_costs_a_machine(self, cloud):
        await cloud.add_group(2)
        machines = await cloud.machines()
        with pytest.raises(ProviderError):
            await cloud.provider.resize(cloud.id, 2, 1)
        assert await cloud.settles_at(2) == machines

    @pytest.mark.parametrize("reply", ["comes", "is lost"])
    async def test_exactly_the_chosen_machine_goes_however_often_it_is_asked_for(self, cloud, reply):
        await cloud.add_group(3)
        (first, _, last), chosen = await cloud.machines(), (await cloud.ids())[1]
        await optional.rehearse_removal(cloud.provider, cloud.id, chosen)
        if reply == "is lost":
            cloud.lose_next_reply()
        for _ in range(2):
            with suppress(ProviderError):
                await cloud.provider.remove(cloud.id, [chosen])
        assert cloud.cached().target == 2
        assert await cloud.settles_at(2) == [first, last]
        assert not await optional.unmark(cloud.provider, cloud.id, chosen)

    @pytest.mark.parametrize(
        "guard",
        [{"unregistered": True}, {"objection": lambda _: "a pod needs it"}],
        ids=["node", "objection"],
    )
    async def test_a_machine_stays_if_it_has_a_node_after_all_or_the_caller_objects(self, cloud, guard):
        await cloud.add_group(2)
        machines, chosen = await cloud.machines(), (await cloud.ids())[0]
        with pytest.raises(Outdated):
            await cloud.provider.remove(cloud.id, [chosen], **guard)
        assert await optional.unmark(cloud.provider, cloud.id, chosen)
        assert await cloud.settles_at(2) == machines

    async def test_the_minimum_holds_unless_the_caller_waives_it(self, cloud):
        await cloud.add_group(2, min_size=2)
        machines, chosen = await cloud.machines(), (await cloud.ids())[0]
        with pytest.raises(Outdated):
            await cloud.provider.remove(cloud.id, [chosen])
        assert await cloud.target() == 2
        await cloud.provider.remove(cloud.id, [chosen], below_minimum=True)
        assert await cloud.settles_at(1) == machines[1:]

    async def test_a_raise_is_taken_back_but_for_machines_that_have_a_node(self, cloud):
        await cloud.add_group(1)
        older = await cloud.ids()
        await cloud.provider.resize(cloud.id, 1, 2)

        async def joined():
            return sum(each.state is InstanceState.RUNNING for each in (await cloud.listed()).instances)

        await eventually(joined, equals=2)
        staying = await cloud.machines()
        cloud.stop_registering()
        await cloud.provider.resize(cloud.id, 2, 4)
        await cloud.settles_at(4)
        await cloud.listed()
        assert await optional.retract(cloud.provider, cloud.id, 1, 3, older) == 1
        assert await cloud.settles_at(2) == staying


class TestInMemory(Contract):
    @pytest.fixture
    async def cloud(self):
        async with InMemoryHarness().running() as harness:
            yield harness


class TestClusterApi(Contract):
    @pytest.fixture
    async def cloud(self, cluster):
        client = FaultyClient(FixedCredentials(cluster.management_plane.access()))
        async with client, ClusterApiHarness(cluster, client).running() as harness:
            yield harness


class TestExternalGrpc(Contract):
    @pytest.fixture
    async def cloud(self, grpc_server, connect):
        async with (
            connect(*grpc_server.flags) as provider,
            GrpcHarness(grpc_server, provider).running() as harness,
        ):
            yield harness


class TestAws(Contract):
    @pytest.fixture
    async def cloud(self, aws, connect):
        async with (
            connect("--cloud-provider=aws", DISCOVERY) as provider,
            AwsHarness(aws, provider).running() as harness,
        ):
            yield harness


class TestThirdPartyExample(Contract):
    @pytest.fixture
    async def cloud(self, tmp_path, monkeypatch, connect):
        """The example is installed as pip would: its module on the path, and its entry point in metadata."""
        example = Path(__file__).parents[2] / "examples" / "provider"
        declared = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"]
        lines = [f"{name} = {value}" for name, value in declared[registry.ENTRY_POINTS].items()]
        (metadata := tmp_path / "site" / "example-1.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text("Name: example")
        (metadata / "entry_points.txt").write_text("\n".join([f"[{registry.ENTRY_POINTS}]", *lines]))
        for folder in (example, metadata.parent):
            monkeypatch.syspath_prepend(folder)
        flags = "--cloud-provider=folder", f"--cloud-config={tmp_path}"
        async with connect(*flags) as provider, ExampleHarness(tmp_path, provider).running() as harness:
            yield harness
