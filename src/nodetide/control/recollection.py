"""Carrying the memory from one leader to the next."""

import asyncio
from collections.abc import Iterable

import structlog

from nodetide.control import saved_state
from nodetide.kube.errors import ApiError, Forbidden
from nodetide.kube.pacing import RetryPause
from nodetide.model.memory import Memory
from nodetide.model.node import Node
from nodetide.model.taints import SOFT_TAINT
from nodetide.report.reporter import Reporter

log = structlog.get_logger()

LONGEST_GAP = 300.0
"""Beyond the scan interval. A node that went unwatched for longer may have been needed meanwhile."""


class Recollection:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._set_aside = ""
        self._packed = (Memory(), saved_state.pack(Memory()))

    async def load(self) -> Memory:
        text = await self._read()
        if not text:
            return Memory()
        try:
            memory, self._set_aside = saved_state.unpack(text)
        except (ValueError, RecursionError) as error:
            log.warning("the saved state cannot be read, and is set aside under setAside", error=str(error))
            self._set_aside = text
            return Memory()
        return memory

    def dump(self, memory: Memory) -> str:
        """Packing is skipped while nothing but the time has changed."""
        previous, packed = self._packed
        previous.decided_at = memory.decided_at
        if memory != previous:
            self._packed = _, packed = memory.copy(), saved_state.pack(memory)
        return saved_state.envelope(packed, memory.decided_at, self._set_aside)

    async def _read(self) -> str | None:
        pause = RetryPause()
        while True:
            try:
                return await self._reporter.read_saved_state()
            except Forbidden as error:
                log.warning("the saved state may not be read, so timers start afresh", error=str(error))
                return None
            except ApiError as error:
                log.warning("cannot read the saved state; retrying", error=str(error))
                await asyncio.sleep(pause.take())


def drop_untrustworthy_timers(memory: Memory, now: float, scan_interval: float) -> None:
    if abs(now - memory.decided_at) > scan_interval + LONGEST_GAP:
        memory.unneeded_since = {}


def adopt_soft_taints(memory: Memory, nodes: Iterable[Node], now: float, ttl: float) -> None:
    """A soft taint holds the time at which its node turned unneeded, whichever autoscaler wrote it."""
    for node in nodes:
        taint = node.taint(SOFT_TAINT)
        if taint and taint.value.isdecimal() and 0 <= now - int(taint.value) < ttl:
            memory.unneeded_since.setdefault(node.uid, float(taint.value))
