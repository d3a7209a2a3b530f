"""The benchmark still runs. Its figures are not judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.long
@pytest.mark.server
def test_the_tiny_size_gives_every_figure():
    command = [sys.executable, "-m", "benchmarks.buffers", "--tiny"]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout

    figures = json.loads(output)
    assert 0 < figures["following"]["median_ms"] <= figures["following"]["p95_ms"]
    for mode in ("idle", "deciding"):
        costs = figures["cpu_ms_per_loop"][mode]
        assert list(costs) == ["10", "200"]
        assert all(cost > 0 for cost in costs.values())
