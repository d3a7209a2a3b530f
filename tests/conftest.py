"""Control planes that each pytest worker starts on first use, and empties after each test."""

import asyncio

import pytest
from hypothesis import HealthCheck, settings

from nodetide.sandbox.control_plane import API_SERVER, ControlPlane
from tests.support.cluster_wipe import wipe

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


def _shared(plane):
    # A loop of its own, which leaves the main thread's loop to pytest-asyncio.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(plane.start())
    finally:
        loop.close()
    yield plane
    plane.stop()


async def _clean_up(plane, keep_definitions=()):
    if API_SERVER not in plane.process_ids:
        await plane.start_api_server()
    async with plane.connect() as api:
        await wipe(api, keep_definitions)


@pytest.fixture(scope="session")
def _bare_plane():
    yield from _shared(ControlPlane(audit=True))


@pytest.fixture
async def control_plane(_bare_plane):
    """An empty API server with no controller, so that objects stay as the test wrote them."""
    _bare_plane.audit.clear()
    yield _bare_plane
    await _clean_up(_bare_plane)


@pytest.fixture
async def api(control_plane):
    """The admin's client for `control_plane`."""
    async with control_plane.connect() as client:
        yield client
