"""The removals under way."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from nodetide.control.removal.states import State
from nodetide.control.removal.steps import Means, RemovalRun
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.settings import ScaleDownSettings
from nodetide.planning import outcomes

_UNDO_ON_EXIT = 1.5
_BEFORE_DELETING = (State.TAINTING, State.CHECKING, State.DRAINING, State.LINGERING)


class Remover:
    def __init__(self, means: Means, settings: ScaleDownSettings, on_end: Callable[[], None]) -> None:
        self._means = means
        self._settings = settings
        self._on_end = on_end
        self._runs: dict[str, RemovalRun] = {}
        self._ended: list[RemovalRun] = []

    @property
    def under_way(self) -> dict[str, Removal]:
        return {name: run.removal for name, run in self._runs.items()}

    def start(self, plan: Plan, memory: Memory, tasks: asyncio.TaskGroup) -> None:
        for removal in plan.scale_down.removals:
            run = self._runs[removal.node.name] = RemovalRun(removal, self._means)
            outcomes.removal_advanced(memory, removal, time.time())
            self._means.reporter.removal_started(plan, removal)
            tasks.create_task(self._carry_out(run, plan))
        self._means.reporter.pending_removals(len(self._runs))

    def collect(self, memory: Memory) -> bool:
        """Enter the removals that have ended into the memory, and say whether there were any."""
        ended, self._ended = self._ended, []
        now = time.time()
        for run in ended:
            del self._runs[run.removal.node.name]
            if run.state is State.REMOVED or run.drain.evicted:
                outcomes.removal_advanced(memory, run.removal, now)
            if run.state is not State.REMOVED:
                outcomes.removal_called_off(memory, run.removal, now, self._settings, evicted=run.drain.tried)
            if run.failed_at in ("taint", "delete"):
                outcomes.removal_failed(memory, run.removal, now)
        self._means.reporter.pending_removals(len(self._runs))
        return bool(ended)

    async def undo_unfinished(self) -> None:
        """On the way out, once the tasks are cancelled: there may be no successor to do it."""
        runs = [
            run for run in self._runs.values() if run.state in _BEFORE_DELETING and not run.removal.resumed
        ]
        for run in runs:
            run.fail("the autoscaler is stopping")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(run.run() for run in runs)), _UNDO_ON_EXIT)

    async def _carry_out(self, run: RemovalRun, plan: Plan) -> None:
        with self._means.reporter.timed("scaleDown:nodeDeletion"):
            await run.run()
        if run.state is State.REMOVED:
            self._means.reporter.removed(plan, run.removal)
        self._ended.append(run)
        self._on_end()
