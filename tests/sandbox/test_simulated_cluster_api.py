import pytest

from nodetide.kube.resources import CSI_NODES
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX, ClusterApi, install_definitions
from nodetide.sandbox.node_groups import node_group
from nodetide.sandbox.simulation.management import PAUSED, REVISION
from nodetide.sandbox.simulation.objects import dig, has_condition
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, Late, MachineProfile
from nodetide.sandbox.simulation.simulator import Simulator
from tests.support.cluster_definitions import FLAVOURS, Flavour, on_flavours
from tests.support.stand_in import StandIn
from tests.support.waiting import consistently, eventually

HOOK = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test"
GPU = "example.com/gpu"


async def mark(cluster, machine):
    await cluster.annotate_machine(machine, {cluster.capi.key("delete-machine"): "yes"})


async def machine_statuses(cluster, group):
    return [machine.get("status", {}) for machine in (await cluster.machines(group)).values()]


@on_flavours(Flavour(ClusterApi(group="machines.example.com")), *FLAVOURS)
async def test_every_kind_of_group_grows_and_loses_the_marked_machine(cluster):
    for kind in ("MachineDeployment", "MachineSet", "MachinePool"):
        group = kind.lower()
        order = None if kind == "MachinePool" else "Oldest"
        await cluster.add_group(group, kind=kind, deletion_order=order)
        await cluster.management.patch(cluster.group_path(group, "scale"), {"spec": {"replicas": 3}})
        *kept, last = await cluster.wait_for_nodes(group, 3)

        async def is_linked(group=group, last=last):
            """A pool's Machine is tied to its Node a little after the pool has counted it."""
            machine, node = (await cluster.machines(group))[last], (await cluster.nodes())[last]
            assert machine["spec"].get("providerID") == node["spec"]["providerID"]
            return node["metadata"]["annotations"].get(cluster.capi.key("machine")) == last

        await eventually(is_linked)
        assert await cluster.taints(last) == []

        await mark(cluster, last)
        await cluster.resize(group, 2)
        assert await cluster.wait_for_nodes(group, 2) == kept
        assert cluster.scale_writes(group) == [(group, 3)]

    await cluster.add_group("broken", replicas=1, profile=MachineProfile(failure="no quota"))

    async def has_failed():
        ((name, machine),) = (await eventually(lambda: cluster.machines("broken"))).items()
        failure = dig(machine, "status", "deprecated", "v1beta1") or machine.get("status", {})
        assert failure.get("failureReason") == "CreateError"
        assert failure["failureMessage"].endswith(f'Kind=SandboxMachine with name "{name}": no quota')
        return machine["status"]["phase"]

    # The stand-in's v1beta1 is that of releases which serve nothing newer.
    is_terminal = cluster.capi.version == "v1beta1" and isinstance(cluster.manager, StandIn)
    await eventually(has_failed, equals="Failed" if is_terminal else "Provisioned")
    assert await cluster.nodes("broken") == {}


async def test_nodes_follow_the_declaration_by_default(cluster):
    await cluster.add_group(
        "big",
        replicas=1,
        cpu="8",
        architecture="arm64",
        node_labels={"pool": "big"},
        node_taints=["dedicated=big:NoSchedule"],
        machine_labels={"node-role.kubernetes.io/worker": "", "unmanaged": "x"},
        annotations={f"{CAPACITY_PREFIX}memory": "2Gi", f"{CAPACITY_PREFIX}csi-driver": "disk.example.com=3"},
    )
    ((name, node),) = (await cluster.nodes("big")).items()
    assert node["status"]["allocatable"].items() >= {"cpu": "8", "memory": "2Gi"}.items()
    labels = node["metadata"]["labels"]
    assert (labels["pool"], labels["kubernetes.io/arch"]) == ("big", "arm64")
    assert "node-role.kubernetes.io/worker" in labels
    assert "unmanaged" not in labels
    assert await cluster.taints(name) == ["dedicated"]
    (driver,) = (await cluster.api.get(CSI_NODES.path(name=name)))["spec"]["drivers"]
    assert (driver["name"], driver["allocatable"]) == ("disk.example.com", {"count": 3})


