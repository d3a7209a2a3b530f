"""A raise is judged by the nodes that it delivers."""

from nodetide.model.groups import Hold, HoldKind, Instance, InstanceState, Stall
from nodetide.model.plan import IncidentKind
from nodetide.planning.state.provisioning import STALL_GRACE
from tests.planning.test_provisioning import PROVISION_TIME, targets, two_groups
from tests.support.world import World, refusals, waiting


def replace_machine(world, name):
    world.groups[name].instances = [Instance(f"after-{world.now}", InstanceState.CREATING, created=world.now)]


def test_a_replaced_machine_does_not_restart_the_clock():
    world = two_groups()
    world.step(0)
    world.step(600)
    replace_machine(world, "first")
    assert waiting(world.step(PROVISION_TIME - 601)) == {"NodeArriving": 1}

    decided = world.step(1)

    assert [each.kind for each in decided.incidents] == [IncidentKind.TIMED_OUT]
    assert targets(world) == {"first": 0, "second": 1}


def test_a_later_raise_keeps_its_own_clock():
    world = two_groups()
    world.step(0)
    world.pods("later", cpu="3")
    world.step(300)
    world.step(0)
    assert [each.count for each in world.step(PROVISION_TIME - 300).incidents] == [1]
    assert targets(world) == {"first": 1, "second": 1}


def test_a_raise_that_coincides_with_a_discard_is_not_taken_for_the_one_that_failed():
    world = World()
    world.group("g")
    world.pods("web", cpu="3")
    world.step(0)
    world.groups["g"].hold = Hold(HoldKind.ROLLOUT, "it is paused")
    world.step(PROVISION_TIME)
    world.groups["g"].hold = None

    both = world.step(300)
    assert (len(both.scale_up.resizes), len(both.repairs.discards)) == (1, 1)
    assert not world.step(10).acts


def test_a_blocked_group_gives_way_at_once_and_earns_no_backoff():
    world = two_groups()
    first = world.groups["first"]
    first.instances, first.stall = [], Stall("the control plane is upgrading")

    decided = world.step(1)
    assert targets(world) == {"first": 1, "second": 1}
    assert [each.message for each in decided.problems] == [first.stall.detail]
    world.step(1)
    assert (targets(world), world.memory.backoff) == ({"first": 0, "second": 1}, {})


def stalled(leaving):
    world = World()
    world.group("g")
    world.pods("web", cpu="3")
    group = world.groups["g"]
    group.target, group.stall = 1, Stall("old is being deleted", leaving, world.now)
    assert waiting(world.decide()) == {"NodeArriving": 1}
    return world


def test_a_place_that_a_leaving_machine_holds_is_raised_past_and_then_given_back():
    world = stalled(leaving=1)
    assert world.growth(STALL_GRACE - 1) == {}
    assert world.growth(1) == {"g": 2}
    decided = world.step(1)
    assert (targets(world), waiting(decided)) == ({"g": 1}, {"NodeArriving": 1})


def test_many_machines_that_have_only_just_begun_to_leave_are_waited_for():
    world = stalled(leaving=20)
    assert refusals(world.decide(STALL_GRACE)) == {"g": ("not ready for scale-up", "old is being deleted")}
    assert world.growth(PROVISION_TIME / 3) == {"g": 2}


def undo(world):
    first = world.groups["first"]
    first.target, first.instances, first.lowered_by = 0, [], "gitops"
    decided = world.step(1)
    first.lowered_by = "" if first.target else "gitops"
    return decided


def test_a_raise_that_is_undone_three_times_ends_in_a_backoff():
    world = two_groups()
    assert [undo(world).incidents for _ in range(2)] == [(), ()]
    (incident,) = undo(world).incidents
    assert (incident.kind, "gitops" in incident.message) == (IncidentKind.UNDONE, True)
    assert targets(world) == {"first": 0, "second": 1}


def test_a_raise_that_repeats_an_undone_one_keeps_its_clock():
    world = two_groups()
    world.step(0)
    world.step(599)
    undo(world)
    assert waiting(world.step(PROVISION_TIME - 601)) == {"NodeArriving": 1}
    world.step(1)
    assert targets(world) == {"first": 0, "second": 1}


def test_what_was_learned_holds_while_an_edit_is_withheld():
    world = World()
    (node,) = world.group("g", 1, declares=False)
    world.decide()
    world.remove("g", node)
    group = world.groups["g"]
    group.definition, group.withheld = "edited", "it is paused"
    world.pods("large", cpu="12")
    assert refusals(world.decide(10)) == {
        "g": ("Insufficient cpu while its rollout is paused", "it is paused")
    }
    world.pods("small", cpu="3")
    assert world.growth(10) == {"g": 1}
