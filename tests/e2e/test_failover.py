"""Leaders that stop, die or lose the Lease, and what their successors make of it."""

import json
import signal
import time

import pytest

from nodetide.kube import resources as kinds
from nodetide.sandbox import manifests
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.proxy import FaultProxy
from tests.support.removals import (
    HARD_TAINT,
    NEVER_DUE,
    SLOW_TO_STOP,
    SOFT_TAINT,
    add_nodes,
    add_pod,
    add_refuge,
    gone,
    graces,
    is_cordoned,
    set_taints,
    writes,
)
from tests.support.waiting import eventually

NO_ELECTION = "--leader-elect=false"
STATUS = kinds.CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status")


async def saved_state(cluster):
    data = (await cluster.api.get(STATUS))["data"]
    assert "nodetide-state" in data
    return json.loads(data["nodetide-state"])


async def hold_lease(cluster):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
    await cluster.create(
        manifests.manifest("coordination.k8s.io/v1", "Lease", "cluster-autoscaler", "kube-system", spec=spec)
    )


@pytest.mark.flags("leader-elect")
@pytest.mark.cluster_api_only("it edits its objects")
async def test_after_a_death_in_mid_drain_the_node_is_restored_and_never_counts_as_arriving(
    cluster, autoscale
):
    (drained,) = await add_nodes(cluster, "md")
    (leaving,) = await add_nodes(cluster, "old", cpu="1", max_size=1)
    await add_pod(cluster, "first", drained, cpu="900m")
    await add_pod(cluster, "second", drained, cpu="900m")
    hook = {"pre-terminate.delete.hook.machine.cluster.x-k8s.io/wait": ""}
    await cluster.annotate_machine(leaving, hook)
    for node in (drained, leaving):
        await set_taints(cluster, node, f"{HARD_TAINT}=1", f"{SOFT_TAINT}=1:PreferNoSchedule")
    await cluster.resize("old", 0)
    await cluster.deploy("large", 2, cpu="3")
    await cluster.wait_for_unschedulable("large", 2)
    await hold_lease(cluster)

    # Under the usual threshold the node could turn unneeded again, and get a new soft taint.
    autoscaler = await autoscale(NO_ELECTION, NEVER_DUE, "--scale-down-utilization-threshold=0.3")

    await cluster.wait_for_running("large", 2)
    await eventually(lambda: cluster.taints(drained), equals=[])
    await autoscaler.loops()
    assert cluster.scale_writes() == [("md", 3)]
    assert HARD_TAINT in await cluster.taints(leaving)
    assert writes(cluster, "leases") == []


@pytest.mark.flags("leader-elect-lease-duration", "leader-elect-renew-deadline")
@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_a_leader_cut_off_stops_and_its_successor_lowers_the_count_once(cluster, launch, autoscale):
    kept, doomed = await add_nodes(cluster, "md", 2)
    await add_pod(cluster, "precious", kept, {})
    timings = ["--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5500ms"]
    async with FaultProxy(cluster.plane) as proxy:
        lowering = proxy.on("PATCH", "/scale").hold()
        leader = await launch(
            f"--kubeconfig={proxy.kubeconfig}", *timings, "--leader-elect-retry-period=300ms"
        )
        await lowering.reached()
        proxy.on("PUT", "/leases/", times=None).answer(503)
        assert writes(cluster, "leases")[-1].body["spec"]["leaseDurationSeconds"] == 6
        successor = await autoscale("--leader-elect-retry-period=300ms")

        assert await leader.exited() == 1
        assert leader.logged("stopping: the Lease cluster-autoscaler was lost")
        await eventually(lambda: gone(cluster), equals=[doomed])
        lowering.release()
        await eventually(lambda: any(entry.status == 409 for entry in _scale_requests(cluster)))

    await successor.loops()
    assert (cluster.scale_writes(), await cluster.replicas("md")) == ([("md", 1)], 1)
    renewals = [
        entry.time for entry in writes(cluster, "leases") if entry.body["spec"]["leaseDurationSeconds"] == 6
    ]
    takeover = writes(cluster, "leases")[len(renewals)].time
    assert (takeover - renewals[-1]).total_seconds() >= 6


def _scale_requests(cluster):
    return [entry for entry in cluster.plane.audit.entries() if entry.subresource == "scale"]


