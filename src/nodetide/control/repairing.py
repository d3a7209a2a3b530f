"""Carrying out a Plan's repairs, in the background and one of each at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from nodetide.control.node_marks import NodeMarks
from nodetide.kube.errors import ApiError, NotFound
from nodetide.model.plan import Discard, Reprieve, Resize
from nodetide.model.taints import HARD_TAINT
from nodetide.providers.protocol import Outdated, Provider, ProviderError
from nodetide.report.reporter import Reporter

_RETRY_AFTER = 2.0


class Repairer:
    def __init__(self, provider: Provider, marks: NodeMarks, reporter: Reporter) -> None:
        self._provider = provider
        self._marks = marks
        self._reporter = reporter
        self._busy: set[Hashable] = set()

    def reprieve(self, reprieve: Reprieve, tasks: asyncio.TaskGroup) -> None:
        self._once(reprieve.instance.id, partial(self._reprieve, reprieve), tasks)

    def discard(self, discard: Discard, tasks: asyncio.TaskGroup) -> None:
        self._once(discard.group_id, partial(self._discard, discard), tasks)

    def lower(self, resize: Resize, tasks: asyncio.TaskGroup) -> None:
        self._once(resize.group_id, partial(self._lower, resize), tasks)

    def _once(self, key: Hashable, repair: Callable[[], Awaitable[None]], tasks: asyncio.TaskGroup) -> None:
        async def run() -> None:
            await repair()
            await asyncio.sleep(_RETRY_AFTER)  # Until the watches show the result, Plans ask for it again.
            self._busy.discard(key)

        if key not in self._busy:
            self._busy.add(key)
            tasks.create_task(run())

    async def _reprieve(self, reprieve: Reprieve) -> None:
        node = reprieve.node
        try:
            # Asked even if no mark shows: the cache may not have seen a former leader's last writes.
            stays = await self._provider.spare(reprieve.group_id, reprieve.instance.id)
            if stays and node and await self._marks.pardon(node):
                self._reporter.taint_cleaned(node, HARD_TAINT)
        except NotFound:
            pass
        except (ApiError, ProviderError) as error:
            if node:
                self._reporter.taint_cleaned(node, HARD_TAINT, error)

    async def _discard(self, discard: Discard) -> None:
        machines = [instance.id for instance in discard.instances]
        try:
            await self._provider.remove(
                discard.group_id, machines, below_minimum=discard.below_minimum, unregistered=True
            )
        except Outdated:
            return
        except ProviderError as error:
            self._reporter.discarded(discard, error)
        else:
            self._reporter.discarded(discard)

    async def _lower(self, resize: Resize) -> None:
        try:
            await self._provider.resize(resize.group_id, resize.current, resize.target)
        except Outdated:
            return
        except ProviderError as error:
            self._reporter.target_repaired(resize, error)
        else:
            self._reporter.target_repaired(resize)
