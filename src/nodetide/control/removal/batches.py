"""Handing one group's drained machines to the provider together."""

import asyncio
from dataclasses import dataclass, field

from nodetide.providers.protocol import Provider, ProviderError

_GATHERING = 0.05


@dataclass(slots=True)
class _Batch:
    instance_ids: list[str]
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    error: ProviderError | None = field(default_factory=lambda: ProviderError("the removal was interrupted"))


class Batches:
    def __init__(self, provider: Provider, interval: float) -> None:
        self._provider = provider
        self._interval = max(interval, _GATHERING)
        self._open: dict[str, _Batch] = {}

    async def remove(self, group_id: str, instance_id: str) -> None:
        """The first caller waits for others to join it, and makes the call for them all."""
        if batch := self._open.get(group_id):
            batch.instance_ids.append(instance_id)
            await batch.finished.wait()
        else:
            batch = self._open[group_id] = _Batch([instance_id])
            await self._send(group_id, batch)
        if batch.error:
            raise ProviderError(str(batch.error))

    async def _send(self, group_id: str, batch: _Batch) -> None:
        try:
            try:
                await asyncio.sleep(self._interval)
            finally:
                del self._open[group_id]
            await self._provider.remove(group_id, batch.instance_ids)
            batch.error = None
        except ProviderError as error:
            batch.error = error
        finally:
            batch.finished.set()
