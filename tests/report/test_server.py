import asyncio
import json
import socket

import aiohttp
import pytest

from nodetide.model.errors import UserError
from nodetide.model.plan import ScaleDown, ScaleUp
from nodetide.model.reasons import KeepReason, Kept
from nodetide.report.liveness import Liveness
from nodetide.report.settings import Address, ReportSettings
from tests.report.plans import GROUP, plan, pod, unhelped


async def get(address, path):
    async with aiohttp.ClientSession() as session, session.get(f"http://{address}{path}") as reply:
        return reply.status, await reply.text()


@pytest.mark.parametrize(
    ("settings", "history", "last_alive"),
    [
        ({}, [], 1200),
        ({}, [(1100, "active")], 1200),
        ({"max_startup_time": 1}, [], 900),
        ({}, [(10, "succeeded")], 610),
        ({}, [(10, "succeeded"), (600, "active")], 910),
        ({"max_inactivity": 5}, [(10, "succeeded"), (12, "active")], 17),
        ({}, [(10, "succeeded"), (5000, "succeeded")], 5600),
    ],
)
def test_the_liveness_rule(settings, history, last_alive, clock):
    liveness = Liveness(ReportSettings(**settings), clock)
    clock.now = start = 1e6
    assert not liveness.fault(), "a standby is always alive"
    liveness.leading()
    for seconds, what in history:
        clock.now = start + seconds
        getattr(liveness, what)()
    clock.now = start + last_alive
    assert not liveness.fault()
    clock.now += 1
    assert liveness.fault().startswith("last activity ")


async def test_health_check_follows_the_loop(reporting_with, clock):
    reporting = reporting_with()
    async with reporting.serving() as address:
        assert await get(address, "/health-check") == (200, "OK")
        reporting.loop.leading()
        reporting.loop.decided(plan())
        clock.now += 1000
        reporting.loop.loop_started()
        expected = "Error: last activity 0s ago, last success 16m40s ago"
        assert await get(address, "/health-check") == (500, expected)
        reporting.loop.decided(plan(fault="too many unready nodes"))
        assert await get(address, "/health-check") == (200, "OK")


async def test_a_taken_port_is_one_line(reporting_with):
    async with reporting_with().serving() as taken:
        with pytest.raises(UserError, match=f"--address={taken}: address already in use"):
            await reporting_with(address=taken).serving().__aenter__()
    async with reporting_with(address=taken).serving() as again:
        assert again == taken


async def test_ipv6_is_served_or_its_absence_is_one_line(reporting_with):
    serving = reporting_with(address=Address("::1", 0)).serving()
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        with pytest.raises(UserError, match=r"--address=\[::1\]:0"):
            await serving.__aenter__()
    else:
        async with serving as address:
            assert await get(address, "/health-check") == (200, "OK")


async def test_a_malformed_request_is_refused_without_a_log_line(reporting_with, caplog):
    async with reporting_with().serving() as address:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        writer.write(b"GET / HTTP/1.1\r\nno header\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert not caplog.records


async def test_snapshotz_shows_the_latest_plan_when_enabled(reporting_with):
    async with reporting_with().serving() as address:
        assert (await get(address, "/snapshotz"))[0] == 404
    reporting = reporting_with(snapshots=True)
    async with reporting.serving() as address:
        assert (await get(address, "/snapshotz"))[0] == 503
        down = ScaleDown(kept={"n1": Kept(KeepReason.MIN_SIZE)})
        reporting.loop.decided(plan(up=ScaleUp(waiting=(unhelped(pod()),)), down=down))
        snapshot = json.loads((await get(address, "/snapshotz"))[1])
    assert snapshot["version"] == 1
    assert [(each["name"], each["group"], each["kept"]["reason"]) for each in snapshot["nodes"]] == [
        ("n1", GROUP, "NodeGroupMinSizeReached")
    ]
    assert snapshot["groups"][0]["template"]["allocatable"]["cpu"] == 4000
    assert snapshot["waiting"][0]["pods"] == ["default/web"]
