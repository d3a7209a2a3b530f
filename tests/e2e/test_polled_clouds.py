"""The whole autoscaler on the clouds that are polled, with the real scheduler."""

import asyncio
import json
import signal
from contextlib import suppress

import pytest

from nodetide.kube.errors import ApiError
from nodetide.kube.resources import CONFIG_MAPS, NODES
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.report.status import WRITES_KEY
from nodetide.sandbox import manifests
from tests.support.aws_server import DISCOVERY
from tests.support.commands import nodetide
from tests.support.grpc_server import ServedGroup, template_node
from tests.support.waiting import eventually


class Grpc:
    def __init__(self, server):
        server.groups["workers"] = ServedGroup(template=wire.TemplateReply(node=template_node()))
        self.server, self.flags = server, server.flags

    def machines(self):
        return list(self.server.groups["workers"].machines)


class Aws:
    flags = "--cloud-provider=aws", DISCOVERY

    def __init__(self, server):
        server.add_group("workers")
        self.server = server

    def machines(self):
        return self.server.machines("workers")


@pytest.fixture(params=["externalgrpc", "aws"])
async def cloud(request, cluster, grpc_server, aws):
    """Each machine gets a Node, which goes with it."""
    chosen = Aws(aws) if request.param == "aws" else Grpc(grpc_server)

    async def join_and_leave():
        while True:
            wanted = {each.rpartition("/")[2]: each for each in await asyncio.to_thread(chosen.machines)}
            present = await cluster.nodes()
            with suppress(ApiError):
                await cluster.create(
                    *(manifests.node(name, provider_id=wanted[name]) for name in wanted.keys() - present)
                )
                for name in present.keys() - wanted:
                    await cluster.api.delete(NODES.path(name=name))
            await asyncio.sleep(0.2)

    task = asyncio.create_task(join_and_leave())
    yield chosen
    task.cancel()
    await asyncio.wait([task])


async def test_a_group_grows_from_zero_loses_only_its_idle_nodes_and_can_be_planned_offline(
    cluster, cloud, autoscale, tmp_path
):
    await cluster.deploy("web", 3, cpu="3")
    await cluster.wait_for_unschedulable("web", 3)
    checked = await nodetide("doctor", "-ojson", *cloud.flags, kubeconfig=cluster.kubeconfig)
    assert (checked.document["faults"], checked.document["groups"]) == (0, ["workers"]), checked.out
    saved = await nodetide("snapshot", tmp_path / "now.json", *cloud.flags, kubeconfig=cluster.kubeconfig)
    assert saved.status == 0, saved.err
    planned = await nodetide("plan", "-ojson", "-f", tmp_path / "now.json", cloud.flags[0])
    assert [(each["group"], each["target"]) for each in planned.document["resizes"]] == [("workers", 3)]
    assert f"add {cloud.flags[0]}" in (await nodetide("plan", "-f", tmp_path / "now.json")).err

    await autoscale(*cloud.flags)
    await cluster.wait_for_running("web", 3)
    assert len(cloud.machines()) == 3
    await cluster.scale("web", 1)
    await eventually(lambda: len(cloud.machines()), equals=1)
    (busy,) = (await cluster.placement("web")).values()
    assert (cloud.machines()[0].endswith(busy), cluster.evictions()) == (True, [])


@pytest.mark.parametrize("cloud", ["externalgrpc"], indirect=True)
async def test_a_group_that_scales_as_a_whole_comes_and_goes_in_one_call_each(cluster, cloud, autoscale):
    group = cloud.server.groups["workers"]
    group.max_size, group.options = 3, wire.Options(zero_or_max=True)
    await cluster.deploy("train", cpu="3")
    autoscaler = await autoscale(*cloud.flags, "--max-scale-down-parallelism=1")
    await cluster.wait_for_running("train", 1)
    await autoscaler.keeps("NodeGroupHeld", 2)
    machines = cloud.machines()
    await cluster.undeploy("train")
    await eventually(cloud.machines, equals=[])
    raised, (_, deleted) = cloud.server.writes
    assert (raised, sorted(deleted)) == (("workers", 3), machines)


@pytest.mark.parametrize("cloud", ["externalgrpc"], indirect=True)
async def test_a_server_may_go_by_any_annotation_of_a_node(cluster, cloud, autoscale):
    cloud.server.groups["workers"].min_size = 1
    cloud.server.grow("workers", 1)
    cloud.server.instance_id = str.upper
    (name,) = await eventually(cluster.nodes)
    await cluster.api.patch(NODES.path(name=name), {"metadata": {"annotations": {"rack": "r7"}}})
    await autoscale(*cloud.flags)
    assert (await eventually(lambda: cloud.server.asked_about))[0].annotations["rack"] == "r7"


@pytest.mark.parametrize("cloud", ["externalgrpc"], indirect=True)
async def test_a_new_leader_does_not_repeat_a_raise_that_has_yet_to_apply(cluster, cloud, autoscale):
    flags, apply = (*cloud.flags, "--leader-elect=false"), cloud.server.apply_late("NodeGroupIncreaseSize")
    await cluster.deploy("web", 2, cpu="3")
    await cluster.wait_for_unschedulable("web", 2)
    first = await autoscale(*flags)
    await eventually(lambda: cloud.server.calls["NodeGroupIncreaseSize"])
    await first.stop(signal.SIGKILL)
    status = await cluster.api.get(CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status"))
    assert [each["target"] for each in json.loads(status["data"][WRITES_KEY])["writes"]] == [2]

    second = await autoscale(*flags)
    await second.loops(10)
    apply()
    await cluster.wait_for_running("web", 2)
    assert cloud.server.writes == [("workers", 2)]
