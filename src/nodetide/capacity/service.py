"""The custom resources that bear on capacity, as one thing for the loop to run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from nodetide.capacity.buffers.service import Buffers
from nodetide.capacity.quotas.service import Quotas
from nodetide.capacity.requests.service import Requests
from nodetide.kube.client import ApiClient
from nodetide.model.pod import Pod
from nodetide.model.settings import BufferSettings, Settings


class Capacity:
    """A kind whose flags are off is not watched. `on_change` is called whenever `revision` rises."""

    def __init__(
        self, client: ApiClient, settings: Settings, buffers: BufferSettings, pods: Mapping[str, Pod]
    ) -> None:
        self.revision = 0
        """It rises when a decision could differ."""
        self.on_change: Callable[[], None] = lambda: None
        self.buffers = Buffers(client, buffers, pods, self._changed)
        self.quotas = Quotas(client, self._changed, enabled=settings.limits.quotas)
        self.requests = Requests(client, settings.requests, self._changed)
        self._all = self.buffers, self.quotas, self.requests

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for each in self._all:
                tasks.create_task(each.watch())

    async def synced(self) -> None:
        await asyncio.gather(*(each.synced() for each in self._all))

    def jobs(self, *, dry_run: bool) -> dict[str, Callable[[], Awaitable[None]]]:
        """What a leader runs, by name. In a dry run, buffers keep their results to themselves."""
        writers = {} if dry_run else {"quotas": self.quotas.lead, "requests": self.requests.lead}
        return {"buffers": self.buffers.lead, **writers}

    def stale(self) -> tuple[str, ...]:
        """The caches without which it is unknown what room must be kept."""
        return self.buffers.stale() + self.requests.stale()

    async def confirm(self) -> bool:
        """Whether all room that was asked for before this call is now known."""
        return all(await asyncio.gather(self.buffers.confirm(), self.requests.confirm()))

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.buffers.pod_changed(old, new)
        self.requests.pod_changed(old, new)

    def _changed(self) -> None:
        self.revision += 1
        self.on_change()
