"""What other controllers and people do to a group. The conformance run holds the real manager to the same."""

import pytest

from nodetide.kube.errors import ApiError
from nodetide.kube.resources import NODES, PODS
from nodetide.sandbox import manifests
from nodetide.sandbox.simulation.conditions import find_condition
from nodetide.sandbox.simulation.health_checks import REMEDIATE
from nodetide.sandbox.simulation.instances import UNINITIALIZED_TAINT
from nodetide.sandbox.simulation.objects import dig, is_deleting
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, MachineProfile
from tests.support.cluster_definitions import STRICTEST_FLAVOURS, on_flavours
from tests.support.waiting import consistently, eventually


async def cpus(cluster, group):
    return [node["status"]["capacity"]["cpu"] for node in (await cluster.nodes(group)).values()]


def said(item, kind):
    found = find_condition(item, kind)
    return found.get("status"), found.get("reason"), found.get("message")


async def test_a_health_check_replaces_machines_without_a_node_and_those_marked_for_it(cluster):
    await cluster.add_group("a", replicas=3)
    sound, vanished, marked = await cluster.nodes()
    cluster.set_profile("a", MachineProfile(registers=False))
    await cluster.resize("a", 4)
    (silent,) = await eventually(
        lambda: cluster.simulator.instances.by_name.keys() - {sound, vanished, marked}
    )
    cluster.set_profile("a", MachineProfile())
    await cluster.api.delete(NODES.path(name=vanished))
    await cluster.annotate_machine(marked, {REMEDIATE: ""})

    await cluster.add_health_check("a", node_startup_timeout=cluster.shortest_startup_timeout)

    await eventually(lambda: {each.name for each in cluster.removals}, equals={silent, vanished, marked})
    assert sound in await cluster.wait_for_nodes("a", 4)


async def test_a_paused_deployment_adds_unusable_nodes_to_its_old_set_and_rolls_out_afterwards(cluster):
    await cluster.add_group("a", replicas=1)
    (old,) = await cluster.nodes()
    await cluster.patch_group("a", {"spec": {"paused": True}})
    await cluster.change_template("a", cpu="16")

    async def up_to_date():
        return (await cluster.group("a"))["status"]["upToDateReplicas"]

    await eventually(up_to_date, equals=0)
    await cluster.resize("a", 2)
    await eventually(lambda: cpus(cluster, "a"), equals=["4", "4"])
    assert len(await cluster.machine_sets("a")) == 1
    (new,) = (await cluster.nodes()).keys() - {old}
    await consistently(lambda: cluster.taints(new), equals=[UNINITIALIZED_TAINT])

    await cluster.patch_group("a", {"spec": {"paused": False}})
    await eventually(lambda: cpus(cluster, "a"), equals=["16", "16"])
    await eventually(up_to_date, equals=2)


async def test_a_machine_stuck_deleting_takes_the_place_of_a_new_one(cluster):
    await cluster.add_group("a", replicas=2)
    kept, stuck = await cluster.nodes()
    await cluster.block_deletion(stuck)
    assert (await cluster.nodes())[stuck]["spec"]["unschedulable"]

    async def names():
        return list(await cluster.machines())

    await consistently(names, equals=[kept, stuck])
    assert (await cluster.group("a"))["status"]["replicas"] == 2
    await cluster.unblock_deletion(stuck)
    await eventually(lambda: [each.name for each in cluster.removals], equals=[stuck])
    assert kept in await cluster.wait_for_nodes("a", 2)


async def test_a_deleted_machine_is_drained_within_budgets_and_its_pods_count_as_lost(cluster):
    await cluster.add_group("a", replicas=1)
    (name,) = await cluster.nodes()
    await cluster.create(
        manifests.disruption_budget("web", min_available=1), manifests.pod("web", labels={"app": "web"})
    )
    await cluster.wait_for_running("web", 1)
    await cluster.resize("a", 0)

    async def waits_for():
        return find_condition((await cluster.machines())[name], "Deleting").get("reason")

    await eventually(waits_for, equals="DrainingNode")
    assert not is_deleting(await cluster.api.get(PODS.path("default", "web")))
    await cluster.api.delete("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web")
    await eventually(cluster.lost_pods, equals=["default/web"])
    assert await cluster.pods() == {}


@on_flavours(*STRICTEST_FLAVOURS)
async def test_preflight_checks_hold_one_group_and_only_its_machine_set_says_why(cluster):
    await cluster.add_group("held")
    await cluster.add_group("free")
    await cluster.hold_new_machines("held")
    await cluster.resize("held", 2)
    await cluster.resize("free", 1)
    await cluster.add_group("later", replicas=1)
    await cluster.wait_for_nodes("free", 1)
    scaling = "Scaling up from 0 to 2 replicas"
    cause = 'SandboxControlPlane default/sandbox is upgrading ("ControlPlaneIsStable" preflight check failed)'

    async def blocked():
        (machine_set,), deployment = await cluster.machine_sets("held"), await cluster.group("held")
        assert said(deployment, "ScalingUp") == ("True", "ScalingUp", scaling)
        assert said(machine_set, "ScalingUp") == (
            "True",
            "ScalingUp",
            f"{scaling} is blocked because:\n* {cause}",
        )
        return machine_set["status"]

    status = await eventually(blocked)
    deprecated = (dig(status, "deprecated", "v1beta1") or status)["conditions"]
    (created,) = (each for each in deprecated if each["type"] == "MachinesCreated")
    assert (created["status"], created["reason"], created["message"]) == (
        "False",
        "PreflightCheckFailed",
        cause,
    )
    assert await cluster.machines("held") == {}

    await cluster.release_new_machines("held")
    await cluster.wait_for_nodes("held", 2)


async def test_while_the_manager_is_down_only_subresources_and_deletions_can_be_written(cluster):
    for kind in ("MachineDeployment", "MachineSet", "MachinePool"):
        await cluster.add_group(kind.lower(), kind=kind, replicas=1)
    machines = list(await cluster.machines())
    await cluster.stop_manager()

    with pytest.raises(ApiError, match=r'failed calling webhook "default\.machine\.') as refusal:
        await cluster.annotate_machine(machines[0], {"a": "b"})
    assert refusal.value.status == 500
    for group in ("machinedeployment", "machineset", "machinepool"):
        with pytest.raises(ApiError, match=f'failed calling webhook "default.{group}.cluster.x-k8s.io"'):
            await cluster.resize(group, 3)
        await cluster.management.patch(cluster.group_path(group, "scale"), {"spec": {"replicas": 2}})
    await cluster.management.delete(cluster.capi.machines.path("default", machines[0]))

    async def names():
        return list(await cluster.machines())

    await consistently(names, equals=machines, seconds=0.5)
    await cluster.start_manager()
    await eventually(lambda: [each.name for each in cluster.removals], equals=machines[:1])
    for group in ("machinedeployment", "machineset", "machinepool"):
        await cluster.wait_for_nodes(group, 2)


async def test_a_machine_that_reports_a_failure_may_still_get_its_node(cluster):
    profile = MachineProfile(failure="try later", recovers=True, boot_seconds=UNTIL_RELEASED)
    await cluster.add_group("a", replicas=1, profile=profile)

    async def states():
        statuses = [each.get("status") for each in (await cluster.machines()).values()]
        return [
            (dig(each, "phase"), dig(each, "deprecated", "v1beta1", "failureReason")) for each in statuses
        ]

    await eventually(states, equals=[("Provisioned", "CreateError")])
    cluster.release("a")
    await eventually(states, equals=[("Running", "CreateError")])
