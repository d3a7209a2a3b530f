"""The removals under way."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from nodetide.control.background import Background
from nodetide.control.removal.states import State
from nodetide.control.removal.steps import Means, RemovalRun
from nodetide.kube.pacing import wait_at_most
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.settings import ScaleDownSettings
from nodetide.planning import outcomes

_UNDO_ON_EXIT = 5.0
_ADRIFT_PAUSE = 2.0


class Remover:
    def __init__(
        self, means: Means, background: Background, settings: ScaleDownSettings, on_end: Callable[[], None]
    ) -> None:
        self._means = means
        self._background = background
        self._settings = settings
        self._on_end = on_end
        self._runs: dict[str, RemovalRun] = {}
        self._ended: list[RemovalRun] = []

    @property
    def under_way(self) -> dict[str, Removal]:
        return {name: run.removal for name, run in self._runs.items()}

    def start(self, removal: Removal, plan: Plan, memory: Memory) -> None:
        run = self._runs[removal.node.name] = RemovalRun(removal, self._means)
        self._background.start(("remove", removal.node.name), partial(self._carry_out, run, plan))
        outcomes.removal_advanced(memory, removal, time.time())
        self._means.reporter.removal_started(plan, removal)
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
                # A refused node rests as long as a half-drained one, or it would keep taking others' turns.
                long_rest = run.drain.tried or run.refused
                outcomes.removal_called_off(memory, run.removal, now, self._settings, long_rest=long_rest)
            if run.calls_for_cooldown:
                outcomes.removal_failed(memory, run.removal, now)
        self._means.reporter.pending_removals(len(self._runs))
        return bool(ended)

    async def undo_unfinished(self) -> None:
        """On the way out, once the tasks are cancelled: there may be no successor to do it."""
        undoing = asyncio.gather(*(run.abandon("the autoscaler is stopping") for run in self._runs.values()))
        await wait_at_most(_UNDO_ON_EXIT, undoing)

    async def _carry_out(self, run: RemovalRun, plan: Plan) -> None:
        with self._means.reporter.timed("scaleDown:nodeDeletion"):
            await run.run()
        if run.state is State.ADRIFT:  # The next decision takes it up again, and may well fare no better.
            await asyncio.sleep(_ADRIFT_PAUSE)
        self._ended.append(run)
        self._on_end()
        if run.state is State.REMOVED:
            self._means.reporter.removed(plan, run.removal)
