"""The actuators' stand-in."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from nodetide.control.actuators import Surroundings
from nodetide.control.dry_run.comparison import Comparison
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal, RemovalKind
from nodetide.model.taints import HARD_TAINT

PATIENCE_IN_SCANS = 12


class Onlooker:
    def __init__(self, around: Surroundings, scan_interval: float) -> None:
        self._around = around
        self._comparison = Comparison(PATIENCE_IN_SCANS * scan_interval)
        self._has_begun = False

    async def prepare(self, memory: Memory, *, scan: bool) -> Mapping[str, Removal]:
        """A tainted node is another autoscaler's removal under way, and no leftover to take back."""
        if not self._has_begun:  # No stored status tells what room the buffers hold.
            await self._around.capacity.buffers.resolved()
            self._has_begun = True
        nodes = self._around.view.items(Kind.NODE).values()
        tainted = (node for node in nodes if node.taints and node.taint(HARD_TAINT))
        return {node.name: Removal(node, "", "", RemovalKind.EMPTY) for node in tainted}

    async def act(self, plan: Plan, memory: Memory, *, scan: bool) -> None:
        for finding in self._comparison.observe(replace(plan, time=time.time())):
            self._around.reporter.found(finding)

    def collect(self, memory: Memory) -> None:
        """Nothing was begun."""

    async def undo_unfinished(self) -> None:
        """Nothing was begun."""
