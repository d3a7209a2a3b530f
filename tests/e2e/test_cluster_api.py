"""Kinds of groups, templates, and the states in which a group must be left alone."""

import asyncio

import pytest

from nodetide.kube.resources import NODES, Resource
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX, definition, install_definitions
from nodetide.sandbox.simulation.management import PAUSED
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.cluster_definitions import OWN_FLAVOURS, on_flavours
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster_api_only("these are about its objects")

IMPATIENT = {"cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime": "1s"}
NEVER_REGISTERS = MachineProfile(registers=False)


def pool(name):
    return {"pool": name}


async def occupy(cluster, *nodes):
    """A pod that keeps its node."""
    await cluster.create(*(manifests.pod(f"on-{node}", node_name=node, cpu="3") for node in nodes))


async def our_taints(cluster):
    taints = (taint for node in (await cluster.nodes()).values() for taint in node["spec"].get("taints", ()))
    return [taint["key"] for taint in taints if "ClusterAutoscaler" in taint["key"]]


@on_flavours(*OWN_FLAVOURS)
async def test_sets_and_pools_grow_from_zero_and_lose_only_their_idle_nodes(cluster, autoscale):
    kinds = {"set": "MachineSet", "pool": "MachinePool"}
    for name, kind in kinds.items():
        await cluster.add_group(name, kind=kind, node_labels=pool(name))
        await cluster.deploy(name, 3, cpu="3", node_selector=pool(name))
    await cluster.wait_for_unschedulable(None, 6)
    await autoscale()
    await cluster.wait_for_running(None, 6)
    assert sorted(cluster.scale_writes()) == [("pool", 3), ("set", 3)]

    for name in kinds:
        await cluster.scale(name, 1)
    for name in kinds:
        assert await cluster.wait_for_nodes(name, 1) == list((await cluster.placement(name)).values())
    assert (cluster.lost_pods(), cluster.evictions()) == ([], [])


@pytest.mark.stand_in_only("no infrastructure provider makes machines of this kind")
async def test_a_template_is_read_where_the_preferred_version_does_not_serve_its_kind(cluster, autoscale):
    racks = Resource("metal.example.com/v1", "racks", "Rack")
    chassis = Resource("metal.example.com/v1alpha1", "chassis", "Chassis")
    await install_definitions(cluster.api, [definition(racks), definition(chassis)])
    assert (await cluster.api.get("/apis/metal.example.com"))["preferredVersion"]["version"] == "v1"
    status = {"capacity": {"cpu": "64", "memory": "1Ti"}}
    big = manifests.manifest(chassis.api_version, chassis.kind, "big", status=status)
    await cluster.api.create(chassis.path("default"), big)
    arm = {"kubernetes.io/arch": "arm64"}
    await cluster.add_group("md", profile=MachineProfile(labels=arm))
    reference = cluster.capi.reference(chassis, "default", "big")
    await cluster.patch_group("md", {"spec": {"template": {"spec": {"infrastructureRef": reference}}}})
    await cluster.deploy("web", 3, cpu="30", node_selector=arm)
    await cluster.wait_for_unschedulable("web", 3)

    await autoscale(NO_SCALE_DOWN, environment={"CAPI_SCALE_ZERO_DEFAULT_ARCH": "arm64"})

    await cluster.wait_for_running("web", 3)
    assert cluster.scale_writes() == [("md", 2)]


async def test_a_malformed_annotation_takes_out_one_group_until_it_is_fixed(cluster, autoscale):
    await cluster.add_group("bound", max_size="ten", node_labels=pool("bound"))
    await cluster.add_group(
        "size", annotations={f"{CAPACITY_PREFIX}memory": "lots"}, node_labels=pool("size")
    )
    await cluster.add_group("fine", node_labels=pool("fine"))
    for name in ("bound", "size", "fine"):
        await cluster.create(manifests.pod(name, labels={"app": name}, node_selector=pool(name)))
    autoscaler = await autoscale(NO_SCALE_DOWN)

    await cluster.wait_for_running("fine", 1)
    maximum = cluster.capi.key("cluster-api-autoscaler-node-group-max-size")
    for group, fault in {"bound": f"{maximum}='ten'", "size": f"{CAPACITY_PREFIX}memory='lots'"}.items():
        assert len(autoscaler.logged(f"MachineDeployment/default/{group}", fault)) == 1
        await cluster.wait_for_status_message(f"MachineDeployment/default/{group}", fault)
        (event,) = await eventually(lambda group=group: cluster.events("NodeGroupMisconfigured", about=group))
        assert (event["type"], fault in event["message"]) == ("Warning", True)
    assert cluster.scale_writes() == [("fine", 1)]

    await cluster.patch_group("bound", {"metadata": {"annotations": {maximum: "10"}}})
    await cluster.wait_for_running("bound", 1)


