"""A leaving node that waiting pods fit on stays, and nothing is bought."""

import pytest
from msgspec.structs import replace

from nodetide.model.groups import Hold, HoldKind, InstanceState
from nodetide.model.taints import HARD_TAINT, Taint
from nodetide.planning.removals import revalidate
from nodetide.report.reasons import kept_text
from tests.support.world import World, removed, waiting


def leaving(count=1):
    """A world whose empty nodes have just been tainted for removal."""
    world = World()
    world.group("g", count)
    removals = world.once_due().scale_down.removals
    for each in removals:
        world.change_node(each.node.name, taints=(Taint(HARD_TAINT, "1"),), cordoned=True, own_cordon=True)
    world.snapshot.removing = {each.node.name: each for each in removals}
    return world, removals


def handed_over(**changes):
    world, _ = leaving()
    world.snapshot.removing = {}
    group = world.groups["g"]
    group.instances = [replace(group.instances[0], **changes)]
    return world, group


@pytest.mark.parametrize("quick", [False, True])
def test_only_as_many_removals_are_called_off_as_the_pods_need(quick):
    world, removals = leaving(3)
    earlier = world.decide().scale_down if quick else None
    world.pods("web", 2, cpu="3")

    decided = world.decide(earlier=earlier)

    assert (decided.scale_up.resizes, waiting(decided)) == ((), {"FitsExistingNode": 2})
    objections = [kept_text(why) if (why := revalidate(each, decided)) else "" for each in removals]
    assert sorted(text.startswith("waiting pod default/web") for text in objections) == [False, True, True]


def test_a_node_that_is_arriving_anyway_comes_first():
    world, (removal,) = leaving()
    world.resize("g", 2)
    world.pods("web", cpu="3")
    decided = world.decide()
    assert (waiting(decided), revalidate(removal, decided)) == ({"NodeArriving": 1}, None)


def test_a_pod_that_does_not_fit_it_gets_a_new_node():
    world, (removal,) = leaving()
    world.group("large", cpu="16")
    world.pods("web", cpu="12")
    decided = world.decide()
    assert [each.group_id for each in decided.scale_up.resizes] == ["large"]
    assert revalidate(removal, decided) is None


def test_a_marked_machine_is_spared_for_a_pod_and_otherwise_removed():
    world, _ = handed_over(marked=True)
    assert removed(world.decide()) == ["g-0"]
    world.pods("web", cpu="3")
    decided = world.decide()
    assert (removed(decided), decided.scale_up.resizes) == ([], ())
    assert [(each.instance.id, each.needed) for each in decided.repairs.aborts] == [("g-0", True)]


@pytest.mark.parametrize(
    ("recallable", "hold", "grown"),
    [(True, None, []), (False, None, ["g"]), (True, HoldKind.PAUSED, ["other"])],
)
def test_a_lowered_target_is_put_back_only_while_the_machine_can_still_stay(recallable, hold, grown):
    world, group = handed_over(state=InstanceState.DELETING, recallable=recallable)
    group.target, group.hold = 0, hold and Hold(hold, "paused")
    world.group("other", cpu="8")
    world.pods("web", cpu="3")

    decided = world.decide()

    assert [each.group_id for each in decided.scale_up.resizes] == grown
    assert [each.needed for each in decided.repairs.aborts] == ([] if grown else [True])
