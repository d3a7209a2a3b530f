import asyncio
import weakref

import pytest
from structlog.testing import capture_logs

from nodetide.kube.errors import Forbidden
from nodetide.kube.lease import LeadershipLost
from nodetide.kube.pacing import RateLimit
from nodetide.kube.resources import CONFIG_MAPS, EVENTS
from nodetide.model.demand import Origin
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import Instance, InstanceState, NodeGroup, ObjectRef, UpcomingNode
from nodetide.model.plan import Discard, Incident, IncidentKind, Placement, Resize, ScaleUp, Waiting
from nodetide.model.pod import EvictionPolicy
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import LimitSettings, Settings
from nodetide.planning.state.provisioning import timed_out
from nodetide.report import events
from nodetide.report.events import Event, EventSink, Lane, Throttle
from nodetide.report.settings import ReportSettings
from nodetide.report.status import StatusWriter
from tests.report.plans import group, node, plan, pod, removal, share, unhelped
from tests.support.waiting import eventually

STATUS = "cluster-autoscaler-status"

pytestmark = pytest.mark.usefixtures("patient_flush")


def event_sink(client, clock, **flags):
    settings = ReportSettings(**flags)
    return EventSink(client, settings, clock, StatusWriter(client, settings))


def about(name, message="hello"):
    return Event(ObjectRef("v1", "Pod", "default", name, f"uid-{name}"), "Greeting", message)


async def stored(api):
    return (await api.get(EVENTS.path(), {"fieldSelector": "source=cluster-autoscaler"}))["items"]


async def lines(api):
    return {
        f"{each['type']} {each.get('reason', '')} {each['involvedObject']['name']}: {each['message']}"
        for each in await stored(api)
    }


def test_the_throttle_allows_a_burst_and_then_one_in_five_minutes():
    strict, loose = Throttle(1), Throttle(25)
    assert [strict.allows("a", now) for now in (0.1, 300, 300.2, 301, 9999, 9999)] == [1, 0, 1, 0, 1, 0]
    assert strict.allows("b", 9999)
    assert [sum(loose.allows("a", now) for _ in range(99)) for now in (0, 299, 300, 1e6)] == [25, 0, 1, 25]


def test_the_throttle_forgets_the_oldest_keys(monkeypatch):
    monkeypatch.setattr(events, "_REMEMBERED", 2)
    throttle = Throttle(1)
    assert [throttle.allows(key, 0) for key in "abcca"] == [1, 1, 1, 0, 1]


@pytest.mark.parametrize("burst", [1, 25])
def test_the_throttle_lets_go_of_a_key_that_has_its_whole_burst_back(burst):
    throttle, keys = Throttle(burst), [FrozenMap({"name": name}) for name in "abc"]
    held = [weakref.ref(key) for key in keys]
    for now in (0, 1, 300):
        assert throttle.allows(keys.pop(0), now)
    assert [each() is not None for each in held] == [False, True, True]


