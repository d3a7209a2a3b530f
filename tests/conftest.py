"""Control planes that each pytest worker starts on first use, and empties after each test."""

import asyncio
import os

import pytest
from hypothesis import HealthCheck, settings

from nodetide.sandbox.control_plane import API_SERVER, ControlPlane
from tests.support.aws_server import serving_aws
from tests.support.cloud_cluster import cloud_cluster
from tests.support.clouds import CLOUDS
from tests.support.cluster import simulated_cluster
from tests.support.cluster_definitions import Flavour
from tests.support.cluster_wipe import delete_definitions, wipe
from tests.support.grpc_server import GrpcServer
from tests.support.proxy import FaultProxy
from tests.support.stand_in import MANAGER, StandIn

# The control planes take most of the suite's CPU, and have memory to spare.
os.environ.setdefault("GOGC", "300")
os.environ.setdefault("GODEBUG", "madvdontneed=0")

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


_SERVER_FIXTURES = {"_bare_plane", "_full_plane", "manager", "helm", "promtool", "browser", "hearings", "aws"}


def pytest_addoption(parser):
    parser.addoption("--cloud", choices=CLOUDS, help="run the end-to-end scenarios on this provider")


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster_api_only(reason): `make test-clouds` leaves the test out")
    config.addinivalue_line("markers", "long: `make test-long` runs it, and `make test` does not")
    config.addinivalue_line("markers", "server: it starts or fetches a program, so `make test-fast` skips it")
    config.addinivalue_line("markers", "stand_in_only(reason): `make conformance` leaves the test out")
    config.addinivalue_line("markers", "real_manager_only(reason): only `make conformance` runs the test")


def pytest_itemcollected(item):
    if _SERVER_FIXTURES.intersection(item.fixturenames):
        item.add_marker("server")


def pytest_collection_modifyitems(config, items):
    """Changing CRDs is slow, so within a file the tests of one flavour run together."""
    files = {path: position for position, path in enumerate(dict.fromkeys(item.path for item in items))}

    def position(item):
        flavour = item.callspec.params.get("flavour") if hasattr(item, "callspec") else None
        return files[item.path], "" if flavour in (None, Flavour()) else str(flavour)

    items.sort(key=position)
    left_out = [item for item in items if _is_left_out(item, config)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def _is_left_out(item, config):
    if item.get_closest_marker("real_manager_only"):
        return MANAGER not in config.stash
    if not config.getoption("cloud"):
        return False
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    is_scenario = {"launch", "cluster"} <= set(item.fixturenames) and parameters.get(
        "flavour", Flavour()
    ) == Flavour()
    return not is_scenario or "provider" in parameters or bool(item.get_closest_marker("cluster_api_only"))


@pytest.fixture(autouse=True)
def _no_unmarked_server(request, monkeypatch):
    if not request.node.get_closest_marker("server"):
        monkeypatch.setattr(ControlPlane, "start", lambda _: pytest.fail("mark this test `server`"))


def _shared(plane):
    # A loop of its own, which leaves the main thread's loop to pytest-asyncio.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(plane.start())
    finally:
        loop.close()
    yield plane
    plane.stop()


async def _clean_up(plane):
    if API_SERVER not in plane.process_ids:
        await plane.start_api_server()
    async with plane.connect() as api:
        await wipe(api)


@pytest.fixture(scope="session")
def _bare_plane():
    yield from _shared(ControlPlane(audit=True))


@pytest.fixture
async def control_plane(_bare_plane):
    """An empty API server with no controller, so that objects stay as the test wrote them."""
    async with _bare_plane.connect() as api:
        await delete_definitions(api)
    _bare_plane.audit.clear()
    yield _bare_plane
    await _clean_up(_bare_plane)


@pytest.fixture
async def aws(monkeypatch):
    async with serving_aws(monkeypatch) as server:
        yield server


@pytest.fixture
async def grpc_server(tmp_path):
    """Its `flags` choose it as the provider."""
    async with GrpcServer().serving() as server:
        (config := tmp_path / "grpc.yaml").write_text(f"address: 127.0.0.1:{server.port}")
        server.flags = "--cloud-provider=externalgrpc", f"--cloud-config={config}"
        yield server


@pytest.fixture
def manager(request):
    """The class that plays Cluster API's manager. The conformance run puts the real one here."""
    return request.config.stash.get(MANAGER, StandIn)


@pytest.fixture
async def management_plane(_bare_plane, flavour, manager):
    """The same server as `control_plane`, serving Cluster API's CRDs."""
    await manager.serve(_bare_plane, flavour)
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


@pytest.fixture
def flavour():
    """The CRDs that `cluster` serves. `@on_flavours()` replaces it."""
    return Flavour()


@pytest.fixture
def provider(request):
    """The name of the cloud that `cluster` is on, or None for Cluster API. A test may parametrize it."""
    return request.config.getoption("cloud")


@pytest.fixture
async def cluster(_full_plane, flavour, manager, provider):
    """An empty cluster with the real scheduler and controllers, and simulated machines and kubelets."""
    await manager.serve(_full_plane, flavour)
    _full_plane.audit.clear()
    try:
        async with (
            cloud_cluster(_full_plane, flavour.capi, provider)
            if provider
            else simulated_cluster(_full_plane, flavour.capi, manager=manager)
        ) as running:
            yield running
    finally:
        await _clean_up(_full_plane)


@pytest.fixture
async def split_cluster(_full_plane, management_plane, flavour, manager):
    """Like `cluster`, but Cluster API is served by another API server, `management_plane`."""
    async with _full_plane.connect() as workload:
        await delete_definitions(workload)
    _full_plane.audit.clear()
    try:
        async with simulated_cluster(_full_plane, flavour.capi, management_plane, manager) as running:
            yield running
    finally:
        await _clean_up(_full_plane)
