import asyncio
import socket
import time
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from nodetide.kube.lease import ElectionSettings, Leadership, LeadershipLost
from nodetide.kube.pacing import RateLimit
from nodetide.kube.resources import CONFIG_MAPS, LEASES
from nodetide.sandbox.control_plane import AUTOSCALER, SCHEDULER
from nodetide.sandbox.programs import find_programs, print_progress
from tests.support.waiting import consistently, eventually

# Long enough never to run out by itself: tests move the clock instead.
SETTINGS = ElectionSettings(lease_duration=1500, renew_deadline=1000, retry_period=0.05)
LEASE = LEASES.path("kube-system", "cluster-autoscaler")


class Clock:
    def __init__(self):
        self.skipped = 0.0

    def __call__(self):
        return time.monotonic() + self.skipped


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def start():
    tasks = []
    yield lambda coroutine: tasks.append(asyncio.create_task(coroutine)) or tasks[-1]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def spec(api):
    return (await api.get(LEASE))["spec"]


async def holder(api):
    return (await spec(api)).get("holderIdentity")


def leads(leadership):
    try:
        leadership.check()
    except LeadershipLost:
        return False
    return True


async def leader_on(client, clock=time.monotonic, settings=SETTINGS):
    leadership = Leadership(client, settings, clock)
    await leadership.acquire()
    return leadership


async def test_one_of_several_leads_and_a_release_hands_over(api, start):
    candidates = [Leadership(api, SETTINGS) for _ in range(3)]
    for candidate in candidates:
        assert candidate.identity.startswith(f"{socket.gethostname()}_")
        start(candidate.acquire())
    for term in range(3):
        (leader,) = await eventually(lambda: [each for each in candidates if leads(each)])
        holding = start(leader.hold())
        await consistently(lambda: sum(map(leads, candidates)), equals=1, seconds=0.3)
        record = await spec(api)
        assert (record["holderIdentity"], record["leaseTransitions"]) == (leader.identity, term)
        await leader.release()
        assert not leads(leader)
        await holding
    assert not await holder(api)


async def test_a_standby_goes_by_its_own_clock_not_by_timestamps(api, clock, start):
    long_ago = "2001-01-01T00:00:00.000000Z"
    record = {"holderIdentity": "other", "leaseDurationSeconds": 3000, "renewTime": long_ago}
    metadata = {"name": "cluster-autoscaler", "labels": {"team": "ops"}}
    await api.create(LEASES.path("kube-system"), {"metadata": metadata, "spec": record})
    with capture_logs() as logs:
        acquiring = start(Leadership(api, SETTINGS, clock).acquire())
        await eventually(lambda: logs)
    clock.skipped = 2000  # Past our own duration, but not the holder's.
    await consistently(lambda: not acquiring.done(), seconds=0.3)
    clock.skipped = 3000
    await acquiring
    assert (await api.get(LEASE))["metadata"]["labels"] == {"team": "ops"}


async def test_a_deleted_lease_is_waited_out_and_its_holder_restores_it(api, start):
    leader = await leader_on(api)
    with capture_logs() as logs:
        standby = start(Leadership(api, SETTINGS).acquire())
        await eventually(lambda: logs)
    await api.delete(LEASE)
    await consistently(lambda: not standby.done(), seconds=0.3)
    start(leader.hold())
    await eventually(lambda: holder(api), equals=leader.identity)


async def test_a_frozen_leader_writes_nothing_when_it_wakes(api, clock):
    leader = await leader_on(api, clock)
    before = await spec(api)
    clock.skipped = SETTINGS.renew_deadline
    with pytest.raises(LeadershipLost, match="not renewed within"):
        await api.guarded(leader.check).create(CONFIG_MAPS.path("default"), {"metadata": {"name": "late"}})
    with pytest.raises(LeadershipLost):
        await leader.hold()
    assert await spec(api) == before
    assert not (await api.get(CONFIG_MAPS.path("default")))["items"]