async def test_scale_up_events(api, reporting_with):
    reporting = reporting_with(api, Settings(limits=LimitSettings(max_nodes=5)))
    reporting.loop.leading()
    await reporting.flush()
    a, b, c = Resize("a", 0, 3, 10), Resize("b", 1, 2, 5), Resize("c", 0, 1, 5)
    on_a, on_both, on_c = share(pod("on-a")), share(pod("on-both")), share(pod("on-c"))
    up = ScaleUp(
        resizes=(a, b, c),
        triggers=(on_a, on_both, on_c),
        placements=(
            Placement(on_a.demand, {UpcomingNode("a", 0): 1}),
            Placement(on_both.demand, {UpcomingNode("a", 1): 1, UpcomingNode("b", 0): 1, "n1": 1}),
            Placement(on_c.demand, {UpcomingNode("c", 0): 1}),
        ),
        waiting=(
            unhelped(pod("huge")),
            Waiting(share(pod("capped")), WaitReason.MAX_NODES_TOTAL),
            Waiting(share(pod("soon")), WaitReason.NODE_ARRIVING),
            Waiting(share(pod("running"), origin=Origin.EXPECTED), WaitReason.NO_GROUP_HELPS),
            Waiting(
                share(pod("job", policy=EvictionPolicy(provisioning_request="r"))),
                WaitReason.PROVISIONING_REQUEST,
            ),
        ),
    )
    incidents = (
        timed_out(NodeGroup("a", 0, 10, 1), 1, 120),
        Incident(IncidentKind.MACHINES_FAILED, "b", 2, "Quota", "no room"),
    )
    decided = plan(groups=list(map(group, "abc")), up=up, incidents=incidents)
    reporting.loop.decided(decided)
    reporting.scale_up.resizing(a)
    reporting.scale_up.resized(decided, a)
    reporting.scale_up.resize_failed(decided, c, Forbidden("denied"))
    reporting.scale_up.scaled_up(decided, [a, b])
    reporting.loop.priority_config_problem("PriorityConfigMapInvalid", "not YAML")
    await reporting.flush()
    assert await lines(api) == {
        "Normal TriggeredScaleUp on-a: pod triggered scale-up: [{a 0->3 (max: 10)}]",
        "Normal TriggeredScaleUp on-both: pod triggered scale-up: [{a 0->3 (max: 10)} {b 1->2 (max: 5)}]",
        "Normal NotTriggerScaleUp huge: pod didn't trigger scale-up: "
        "2 Insufficient cpu, 1 max node group size reached",
        "Normal NotTriggerScaleUp capped: pod didn't trigger scale-up: max total nodes in cluster reached",
        "Normal  job: Unschedulable pod didn't trigger scale-up, "
        "because it's consuming ProvisioningRequest default/r",
        f"Normal ScaledUpGroup {STATUS}: Scale-up: setting group a size to 3 instead of 0 (max: 10)",
        f"Normal ScaledUpGroup {STATUS}: Scale-up: group a size set to 3 instead of 0 (max: 10)",
        f"Warning FailedToScaleUpGroup {STATUS}: Scale-up failed for group c: denied",
        f"Warning MaxNodesTotalReached {STATUS}: Max total nodes in cluster reached: 5",
        f"Warning ScaleUpTimedOut {STATUS}: Nodes added to group a failed to register within 2m0s",
        f"Warning ScaleUpFailed {STATUS}: Failed adding 2 nodes to group b "
        "due to Other.Quota; source errors: no room",
        "Warning PriorityConfigMapInvalid cluster-autoscaler-priority-expander: not YAML",
    }
    uids = {each["involvedObject"]["name"]: each["involvedObject"].get("uid") for each in await stored(api)}
    assert uids["huge"] == "uid-huge"
    assert uids[STATUS] == (await api.get(CONFIG_MAPS.path("kube-system", STATUS)))["metadata"]["uid"]


async def test_scale_down_and_repair_events(api, reporting_with):
    reporting, decided = reporting_with(api), plan(fault="most nodes are unready")
    drained, empty = removal("n1", (pod("a"), pod("b")), utilization=0.25), removal("n2")
    reporting.loop.decided(decided)
    reporting.scale_down.removal_started(decided, drained)
    reporting.scale_down.removal_started(decided, empty)
    reporting.scale_down.node_tainted(drained)
    reporting.scale_down.pod_evicting(pod("a"))
    reporting.scale_down.eviction_failed(pod("b"))
    reporting.scale_down.removed(decided, drained)
    reporting.scale_down.removed(decided, empty)
    reporting.scale_down.removal_failed(removal("n3"), "taint", "x")
    reporting.scale_down.removal_failed(removal("n4", (pod(),)), "drain", "x")
    reporting.scale_down.removal_failed(removal("n5"), "delete", "x")
    reporting.repairs.taint_cleaned(node("n6"), "T")
    reporting.repairs.taint_cleaned(node("n7"), "T", TimeoutError())
    reporting.repairs.discarded(Discard("g", (Instance("m1", InstanceState.CREATING),)))
    reporting.repairs.discarded(Discard("g", (Instance("m2", InstanceState.FAILED),)), "x")
    reporting.repairs.target_repaired(Resize("g", 3, 1, 9), "x")
    await reporting.flush()
    assert await lines(api) == {
        "Normal ScaleDown n1: marked the node as toBeDeleted/unschedulable",
        "Normal ScaleDown n2: nodes removed by cluster autoscaler",
        "Normal ScaleDown a: deleting pod for node scale down",
        "Warning ScaleDownFailed b: failed to delete pod for ScaleDown",
        "Warning ScaleDownFailed n3: failed to mark the node as toBeDeleted/unschedulable: x",
        "Warning ScaleDownFailed n4: failed to drain and delete node: x",
        "Warning ScaleDownFailed n5: failed to delete empty node: x",
        "Normal ClusterAutoscalerCleanup n6: removed T taint from node n6",
        "Warning ClusterAutoscalerCleanup n7: failed to clean T on node n7: TimeoutError",
        f"Normal ScaleDown {STATUS}: Scale-down: removing node n1, "
        "utilization: 0.25, pods to reschedule: a,b",
        f"Normal ScaleDown {STATUS}: Scale-down: node n1 removed with drain",
        f'Normal ScaleDownEmpty {STATUS}: Scale-down: removing empty node "n2"',
        f"Normal ScaleDownEmpty {STATUS}: Scale-down: empty node n2 removed",
        f"Normal DeleteUnregistered {STATUS}: Removed unregistered node m1",
        f"Warning DeleteUnregisteredFailed {STATUS}: Failed to remove node m2: x",
        f"Warning FailedToRevertScaleUp {STATUS}: Failed to decrease target size for group g: x",
        f"Warning ClusterUnhealthy {STATUS}: Cluster is unhealthy",
    }


