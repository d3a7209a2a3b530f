"""Volume limits, spread and affinity, with the real scheduler placing the pods."""

from collections import Counter

import pytest

from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX
from nodetide.sandbox.manifests import CSI_DRIVER, ZONE_LABEL
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, Late, MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.waiting import eventually
from tests.support.world import near, spread

THREE_VOLUMES = {f"{CAPACITY_PREFIX}csi-driver": f"{CSI_DRIVER}=3"}
EBS = "ebs.csi.aws.com"


async def deploy_with_volumes(cluster, count, provisioner=CSI_DRIVER):
    await cluster.create(
        manifests.storage_class("disk", provisioner),
        manifests.stateful_set("db", count, storage_class="disk"),
    )


@pytest.mark.cluster_api_only("no cloud can declare drivers")
async def test_twelve_volumes_at_three_a_node_take_one_write_and_four_nodes(cluster, autoscale):
    await cluster.add_group("md", annotations=THREE_VOLUMES)
    await deploy_with_volumes(cluster, 12)
    await cluster.wait_for_unschedulable("db", 12)
    autoscaler = await autoscale()

    assert list(Counter((await cluster.wait_for_running("db", 12)).values()).values()) == [3] * 4
    await autoscaler.loops()
    assert cluster.scale_writes() == [("md", 4)]


async def test_two_light_nodes_full_of_attachments_are_not_drained(cluster, autoscale):
    await cluster.add_group("md", replicas=2, profile=MachineProfile(csi_drivers={CSI_DRIVER: 3}))
    await cluster.wait_for_nodes("md", 2)
    await deploy_with_volumes(cluster, 6)
    await cluster.wait_for_running("db", 6)

    autoscaler = await autoscale()
    await autoscaler.keeps("NoPlaceToMovePods", 2)
    await autoscaler.loops(5)
    assert (cluster.scale_writes(), cluster.evictions()) == ([], [])


@pytest.mark.cluster_api_only("no cloud can declare drivers")
async def test_nodes_count_as_arriving_until_their_driver_registers(cluster, autoscale):
    late = MachineProfile(late=Late(csi_drivers={CSI_DRIVER: 3}))
    await cluster.add_group("md", annotations=THREE_VOLUMES, profile=late)
    await deploy_with_volumes(cluster, 6)
    await cluster.wait_for_unschedulable("db", 6)
    autoscaler = await autoscale(NO_SCALE_DOWN)
    await cluster.wait_for_nodes("md", 2)
    await autoscaler.loops()
    assert await autoscaler.metric("nodes_count", state="notStarted") == 2

    cluster.release_late("md")
    await eventually(lambda: autoscaler.metric("nodes_count", state="ready"), equals=2)
    assert cluster.scale_writes() == [("md", 2)]
    assert not autoscaler.logged('"warning"')


async def test_migrated_in_tree_volumes_count_against_their_drivers_limit(cluster, autoscale):
    await cluster.add_group("md", replicas=1, profile=MachineProfile(csi_drivers={EBS: 25}))
    (node,) = await cluster.wait_for_nodes("md", 1)
    cluster.set_profile("md", MachineProfile(boot_seconds=UNTIL_RELEASED))
    claims = [f"data-{index}" for index in range(5)]
    resident = manifests.pod("resident", node_name=node, claims=claims)
    resident["spec"]["volumes"] += [
        {"name": f"old-{index}", "awsElasticBlockStore": {"volumeID": f"vol-{index}"}} for index in range(20)
    ]
    await cluster.create(*(each for name in claims for each in manifests.bound_claim(name, EBS)), resident)
    autoscaler = await autoscale(NO_SCALE_DOWN)
    await deploy_with_volumes(cluster, 1, EBS)
    await eventually(cluster.scale_writes)
    await autoscaler.loops()
    assert cluster.scale_writes() == [("md", 2)]


@pytest.mark.parametrize("balance", ["false", "true"])
async def test_pods_spread_over_three_empty_zones_get_two_nodes_in_each(cluster, autoscale, balance):
    for zone in "abc":
        await cluster.add_group(zone, node_labels={ZONE_LABEL: zone})
    await cluster.deploy("web", 24, cpu="900m", spec=spread("web", ZONE_LABEL))
    await cluster.wait_for_unschedulable("web", 24)
    autoscaler = await autoscale(f"--balance-similar-node-groups={balance}")

    await cluster.wait_for_running("web", 24)
    await autoscaler.loops()
    assert sorted(cluster.scale_writes()) == [("a", 2), ("b", 2), ("c", 2)]


async def test_a_follower_of_a_pending_pod_is_served_in_the_same_decision(cluster, autoscale):
    for name, zone in {"web-a": "a", "web-b": "b", "db-b": "b"}.items():
        labels = {ZONE_LABEL: zone, "tier": name.partition("-")[0]}
        await cluster.add_group(name, node_labels=labels, profile=MachineProfile(boot_seconds=UNTIL_RELEASED))
    await cluster.deploy("follower", node_selector={"tier": "web"}, spec=near("leader", ZONE_LABEL))
    await cluster.deploy("leader", node_selector={"tier": "db"})
    await cluster.wait_for_unschedulable(None, 2)
    await autoscale("--scan-interval=1h", "--frequent-loops-enabled=false")

    await eventually(lambda: sorted(cluster.scale_writes()), equals=[("db-b", 1), ("web-b", 1)])
    for name in ("db-b", "web-b"):
        cluster.release(name)
    await cluster.wait_for_running(None, 2)
    assert len(cluster.scale_writes()) == 2
