import logging

import pytest
import structlog

from nodetide.kube.access import Access, FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.model.settings import Settings
from nodetide.report import reporter
from nodetide.report.reporter import Reporter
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
    monkeypatch.setattr(reporter, "_EVENT_FLUSH_TIME", 60)
    monkeypatch.setattr(reporter, "_STATUS_FLUSH_TIME", 60)


@pytest.fixture
async def reporter_with(clock):
    """Makes Reporters that serve on loopback. One without a client must not be run or flushed."""
    async with ApiClient(FixedCredentials(Access("https://unused.invalid"))) as unused:

        def make(client=unused, planning=None, **settings):
            report = ReportSettings(**{"address": Address("127.0.0.1", 0), **settings})
            return Reporter(client, report, planning or Settings(), clock)

        yield make
