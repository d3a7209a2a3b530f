"""Each flag that shapes reports, from the command line to what an operator sees."""

import asyncio
import json
import socket

import pytest
import structlog

from nodetide.cli.flags.options import parse_run_flags
from nodetide.kube.resources import CONFIG_MAPS
from nodetide.model.plan import Resize, ScaleDown
from nodetide.report.logs import configure_logging
from nodetide.report.reporting import Reporting
from nodetide.sandbox import manifests
from tests.report.plans import GROUP, plan, pod, removal
from tests.report.test_events import stored
from tests.report.test_server import get
from tests.support.waiting import consistently, eventually


@pytest.fixture
def leader(api, clock, patient_flush):
    def start(*flags):
        options = parse_run_flags(["--address=127.0.0.1:0", *flags], {})
        reporting = Reporting(api, options.report, options.settings, clock)
        reporting.loop.leading()
        return reporting

    return start


async def served(reporting, path):
    async with reporting.serving() as address:
        return await get(address, path)


@pytest.mark.flags("address")
async def test_the_address_is_where_it_serves(leader):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    async with leader(f"--address={address}").serving():
        assert await get(address, "/health-check") == (200, "OK")


@pytest.mark.flags("max-inactivity", "max-failing-time", "max-startup-time")
async def test_each_time_limit_turns_the_health_check(leader, clock):
    async def status_after(seconds, *flags, succeeded=True):
        reporting = leader(*flags)
        if succeeded:
            reporting.loop.decided(plan())
        clock.now += seconds
        return (await served(reporting, "/health-check"))[0]

    assert await status_after(61) == 200
    assert await status_after(61, "--max-inactivity=1m") == 500
    assert await status_after(61, "--max-failing-time=1m") == 500
    assert await status_after(1201, succeeded=False) == 500
    assert await status_after(1201, "--max-startup-time=1h", succeeded=False) == 200


@pytest.mark.flags("max-decision-time")
async def test_a_long_decision_first_warns_and_then_fails_the_health_check_until_it_ends(leader, clock):
    reporting = leader("--max-decision-time=30s")
    with reporting.loop.deciding():
        assert await served(reporting, "/health-check") == (200, "OK")
        clock.now += 11
        assert await served(reporting, "/health-check") == (
            200,
            "Warning: a decision has been running for 11s",
        )
        clock.now += 20
        assert await served(reporting, "/health-check") == (500, "Error: a decision has been running for 31s")
        assert "nodetide_decision_running_seconds 31.0" in (await served(reporting, "/metrics"))[1]
    assert await served(reporting, "/health-check") == (200, "OK")


@pytest.mark.flags(
    "emit-per-nodegroup-metrics", "node-removal-latency-tracking-enabled", "debugging-snapshot-enabled"
)
async def test_each_switch_serves_more(leader):
    for flag, path, text in (
        ("--emit-per-nodegroup-metrics", "/metrics", "node_group_target_count{"),
        ("--node-removal-latency-tracking-enabled", "/metrics", "node_removal_latency_seconds_count{"),
        ("--debugging-snapshot-enabled", "/snapshotz", GROUP),
    ):
        for enabled in (True, False):
            reporting = leader(f"{flag}={enabled}")
            reporting.loop.decided(plan(down=ScaleDown(removals=(removal(),))))
            assert (text in (await served(reporting, path))[1]) == enabled


@pytest.mark.flags("write-status-configmap", "status-config-map-name", "namespace")
async def test_whether_and_where_the_status_is_written(leader, api):
    async def written(*flags):
        reporting = leader(*flags)
        reporting.scale_up.resizing(Resize(GROUP, 0, 1, 5))
        await reporting.flush()
        found = (await api.get(CONFIG_MAPS.path()))["items"]
        places = [each["metadata"] for each in found if "status" in each.get("data", ())]
        subjects = [each["involvedObject"] for each in await stored(api)]
        return [f"{each['namespace']}/{each['name']}" for each in places + subjects]

    await manifests.create(api, manifests.namespace("other"))
    assert await written("--write-status-configmap=false") == []
    assert await written("--namespace=other", "--status-config-map-name=mine") == ["other/mine"] * 2


@pytest.mark.flags("record-duplicated-events")
async def test_a_repeated_event_is_counted_only_on_request(leader, api):
    for name, flags in (("once", []), ("thrice", ["--record-duplicated-events"])):
        reporting = leader("--write-status-configmap=false", *flags)
        for _ in range(3):
            reporting.scale_down.pod_evicting(pod(name))
        await reporting.flush()
    counts = {each["involvedObject"]["name"]: each["count"] for each in await stored(api)}
    assert counts == {"once": 1, "thrice": 3}


@pytest.mark.flags("kube-client-qps")
async def test_a_low_request_rate_holds_events_back(leader, api):
    async def count():
        return len(await stored(api))

    usual, slow = (
        leader("--write-status-configmap=false", *flags) for flags in ([], ["--kube-client-qps=0.001"])
    )
    for name in "abc":
        usual.scale_down.pod_evicting(pod(name))
        slow.scale_down.pod_evicting(pod(f"slow-{name}"))
    sending = asyncio.create_task(slow.run())
    await usual.flush()
    await eventually(count, equals=4)
    await consistently(count, equals=4, seconds=0.2)
    sending.cancel()


@pytest.mark.flags("v", "stderrthreshold", "logging-format")
def test_what_is_logged_and_how(logged):
    def lines(*flags):
        configure_logging(parse_run_flags(flags, {}).logging)
        log = structlog.get_logger()
        for write in (log.debug, log.info, log.warning):
            write("hello")
        return logged()

    def levels(*flags):
        return [line.split()[1] for line in lines(*flags)]

    assert levels() == levels("--v=4") == ["INFO", "WARNING"]
    assert levels("--v=5") == ["DEBUG", "INFO", "WARNING"]
    assert levels("--stderrthreshold=warning") == ["WARNING"]
    assert [json.loads(line)["level"] for line in lines("--logging-format=json")] == ["info", "warning"]
