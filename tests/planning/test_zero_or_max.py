"""Groups that go to their maximum, or to zero, as a whole."""

import pytest

from nodetide.model.groups import GroupOptions
from tests.support.world import World, kept, removed, waiting

WHOLE = GroupOptions(zero_or_max=True)


def test_one_pod_raises_the_group_to_its_maximum_once():
    world = World()
    world.group("slice", max_size=4, options=WHOLE)
    world.pods("train", cpu="3")
    assert world.growth() == {"slice": 4}
    world.pods("more", 3, cpu="3")
    assert world.growth(after=10) == {}


def test_the_nodes_that_come_along_count_as_waste():
    world = World("--expander=least-waste")
    world.group("slice", max_size=8, options=WHOLE)
    world.group("roomy", cpu="8", memory="32Gi")
    world.pods("train", cpu="4", memory="16Gi")
    assert world.growth() == {"roomy": 1}


@pytest.mark.parametrize("limit", ["--max-nodes-total=3", "--cores-total=0:15"])
def test_it_does_not_grow_if_a_limit_has_room_for_only_a_part(limit):
    world = World(limit)
    world.group("slice", max_size=4, options=WHOLE)
    world.pods("train", cpu="3")
    decided = world.decide()
    assert (decided.scale_up.resizes, sum(waiting(decided).values())) == ((), 1)


def test_all_of_its_nodes_go_together_whatever_the_parallelism():
    world = World("--max-scale-down-parallelism=1")
    nodes = world.group("slice", 3, max_size=3, options=WHOLE)
    decided = world.once_due()
    assert removed(decided) == nodes
    assert {each.batch_size for each in decided.scale_down.removals} == {3}


@pytest.mark.parametrize("cpu", ["100m", "3"])
def test_one_node_with_a_pod_keeps_them_all(cpu):
    world = World()
    nodes = world.group("slice", 3, max_size=3, options=WHOLE)
    world.node("spare")
    world.pods("train", on=nodes[0], cpu=cpu)
    decided = world.once_due()
    assert (removed(decided), set(nodes) <= kept(decided).keys()) == ([], True)


def test_the_group_waits_for_the_node_that_emptied_last():
    world = World()
    nodes = world.group("slice", 2, max_size=2, options=WHOLE)
    pods = world.pods("train", on=nodes[0], cpu="3")
    world.once_due()
    world.delete_pods(pods)
    assert removed(world.decide(after=10)) == []
    assert removed(world.decide(after=601)) == nodes


def test_a_minimum_above_zero_keeps_them_all():
    world = World()
    world.group("slice", 3, min_size=1, max_size=3, options=WHOLE)
    assert removed(world.once_due()) == []
