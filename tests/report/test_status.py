import asyncio
import json

import pytest
import yaml
from structlog.testing import capture_logs

from nodetide.kube.errors import Forbidden
from nodetide.kube.resources import CONFIG_MAPS
from nodetide.model.groups import GroupProblem
from nodetide.model.health import NodeCounts
from nodetide.model.memory import Backoff
from nodetide.model.plan import Resize, ScaleDown
from nodetide.model.reasons import KeepReason, Kept
from nodetide.report import status
from nodetide.report.settings import ReportSettings
from nodetide.report.status import LAST_UPDATED, STATE_KEY, StatusWriter
from nodetide.report.status_text import AutoscalerStatus
from tests.report.plans import GROUP, group, plan
from tests.support.waiting import eventually

PATH = CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status")
NEW_YEAR = 1767225600.0
BACKOFF = Backoff(0, 300, "timeout", "é" * 300)


def rendered(*plans, most_bytes=10**6):
    """The status after one Plan a minute."""
    current = AutoscalerStatus(0.0)
    for minute, each in enumerate(plans):
        current = current.after(each, NEW_YEAR + 60 * minute + 0.25)
    return yaml.safe_load(current.render(most_bytes))


async def data(api):
    return (await api.get(PATH))["data"]


def test_the_layout():
    times = {"lastProbeTime": "2026-01-01T00:00:00Z", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    unready = {"total": 0, "resourceUnready": 0}
    registered = {"total": 1, "ready": 1, "notStarted": 0, "suspended": 0, "unready": unready}
    health = {
        "status": "Healthy",
        "nodeCounts": {"registered": registered, "unregistered": 0, "longUnregistered": 0},
    }
    scale_down = {"status": "NoCandidates", **times}
    assert rendered(plan()) == {
        "time": "2026-01-01 00:00:00.25 +0000 UTC",
        "autoscalerStatus": "Running",
        "clusterWide": {
            "health": health | times,
            "scaleUp": {"status": "NoActivity", **times},
            "scaleDown": scale_down,
        },
        "nodeGroups": [
            {
                "name": GROUP,
                "health": {**health, **times, "cloudProviderTarget": 2, "minSize": 1, "maxSize": 10},
                "scaleUp": {"status": "NoActivity", "backoffInfo": {}, **times},
                "scaleDown": scale_down,
            }
        ],
    }


def test_a_transition_time_moves_only_with_its_status():
    unneeded = ScaleDown(kept={"n1": Kept(KeepReason.COOLDOWN, unneeded_since=0.0)})
    last = plan(down=unneeded, counts=NodeCounts(being_deleted=2))
    document = rendered(plan(), plan(down=unneeded), last, last)
    for scope in (document["clusterWide"], document["nodeGroups"][0]):
        assert scope["health"]["lastTransitionTime"] == "2026-01-01T00:00:00Z"
        assert scope["scaleDown"] == {
            "status": "CandidatesPresent",
            "candidates": 1,
            "lastProbeTime": "2026-01-01T00:03:00Z",
            "lastTransitionTime": "2026-01-01T00:01:00Z",
        }
    assert document["clusterWide"]["health"]["nodeCounts"]["registered"]["beingDeleted"] == 2


def test_a_group_shows_the_first_scale_up_status_that_applies():
    groups = [
        group("a", arriving=1, healthy=False, backoff=BACKOFF),
        group("b", healthy=False, backoff=BACKOFF),
        group("c", backoff=BACKOFF),
    ]
    document = rendered(plan(groups=groups))
    assert document["clusterWide"]["scaleUp"]["status"] == "InProgress"
    assert [each["scaleUp"]["status"] for each in document["nodeGroups"]] == [
        "InProgress",
        "Unhealthy",
        "Backoff",
    ]
    expected = {"errorCode": "timeout", "errorMessage": "é" * 244 + "<truncated>"}
    assert document["nodeGroups"][2]["scaleUp"]["backoffInfo"] == expected


def test_the_message_tells_what_is_wrong():
    problems = (GroupProblem("pool", "bad size 'x\n'"), GroupProblem("", "nothing matches"))
    document = rendered(plan(fault="too many unready", stale=("pods",), problems=problems))
    assert document["clusterWide"]["health"]["status"] == "Unhealthy"
    assert document["message"].splitlines() == [
        "too many unready",
        "no node is removed while these caches are stale: pods",
        "pool: bad size 'x\\n'",
        "nothing matches",
    ]


def test_groups_are_left_out_rather_than_overflow_the_config_map():
    document = rendered(plan(groups=[group(f"g{n}") for n in range(20)]), most_bytes=5000)
    assert "nodeGroups" not in document
    assert "would not fit" in document["message"]


async def test_state_and_other_keys_outlast_a_restart(api, reporting_with):
    first = reporting_with(api)
    assert await first.status.read_key(STATE_KEY) is None
    first.status.saved_state = "remember me"
    first.loop.decided(plan())
    await first.flush()
    await api.patch(PATH, {"metadata": {"annotations": {"team": "ops"}}, "data": {"note": "mine"}})

    second = reporting_with(api)
    second.loop.leading()
    await second.flush()
    assert yaml.safe_load((await data(api))["status"])["autoscalerStatus"] == "Initializing"
    assert await second.status.read_key(STATE_KEY) == "remember me"

    first.status.saved_state = "newer"
    first.loop.decided(plan())
    await first.flush()
    stored = await api.get(PATH)
    assert (stored["data"][STATE_KEY], stored["data"]["note"]) == ("newer", "mine")
    stamp = yaml.safe_load(stored["data"]["status"])["time"]
    assert stored["metadata"]["annotations"] == {"team": "ops", LAST_UPDATED: stamp}


async def test_state_that_cannot_be_read_is_not_taken_for_none(control_plane, reporting_with):
    async with control_plane.connect("user-a") as client:
        with pytest.raises(Forbidden):
            await reporting_with(client).status.read_key(STATE_KEY)


async def test_a_deleted_config_map_comes_back(api):
    writer = StatusWriter(api, ReportSettings())
    for state in ("one", "two"):
        writer.saved_state = state
        writer.decided(plan(), NEW_YEAR)
        assert await writer.flush()
        assert (await data(api))[STATE_KEY] == state
        await api.delete(PATH)


async def test_the_latest_status_wins_and_failures_are_retried(proxy, api, reporting_with, monkeypatch):
    monkeypatch.setattr(status, "WRITE_INTERVAL", 0.05)
    slow = proxy.on("POST").hold()
    proxy.on("PUT", times=2).answer(500)

    async def state():
        return (await data(api)).get(STATE_KEY)

    async with proxy.connect() as client:
        reporting = reporting_with(client)
        running = asyncio.create_task(reporting.run())
        reporting.loop.leading()
        await slow.reached()
        for number in range(20):
            reporting.status.saved_state = str(number)
            reporting.loop.decided(plan())
        with capture_logs() as logs:
            slow.release()
            await eventually(state, equals="19")
        await reporting.flush()
        running.cancel()
    assert [request.method for request in proxy.requests] == ["GET", "POST", "PUT", "PUT", "PUT"]
    assert {json.loads(request.body)["data"][STATE_KEY] for request in proxy.requests[2:]} == {"19"}
    assert len(logs) == 1


async def test_with_status_writing_off_there_is_a_warning_and_no_request(proxy, reporting_with):
    async with proxy.connect() as client:
        reporting = reporting_with(client, write_status=False)
        with capture_logs() as logs:
            reporting.loop.leading()
        assert await reporting.status.read_key(STATE_KEY) is None
        reporting.status.saved_state = "state"
        reporting.loop.decided(plan())
        reporting.scale_up.resizing(Resize(GROUP, 0, 1, 5))
        await reporting.flush()
    assert "a restart forgets" in logs[0]["event"]
    assert not proxy.requests
