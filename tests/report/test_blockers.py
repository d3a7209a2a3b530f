"""The Event on a node that a pod keeps."""

from types import SimpleNamespace

from msgspec.structs import replace

from nodetide.model.groups import GroupOptions
from nodetide.model.reasons import Blocker, KeepReason, Kept, PodRule
from nodetide.report.blockers import BURST, PER_SECOND, REPEAT_EVERY, BlockerEvents
from nodetide.report.events import THROTTLE_PERIOD
from tests.report import plans
from tests.support.world import World


class Rig:
    def __init__(self):
        self._clock, self._sent = plans.Clock(), []
        sink = SimpleNamespace(record=lambda event, lane: self._sent.append(event) or True)
        self._blockers = BlockerEvents(sink, 600, self._clock)

    def after(self, seconds, plan):
        self._clock.now += seconds
        self._sent.clear()
        self._blockers.decided(plan)
        return {event.subject.name: event.message for event in self._sent}


def test_only_a_node_that_could_otherwise_go_is_told_and_only_once_the_blocker_has_lasted():
    world, rig = World(), Rig()
    light, busy = world.group("md", 2)
    (quick,) = world.group("quick", 1, options=GroupOptions(unneeded_time=60))
    (at_minimum,) = world.group("fixed", 1, min_size=1)
    first, *_ = world.pods("bare", on=[light, quick, at_minimum, world.node("control")], owner=None)
    world.pods("big", on=busy, owner=None, cpu="3")
    plan = world.decide()

    assert rig.after(0, plan) == rig.after(59, plan) == {}
    assert list(rig.after(1, plan)) == [quick]
    assert rig.after(540, replace(plan, stale=("pods",))) == {}
    (message,) = rig.after(0, plan).values()
    assert message.startswith(
        f"node is underutilized, but pod {first} keeps it (NotReplicated): no controller"
    )

    (second,) = world.pods("other", on=light, owner=None)
    world.delete_pods([first])
    assert rig.after(THROTTLE_PERIOD - 1, world.decide()) == {}
    assert second in rig.after(1, world.decide())[light]
    assert rig.after(REPEAT_EVERY, world.decide()).keys() == {light, quick}


def test_a_blocker_that_comes_back_starts_afresh():
    world, rig = World(), Rig()
    (node,) = world.group("md", 1)
    pods = world.pods("bare", on=node, owner=None)
    rig.after(0, world.decide())
    world.delete_pods(pods)
    rig.after(500, world.decide())
    world.pods("bare", on=node, owner=None)
    assert rig.after(50, world.decide()) == rig.after(599, world.decide()) == {}
    assert list(rig.after(1, world.decide())) == [node]


def test_five_thousand_blocked_nodes_are_each_told_at_a_bounded_rate():
    nodes, rig = [plans.node(f"n{index}") for index in range(5000)], Rig()
    kept = Kept(
        KeepReason.BLOCKED_BY_POD, blocker=Blocker("default/p", PodRule.LOCAL_STORAGE, volume="scratch")
    )
    plan = plans.plan(nodes=nodes, down=plans.ScaleDown(kept={node.name: kept for node in nodes}))
    rig.after(0, plan)

    loops = [rig.after(600, plan), *(rig.after(10, plan) for _ in range(110))]

    assert len(loops[0]) == BURST
    assert max(map(len, loops[1:])) == 10 * PER_SECOND
    assert sorted(name for told in loops for name in told) == sorted(plan.nodes)