async def test_a_profile_overrules_the_declaration_and_may_deliver_late(cluster):
    late = Late(
        resources={GPU: "1"},
        labels={"driver": "loaded"},
        startup_taints=["starting:NoSchedule"],
        csi_drivers={"disk.example.com": 2},
        devices={"gpu.example.com": 2},
        unready=True,
    )
    profile = MachineProfile(allocatable={"cpu": "3500m"}, labels={}, late=late)
    await cluster.add_group("gpu", replicas=1, resources={GPU: "1"}, node_labels={"a": "b"}, profile=profile)
    (name,) = await cluster.wait_for_nodes("gpu", 1)
    node = (await cluster.nodes())[name]
    assert (node["status"]["capacity"]["cpu"], node["status"]["allocatable"]["cpu"]) == ("4", "3500m")
    assert GPU not in node["status"]["allocatable"]
    assert not {"a", "driver"} & node["metadata"]["labels"].keys()
    assert has_condition(node, "Ready", "False")
    assert await cluster.taints(name) == ["starting"]

    cluster.release_late("gpu")
    await eventually(lambda: cluster.taints(name), equals=[])
    node = (await cluster.nodes())[name]
    assert (node["status"]["allocatable"][GPU], node["metadata"]["labels"]["driver"]) == ("1", "loaded")
    assert has_condition(node, "Ready")
    assert await cluster.api.get(CSI_NODES.path(name=name))
    (published,) = (await cluster.api.get("/apis/resource.k8s.io/v1/resourceslices"))["items"]
    assert len(published["spec"]["devices"]) == 2


async def test_held_machines_boot_as_they_are_released(cluster):
    async def phases():
        return sorted(status.get("phase", "") for status in await machine_statuses(cluster, "slow"))

    await cluster.add_group("slow", replicas=3, profile=MachineProfile(boot_seconds=UNTIL_RELEASED))
    await eventually(phases, equals=["Provisioned"] * 3)
    assert await cluster.nodes() == {}
    cluster.release("slow", 1)
    await eventually(phases, equals=["Provisioned", "Provisioned", "Running"])
    cluster.release("slow")
    assert len(await cluster.wait_for_nodes("slow", 3)) == 3


async def test_machines_take_their_time_to_boot_and_to_stop(cluster):
    await cluster.add_group(
        "timed", replicas=1, profile=MachineProfile(boot_seconds=0.2, shutdown_seconds=0.2)
    )
    (name,) = await cluster.wait_for_nodes("timed", 1)
    await cluster.resize("timed", 0)
    await cluster.wait_for_nodes("timed", 0)
    assert [removal.name for removal in cluster.removals] == [name]


async def test_a_deleting_machine_absorbs_a_decrement_meant_for_another(cluster):
    await cluster.add_group("a", replicas=3)
    deleting, marked, other = await cluster.nodes("a")
    await cluster.annotate_machine(deleting, {HOOK: ""})
    await cluster.management.delete(cluster.capi.machines.path("default", deleting))
    await mark(cluster, marked)
    await cluster.resize("a", 2)

    async def set_sizes():
        sets = await cluster.management.get(cluster.capi.machine_sets.path())
        return [(item["spec"]["replicas"], item["status"]["replicas"]) for item in sets["items"]]

    await eventually(set_sizes, equals=[(2, 3)])
    await cluster.annotate_machine(deleting, {HOOK: None})
    assert await cluster.wait_for_nodes("a", 2) == [marked, other]


async def test_pods_that_die_with_their_machine_are_recorded(cluster):
    await cluster.add_group("a", replicas=1)
    await cluster.create(manifests.daemon_set("agent"), manifests.pod("victim", labels={"app": "victim"}))
    await cluster.wait_for_running(None, 2)
    await cluster.resize("a", 0)
    await eventually(cluster.pods, equals={})
    await eventually(cluster.lost_pods, equals=["default/victim"])


