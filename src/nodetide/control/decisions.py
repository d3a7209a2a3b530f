"""Making Plans off the event loop, and not making one where the last still holds."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial

from msgspec.structs import replace

from nodetide.capacity.service import Capacity
from nodetide.control import planner_thread
from nodetide.control.pacing import GaveWay, Pacer
from nodetide.control.view import ClusterView
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal, Step
from nodetide.model.settings import Settings
from nodetide.planning.planner import Stopwatch, never, plan
from nodetide.providers.protocol import Provider

_STOPS_WITHIN = 2.0
"""How long an interrupted planner is waited for."""


class Decisions:
    def __init__(
        self,
        view: ClusterView,
        provider: Provider,
        capacity: Capacity,
        settings: Settings,
        pacer: Pacer,
        timed: Stopwatch = nullcontext,
        planner: Callable[..., Plan] = plan,
    ) -> None:
        self.latest: Plan | None = None
        """None before the first decision, and after one that failed."""
        self._view = view
        self._provider = provider
        self._capacity = capacity
        self._settings = settings
        self._pacer = pacer
        self._timed = timed
        self._planner = planner
        self._awaiting: list[asyncio.Future[None]] = []
        self._holds_at_revision: int | None = None
        self._soft_taints_seen = 0

    def invalidate(self) -> None:
        """Something changed that the view does not know of."""
        self._view.revision += 1

    async def refresh(self) -> None:
        """Return once a scan that began after this call has ended, well or badly."""
        answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._awaiting.append(answer)
        self._pacer.scan_within(0, needed=True)
        await answer

    async def decide(self, memory: Memory, removing: Mapping[str, Removal], *, scan: bool) -> Plan:
        asked = len(self._awaiting) if scan else 0
        latest, now = self.latest, time.time()
        soft_taints_seen, self._soft_taints_seen = self._soft_taints_seen, self._view.soft_taints_changed
        try:
            if not (
                latest
                and self._holds_at_revision == self._view.revision
                and latest.time <= now < latest.valid_until
            ):
                latest = self.latest = await self._plan(memory, removing, now, scan)
            elif soft_taints_seen != self._soft_taints_seen:
                latest = self.latest = replace(latest, nodes=dict(self._view.items(Kind.NODE)))
        except GaveWay:
            raise
        except Exception:
            self.latest = None  # No removal may go on leaning on an older one.
            raise
        finally:
            for answer in self._awaiting[:asked]:
                if not answer.done():
                    answer.set_result(None)
            del self._awaiting[:asked]
        return latest

    async def _plan(self, memory: Memory, removing: Mapping[str, Removal], now: float, scan: bool) -> Plan:
        revision = self._view.revision
        earlier = None if scan or self.latest is None else self.latest.scale_down
        with ExitStack() as freeze:
            snapshot = freeze.enter_context(self._view.frozen())
            with self._timed(Step.LIST_GROUPS):
                snapshot.listing = self._provider.listing(self._view.items(Kind.NODE))
            snapshot.buffers = self._capacity.buffers.demands()
            snapshot.requests = self._capacity.requests.live()
            snapshot.quotas = self._capacity.quotas.limits()
            snapshot.stale += (*self._provider.stale(), *self._capacity.stale())
            snapshot.removing = dict(removing)
            seed = random.getrandbits(32)
            given = snapshot, memory, self._settings, now
            # A removal under way relies on each scan for its second thoughts.
            checkpoint = self._pacer.checkpoint if self.latest and not removing else never
            decide = partial(
                self._planner, *given, seed=seed, earlier=earlier, timed=self._timed, checkpoint=checkpoint
            )
            snapshot.cluster.work.interrupted = False
            thinking = planner_thread.start(decide)
            try:
                decided = await asyncio.shield(thinking)
            except asyncio.CancelledError:
                snapshot.cluster.work.interrupted = True
                # The snapshot must not thaw under the planner.
                thinking.add_done_callback(partial(_discard, freeze.pop_all()))
                await asyncio.wait([thinking], timeout=_STOPS_WITHIN)
                raise
        unchanged = memory.copy()
        unchanged.decided_at = decided.memory.decided_at
        settled = earlier is None and not decided.acts and decided.memory == unchanged
        self._holds_at_revision = revision if settled else None
        return decided


def _discard(freeze: ExitStack, thinking: asyncio.Future[Plan]) -> None:
    thinking.exception()  # Or asyncio would log the interruption as an error.
    freeze.close()