@pytest.mark.flags(
    "leader-elect-resource-name", "lease-resource-name", "leader-elect-retry-period", "namespace"
)
async def test_sigterm_undoes_a_drain_and_hands_over_without_waiting_for_the_lease(cluster, autoscale):
    (node,) = await add_nodes(cluster, "md")
    await add_refuge(cluster)
    await add_pod(cluster, "slow", node, SLOW_TO_STOP)
    await hold_lease(cluster)
    election = (
        "--namespace=default",
        "--leader-elect-lease-duration=2h",
        "--leader-elect-renew-deadline=1h",
    )
    leader = await autoscale(
        *election, "--leader-elect-resource-name=ours", "--leader-elect-retry-period=30m"
    )
    await eventually(lambda: leader.logged('"leading"'))
    standby = await autoscale(
        *election, "--lease-resource-name=ours", "--leader-elect-retry-period=100ms", NEVER_DUE
    )
    await eventually(lambda: standby.logged("standing by") and graces(cluster))
    await leader.loops(12)
    assert [(entry.namespace, entry.name) for entry in writes(cluster, "leases")] == [("default", "ours")]
    assert await standby.get("/health-check") == (200, "OK")
    assert await is_cordoned(cluster, node)

    assert await leader.stop() == 0

    assert HARD_TAINT not in await cluster.taints(node)
    assert not await is_cordoned(cluster, node)
    await standby.loops(1)
    assert not standby.logged("leftover")


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_starting_with_scale_down_disabled_takes_back_the_taint_cordon_and_mark(
    cluster, launch, autoscale
):
    (marked,), (unmarked,) = await add_nodes(cluster, "a"), await add_nodes(cluster, "b")
    async with FaultProxy(cluster.plane) as proxy:
        late = [proxy.on("PATCH", "/a/scale").hold(), proxy.on("PUT", f"/machines/{unmarked}").hold()]
        first = await launch(f"--kubeconfig={proxy.kubeconfig}", NO_ELECTION)
        for write in late:
            await write.reached()
        await first.stop(signal.SIGKILL)
        assert await cluster.marked_machines() == [marked]

        await autoscale(NO_ELECTION, NO_SCALE_DOWN)
        for node in (marked, unmarked):
            await eventually(lambda node=node: cluster.taints(node), equals=[])
            assert not await is_cordoned(cluster, node)

        cluster.plane.audit.clear()
        for write in late:
            write.release()

        def late_outcomes():
            entries = cluster.plane.audit.entries()
            return [each.status for each in entries if each.is_write and each.resource.startswith("machine")]

        await eventually(late_outcomes, equals=[409, 409])
    assert "nodetide.io/" not in str(
        [each["metadata"].get("annotations") for each in (await cluster.machines()).values()]
    )
    assert await cluster.marked_machines() == []
    assert (await cluster.replicas("a"), await cluster.replicas("b")) == (1, 1)


@pytest.mark.cluster_api_only("it edits its objects")
async def test_timers_backoff_templates_and_arriving_nodes_survive_a_restart(cluster, autoscale):
    (idle,) = await add_nodes(cluster, "idle")
    cluster.set_profile("learned", MachineProfile(labels={"group": "learned", "undeclared": "yes"}))
    await add_nodes(cluster, "learned")
    profiles = {
        "failing": MachineProfile(failure="no stock"),
        "slow": MachineProfile(boot_seconds=UNTIL_RELEASED),
    }
    for group, profile in profiles.items():
        await cluster.add_group(group, profile=profile, node_labels={"group": group})
        await cluster.deploy(group, 1, node_selector={"group": group})
    impatient = {cluster.capi.key("autoscaling-options-maxnodeprovisiontime"): "2s"}
    await cluster.patch_group("failing", {"metadata": {"annotations": impatient}})
    first = await autoscale(NO_ELECTION, NEVER_DUE)
    await first.keeps("NotUnneededLongEnough", 2)
    await cluster.resize("learned", 0)
    await cluster.wait_for_nodes("learned", 0)
    await eventually(lambda: cluster.scale_writes("failing"), equals=[("failing", 1), ("failing", 0)])

    async def remembered():
        memory = (await saved_state(cluster))["memory"]
        assert (len(memory.get("backoff", ())), len(memory.get("unneededSince", ()))) == (1, 1)
        return memory["unneededSince"]

    timers = await eventually(remembered)
    await first.stop(signal.SIGKILL)
    died_at = time.time()
    await cluster.deploy("picky", 1, node_selector={"undeclared": "yes"})

    second = await autoscale(NO_ELECTION, NEVER_DUE)

    await cluster.wait_for_running("picky", 1)
    await second.loops()
    assert sorted(cluster.scale_writes()) == [("failing", 0), ("failing", 1), ("learned", 1), ("slow", 1)]

    async def saved_again():
        state = await saved_state(cluster)
        return state["savedAt"] > died_at and state["memory"]["unneededSince"]

    uid = (await cluster.nodes())[idle]["metadata"]["uid"]
    assert (await eventually(saved_again))[uid] == timers[uid]


@pytest.mark.flags("node-deletion-candidate-ttl")
async def test_unreadable_state_is_set_aside_and_young_soft_taints_stand_in_for_its_timers(
    cluster, autoscale
):
    young, old = await add_nodes(cluster, "md", 2)
    for node, hours in ((young, 2), (old, 4)):
        await set_taints(cluster, node, f"{SOFT_TAINT}={int(time.time()) - hours * 3600}:PreferNoSchedule")
    unreadable = '{"version": 99}'
    await cluster.create(
        manifests.manifest(
            "v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", data={"nodetide-state": unreadable}
        )
    )

    autoscaler = await autoscale(NEVER_DUE, "--node-deletion-candidate-ttl=3h")

    await eventually(lambda: gone(cluster), equals=[young])
    await autoscaler.keeps("NotUnneededLongEnough")
    assert autoscaler.logged("the saved state cannot be read", "version 99")

    async def set_aside():
        return (await saved_state(cluster)).get("setAside")

    await eventually(set_aside, equals=unreadable)


async def test_a_saved_backoff_without_end_is_dropped_with_a_warning(cluster, autoscale):
    await cluster.add_group("md")
    await cluster.deploy("web", 1)
    backoff = {"MachineDeployment/default/md": [time.time(), 1e308, "timeout", "no node came"]}
    state = json.dumps({"version": 1, "savedAt": time.time(), "memory": {"backoff": backoff}})
    await cluster.create(
        manifests.manifest(
            "v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", data={"nodetide-state": state}
        )
    )

    autoscaler = await autoscale()

    await cluster.wait_for_running("web", 1)
    assert autoscaler.logged("warning", "impossible value", "backoff of MachineDeployment/default/md")
