"""Carrying the memory from one leader to the next."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any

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
_CLOCK_SKEW = 3600.0
_LONGEST_WAIT = 90 * 86_400.0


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
        for entry in drop_impossible_values(memory, time.time()):
            log.warning("dropped an entry of the saved state with an impossible value", entry=entry)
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


def drop_impossible_values(memory: Memory, now: float) -> list[str]:
    """One wild number would hold a group or a node for ever. Returns the names of the entries that go."""
    if not 0 <= memory.decided_at <= now + _LONGEST_WAIT:
        memory.decided_at = 0.0
    latest = max(memory.decided_at, now) + _CLOCK_SKEW

    def past(*times: float | None) -> bool:
        return all(each is None or 0 <= each <= latest for each in times)

    def counts(*numbers: int) -> bool:
        return all(0 <= each < 2**31 for each in numbers)

    checks: dict[str, Callable[[Any], bool]] = {
        "unneeded_since": past,
        "unlisted_since": past,
        "first_seen": past,
        "drained_budgets": past,
        "resting_until": lambda until: 0 <= until <= latest + _LONGEST_WAIT,
        "backoff": lambda each: past(each.failed_at) and 0 <= each.duration <= _LONGEST_WAIT,
        "cooldowns": lambda each: past(each.added_at, each.deleted_at, each.failed_at),
        "wasted_raises": lambda each: past(each.latest) and counts(each.count),
        "lessons": lambda each: past(each.node_created, each.superseded_until, each.orphaned_at),
        "provisioning": lambda each: (
            past(each.newest, each.replaced_at, each.stalled_since, each.undone)
            and past(*(one.since for one in each.raises))
            and counts(each.target, each.written_off, each.stalled, *(one.count for one in each.raises))
        ),
    }
    dropped = []
    for name, is_possible in checks.items():
        table = getattr(memory, name)
        for key in [key for key, entry in table.items() if not is_possible(entry)]:
            dropped.append(f"{name.replace('_', ' ')} of {key}")
            del table[key]
    return dropped


def drop_untrustworthy_timers(memory: Memory, now: float, scan_interval: float) -> None:
    if abs(now - memory.decided_at) > scan_interval + LONGEST_GAP:
        memory.unneeded_since = {}


def adopt_soft_taints(memory: Memory, nodes: Iterable[Node], now: float, ttl: float) -> None:
    """A soft taint holds the time at which its node turned unneeded, whichever autoscaler wrote it."""
    for node in nodes:
        taint = node.taint(SOFT_TAINT)
        if taint and taint.value.isdecimal() and 0 <= now - int(taint.value) < ttl:
            memory.unneeded_since.setdefault(node.uid, float(taint.value))
