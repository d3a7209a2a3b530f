"""Raises the targets that a Plan asks for."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from nodetide.control.background import Background
from nodetide.control.pacing import Pacer, WallClock
from nodetide.kube.pacing import wait_at_most
from nodetide.model.memory import Backoff, Memory
from nodetide.model.plan import Plan, Resize
from nodetide.model.settings import HealthSettings
from nodetide.planning import outcomes
from nodetide.providers.protocol import Outdated, Provider, ProviderError, Unavailable
from nodetide.report.actions import ScaleUpReporter

_MOST_OUTDATED = 10
"""A group that is not as the decision saw it, this many times in a row, must give way to another."""
_ANSWER_WITHIN = 2.0
"""The loop goes on without a write that takes longer, so that one group holds up no other."""
_PERSIST_FOR = 20.0
"""A group's requests may keep failing for this long before its pods try another group."""
_LONGEST_PAUSE = 60.0
_CODE = "cloudProviderError"


@dataclass(slots=True)
class _Write:
    plan: Plan
    resize: Resize
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    made: bool = False
    error: ProviderError | None = None
    provider_is_well: bool = False


class Resizer:
    def __init__(
        self,
        provider: Provider,
        pacer: Pacer,
        background: Background,
        reporter: ScaleUpReporter,
        settings: HealthSettings,
        clock: WallClock,
    ) -> None:
        self._provider = provider
        self._pacer = pacer
        self._background = background
        self._reporter = reporter
        self._settings = settings
        self._clock = clock
        self._writes: dict[str, _Write] = {}
        self._waiting = False
        self._outdated: Counter[str] = Counter()
        self._failing: dict[str, tuple[float, float]] = {}
        """This holds, by group id, the first and the latest of an unbroken run of failed requests."""

    async def scale_up(self, plan: Plan, resizes: Sequence[Resize], memory: Memory) -> list[Resize]:
        """Return the resizes that were made in time. `collect` takes up the others."""
        writes = [_Write(plan, resize) for resize in resizes if resize.group_id not in self._writes]
        for write in writes:
            self._writes[write.resize.group_id] = write
            self._background.start(("resize", write.resize.group_id), partial(self._carry_out, write))
        self._waiting = True
        try:
            await wait_at_most(_ANSWER_WITHIN, asyncio.gather(*(each.ended.wait() for each in writes)))
        finally:
            self._waiting = False
        self.collect(memory)
        return [write.resize for write in writes if write.made]

    def collect(self, memory: Memory) -> None:
        """Enter the writes that have ended into the memory."""
        ended = [write for write in self._writes.values() if write.ended.is_set()]
        made: dict[int, tuple[Plan, list[Resize]]] = {}
        for write in ended:
            group_id = write.resize.group_id
            del self._writes[group_id]
            outdated = self._outdated.pop(group_id, 0) + 1
            if write.made:
                outcomes.raised(memory, write.resize, self._clock())
                made.setdefault(id(write.plan), (write.plan, []))[1].append(write.resize)
            elif isinstance(write.error, Outdated) and outdated < _MOST_OUTDATED:
                self._outdated[group_id] = outdated
            elif write.error:
                self._reporter.resize_failed(write.plan, write.resize, write.error)
                self._back_off(write, memory)
        for plan, resizes in made.values():
            self._reporter.scaled_up(plan, resizes)
        memory.resizing = {group_id: write.resize.target for group_id, write in self._writes.items()}

    async def raise_target(self, plan: Plan, resize: Resize) -> None:
        """Raises ProviderError."""
        self._reporter.resizing(resize)
        await self._provider.resize(resize.group_id, resize.current, resize.target)
        self._failing.pop(resize.group_id, None)
        self._reporter.resized(plan, resize)

    async def _carry_out(self, write: _Write) -> None:
        try:
            await self.raise_target(write.plan, write.resize)
            write.made = True
        except ProviderError as error:
            write.error = error
            write.provider_is_well = isinstance(error, Unavailable) and await self._provider.confirm()
        finally:
            write.ended.set()
            if not self._waiting:
                self._pacer.scale_up_within(0, needed=True)

    def _back_off(self, write: _Write, memory: Memory) -> None:
        """A failed request is no failed machine: it earns only pauses that are short beside the outage."""
        group_id, message, now = write.resize.group_id, str(write.error), self._clock()
        if not isinstance(write.error, Unavailable):
            outcomes.growth_failed(memory, group_id, _CODE, message, now, self._settings)
            return
        self._failing = {key: run for key, run in self._failing.items() if now < run[1] + 3 * _LONGEST_PAUSE}
        since = self._failing.get(group_id, (now, now))[0]
        self._failing[group_id] = since, now
        # Where the whole provider is unwell, no other group would fare better.
        if write.provider_is_well and now >= since + min(_PERSIST_FOR, self._settings.provision_time):
            pause = min(max(round((now - since) / 4), 1), _LONGEST_PAUSE)
            memory.unreachable[group_id] = Backoff(now, pause, _CODE, message)
