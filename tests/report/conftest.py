import logging

import pytest
import structlog

from nodetide.kube.access import Access, FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.model.settings import Settings
from nodetide.report import reporting
from nodetide.report.reporting import Reporting
from nodetide.report.settings import Address, ReportSettings
from tests.report.plans import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def logged(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    yield lambda: capsys.readouterr().err.split("\n")[:-1]
    logging.root.setLevel(level)
    logging.captureWarnings(False)
    structlog.reset_defaults()


@pytest.fixture
def patient_flush(monkeypatch):
    monkeypatch.setattr(reporting, "_EVENT_FLUSH_TIME", 60)
    monkeypatch.setattr(reporting, "_STATUS_FLUSH_TIME", 60)


@pytest.fixture
async def reporting_with(clock):
    """Makes a Reporting that serves on loopback. One without a client must not be run or flushed."""
    async with ApiClient(FixedCredentials(Access("https://unused.invalid"))) as unused:

        def make(client=unused, planning=None, **settings):
            report = ReportSettings(**{"address": Address("127.0.0.1", 0), **settings})
            return Reporting(client, report, planning or Settings(), clock)

        yield make
