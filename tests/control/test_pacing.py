"""When decisions are made, on a virtual clock."""

import asyncio
import selectors
import weakref

import pytest
from msgspec.structs import replace

from nodetide.cli.flags.options import parse_run_flags
from nodetide.control.inputs import FreshnessCheck
from nodetide.control.pacing import LONGEST_WAIT, Burst, Pacer, ScanYielded
from nodetide.control.removal.steps import TaintDelay
from nodetide.model.frozen import FrozenMap
from nodetide.model.pod import Stage
from tests.support.world import World


class _Hasty(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time jumps to the next timer."""

    def __init__(self):
        self._hasty = _Hasty()
        super().__init__(self._hasty)

    def time(self):
        return self._hasty.now


def pending(world, count=1, app="web"):
    world.pods(app, count)
    return [pod for pod in world.snapshot.unbound.values() if pod.labels["app"] == app]


def turns(flags, news, count):
    """The time of each turn and whether it is a scan. `news` maps times to calls on the pacer."""
    loop, world = VirtualLoop(), World()
    pacer = Pacer(parse_run_flags(flags, {}).loop, loop.time)
    for when, tell in news.items():
        loop.call_at(when, tell, pacer, world)

    async def take():
        return [(await pacer.next_pass(world.snapshot), round(loop.time(), 2))[::-1] for _ in range(count)]

    try:
        return loop.run_until_complete(take())
    finally:
        loop.close()


def pod_arrives(pacer, world):
    pacer.pod_turned_pending(pending(world)[0], just_arrived=True)


@pytest.mark.flags("scan-interval")
@pytest.mark.parametrize(
    ("flags", "gap"), [([], 10), (["--scan-interval=1m"], 60), (["--scan-interval=0"], 0.05)]
)
def test_a_quiet_cluster_is_scanned_at_once_and_then_at_the_interval(flags, gap):
    assert turns(flags, {}, 3) == [(0, True), (gap, True), (2 * gap, True)]


@pytest.mark.flags("frequent-loops-enabled")
def test_a_pending_pod_brings_a_scale_up_pass_forward_unless_frequent_loops_are_off():
    assert turns([], {3: pod_arrives}, 3) == [(0, True), (3.15, False), (10, True)]
    assert turns(["--frequent-loops-enabled=false"], {3: pod_arrives}, 2) == [(0, True), (10, True)]


def test_pods_that_wait_when_a_scan_falls_due_get_a_pass_of_their_own_first():
    assert turns([], {9.9: pod_arrives}, 3) == [(0, True), (10.05, False), (10.05, True)]


@pytest.mark.parametrize(("removing", "scans"), [(False, [0, 4, 8]), (True, list(range(9)))])
def test_pods_that_keep_coming_put_a_scan_off_only_so_often_and_never_during_a_removal(removing, scans):
    loop, world = VirtualLoop(), World()
    pacer = Pacer(parse_run_flags(["--scan-interval=0"], {}).loop, loop.time)

    async def take():
        pod_arrives(pacer, world)
        if scan := await pacer.next_pass(world.snapshot, removing=removing):
            pacer.scan_ended(yielded=False)
        return scan

    assert [turn for turn in range(9) if loop.run_until_complete(take())] == scans
    loop.close()


def test_a_turn_that_an_action_waits_for_is_made_even_then():
    news = {
        1: lambda pacer, _: pacer.scan_within(0),
        2: lambda pacer, _: pacer.scale_up_within(0.5, needed=True),
        4: lambda pacer, _: pacer.scan_within(0, needed=True),
    }
    assert turns(["--frequent-loops-enabled=false"], news, 4) == [
        (0, True),
        (2.5, False),
        (4, True),
        (14, True),
    ]


def scans_disturbed(flags, *, needed, removing=False):
    """What becomes of seven turns, when a pod turns pending in every scan."""
    loop, world, fates = VirtualLoop(), World(), []
    pacer = Pacer(parse_run_flags(flags, {}).loop, loop.time)

    async def take():
        await pacer.next_pass(world.snapshot)
        while len(fates) < 7:
            pacer.scan_within(0, needed=needed)
            fates.append("scan" if await pacer.next_pass(world.snapshot, removing=removing) else "scale-up")
            if fates[-1] == "scan":
                pacer.checkpoint()
                pod_arrives(pacer, world)
                try:
                    pacer.checkpoint()
                except ScanYielded:
                    fates[-1] = "yielded"
                pacer.scan_ended(yielded=fates[-1] == "yielded")

    loop.run_until_complete(take())
    loop.close()
    return fates


def test_a_scan_gives_way_to_pending_pods_but_not_for_ever():
    assert scans_disturbed([], needed=False) == [*["yielded", "scale-up"] * 3, "scan"]


@pytest.mark.parametrize(
    ("flags", "unhurried"), [([], [10, 21]), (["--frequent-loops-enabled=false"], list(range(22)))]
)
def test_pods_that_never_stop_coming_leave_some_scans_time_to_search_for_savings(flags, unhurried):
    pacer = Pacer(parse_run_flags(flags, {}).loop, lambda: 0.0)
    pod_arrives(pacer, World())

    def is_hurried():
        is_awaited = pacer.is_awaited()
        pacer.scan_ended(yielded=False)
        return is_awaited

    assert [scan for scan in range(22) if not is_hurried()] == unhurried


def test_a_standby_holds_nothing_of_the_pods_that_were_pending():
    burst, world = Burst(), World()
    burst.add(pending(world)[0], 0, just_arrived=True)
    (pod,) = pending(world, app="later")
    pod = replace(pod, labels=FrozenMap(job="later"))
    labels = weakref.ref(pod.labels)
    burst.add(pod, LONGEST_WAIT, just_arrived=True)
    del pod
    assert (labels(), burst.size) == (None, 2)


def test_no_scan_gives_way_during_a_removal():
    assert scans_disturbed([], needed=False, removing=True) == ["scan"] * 7


@pytest.mark.parametrize(("flags", "needed"), [([], True), (["--frequent-loops-enabled=false"], False)])
def test_no_scan_gives_way_that_an_action_waits_for_or_without_frequent_loops(flags, needed):
    assert scans_disturbed(flags, needed=needed) == ["scan"] * 7


@pytest.mark.parametrize(
    ("owner", "others", "wait"),
    [
        ("ReplicaSet", Stage.UNSCHEDULABLE, 0.02),
        ("ReplicaSet", Stage.UNTRIED, 0.15),
        ("StatefulSet", Stage.UNSCHEDULABLE, 0.15),
        (None, Stage.UNSCHEDULABLE, 0.15),
    ],
)
def test_a_flood_is_hardly_waited_on_once_it_is_known_to_be_whole(owner, others, wait):
    def flood(pacer, world):
        world.change_pod(world.pods("other")[0], stage=others)
        for key in world.pods("web", 100, owner=owner):
            pacer.pod_turned_pending(world.snapshot.pods[key], just_arrived=True)

    assert turns([], {3: flood}, 2)[1] == (3 + wait, False)


def test_a_flood_is_not_whole_while_another_controller_is_short_of_pods():
    def flood(pacer, world):
        world.controller("next", 50)
        for pod in pending(world, 100):
            pacer.pod_turned_pending(pod, just_arrived=True)

    assert turns([], {3: flood}, 2)[1] == (3.15, False)


def test_a_lone_pod_is_not_waited_on_in_a_large_cluster():
    world, burst = World(), Burst()
    world.group("md", 2000)
    burst.add(pending(world)[0], 0, just_arrived=True)
    assert burst.wait_left(world.snapshot, 0) == 0


def test_a_burst_is_over_once_pods_stop_coming():
    world, burst = World(), Burst()
    assert burst.wait_left(world.snapshot, 0) == 0
    first, second = pending(world, 2)
    burst.add(first, 0, just_arrived=True)
    burst.add(second, 0.1, just_arrived=True)
    assert burst.wait_left(world.snapshot, 0.2) == pytest.approx(0.3)
    assert burst.wait_left(world.snapshot, 0.5) == 0


def test_pods_that_were_there_at_the_start_are_not_waited_on():
    world, burst = World(), Burst()
    burst.add(pending(world)[0], 0, just_arrived=False)
    assert burst.wait_left(world.snapshot, 0) == 0


def test_siblings_still_to_be_created_are_waited_for_but_not_for_long():
    world, burst = World(), Burst()
    (pod,) = pending(world)
    world.controller("web", 50)
    burst.add(pod, 0, just_arrived=True)
    assert burst.wait_left(world.snapshot, LONGEST_WAIT - 0.5) > 0
    assert burst.wait_left(world.snapshot, LONGEST_WAIT) == 0


def test_an_endless_stream_of_pods_does_not_put_off_the_decision():
    stream = dict.fromkeys((1 + n / 10 for n in range(50)), pod_arrives)
    assert turns([], stream, 2)[1] == (1 + LONGEST_WAIT, False)


@pytest.mark.flags("dynamic-node-delete-delay-after-taint-enabled")
def test_the_dynamic_delay_is_twice_the_slowest_taint_of_the_last_hour():
    assert TaintDelay(parse_run_flags([], {}).removal).after(0.1, now=0) == 5
    delay = TaintDelay(parse_run_flags(["--dynamic-node-delete-delay-after-taint-enabled"], {}).removal)
    assert [delay.after(*seen) for seen in [(0.1, 0), (4, 10), (0.2, 20), (0.1, 3615)]] == [0.2, 8, 8, 0.4]


async def test_a_confirmation_waits_for_one_slow_scan_and_otherwise_lapses_quickly():
    now, answers = [0.0], [True, True, True, False]

    async def cache():
        return answers.pop(0)

    check = FreshnessCheck([cache], lambda: now[0])

    def covers(after, scan=True):
        now[0] += after
        return check.covers_pass(scan=scan)

    assert not covers(0)
    assert await check.run()
    assert [covers(5, scan=False), covers(5), covers(0)] == [True, True, False]
    assert await check.run()
    assert not covers(31)
    assert await check.run()
    assert [covers(1), covers(1)] == [True, True]
    assert not await check.run()
    assert not covers(0)
