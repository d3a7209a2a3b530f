"""Groups that Cluster API's controllers, and others, act on too."""

import asyncio
from itertools import groupby

import pytest

from nodetide.kube.client import MERGE_PATCH
from nodetide.sandbox import manifests
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.commands import nodetide
from tests.support.proxy import FaultProxy
from tests.support.removals import HARD_TAINT, KEEP_NODE, add_nodes, annotate_node, called_off
from tests.support.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.cluster_api_only("the others are its controllers")

PROVISION_TIME = "cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime"
BUSY_CPU = "3"


@pytest.fixture
async def proxy(cluster):
    async with FaultProxy(cluster.plane) as running:
        yield running


async def add_fallback(cluster):
    """It wastes more, so it is the second choice."""
    await cluster.add_group("second", cpu="8", memory="32Gi")


def made(cluster, group):
    """How many Machines the group has ever had."""
    machines = (*cluster.simulator.instances.by_name.values(), *cluster.removals)
    return sum(each.group == f"default/{group}" for each in machines)


async def backoff_of(cluster, name):
    (group,) = (each for each in (await cluster.status())["nodeGroups"] if each["name"].endswith(f"/{name}"))
    assert group["scaleUp"]["status"] == "Backoff"
    return group["scaleUp"]["backoffInfo"]


async def test_a_machine_that_a_health_check_replaces_does_not_restart_the_clock(cluster, autoscale):
    startup = cluster.shortest_startup_timeout
    allowed = {PROVISION_TIME: f"{startup * 1.5 + 4:g}s"}
    await cluster.add_group("first", profile=MachineProfile(registers=False), annotations=allowed)
    await cluster.add_health_check("first", node_startup_timeout=startup)
    await add_fallback(cluster)
    await cluster.deploy("web", cpu="3")
    await autoscale(NO_SCALE_DOWN)

    await eventually(lambda: cluster.scale_writes("second"), timeout=TIMEOUT + 2 * startup)
    await cluster.wait_for_running("web", 1)
    # The group also has no machine for a moment each time that the health check replaces one.
    await eventually(lambda: cluster.replicas("first"), equals=0)
    await eventually(lambda: cluster.machines("first"), equals={})
    assert made(cluster, "first") > 1
    assert cluster.scale_writes("second") == [("second", 1)]
    assert (await eventually(lambda: backoff_of(cluster, "first")))["errorCode"] == "timeout"


@pytest.mark.parametrize("replicas", [0, 1])
async def test_a_paused_deployment_is_not_raised_for_what_only_its_edit_would_fit(
    cluster, autoscale, replicas
):
    await cluster.add_group("md", replicas=replicas)
    await eventually(lambda: cluster.machine_sets("md"))
    await cluster.patch_group("md", {"spec": {"paused": True}})
    await cluster.change_template("md", cpu="16")
    await cluster.deploy("large", cpu="12")
    await cluster.wait_for_unschedulable("large", 1)
    autoscaler = await autoscale(NO_SCALE_DOWN)

    (event,) = await eventually(lambda: cluster.events("NotTriggerScaleUp"))
    assert "Insufficient cpu while its rollout is paused" in event["message"]
    await cluster.wait_for_status_message("md", "paused by spec.paused")
    (pod,) = await cluster.pods("large")
    explained = await nodetide("explain", "pod", pod, "-o", "json", kubeconfig=cluster.kubeconfig)
    assert "paused by spec.paused" in explained.out
    await autoscaler.loops()
    assert cluster.scale_writes() == []

    await cluster.patch_group("md", {"spec": {"paused": False}})
    await cluster.wait_for_running("large", 1)


async def test_the_place_of_a_machine_that_is_stuck_deleting_is_no_arriving_node(cluster, autoscale):
    await cluster.add_group("md", replicas=2, annotations={PROVISION_TIME: "15s"})
    busy, stuck = await cluster.machines("md")
    await cluster.create(manifests.pod("busy", node_name=busy, cpu=BUSY_CPU))
    await cluster.block_deletion(stuck)
    await cluster.resize("md", 1)
    await cluster.deploy("web", cpu="3")
    autoscaler = await autoscale(NO_SCALE_DOWN)

    await cluster.wait_for_running("web", 1)
    assert autoscaler.logged("warning", f"makes no Machine in place of default/{stuck}")
    # The place that nobody waits for any more is given back, or it would become a third node.
    await eventually(lambda: cluster.replicas("md"), equals=2)
    await cluster.unblock_deletion(stuck)
    await cluster.wait_for_nodes("md", 2)
    assert (made(cluster, "md"), cluster.lost_pods()) == (3, [])


