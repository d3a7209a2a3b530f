import pytest

from nodetide.kube.access import Access, FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.model.settings import Settings
from nodetide.report.reporter import Reporter
from nodetide.report.settings import Address, ReportSettings
from tests.report.plans import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def reporter_with(clock):
    """Makes Reporters that serve on loopback. One without a client must not be run or flushed."""
    async with ApiClient(FixedCredentials(Access("https://unused.invalid"))) as unused:

        def make(client=unused, planning=None, **settings):
            report = ReportSettings(**{"address": Address("127.0.0.1", 0), **settings})
            return Reporter(client, report, planning or Settings(), clock)

        yield make
