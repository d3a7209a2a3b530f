"""Everything that a decision reads: the workload cluster, the node groups, prices and capacity resources."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

from nodetide.capacity.service import Capacity
from nodetide.control.prices import PriceFeed
from nodetide.control.view import ClusterView
from nodetide.kube.pacing import loop_time
from nodetide.model.kinds import Kind
from nodetide.model.plan import Step
from nodetide.planning.planner import Stopwatch
from nodetide.planning.snapshot import Snapshot
from nodetide.providers.protocol import Provider

_FRESH_FOR = 3.0
_FRESH_FOR_IF_UNUSED = 30.0


class Inputs:
    def __init__(self, view: ClusterView, provider: Provider, capacity: Capacity, prices: PriceFeed) -> None:
        self.view = view
        self.provider = provider
        self.capacity = capacity
        self._prices = prices
        self.on_groups_change: Callable[[], None] = lambda: None
        self._groups_revision = 0

    @property
    def revision(self) -> tuple[int, ...]:
        """The value changes whenever a decision could see something new."""
        return self.view.revision, self._groups_revision, self.capacity.revision, self._prices.revision

    async def run(self) -> None:
        """Keep the caches current until cancelled. A standby does too, so that it can take over at once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.view.run())
            tasks.create_task(self.provider.run(self._groups_changed))
            tasks.create_task(self.capacity.watch())
            tasks.create_task(self._prices.run())

    async def synced(self) -> None:
        await self.view.synced()
        await self.provider.synced()
        await self.capacity.synced()
        await self._prices.synced()

    @contextmanager
    def frozen(self, timed: Stopwatch) -> Iterator[Snapshot]:
        """Yield a snapshot of them all, which does not change until the block ends."""
        with self.view.frozen() as snapshot:
            with timed(Step.LIST_GROUPS):
                snapshot.listing = self.provider.listing(self.view.items(Kind.NODE))
            snapshot.price_list = self._prices.prices
            snapshot.buffers = self.capacity.buffers.demands()
            snapshot.requests = self.capacity.requests.live()
            snapshot.quotas = self.capacity.quotas.limits()
            snapshot.stale += (*self.provider.stale(), *self.capacity.stale())
            yield snapshot

    def _groups_changed(self) -> None:
        self._groups_revision += 1
        self.on_groups_change()


class FreshnessCheck:
    """Proves, just before a decision that removes something, that no watch is silent or behind."""

    def __init__(
        self, caches: Sequence[Callable[[], Awaitable[bool]]], clock: Callable[[], float] = loop_time
    ) -> None:
        """Each of `caches` answers whether it holds every change made before it was asked."""
        self._caches = caches
        self._clock = clock
        self._passed_at = -math.inf
        self._used = True

    async def run(self) -> bool:
        passed = all(await asyncio.gather(*(confirm() for confirm in self._caches)))
        self._passed_at, self._used = (self._clock(), False) if passed else (-math.inf, True)
        return passed

    def covers_pass(self, *, scan: bool) -> bool:
        """A result lasts longer for the first scan after it, or slow passes would let every one lapse."""
        lasts = _FRESH_FOR if self._used else _FRESH_FOR_IF_UNUSED
        self._used |= scan
        return self._clock() < self._passed_at + lasts
