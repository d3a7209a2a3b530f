"""Hands one group's drained machines to the provider together."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from nodetide.kube.pacing import loop_time, wait_at_most
from nodetide.providers.protocol import Outdated, Provider

_GATHERING = 0.05
_CHECK_LASTS = 0.5
_FILLS_WITHIN = 60.0

Recheck = Callable[[], Awaitable[None]]


@dataclass(slots=True)
class _Batch:
    rechecks: dict[str, Recheck] = field(default_factory=dict)
    """All three tables are keyed by instance id."""
    objections: dict[str, Callable[[], str]] = field(default_factory=dict)
    errors: dict[str, BaseException] = field(default_factory=dict)
    full: asyncio.Event = field(default_factory=asyncio.Event)
    finished: asyncio.Event = field(default_factory=asyncio.Event)


class Batches:
    def __init__(self, provider: Provider, interval: float) -> None:
        self._provider = provider
        self._interval = max(interval, _GATHERING)
        self._open: dict[str, _Batch] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def remove(
        self, group_id: str, instance_id: str, recheck: Recheck, objection: Callable[[], str], size: int = 1
    ) -> None:
        """The first caller waits for others to join it, and makes the call for them all.

        A batch stays open while the group's previous one is being removed, which it would have to wait for
        anyway. After a wait that was long enough to matter, a machine whose `recheck` raises is left out.
        An `objection` that comes up while the provider waits ends the whole batch, and so does having fewer
        than `size` machines.
        """
        first = group_id not in self._open
        batch = self._open.setdefault(group_id, _Batch())
        batch.rechecks[instance_id], batch.objections[instance_id] = recheck, objection
        if len(batch.rechecks) >= size:
            batch.full.set()
        await (self._send(group_id, batch, size) if first else batch.finished.wait())
        if error := batch.errors.get(instance_id):
            raise error

    async def _send(self, group_id: str, batch: _Batch, size: int) -> None:
        opened_at = loop_time()
        try:
            await asyncio.sleep(self._interval)
            await wait_at_most(_FILLS_WITHIN, batch.full.wait())
            async with self._turns.setdefault(group_id, asyncio.Lock()):
                del self._open[group_id]
                if loop_time() > opened_at + _CHECK_LASTS:
                    await self._recheck(batch)
                if going := [each for each in batch.rechecks if each not in batch.errors]:
                    if len(going) < size:
                        raise Outdated(f"{group_id}: it shrinks only as a whole, and some of its nodes stay")
                    await self._provider.remove(
                        group_id, going, objection=lambda each: batch.objections[each]()
                    )
        except BaseException as error:  # Cancellation too: no member may take silence for success.
            batch.errors = dict.fromkeys(batch.rechecks, error) | batch.errors
            if not isinstance(error, Exception):
                raise
        finally:
            if self._open.get(group_id) is batch:
                del self._open[group_id]
            batch.finished.set()

    async def _recheck(self, batch: _Batch) -> None:
        checks = batch.rechecks
        errors = await asyncio.gather(*(check() for check in checks.values()), return_exceptions=True)
        batch.errors = {each: error for each, error in zip(checks, errors, strict=True) if error}
