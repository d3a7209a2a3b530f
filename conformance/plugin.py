"""`pytest -p conformance.plugin` runs the tests that need a manager, and gives them the real one."""

import pytest

from conformance.builds import CLUSTER_API
from conformance.manager import RealManager
from nodetide.model.errors import UserError
from tests.support import waiting
from tests.support.cluster_definitions import Flavour
from tests.support.stand_in import MANAGER

_LOG_LINES = 60


def pytest_configure(config):
    try:
        RealManager.require_usable()
    except UserError as error:
        raise pytest.UsageError(str(error)) from error
    config.stash[MANAGER] = RealManager
    waiting.TIMEOUT = RealManager.patience


def pytest_report_header():
    return f"Cluster API: the real manager, {CLUSTER_API.version}"


def pytest_collection_modifyitems(config, items):
    chosen = {}
    for item in items:
        if _runs_a_manager(item) and not item.get_closest_marker("stand_in_only"):
            others = dict(item.callspec.params) if hasattr(item, "callspec") else {}
            capi = others.pop("flavour", Flavour()).capi
            # The manager's API group is fixed, and flavours that differ only in their CRDs are one here.
            if capi.group == Flavour().capi.group:
                chosen.setdefault((item.parent, item.originalname, capi.version, repr(others)), item)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen.values()])
    items[:] = chosen.values()


def _runs_a_manager(item):
    """A `management_plane` by itself has the CRDs and no controllers."""
    names = item.fixturenames
    return "split_cluster" in names or ("manager" in names and "management_plane" not in names)


@pytest.fixture(autouse=True)
def _version_of_the_flavour(flavour, monkeypatch):
    """The server has both versions, and Nodetide would always take the newer."""
    if flavour.capi.version != Flavour().capi.version:
        monkeypatch.setenv("CAPI_VERSION", flavour.capi.version)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    cluster = item.funcargs.get("cluster") or item.funcargs.get("split_cluster")
    if cluster and report.failed and call.when == "call":
        report.sections.append(("The manager's log ends", "\n".join(cluster.manager.log()[-_LOG_LINES:])))
    return report
