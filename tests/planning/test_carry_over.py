"""In a large cluster a scan takes most findings over from the last one, and never acts on them."""

import random

import pytest
from msgspec.structs import replace

from nodetide.model.kinds import Kind
from nodetide.model.node import ZONE
from nodetide.model.pod import Stage
from nodetide.planning.planner import plan
from nodetide.planning.scale_down import carry_over
from nodetide.planning.scale_down.candidates import Eligibility
from tests.support.long_runs import long_after
from tests.support.world import World, apart, kept, removed, spread, template

UNNEEDED = "NotUnneededLongEnough"


@pytest.fixture(autouse=True)
def every_cluster_is_large(monkeypatch):
    monkeypatch.setattr(carry_over, "LARGE_NODES", 0)


def with_room_for_one(*flags):
    """The pods of `light` fit on `spare`, and `busy` is in use."""
    world = World(*flags)
    world.node("spare", template(cpu="2"))
    light, busy = world.group("md", 2)
    world.pods("light", on=light, cpu="1500m")
    world.pods("busy", 3, on=busy, cpu="1")
    assert kept(world.decide())[light] == UNNEEDED
    return world, light, busy


def test_only_nodes_whose_pods_changed_are_judged_again(monkeypatch):
    world, _, busy = with_room_for_one()
    judged, judge = [], Eligibility.judge
    monkeypatch.setattr(
        Eligibility, "judge", lambda self, node: judged.append(node.name) or judge(self, node)
    )
    world.pods("more", on=busy, cpu="500m")
    assert world.decide(1).scale_down.kept[busy].utilization == 0.875
    assert judged == [busy, "spare"]


@pytest.mark.parametrize(("flags", "within"), [((), 120), (("--scale-down-unneeded-time=50s",), 10)])
def test_room_that_has_gone_is_noticed_by_the_next_full_scan(flags, within):
    world, light, _ = with_room_for_one(*flags)
    began = world.now
    world.pods("filler", on="spare", cpu="1")
    carried = world.decide(within - 1)
    assert (kept(carried)[light], carried.valid_until) == (UNNEEDED, began + within)
    assert kept(world.decide(1))[light] == "NoPlaceToMovePods"


@pytest.mark.parametrize("change", ["room", "budget", "controller", None])
def test_no_node_goes_on_what_was_carried_over(change):
    world, light, _ = with_room_for_one()
    world.decide(590)
    if change == "room":
        world.pods("filler", on="spare", cpu="1")
    elif change == "budget":
        world.budget("light", 0)
    elif change == "controller":
        world.snapshot.put(Kind.REPLICA_SET, "default/light", None)
    assert removed(world.decide(10)) == ([] if change else [light])


def test_a_new_candidate_waits_for_its_simulation_while_its_timer_runs():
    world, _, busy = with_room_for_one()
    world.delete_pods([key for key in world.snapshot.pods if "busy" in key])
    world.pods("tiny", on=busy)
    waiting = world.decide(10)
    assert (kept(waiting)[busy], busy in waiting.scale_down.unneeded) == ("WaitingForSimulation", False)
    assert world.decide(110).scale_down.kept[busy].unneeded_since == waiting.time


@pytest.mark.parametrize("pool_size", [1, 2])
@pytest.mark.parametrize("waits_first", [False, True])
def test_a_pod_that_cannot_move_restarts_the_timer_though_no_full_scan_sees_it(pool_size, waits_first):
    world, pinned = World(), {"nodeSelector": {"pool": "batch"}}
    world.node("spare")
    *_, used = world.group("batch", pool_size, labels={"pool": "batch"})
    began = world.decide().time
    if waits_first:
        waiting = world.pods("job", spec=pinned)
        world.decide(10)
        world.delete_pods(waiting)
    job = world.pods("job", on=used, spec=pinned)
    assert [kept(world.decide(10))[used] for _ in range(2)] == ["NoPlaceToMovePods"] * 2
    world.delete_pods(job)
    after = world.decide(10)
    assert after.memory.last_scan.simulated_at == began
    assert after.scale_down.kept[used].unneeded_since == after.time


def test_a_new_pod_that_can_move_leaves_the_timer_running():
    world, light, _ = with_room_for_one()
    began = world.now
    world.pods("tiny", on=light, cpu="100m")
    assert world.decide(10).scale_down.kept[light].unneeded_since == began


def test_an_empty_node_needs_no_simulation():
    world, _, busy = with_room_for_one()
    world.delete_pods([key for key in world.snapshot.pods if "busy" in key])
    assert kept(world.decide(1))[busy] == UNNEEDED


def test_a_budget_that_is_deleted_meanwhile_is_no_fault():
    world, light, _ = with_room_for_one("--scale-down-unneeded-time=10m")
    world.budget("light", 1)
    world.decide(590)
    world.snapshot.put(Kind.DISRUPTION_BUDGET, "default/light", None)
    assert removed(world.decide(10)) == [light]


def test_a_small_cluster_has_only_full_scans(monkeypatch):
    monkeypatch.undo()
    world, light, _ = with_room_for_one()
    world.pods("filler", on="spare", cpu="1")
    assert kept(world.decide(1))[light] == "NoPlaceToMovePods"


@pytest.mark.parametrize("seed", long_after(4, range(12)))
def test_under_churn_it_agrees_with_a_full_scan_on_all_but_the_simulation(seed):
    dice, world, acted = random.Random(seed), World("--scale-down-unneeded-time=5m"), 0
    for zone in "ab":
        world.group(zone, 8, labels={ZONE: zone})
    for _ in range(80):
        for _ in range(dice.randrange(3)):
            app, pods = f"app{dice.randrange(6)}", list(world.snapshot.pods)
            rules = {"app0": spread(app, ZONE), "app1": apart(app)}.get(app)
            if dice.random() < 0.55 or not pods:
                node, owner = (
                    dice.choice(list(world.snapshot.nodes)),
                    dice.choice(["ReplicaSet"] * 9 + [None]),
                )
                world.pods(app, on=node, cpu=f"{dice.randrange(3, 12)}00m", spec=rules, owner=owner)
            elif dice.random() < 0.7:
                world.delete_pods([dice.choice(pods)])
            elif world.snapshot.pods[key := dice.choice(pods)].node_name:
                world.change_pod(key, stage=Stage.RUNNING)
        afresh = replace(world.memory, last_scan=None)
        carried = world.decide(15)
        full = plan(world.snapshot, afresh, world.settings, world.now)

        assert removed(carried) in ([], removed(full))
        if carried.memory.last_scan.simulated_at == world.now:
            assert (carried.scale_down.kept, carried.scale_down.removals) == (
                full.scale_down.kept,
                full.scale_down.removals,
            )
        for name, why in full.scale_down.kept.items():
            if why.reason.value in ("NotUnderutilized", "BlockedByPod"):
                assert carried.scale_down.kept[name] == why
        acted += len(removed(world.step(0)))
        world.schedule()
    assert acted
