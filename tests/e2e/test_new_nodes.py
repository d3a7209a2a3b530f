"""Nodes that are not, or not yet, what their group declared."""

import pytest

from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX
from nodetide.sandbox.manifests import CSI_DRIVER, ZONE_LABEL
from nodetide.sandbox.simulation.profiles import Late, MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.waiting import eventually

GPU = {"nvidia.com/gpu": "1"}
DRIVERS_ZONE = f"topology.{CSI_DRIVER}/zone"


@pytest.mark.cluster_api_only("it edits its objects")
async def test_a_taint_that_leaves_the_definition_is_forgotten_without_a_restart(cluster, autoscale):
    await cluster.add_group("md", replicas=1, node_taints=["team=db:NoSchedule"])
    await autoscale()
    await cluster.wait_for_nodes("md", 0)
    await cluster.create(manifests.pod("web"))
    (event,) = await eventually(lambda: cluster.events("NotTriggerScaleUp", about="web"))
    assert "untolerated taint" in event["message"]

    await cluster.patch_group("md", {"metadata": {"annotations": {f"{CAPACITY_PREFIX}taints": None}}})
    await cluster.wait_for_running(None, 1)
    assert cluster.scale_writes() == [("md", 0), ("md", 1)]


async def test_one_node_that_is_too_small_is_remembered_past_zero_and_a_restart(cluster, autoscale):
    await cluster.add_group("small", profile=MachineProfile(allocatable={"cpu": "3500m"}))
    await cluster.add_group("large", cpu="8", memory="32Gi")
    await cluster.deploy("web", cpu="3800m")
    first = await autoscale()
    await cluster.wait_for_running("web", 1)
    await cluster.wait_for_nodes("small", 0)
    await cluster.wait_for_status_message("default/small", "cpu is 3.5, not 4")
    await first.stop()

    await cluster.scale("web", 3)
    await autoscale()
    await cluster.wait_for_running("web", 3)
    assert cluster.scale_writes("small") == [("small", 1), ("small", 0)]
    assert cluster.scale_writes("large") == [("large", 1), ("large", 2)]


async def test_a_volume_tied_to_a_drivers_own_label_needs_a_node_or_annotation_to_show_it(cluster, autoscale):
    def labelled(zone):
        return {ZONE_LABEL: zone, DRIVERS_ZONE: zone}

    for zone, replicas in {"unknown": 0, "seen": 1}.items():
        profile = MachineProfile(labels=labelled(zone))
        await cluster.add_group(zone, replicas=replicas, node_labels={ZONE_LABEL: zone}, profile=profile)
    await cluster.add_group("stated", node_labels=labelled("stated"))
    await cluster.wait_for_nodes("seen", 1)
    await autoscale()
    await cluster.wait_for_nodes("seen", 0)

    for zone in ("unknown", "seen", "stated"):
        term = {"matchExpressions": [{"key": DRIVERS_ZONE, "operator": "In", "values": [zone]}]}
        await cluster.create(
            *manifests.bound_claim(zone, nodeAffinity={"required": {"nodeSelectorTerms": [term]}}),
            manifests.pod(zone, claims=[zone]),
        )
    assert sorted(await cluster.wait_for_running(None, 2)) == ["seen", "stated"]
    assert sorted(cluster.scale_writes()) == [("seen", 0), ("seen", 1), ("stated", 1)]


@pytest.mark.cluster_api_only("no cloud can declare drivers")
async def test_pods_wait_for_a_new_node_to_shed_a_taint_or_gain_a_gpu_label_or_driver(cluster, autoscale):
    with_gpu = {"resources": GPU}
    driver = {f"{CAPACITY_PREFIX}csi-driver": f"{CSI_DRIVER}=3"}
    cases = {
        "taint": (Late(startup_taints=["agent-not-ready:NoSchedule"]), {}, {}),
        "gpu": (Late(resources=GPU), with_gpu, with_gpu),
        "label": (Late(labels={"pool": "label"}), {}, {}),
    }
    for name, (late, declared, asked) in cases.items():
        await cluster.add_group(
            name, node_labels={"pool": name}, profile=MachineProfile(late=late), **declared
        )
        await cluster.deploy(name, node_selector={"pool": name}, **asked)
    late_driver = MachineProfile(
        late=Late(csi_drivers={CSI_DRIVER: 3}, startup_taints=["no-driver:NoSchedule"])
    )
    await cluster.add_group("driver", node_labels={"pool": "driver"}, annotations=driver, profile=late_driver)
    await cluster.create(
        manifests.storage_class("disk"),
        manifests.stateful_set("db", 3, storage_class="disk", node_selector={"pool": "driver"}),
    )
    groups = sorted([*cases, "driver"])
    autoscaler = await autoscale()

    for name in groups:
        await cluster.wait_for_nodes(name, 1)
    await autoscaler.loops(5)
    assert await autoscaler.metric("nodes_count", state="notStarted") == 4
    assert await cluster.placement() == {}

    for name in groups:
        cluster.release_late(name)
    await cluster.wait_for_running(None, 6)
    await eventually(lambda: autoscaler.metric("nodes_count", state="ready"), equals=4)
    assert sorted(cluster.scale_writes()) == [(name, 1) for name in groups]


@pytest.mark.cluster_api_only("it edits its objects")
async def test_a_gpu_that_never_comes_costs_one_node_and_another_group_steps_in(cluster, autoscale):
    startup_time = {cluster.capi.key("autoscaling-options-maxnodestartuptime"): "2s"}
    never = MachineProfile(late=Late(resources=GPU))
    await cluster.add_group("broken", resources=GPU, annotations=startup_time, profile=never)
    await cluster.add_group("large", cpu="8", memory="32Gi", resources=GPU)
    await cluster.deploy("train", resources=GPU)
    await autoscale(NO_SCALE_DOWN)

    await cluster.wait_for_running("train", 1)
    await cluster.wait_for_status_message("default/broken", "nvidia.com/gpu is missing")
    assert cluster.scale_writes() == [("broken", 1), ("large", 1)]
