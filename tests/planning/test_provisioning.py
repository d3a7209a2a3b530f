"""Machines without a node: counted once while they are expected, and given up on in time."""

import pytest
from msgspec.structs import replace

from nodetide.model.groups import GroupOptions, Hold, HoldKind, Instance, InstanceState
from nodetide.model.kinds import Kind
from nodetide.model.plan import IncidentKind
from tests.support.world import LONG_AGO, World, waiting

PROVISION_TIME = 900


def two_groups(*flags, **options):
    """A pod has just made the preferred group grow."""
    world = World(*flags)
    world.group("first", **options)
    world.group("second", cpu="8", memory="32Gi")
    world.pods("web", cpu="3")
    assert world.growth() == {"first": 1}
    return world


def change_last(world, group, **changes):
    instances = world.groups[group].instances
    instances[-1] = replace(instances[-1], **changes)
    return instances[-1].id


def fail_last(world, group):
    return change_last(world, group, state=InstanceState.FAILED, error="out of quota")


def test_no_pod_waits_for_a_young_machine_that_has_lost_its_node():
    world = two_groups()
    change_last(world, "first", state=InstanceState.RUNNING, lost=True)
    decided = world.decide(after=10)
    assert ([resize.target for resize in decided.scale_up.resizes], discarded(decided)) == ([2], [])


def targets(world):
    return {name: group.target for name, group in world.groups.items()}


def discarded(decided):
    return [instance.id for discard in decided.repairs.discards for instance in discard.instances]


def test_a_node_on_its_way_is_counted_exactly_once_at_every_stage():
    world = World()
    world.group("g")
    world.pods("web", 2, cpu="3")
    group = world.groups["g"]

    def one_has_room():
        decided = world.decide(10)
        assert [(each.current, each.target) for each in decided.scale_up.resizes] == [(1, 2)]
        return list(waiting(decided))

    group.target = 1
    assert one_has_room() == ["NodeArriving"]
    group.instances = [Instance("n", InstanceState.CREATING, created=world.now)]
    assert one_has_room() == ["NodeArriving"]
    change_last(world, "g", state=InstanceState.RUNNING)  # Its Node is not in our cache yet.
    assert one_has_room() == ["NodeArriving"]
    change_last(world, "g", node_name=world.node("n", created=world.now, ready=False))
    assert one_has_room() == ["NodeArriving"]
    world.change_node("n", ready=True)
    assert one_has_room() == ["FitsExistingNode"]
    change_last(world, "g", state=InstanceState.DELETING)  # It will be replaced.
    assert one_has_room() == ["NodeArriving"]


def test_a_rollouts_surge_adds_no_room():
    world = World()
    nodes = world.group("g", 2)
    world.pods("resident", on=nodes, cpu="3")
    world.groups["g"].instances.append(Instance("surge", InstanceState.CREATING, created=world.now))
    world.pods("web", cpu="3")
    assert world.growth() == {"g": 3}
    assert world.growth(10) == {}


def test_a_raise_counts_while_a_rollouts_nodes_outnumber_the_target():
    world = World()
    world.pods("resident", on=world.group("g", 5), cpu="3")
    group = world.groups["g"]
    group.target = 3
    group.instances[:3] = [replace(each, outdated=True) for each in group.instances[:3]]
    world.pods("web", cpu="3")
    assert world.growth() == {"g": 4}
    assert world.growth(10) == {}

    world.boot()
    world.pods("more", cpu="3")
    assert world.growth(10) == {"g": 5}
    assert [world.decide(after).health.groups["g"].arriving for after in (0, PROVISION_TIME)] == [1, 0]


def test_a_terminal_error_moves_on_to_another_group_in_the_same_decision():
    world = two_groups()
    fail_last(world, "first")
    (incident,) = world.step().incidents
    assert (incident.kind, incident.message) == (IncidentKind.MACHINES_FAILED, "out of quota")
    assert targets(world) == {"first": 0, "second": 1}


@pytest.mark.flags("max-node-provision-time")
@pytest.mark.parametrize(
    ("flags", "own", "limit"),
    [
        ([], None, PROVISION_TIME),
        (["--max-node-provision-time=5m"], None, 300),
        (["--max-node-provision-time=5m"], 60, 60),
    ],
)
@pytest.mark.parametrize("machine", ["made", "of unknown age", "never made"])
def test_a_machine_gets_the_provision_time_and_no_more(flags, own, limit, machine):
    world = two_groups(*flags, "--scale-down-delay-after-add=0s", options=GroupOptions(provision_time=own))
    if machine == "never made":
        world.groups["first"].instances.clear()
    elif machine == "of unknown age":
        change_last(world, "first", created=None)
    assert world.decide().valid_until == world.now + limit
    world.step(limit - 1)
    assert targets(world) == {"first": 1, "second": 0}

    assert [incident.kind for incident in world.step(1).incidents] == [IncidentKind.TIMED_OUT]
    assert targets(world) == {"first": 0, "second": 1}


