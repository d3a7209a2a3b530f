"""Raising the targets that a Plan asks for."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence

from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Resize
from nodetide.model.settings import HealthSettings
from nodetide.planning import outcomes
from nodetide.providers.protocol import Outdated, Provider, ProviderError, Unavailable
from nodetide.report.reporter import Reporter

_MOST_OUTDATED = 10
"""In a row. A group that is never found as the decision saw it must give way to another."""


class Grower:
    def __init__(self, provider: Provider, reporter: Reporter, settings: HealthSettings) -> None:
        self._provider = provider
        self._reporter = reporter
        self._settings = settings
        self._failed_once: set[str] = set()
        self._outdated: Counter[str] = Counter()

    async def grow(self, plan: Plan, resizes: Sequence[Resize], memory: Memory) -> list[Resize]:
        """Returns those that were made. A group that fails does not hold up the others."""
        results = await asyncio.gather(
            *(self._resize(plan, resize, memory) for resize in resizes), return_exceptions=True
        )
        if done := [resize for resize, result in zip(resizes, results, strict=True) if result is True]:
            self._reporter.scaled_up(plan, done)
        # Only now, since the next decision must not begin while a resize can still change the memory.
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return done

    async def raise_target(self, plan: Plan, resize: Resize) -> None:
        """Raises ProviderError."""
        self._reporter.resizing(resize)
        await self._provider.resize(resize.group_id, resize.current, resize.target)
        self._failed_once.discard(resize.group_id)
        self._reporter.resized(plan, resize)

    async def _resize(self, plan: Plan, resize: Resize, memory: Memory) -> bool:
        outdated = self._outdated.pop(resize.group_id, 0) + 1
        try:
            await self.raise_target(plan, resize)
        except ProviderError as error:
            if isinstance(error, Outdated) and outdated < _MOST_OUTDATED:
                self._outdated[resize.group_id] = outdated
                return False
            self._reporter.resize_failed(plan, resize, error)
            if await self._is_the_groups_fault(resize.group_id, error):
                outcomes.growth_failed(
                    memory, resize.group_id, "cloudProviderError", str(error), time.time(), self._settings
                )
            return False
        outcomes.grew(memory, resize.group_id, time.time())
        return True

    async def _is_the_groups_fault(self, group_id: str, error: ProviderError) -> bool:
        """A sick API server must not put every group into minutes of backoff."""
        if not isinstance(error, Unavailable):
            return True
        if not await self._provider.confirm():
            return False
        self._failed_once ^= {group_id}
        return group_id not in self._failed_once
