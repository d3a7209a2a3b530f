"""What is particular to the clouds that are polled. `make test-clouds` runs the other scenarios on them."""

import json
import signal

import pytest

from nodetide.kube.resources import CONFIG_MAPS, NODES
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.report.status import WRITES_KEY
from tests.support.clouds import CLOUDS
from tests.support.commands import nodetide
from tests.support.waiting import eventually

WORKERS = "MachineDeployment/default/workers"
on_grpc = pytest.mark.parametrize("provider", ["externalgrpc"])


@pytest.mark.parametrize("provider", CLOUDS)
async def test_a_group_grows_from_zero_loses_only_its_idle_nodes_and_can_be_planned_offline(
    cluster, autoscale, tmp_path
):
    await cluster.add_group("workers")
    await cluster.deploy("web", 3, cpu="3")
    await cluster.wait_for_unschedulable("web", 3)
    flags = cluster.flags
    checked = await nodetide("doctor", "-ojson", *flags, kubeconfig=cluster.kubeconfig)
    assert (checked.document["faults"], checked.document["groups"]) == (0, [WORKERS]), checked.out
    saved = await nodetide("snapshot", tmp_path / "now.json", *flags, kubeconfig=cluster.kubeconfig)
    assert saved.status == 0, saved.err
    planned = await nodetide("plan", "-ojson", "-f", tmp_path / "now.json", flags[0])
    assert [(each["group"], each["target"]) for each in planned.document["resizes"]] == [(WORKERS, 3)]
    assert f"add {flags[0]}" in (await nodetide("plan", "-f", tmp_path / "now.json")).err

    await autoscale()
    await cluster.wait_for_running("web", 3)
    assert cluster.scale_writes() == [("workers", 3)]
    await cluster.scale("web", 1)
    left = await cluster.wait_for_nodes("workers", 1)
    assert (list((await cluster.placement("web")).values()), cluster.evictions()) == (left, [])


@on_grpc
async def test_a_group_that_scales_as_a_whole_comes_and_goes_in_one_call_each(cluster, autoscale):
    await cluster.add_group("workers", max_size=3)
    cluster.cloud.server.groups[WORKERS].options = wire.Options(zero_or_max=True)
    await cluster.deploy("train", cpu="3")
    autoscaler = await autoscale("--max-scale-down-parallelism=1")
    await cluster.wait_for_running("train", 1)
    await autoscaler.keeps("NodeGroupHeld", 2)
    await cluster.undeploy("train")
    await cluster.wait_for_nodes("workers", 0)
    assert cluster.scale_writes() == [("workers", 3), ("workers", 0)]


@on_grpc
async def test_a_server_may_go_by_any_annotation_of_a_node(cluster, autoscale):
    await cluster.add_group("workers", replicas=1, min_size=1)
    (name,) = await cluster.nodes()
    await cluster.api.patch(NODES.path(name=name), {"metadata": {"annotations": {"rack": "r7"}}})
    await autoscale()
    assert (await eventually(lambda: cluster.cloud.server.asked_about))[0].annotations["rack"] == "r7"


@on_grpc
async def test_a_new_leader_does_not_repeat_a_raise_that_has_yet_to_apply(cluster, autoscale):
    server = cluster.cloud.server
    await cluster.add_group("workers")
    apply = server.apply_late("NodeGroupIncreaseSize")
    await cluster.deploy("web", 2, cpu="3")
    await cluster.wait_for_unschedulable("web", 2)
    first = await autoscale("--leader-elect=false")
    await eventually(lambda: server.calls["NodeGroupIncreaseSize"])
    await first.stop(signal.SIGKILL)
    status = await cluster.api.get(CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status"))
    assert [each["target"] for each in json.loads(status["data"][WRITES_KEY])["writes"]] == [2]

    second = await autoscale("--leader-elect=false")
    await second.loops(10)
    apply()
    await cluster.wait_for_running("web", 2)
    assert cluster.scale_writes() == [("workers", 2)]
