"""Control planes that each pytest worker starts on first use, and empties after each test."""

import asyncio

import pytest
from hypothesis import HealthCheck, settings

from nodetide.sandbox.cluster_api import DEFINITIONS, install_definitions
from nodetide.sandbox.control_plane import API_SERVER, ControlPlane
from tests.support.cluster import simulated_cluster
from tests.support.cluster_definitions import Flavour
from tests.support.cluster_wipe import delete_definitions, wipe
from tests.support.proxy import FaultProxy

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


@pytest.fixture
async def proxy(control_plane):
    """A fault-injecting proxy for `control_plane`. For a `cluster`, use `FaultProxy(cluster.plane)`."""
    async with FaultProxy(control_plane) as running:
        yield running


@pytest.fixture(scope="session")
def _full_plane():
    yield from _shared(ControlPlane(scheduler=True, controller_manager=True, audit=True))


@pytest.fixture(scope="session")
def _installed():
    """The flavour that the last test left on the full plane, with the identity of its CRDs."""
    return {}


async def _identities(api):
    listed = await api.get(DEFINITIONS.path())
    return {crd["metadata"]["uid"]: crd["metadata"]["generation"] for crd in listed["items"]}


@pytest.fixture
def flavour():
    """The CRDs that `cluster` serves. `@on_flavours()` replaces it."""
    return Flavour()


@pytest.fixture
async def cluster(_full_plane, _installed, flavour):
    """An empty cluster with the real scheduler and controllers, and simulated Cluster API and kubelets."""
    definitions = flavour.definitions()
    async with _full_plane.connect() as api:
        if _installed.get(flavour) != await _identities(api):
            await delete_definitions(api)
            await install_definitions(api, definitions)
            _installed[flavour] = await _identities(api)
    _full_plane.audit.clear()
    try:
        async with simulated_cluster(_full_plane, flavour.capi) as running:
            yield running
    finally:
        await _clean_up(_full_plane, [crd["metadata"]["name"] for crd in definitions])


@pytest.fixture
async def split_cluster(_full_plane, control_plane, api, flavour):
    """Like `cluster`, but Cluster API is served by another API server, `control_plane`."""
    await install_definitions(api, flavour.definitions())
    async with _full_plane.connect() as workload:
        await delete_definitions(workload)
    for plane in (_full_plane, control_plane):
        plane.audit.clear()
    try:
        async with simulated_cluster(_full_plane, flavour.capi, control_plane) as running:
            yield running
    finally:
        await _clean_up(_full_plane)