async def test_a_group_that_preflight_checks_hold_gives_way_at_once(cluster, autoscale):
    await cluster.add_group("first")
    await add_fallback(cluster)
    await cluster.hold_new_machines("first")
    await cluster.deploy("web", cpu="3")
    autoscaler = await autoscale(NO_SCALE_DOWN)

    await cluster.wait_for_running("web", 1)
    assert autoscaler.logged("warning", "makes no Machine for MachineSet first", "upgrading")
    await eventually(lambda: cluster.scale_writes("first"), equals=[("first", 1), ("first", 0)])
    assert (made(cluster, "first"), cluster.scale_writes("second")) == (0, [("second", 1)])


async def test_a_count_that_is_put_back_is_raised_three_times_and_the_other_manager_is_named(
    cluster, autoscale
):
    await cluster.add_group("first", profile=MachineProfile(registers=False))
    await add_fallback(cluster)

    async def keep_at_zero():
        while True:
            await eventually(lambda: cluster.replicas("first"))
            await cluster.management.request(
                "PATCH",
                cluster.group_path("first"),
                params={"fieldManager": "gitops"},
                body={"spec": {"replicas": 0}},
                headers={"Content-Type": MERGE_PATCH},
            )

    gitops = asyncio.create_task(keep_at_zero())
    try:
        await cluster.deploy("web", cpu="3")
        autoscaler = await autoscale(NO_SCALE_DOWN)
        await cluster.wait_for_running("web", 1)
        await autoscaler.loops()
    finally:
        gitops.cancel()

    assert cluster.scale_writes() == [("first", 1)] * 3 + [("second", 1)]
    assert "'gitops'" in (await eventually(lambda: backoff_of(cluster, "first")))["errorMessage"]
    (event,) = await eventually(lambda: cluster.events("FailedToScaleUpGroup"))
    assert "'gitops'" in event["message"]


async def busy_and_idle(cluster):
    busy, idle = await add_nodes(cluster, "md", 2)
    await cluster.create(manifests.pod("busy", node_name=busy, cpu=BUSY_CPU))
    await annotate_node(cluster, idle, KEEP_NODE)
    return busy, idle


async def let_go(cluster, node):
    await annotate_node(cluster, node, dict.fromkeys(KEEP_NODE))


async def test_a_manager_that_stops_after_the_mark_costs_one_raise_and_no_machine(cluster, proxy, launch):
    busy, idle = await busy_and_idle(cluster)
    lowering = proxy.on("PATCH", "/scale$", when=lambda request: "dryRun" not in str(request.query))
    lowering.before(lambda _: cluster.stop_manager())
    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}")
    await let_go(cluster, idle)
    await eventually(cluster.scale_writes, equals=[("md", 1)])

    await cluster.deploy("web", cpu="3")
    await eventually(cluster.scale_writes, equals=[("md", 1), ("md", 2)])
    await eventually(lambda: autoscaler.logged("failed calling webhook"))
    await autoscaler.loops(10)
    await cluster.start_manager()

    await cluster.wait_for_running("web", 1)
    assert (await cluster.placement("web")).popitem()[1] == idle
    await autoscaler.loops()
    assert [count for count, _ in groupby(count for _, count in cluster.scale_writes())] == [1, 2]
    assert (await cluster.wait_for_nodes("md", 2), made(cluster, "md")) == (sorted([busy, idle]), 2)
    assert await cluster.marked_machines() == []


async def test_a_pod_that_fits_a_node_just_tainted_for_removal_gets_that_node(cluster, autoscale):
    _, idle = await busy_and_idle(cluster)
    # The removal waits for this, so the pod comes in time on the slowest machine.
    await annotate_node(cluster, idle, {"delay-deletion.cluster-autoscaler.kubernetes.io/test": ""})
    await autoscale()
    await let_go(cluster, idle)

    async def tainted():
        return HARD_TAINT in await cluster.taints(idle)

    await eventually(tainted)
    await cluster.deploy("web", cpu="3")

    await cluster.wait_for_running("web", 1)
    assert "waiting pod default/web" in await called_off(cluster, idle)
    assert (list((await cluster.placement("web")).values()), cluster.scale_writes()) == ([idle], [])


async def test_a_removal_that_finds_the_manager_down_leaves_the_node_to_a_pod(cluster, proxy, launch):
    _, idle = await busy_and_idle(cluster)
    mark = proxy.on(
        "PUT", f"/machines/{idle}$", when=lambda request: "dryRun" not in str(request.query)
    ).hold()
    await launch(f"--kubeconfig={proxy.kubeconfig}")
    await let_go(cluster, idle)
    await mark.reached()
    await cluster.stop_manager()
    await cluster.deploy("web", cpu="3")
    await cluster.wait_for_unschedulable("web", 1)
    mark.release()

    await eventually(lambda: cluster.placement("web"), equals=dict.fromkeys(await cluster.pods("web"), idle))
    await cluster.start_manager()
    assert (cluster.scale_writes(), await cluster.marked_machines()) == ([], [])
