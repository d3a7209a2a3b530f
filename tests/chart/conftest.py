import pytest

from nodetide.sandbox.programs import find_programs
from tests.chart.helm import Helm
from tests.chart.promtool import find_promtool
from tests.e2e.conftest import autoscale, launch

__all__ = ["autoscale", "launch"]


@pytest.fixture
async def helm(tmp_path):
    return Helm((await find_programs(["helm"]))["helm"], tmp_path)


@pytest.fixture(scope="session")
def promtool():
    return find_promtool()
