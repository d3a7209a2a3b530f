"""Handing one group's drained machines to the provider together."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from nodetide.providers.protocol import Provider

_GATHERING = 0.05

LastLook = Callable[[], Awaitable[None]]


@dataclass(slots=True)
class _Batch:
    last_looks: dict[str, LastLook] = field(default_factory=dict)
    """By instance id."""
    errors: dict[str, BaseException] = field(default_factory=dict)
    finished: asyncio.Event = field(default_factory=asyncio.Event)


class Batches:
    def __init__(self, provider: Provider, interval: float) -> None:
        self._provider = provider
        self._interval = max(interval, _GATHERING)
        self._open: dict[str, _Batch] = {}

    async def remove(self, group_id: str, instance_id: str, last_look: LastLook) -> None:
        """The first caller waits for others to join it, and makes the call for them all.

        After a wait that was long enough to matter, a machine whose `last_look` raises is left out.
        """
        first = group_id not in self._open
        batch = self._open.setdefault(group_id, _Batch())
        batch.last_looks[instance_id] = last_look
        await (self._send(group_id, batch) if first else batch.finished.wait())
        if error := batch.errors.get(instance_id):
            raise error

    async def _send(self, group_id: str, batch: _Batch) -> None:
        try:
            try:
                await asyncio.sleep(self._interval)
            finally:
                del self._open[group_id]
            if self._interval > _GATHERING:
                await self._look_again(batch)
            if going := [each for each in batch.last_looks if each not in batch.errors]:
                await self._provider.remove(group_id, going)
        except BaseException as error:  # Cancellation too: no member may take silence for success.
            batch.errors = dict.fromkeys(batch.last_looks, error) | batch.errors
            if not isinstance(error, Exception):
                raise
        finally:
            batch.finished.set()

    async def _look_again(self, batch: _Batch) -> None:
        looks = batch.last_looks
        errors = await asyncio.gather(*(look() for look in looks.values()), return_exceptions=True)
        batch.errors = {each: error for each, error in zip(looks, errors, strict=True) if error}
