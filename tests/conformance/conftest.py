from tests.chart.conftest import helm, launch
from tests.chart.test_installed import run_as_account

__all__ = ["helm", "launch", "run_as_account"]
