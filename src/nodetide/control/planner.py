"""Makes Plans off the event loop, and reuses the last one while its inputs stay the same."""

import asyncio
import gc
import random
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial

from msgspec.structs import replace

from nodetide.control.inputs import Inputs
from nodetide.control.pacing import Pacer, ScanYielded, WallClock
from nodetide.kube.pacing import loop_time
from nodetide.model.expansion import ExpanderAnswers, Question
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import Settings
from nodetide.planning.planner import Stopwatch, never, plan
from nodetide.planning.snapshot import Snapshot

_STOPS_WITHIN = 2.0
"""An interrupted planner is waited for this long."""
_ASKS_FOR = 3.0
"""After this long a decision asks the external expander no more, and the next one goes on."""

Ask = Callable[[Question], Awaitable[frozenset[str] | None]]


class Planner:
    """A Plan is reused while the inputs' revisions, the removals under way and the memory are unchanged."""

    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        pacer: Pacer,
        clock: WallClock,
        timed: Stopwatch = nullcontext,
        make_plan: Callable[..., Plan] = plan,
        ask: Ask | None = None,
    ) -> None:
        self.latest: Plan | None = None
        """There is none before the first decision, and after one that failed."""
        self._inputs = inputs
        self._settings = settings
        self._pacer = pacer
        self._clock = clock
        self._timed = timed
        self._make_plan = make_plan
        self._ask = ask
        self._awaiting: list[asyncio.Future[None]] = []
        self._cache_key: object = None
        self._soft_taints_seen = 0

    async def refresh(self) -> None:
        """Return once a scan that began after this call has ended, well or badly."""
        answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._awaiting.append(answer)
        self._pacer.scan_within(0, needed=True)
        await answer

    async def decide(self, memory: Memory, removing: Mapping[str, Removal], *, scan: bool) -> Plan:
        asked = len(self._awaiting) if scan else 0
        view, latest, now = self._inputs.view, self.latest, self._clock()
        key = self._inputs.revision, set(removing)
        soft_taints_seen, self._soft_taints_seen = self._soft_taints_seen, view.soft_taints_revision
        try:
            if not (latest and key == self._cache_key and _holds(latest, memory, now)):
                is_first = latest is None
                full = scan or is_first
                latest = self.latest = await self._plan(memory, removing, now, full=full)
                idle = _is_idle(latest) and _is_same(memory, latest.memory)
                self._cache_key = key if full and idle and not is_first else None
            elif soft_taints_seen != self._soft_taints_seen:
                latest = self.latest = replace(latest, nodes=dict(view.items(Kind.NODE)))
        except ScanYielded:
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

    async def _plan(self, memory: Memory, removing: Mapping[str, Removal], now: float, *, full: bool) -> Plan:
        with ExitStack() as freeze:
            snapshot = freeze.enter_context(self._inputs.frozen(self._timed))
            snapshot.removing = dict(removing)
            snapshot.cluster.work.interrupted = False
            answers = snapshot.expander_answers = ExpanderAnswers(reachable=self._ask is not None)
            make_plan = partial(
                self._make_plan,
                snapshot,
                memory,
                self._settings,
                now,
                seed=random.getrandbits(32),
                earlier=self.latest.scale_down if self.latest and not full else None,
                timed=self._timed,
                checkpoint=self._pacer.checkpoint if self.latest else never,
                # A new leader's first decision is awaited in any case, so savings are left to its second.
                is_awaited=self._pacer.is_awaited if self.latest else lambda: True,
            )
            decided = await _run(make_plan, snapshot, freeze)
            deadline = loop_time() + _ASKS_FOR
            while self._ask and (question := decided.scale_up.question) and loop_time() < deadline:
                if (allowed := await self._ask(question)) is None:
                    answers.reachable = False
                else:
                    answers.given[question.key] = allowed
                decided = await _run(make_plan, snapshot, freeze)
            return decided


async def _run(make_plan: Callable[[], Plan], snapshot: Snapshot, freeze: ExitStack) -> Plan:
    planning = _in_thread(make_plan)
    try:
        return await asyncio.shield(planning)
    except asyncio.CancelledError:
        snapshot.cluster.work.interrupted = True
        # The snapshot must not thaw under the planner.
        planning.add_done_callback(partial(_discard, freeze.pop_all()))
        await asyncio.wait([planning], timeout=_STOPS_WITHIN)
        raise


def _is_idle(decided: Plan) -> bool:
    """The external expander may lift a veto at any time."""
    scale_up = decided.scale_up
    is_vetoed = any(each.reason is WaitReason.EXPANDER_VETO for each in scale_up.waiting)
    return not (decided.acts or scale_up.answers or scale_up.question or is_vetoed)


def _holds(cached: Plan, memory: Memory, now: float) -> bool:
    return cached.time <= now < cached.valid_until and _is_same(memory, cached.memory)


def _is_same(one: Memory, other: Memory) -> bool:
    """The time of the last decision and the record of the last scan are new each time, and do not count."""
    return replace(one, decided_at=other.decided_at, last_scan=other.last_scan) == other


def _in_thread(make_plan: Callable[[], Plan]) -> asyncio.Future[Plan]:
    """The thread is a daemon, since Python waits for an executor's threads before it exits."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Plan] = loop.create_future()

    def run() -> None:
        with suppress(RuntimeError):  # The event loop may have closed meanwhile.
            try:
                with _without_garbage_collection():
                    decided = make_plan()
            except Exception as error:
                loop.call_soon_threadsafe(future.set_exception, error)
            else:
                loop.call_soon_threadsafe(future.set_result, decided)

    threading.Thread(target=run, name="planner", daemon=True).start()
    return future


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """What a decision makes is freed when it ends, so collecting meanwhile only delays it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _discard(freeze: ExitStack, planning: asyncio.Future[Plan]) -> None:
    planning.exception()  # Or asyncio would log the interruption as an error.
    freeze.close()