async def test_the_deadline_counts_from_before_the_renewal_was_sent(proxy, clock, start):
    async with proxy.connect() as client:
        leader = await leader_on(client, clock)
        slow, never = proxy.on("PUT").hold(), proxy.on("PUT").hold()
        start(leader.hold())
        await slow.reached()
        clock.skipped = 900
        slow.release()
        await never.reached()
        assert leads(leader)
        clock.skipped = 1000
        assert not leads(leader)


async def test_a_late_reply_does_not_bring_a_leader_back(proxy, clock, start):
    async with proxy.connect() as client:
        leader = await leader_on(client, clock)
        clock.skipped = 900
        slow = proxy.on("PUT").hold()
        holding = start(leader.hold())
        await slow.reached()
        clock.skipped = 1000
        slow.release()
        with pytest.raises(LeadershipLost):
            await holding


async def test_a_leader_stops_as_soon_as_it_sees_another_holder(api):
    leader = await leader_on(api)
    await api.patch(LEASE, {"spec": {"holderIdentity": "other"}})
    with pytest.raises(LeadershipLost, match="passed to other"):
        await leader.hold()
    await leader.release()
    assert await holder(api) == "other"


async def test_errors_and_lost_replies_are_outlasted(proxy, api, start):
    async with proxy.connect() as client:
        proxy.on("GET").answer(403)
        proxy.on("POST").drop_reply()
        leader = await leader_on(client)
        proxy.on("PUT").drop_reply()
        proxy.on("PUT", times=2).answer(500)
        later = proxy.on("PUT", times=None)
        holding = start(leader.hold())
        await later.reached(4)
        assert not holding.done()
        assert (await spec(api))["leaseTransitions"] == 0


async def test_a_silent_server_ends_the_term(proxy):
    async with proxy.connect() as client:
        leader = await leader_on(client, settings=replace(SETTINGS, renew_deadline=1))
        proxy.on(times=None).hold()
        with pytest.raises(LeadershipLost, match="not renewed within 1 s"):
            await leader.hold()


async def test_it_is_never_throttled_and_needs_three_verbs(proxy, start):
    async with proxy.connect(limit=RateLimit(per_second=0.001, burst=1)) as client:
        leader = await leader_on(client)
        start(leader.hold())
        await proxy.on("PUT", times=None).reached(3)
        await leader.release()
    assert {request.method for request in proxy.requests} == {"GET", "POST", "PUT"}


async def test_without_an_election_nothing_is_asked(proxy, start):
    async with proxy.connect() as client:
        leader = await leader_on(client, settings=ElectionSettings(enabled=False))
        holding = start(leader.hold())
        await consistently(lambda: leads(leader) and not holding.done(), seconds=0.1)
        await leader.release()
        await holding
    assert not proxy.requests


async def test_it_takes_turns_with_client_gos_elector(control_plane, api, start):
    """kube-scheduler elects with the same library as the Cluster Autoscaler."""
    programs = await find_programs([SCHEDULER], None, print_progress)
    first = await leader_on(api)
    start(first.hold())
    other = await asyncio.create_subprocess_exec(
        programs[SCHEDULER],
        f"--kubeconfig={control_plane.kubeconfig_for(AUTOSCALER)}",
        "--secure-port=0",
        "--leader-elect-resource-name=cluster-autoscaler",
        "--leader-elect-lease-duration=4s",
        "--leader-elect-renew-deadline=3s",
        "--leader-elect-retry-period=200ms",
        stderr=asyncio.subprocess.DEVNULL,
    )

    def its_reads():
        entries = control_plane.audit.entries()
        return sum(each.user == AUTOSCALER and each.resource == "leases" for each in entries)

    try:
        await eventually(lambda: its_reads() >= 3)
        assert await holder(api) == first.identity
        await first.release()
        await eventually(lambda: holder(api))
        second = Leadership(api, SETTINGS)
        acquiring = start(second.acquire())
        await consistently(lambda: not acquiring.done(), seconds=5)
    finally:
        other.kill()
        await other.wait()
    await acquiring
    assert await holder(api) == second.identity