async def test_a_rollout_loses_no_node_and_still_grows(cluster, autoscale):
    for name in ("slow", "stuck"):
        await cluster.add_group(name, replicas=3, node_labels=pool(name))
    old_nodes = await cluster.nodes()
    await occupy(cluster, *old_nodes)
    old_set = (await cluster.machines("slow")).popitem()[1]["metadata"]["ownerReferences"][0]["name"]
    cluster.set_profile("slow", MachineProfile(boot_seconds=UNTIL_RELEASED))
    cluster.set_profile("stuck", NEVER_REGISTERS)
    upgrade = {"spec": {"template": {"spec": {"version": "v1.35.0"}}}}
    await cluster.patch_group("slow", upgrade)
    await cluster.patch_group("stuck", {**upgrade, "metadata": {"annotations": IMPATIENT}})

    async def machines():
        return len(await cluster.machines())

    await eventually(machines, equals=8)
    # A paused set keeps its Machines, as one does while they drain.
    pause = {"metadata": {"annotations": {PAUSED: ""}}}
    await cluster.management.patch(cluster.capi.machine_sets.path("default", old_set), pause)
    cluster.release("slow")
    await cluster.wait_for_nodes("slow", 4)
    autoscaler = await autoscale()

    await autoscaler.keeps("NodeGroupHeld", 7)
    (stuck,) = (await cluster.machines("stuck")).keys() - old_nodes.keys()
    await cluster.wait_for_status_message(stuck, "got no node within 1s", "a rollout")
    await autoscaler.loops(5)
    assert (cluster.scale_writes(), cluster.evictions(), cluster.removals) == ([], [], [])
    assert (await our_taints(cluster), await cluster.marked_machines()) == ([], [])

    await cluster.deploy("web", 2, cpu="3", node_selector=pool("slow"))
    await cluster.wait_for_running("web", 2)
    assert cluster.scale_writes() == [("slow", 4)]


@on_flavours(*OWN_FLAVOURS)
async def test_a_paused_group_keeps_its_idle_node_until_the_pause_ends(cluster, autoscale):
    homes = {"by-spec": "sandbox", "by-annotation": "sandbox", "by-cluster": "second"}
    await asyncio.gather(
        *(cluster.add_group(name, replicas=2, min_size=1, cluster_name=home) for name, home in homes.items())
    )

    async def pause(paused):
        await cluster.patch_group("by-spec", {"spec": {"paused": paused}})
        await cluster.patch_group(
            "by-annotation", {"metadata": {"annotations": {PAUSED: "" if paused else None}}}
        )
        await cluster.management.patch(
            cluster.capi.clusters.path("default", "second"), {"spec": {"paused": paused}}
        )

    async def shows_the_pause():
        return "'reason': 'Paused'" in str((await cluster.group("by-cluster"))["status"])

    await pause(True)
    await eventually(shows_the_pause)
    autoscaler = await autoscale("--debugging-snapshot-enabled")
    await autoscaler.keeps("NodeGroupHeld", 6)
    await autoscaler.loops(5)
    assert all("pause" in node["kept"]["detail"].lower() for node in (await autoscaler.snapshot())["nodes"])
    assert (cluster.scale_writes(), await our_taints(cluster)) == ([], [])

    await pause(False)
    for name in homes:
        await cluster.wait_for_nodes(name, 1)


async def test_idle_nodes_go_down_to_the_minimum_once_and_no_further(cluster, autoscale):
    await cluster.add_group(
        "md", replicas=5, min_size=2, profile=MachineProfile(shutdown_seconds=UNTIL_RELEASED)
    )
    busy, *idle = await cluster.wait_for_nodes("md", 5)
    await occupy(cluster, busy)
    first = await autoscale()
    await eventually(lambda: cluster.replicas("md"), equals=2)
    await first.stop()
    writes = cluster.scale_writes()

    second = await autoscale()
    await second.keeps("CurrentlyBeingDeleted", 3)
    await second.loops(5)
    marked = await cluster.marked_machines()
    machines = await cluster.machines()
    assert marked == [name for name in idle if "deletionTimestamp" in machines[name]["metadata"]]
    (spared,) = set(idle) - set(marked)
    assert (len(marked), cluster.scale_writes(), await cluster.taints(spared)) == (3, writes, [])


