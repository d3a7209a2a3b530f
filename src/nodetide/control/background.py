"""Runs the work that goes on beside the loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

import structlog

from nodetide.kube.lease import LeadershipLost

log = structlog.get_logger()


class Background:
    """One job runs at a time under each key. A job that fails ends alone, unless it found the Lease lost."""

    def __init__(self) -> None:
        self._tasks = asyncio.TaskGroup()
        self._busy: set[Hashable] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Jobs can be started inside this block, once. An error that leaves it cancels them."""
        async with self._tasks:
            yield

    def is_busy(self, key: Hashable) -> bool:
        return key in self._busy

    def start(self, key: Hashable, job: Callable[[], Awaitable[None]], *, rest: float = 0.0) -> None:
        """Nothing starts while the key is busy, which it stays for `rest` seconds after its job."""
        if key not in self._busy:
            self._busy.add(key)
            self._tasks.create_task(self._run(key, job, rest))

    async def _run(self, key: Hashable, job: Callable[[], Awaitable[None]], rest: float) -> None:
        try:
            await job()
        except LeadershipLost:
            raise
        except Exception as error:
            log.error("background job failed", job=str(key), exc_info=error)
        if rest:
            await asyncio.sleep(rest)
        self._busy.discard(key)
