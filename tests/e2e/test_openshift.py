"""The whole autoscaler on OpenShift's Machine API, with the real scheduler."""

import pytest

from tests.support.commands import nodetide
from tests.support.machine_api import SIZE, Controllers, machine_set
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster_api_only("OpenShift is a provider of its own")

OPENSHIFT = "--cloud-provider=openshift"


@pytest.fixture
async def openshift(cluster):
    async with Controllers(cluster.api).running() as running:
        yield running


async def test_a_set_grows_from_zero_loses_only_its_idle_nodes_and_can_be_planned_offline(
    cluster, openshift, autoscale, tmp_path
):
    await openshift.add(machine_set(metadata={"labels": {"team": "ml"}}))
    await cluster.deploy("web", 3, cpu="3", node_selector={"team": "ml"})
    await cluster.wait_for_unschedulable("web", 3)
    checked = await nodetide("doctor", "-ojson", OPENSHIFT, kubeconfig=cluster.kubeconfig)
    assert (checked.document["faults"], len(checked.document["groups"])) == (0, 1), checked.out
    await nodetide("snapshot", tmp_path / "now.json", OPENSHIFT, kubeconfig=cluster.kubeconfig)
    planned = await nodetide("plan", "-ojson", "-f", tmp_path / "now.json", OPENSHIFT)
    assert [each["target"] for each in planned.document["resizes"]] == [3]

    await autoscale(OPENSHIFT)
    await cluster.wait_for_running("web", 3)
    await cluster.scale("web", 1)
    await eventually(lambda: len(openshift.deleted), equals=2)
    (busy,) = (await cluster.placement("web")).values()
    assert (busy in openshift.deleted, cluster.evictions()) == (False, [])


async def test_failed_machines_are_removed_and_their_pods_move_on(cluster, openshift, autoscale):
    openshift.failing.add("snug")
    await openshift.add(machine_set("snug"))
    await openshift.add(machine_set("roomy", stated=SIZE | {"memoryMb": "65536"}))
    await cluster.deploy("web", 2, cpu="3", memory="12Gi")
    await cluster.wait_for_unschedulable("web", 2)
    await autoscale(OPENSHIFT)
    await cluster.wait_for_running("web", 2)
    await eventually(lambda: openshift.machines("snug"), equals=[])
    assert (len(openshift.deleted), len(await openshift.machines("roomy"))) == (2, 2)