async def test_repeats_are_throttled_and_then_counted_on_one_event(api, reporting_with, clock):
    reporting, decided = reporting_with(api), plan(up=ScaleUp(waiting=(unhelped(pod()),)))

    async def counts_after(seconds):
        clock.now += seconds
        reporting.loop.decided(decided)
        await reporting.flush()
        return [each["count"] for each in await stored(api)]

    assert [await counts_after(seconds) for seconds in (0, 299, 1)] == [[1], [1], [2]]
    await api.delete(EVENTS.path("default"))
    assert await counts_after(300) == [3]


async def test_an_event_is_forgotten_when_the_server_would_have_dropped_it(api, clock):
    sink = event_sink(api, clock)
    for name, seconds in (("a", 0), ("b", 2), ("c", 3599), ("a", 0), ("b", 0)):
        clock.now += seconds
        sink.record(about(name))
        await sink.drain()
    counts = sorted((each["involvedObject"]["name"], each["count"]) for each in await stored(api))
    assert counts == [("a", 1), ("a", 1), ("b", 2), ("c", 1)]


async def test_duplicates_are_recorded_on_request(api, clock):
    sink = event_sink(api, clock, repeat_events=True)
    for _ in range(40):
        sink.record(about("a"))
    await sink.drain()
    assert [each["count"] for each in await stored(api)] == [25]


async def test_a_flood_is_bounded_and_waits_behind_actions(proxy, api, clock, monkeypatch):
    monkeypatch.setattr(events, "LANE_SIZE", 3)
    async with proxy.connect(limit=RateLimit(per_second=0.001, burst=1)) as client:
        sink = event_sink(client, clock)
        assert [sink.record(about(name), Lane.WAITING_PODS) for name in "abcd"] == [1, 1, 1, 0]
        sink.record(about("urgent"))
        await sink.drain()
        assert b"urgent" in proxy.requests[0].body
        assert sink.record(about("d"), Lane.WAITING_PODS)
        sending = asyncio.create_task(sink.run())
        await eventually(
            lambda: lines(api), equals={f"Normal Greeting {name}: hello" for name in [*"abcd", "urgent"]}
        )
        sending.cancel()
        await client.get("/version")  # The client's only token is still there.


async def test_a_lost_reply_makes_no_duplicate_and_a_refusal_one_warning(proxy, api, clock):
    proxy.on("POST").answer(503)
    proxy.on("POST").drop_reply()
    proxy.on("POST", times=None, when=lambda request: b"denied" in request.body).answer(403)
    async with proxy.connect() as client:
        sink = event_sink(client, clock)
        for name in ("a", "denied-1", "denied-2", "b"):
            sink.record(about(name))
        with capture_logs() as logs:
            await sink.drain()
    assert [each["involvedObject"]["name"] for each in await stored(api)] == ["a", "b"]
    assert [line["event"] for line in logs] == ["cannot write Events"]


async def test_long_names_and_odd_text_are_made_fit(api, clock):
    sink = event_sink(api, clock)
    sink.record(about("x" * 229 + "." + "y" * 23, "\x1b[2J\n" + "é" * 2000))
    await sink.drain()
    (event,) = await stored(api)
    assert event["message"].startswith("\\x1b[2J\\né")
    assert len(event["message"].encode()) <= 1024


async def test_a_former_leader_writes_nothing(proxy, reporting_with):
    def lost():
        raise LeadershipLost

    async with proxy.connect() as client:
        reporting = reporting_with(client.guarded(lost))
        reporting.status.saved_state = "state"
        reporting.loop.decided(plan(up=ScaleUp(waiting=(unhelped(pod()),))))
        await reporting.flush()
    assert {request.method for request in proxy.requests} == {"GET"}