@on_flavours(*OWN_FLAVOURS)
async def test_a_group_whose_machine_gets_no_node_gives_way_to_another(cluster, autoscale):
    failing = MachineProfile(failure="out of quota")
    # Only an old Cluster API takes a failure for the end.
    terminal = cluster.capi.version == "v1beta1" and cluster.manager.is_old_under_v1beta1
    patience = {} if terminal else dict.fromkeys(IMPATIENT, f"{cluster.shortest_startup_timeout + 1}s")
    await cluster.add_group("failing", node_labels=pool("a"), profile=failing, annotations=patience)
    await cluster.add_group("silent", node_labels=pool("b"), profile=NEVER_REGISTERS, annotations=IMPATIENT)
    for name in "ab":
        await cluster.add_group(f"large-{name}", cpu="8", memory="32Gi", node_labels=pool(name))
        await cluster.deploy(name, cpu="3", node_selector=pool(name))
    autoscaler = await autoscale(NO_SCALE_DOWN)

    await cluster.wait_for_running(None, 2)
    for name in ("failing", "silent"):
        await eventually(lambda name=name: cluster.scale_writes(name), equals=[(name, 1), (name, 0)])
    await autoscaler.loops()
    assert len(cluster.scale_writes()) == 6

    async def told(reason, text):
        return sum(text in event["message"] for event in await cluster.events(reason))

    await eventually(
        lambda: told("ScaleUpFailed" if terminal else "ScaleUpTimedOut", "out of quota"), equals=1
    )
    await eventually(lambda: told("ScaleUpTimedOut", "default/silent failed to register within 1s"), equals=1)

    async def backed_off():
        groups = (await cluster.status())["nodeGroups"]
        return [group["name"].split("/")[2] for group in groups if group["scaleUp"]["status"] == "Backoff"]

    await eventually(backed_off, equals=["failing", "silent"])


@pytest.mark.stand_in_only("only a Cluster API from before 1.9 takes a failure for the end")
@on_flavours(*(each for each in OWN_FLAVOURS if each.capi.version == "v1beta1"))
async def test_a_failed_machine_goes_alone_and_holds_up_no_other_group(cluster, autoscale):
    await cluster.add_group("a", replicas=2)
    await cluster.add_group("b", node_labels=pool("b"))
    healthy = await cluster.nodes("a")
    await occupy(cluster, *healthy)
    cluster.set_profile("a", MachineProfile(failure="the disk is broken"))
    await cluster.resize("a", 3)
    await cluster.deploy("web", node_selector=pool("b"))
    await cluster.wait_for_unschedulable("web", 1)

    async def has_failed():
        return "the disk is broken" in str(await cluster.machines("a"))

    await eventually(has_failed)
    await autoscale()

    await cluster.wait_for_running("web", 1)
    assert await cluster.wait_for_nodes("a", 2) == list(healthy)
    assert cluster.scale_writes() == [("b", 1), ("a", 2)]
    assert [removal.had_node for removal in cluster.removals] == [False]


async def test_a_node_that_went_before_the_start_is_not_awaited_and_others_marks_are_reported_once(
    cluster, autoscale
):
    await cluster.add_group("md", replicas=3)
    vanished, *marked = await cluster.nodes()
    await occupy(cluster, *marked)
    for name in marked:
        await cluster.annotate_machine(name, {cluster.capi.key("delete-machine"): "yes"})
    await cluster.api.delete(NODES.path(name=vanished))
    await cluster.deploy("web", cpu="3")
    autoscaler = await autoscale()

    await cluster.wait_for_running("web", 1)
    await autoscaler.loops()
    assert cluster.scale_writes() == [("md", 4)]
    assert len(autoscaler.logged("scale-down is held", *marked, "remove the annotation")) == 1


@pytest.mark.flags("clusterapi-shrink-machineless-pools")
async def test_a_pool_without_machines_shrinks_only_when_asked_to(cluster, autoscale):
    await cluster.add_group("pool", kind="MachinePool", pool_machines=False, replicas=3, min_size=2)
    await occupy(cluster, *list(await cluster.nodes())[:2])
    careful = await autoscale("--debugging-snapshot-enabled")
    await careful.keeps("NodeGroupHeld", 3)
    await careful.loops(5)
    assert "cannot be chosen" in (await careful.snapshot())["nodes"][0]["kept"]["detail"]
    assert (cluster.scale_writes(), cluster.evictions(), await our_taints(cluster)) == ([], [], [])
    await careful.stop()

    await autoscale("--clusterapi-shrink-machineless-pools")
    await cluster.wait_for_nodes("pool", 2)
    await eventually(lambda: our_taints(cluster), equals=[])
    assert set(cluster.scale_writes()) == {("pool", 2)}