async def test_a_pool_without_machines_lists_its_instances(cluster):
    await cluster.add_group("bare", kind="MachinePool", pool_machines=False, replicas=3)
    await cluster.resize("bare", 2)
    await cluster.wait_for_nodes("bare", 2)
    provider_ids = [node["spec"]["providerID"] for node in (await cluster.nodes()).values()]
    assert (await cluster.group("bare"))["spec"]["providerIDList"] == provider_ids
    assert await cluster.machines() == {}


async def test_a_changed_template_rolls_out_one_machine_at_a_time(cluster):
    async def sizes_by_revision():
        sets = (await cluster.management.get(cluster.capi.machine_sets.path()))["items"]
        return {item["metadata"]["annotations"][REVISION]: dig(item, "status", "replicas") for item in sets}

    await cluster.add_group("a", replicas=2)
    old = list(await cluster.nodes())
    cluster.set_profile("a", MachineProfile(boot_seconds=UNTIL_RELEASED))
    await cluster.patch_group("a", {"spec": {"template": {"spec": {"version": "v1.34.4"}}}})
    await eventually(sizes_by_revision, equals={"1": 2, "2": 1})
    await eventually(lambda: cluster.taints(old[0]), equals=["node.cluster.x-k8s.io/outdated-revision"])
    cluster.release("a")
    await eventually(sizes_by_revision, equals={"1": 0, "2": 2})
    assert not set(old) & set(await cluster.wait_for_nodes("a", 2))


@pytest.mark.parametrize("by", ["annotation", "cluster"])
async def test_a_paused_group_stands_still_and_says_so(cluster, by):
    async def pause(paused):
        if by == "annotation":
            await cluster.patch_group("a", {"metadata": {"annotations": {PAUSED: "" if paused else None}}})
        else:
            path = cluster.capi.clusters.path("default", "sandbox")
            await cluster.management.patch(path, {"spec": {"paused": paused}})

    async def says_paused():
        return has_condition(await cluster.group("a"), "Paused")

    await cluster.add_group("a")
    await pause(True)
    await eventually(says_paused)
    await cluster.resize("a", 1)
    await consistently(cluster.machines, equals={}, seconds=0.5)
    await pause(False)
    await cluster.wait_for_nodes("a", 1)
    assert not await says_paused()


async def test_deleting_a_group_removes_its_nodes(cluster):
    await cluster.add_group("blue/a", replicas=2)
    await cluster.management.delete(cluster.group_path("blue/a"))
    await eventually(cluster.machines, equals={})
    assert await cluster.nodes() == {}


async def test_management_may_be_another_server_and_may_restart(split_cluster):
    cluster = split_cluster
    await cluster.add_group("a", replicas=1)
    await cluster.management_plane.restart_api_server()
    await cluster.resize("a", 2)
    await cluster.wait_for_nodes("a", 2)
    assert (await cluster.management.get("/api/v1/nodes"))["items"] == []


async def test_a_sparse_group_works_a_broken_one_is_set_aside_and_then_all_is_quiet(api, proxy):
    capi = ClusterApi()
    await install_definitions(api, capi.definitions())
    bounds = {capi.key(f"cluster-api-autoscaler-node-group-{end}-size"): "2" for end in ("min", "max")}
    spec = {"clusterName": "c", "template": {"spec": {"clusterName": "c"}}}
    sparse = manifests.manifest(
        capi.machine_deployments.api_version,
        "MachineDeployment",
        "sparse",
        "default",
        None,
        bounds,
        spec=spec,
    )
    broken = node_group(capi, "broken", replicas=1)
    del broken[-1]["spec"]["template"]

    async def ready():
        group = await api.get(capi.machine_deployments.path("default", "sparse"))
        return dig(group, "status", "readyReplicas")

    async def is_quiet():
        await consistently(lambda: len(proxy.requests), equals=len(proxy.requests))
        return True

    async with proxy.connect() as watched, Simulator(watched, capi) as simulator:
        await manifests.create(api, *broken, sparse)
        await eventually(ready, equals=2)
        await eventually(lambda: list(simulator.faults), equals=["default/broken"])
        await eventually(is_quiet)