def test_only_the_failed_machine_goes_and_other_groups_grow_meanwhile():
    world = World()
    world.pods("resident", on=world.group("a", 2), cpu="3")
    world.group("b", labels={"pool": "b"})
    world.resize("a", 4)
    failed = fail_last(world, "a")
    world.pods("web", node_selector={"pool": "b"})
    assert discarded(world.step()) == [failed]
    assert targets(world) == {"a": 3, "b": 1}


@pytest.mark.flags("force-delete-failed-nodes", "force-delete-unregistered-nodes")
@pytest.mark.parametrize(
    ("flag", "gone"),
    [("", []), ("--force-delete-failed-nodes", ["failed"]), ("--force-delete-unregistered-nodes", ["late"])],
)
def test_the_minimum_keeps_useless_machines_unless_they_are_forced_out(flag, gone):
    world = World(*flag.split())
    world.group("g", min_size=2)
    world.groups["g"].target = 2
    world.groups["g"].instances = [
        Instance("failed", InstanceState.FAILED, created=LONG_AGO),
        Instance("late", InstanceState.CREATING, created=LONG_AGO),
    ]
    decided = world.decide()
    assert discarded(decided) == gone
    assert all(discard.below_minimum for discard in decided.repairs.discards)
    assert "the group is at its minimum size" in decided.problems[0].message
    assert (len(decided.incidents), world.decide(10).incidents) == (2, ())


@pytest.mark.parametrize("made", [True, False])
def test_a_rollout_is_never_lowered_for_a_machine_that_does_not_come(made):
    world = World()
    world.pods("resident", on=world.group("g", 3), cpu="3")
    group = world.groups["g"]
    group.hold = Hold(HoldKind.ROLLOUT, "a rollout is under way")
    if made:
        group.instances.append(Instance("stuck", InstanceState.CREATING, created=world.now))
    else:
        group.target = 4
    world.decide()
    decided = world.decide(16 * 60)
    assert not decided.acts
    assert [incident.kind for incident in decided.incidents] == [IncidentKind.TIMED_OUT]
    assert [problem.message[:5] for problem in decided.problems] == ["stuck"] * made


@pytest.mark.parametrize("kind", [HoldKind.PAUSED, HoldKind.FOREIGN])
def test_a_frozen_groups_machines_are_neither_awaited_nor_removed(kind):
    world = two_groups()
    world.groups["first"].hold = Hold(kind, "held")
    assert not world.step(2 * PROVISION_TIME).incidents
    assert targets(world) == {"first": 1, "second": 1}


def test_a_machine_that_had_a_node_is_reported_and_never_removed():
    world = World()
    (node,) = world.group("g", 1)
    change_last(world, "g", node_name="", created=LONG_AGO)
    world.snapshot.put(Kind.NODE, node, None)
    world.pods("web")
    decided = world.decide()
    assert (discarded(decided), decided.scale_up.resizes[0].target) == ([], 2)
    assert node in decided.problems[0].message


def test_nothing_is_given_up_on_while_a_cache_is_stale():
    world = two_groups()
    world.snapshot.stale = ("nodes",)
    assert discarded(world.decide(PROVISION_TIME)) == []


def backoffs(world, pauses):
    """The length of the backoff after each failure, with these pauses before them."""
    lengths = []
    for pause in pauses:
        world.decide(pause)
        world.resize("g", 1)
        fail_last(world, "g")
        lengths.append(world.step(0).health.groups["g"].backoff.duration / 60)
    return lengths


@pytest.mark.flags(
    "initial-node-group-backoff-duration",
    "max-node-group-backoff-duration",
    "node-group-backoff-reset-timeout",
)
@pytest.mark.parametrize(
    ("flag", "minutes"),
    [
        ("", [5, 5, 10, 20, 30, 5]),
        ("--initial-node-group-backoff-duration=1m", [1, 1, 2, 4, 8, 1]),
        ("--max-node-group-backoff-duration=12m", [5, 5, 10, 12, 12, 5]),
        ("--node-group-backoff-reset-timeout=4h", [5, 5, 10, 20, 30, 30]),
    ],
)
def test_backoff_doubles_to_a_limit_and_starts_over_after_a_calm(flag, minutes):
    world = World(*flag.split())
    world.group("g")
    assert backoffs(world, [0, 30, 1800, 1800, 1800, 3 * 3600]) == minutes

    world.pods("web")
    assert world.growth(minutes[-1] * 60 - 1) == {}
    assert world.growth(1) == {"g": 1}
