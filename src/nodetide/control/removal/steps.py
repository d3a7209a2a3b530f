"""What is done in each state of a removal."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec
import structlog

from nodetide.control.node_marks import NodeMarks
from nodetide.control.removal import states
from nodetide.control.removal.batches import Batches
from nodetide.control.removal.drain import Drain
from nodetide.control.removal.inspection import Inspector, Occupants
from nodetide.control.removal.states import CalledOff, State
from nodetide.control.removal.taint_delay import TaintDelay
from nodetide.control.settings import RemovalSettings
from nodetide.control.view import ClusterView
from nodetide.kube.client import ApiClient
from nodetide.kube.decode.readers import READERS
from nodetide.kube.errors import ApiError, NotFound
from nodetide.kube.lease import LeadershipLost
from nodetide.kube.pacing import RetryPause
from nodetide.model.kinds import Kind
from nodetide.model.node import Node
from nodetide.model.plan import Plan, Removal
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.scale_down.second_thoughts import second_thoughts
from nodetide.providers import optional
from nodetide.providers.protocol import Outdated, Provider, ProviderError, Unavailable
from nodetide.report.reasons import (
    kept_text,
)
from nodetide.report.reporter import Reporter

log = structlog.get_logger()

_DELAY_DELETION = "delay-deletion.cluster-autoscaler.kubernetes.io/"
_TAINT_SEEN_WITHIN = 30.0
_STAGES: dict[State, Literal["taint", "delete"]] = {State.TAINTING: "taint", State.DELETING: "delete"}


class Decisions(Protocol):
    @property
    def latest(self) -> Plan | None: ...

    async def refresh(self) -> None:
        """Return once a scan that began after this call has ended."""


@dataclass(frozen=True, slots=True)
class Means:
    """What all removals share."""

    client: ApiClient
    view: ClusterView
    decisions: Decisions
    marks: NodeMarks
    inspector: Inspector
    provider: Provider
    batches: Batches
    delay: TaintDelay
    reporter: Reporter
    settings: RemovalSettings


class RemovalRun:
    def __init__(self, removal: Removal, means: Means) -> None:
        self.removal = removal
        self.state = State.TAINTING
        self.calls_for_cooldown = False
        """Whether a write failed in a way that the next removal's probably would too."""
        self.refused = False
        """Whether the rehearsal showed that its machine may not be removed."""
        self.drain = Drain(
            removal, means.client, means.inspector, means.reporter, means.settings, self._reconsider
        )
        self._means = means
        self._occupants = Occupants([], [], {})
        self._steps: dict[State, Callable[[], Awaitable[None]]] = {
            State.TAINTING: self._taint,
            State.CHECKING: self._check,
            State.DRAINING: lambda: self.drain.run(self._occupants),
            State.LINGERING: self._linger,
            State.DELETING: lambda: means.batches.remove(
                removal.group_id, removal.instance_id, self._last_look, self._regret
            ),
            State.SPARING: self._spare,
            State.UNTAINTING: self._untaint,
        }

    async def run(self) -> None:
        while step := self._steps.get(self.state):
            try:
                await step()
            except LeadershipLost:
                raise
            except Exception as error:  # Whatever it is, the node must not stay tainted for it.
                if not isinstance(error, CalledOff | ApiError | ProviderError):
                    log.error("a step of a removal failed", node=self.removal.node.name, exc_info=error)
                self._fail(error)
            else:
                self.state = states.after(self.state, succeeded=True, marked=self.removal.resumed)

    async def abandon(self, cause: str) -> None:
        """After `run` was cancelled: undo whatever it had done."""
        if self.state in states.TRANSITIONS and self.state not in states.UNDOING:
            self._fail(CalledOff(cause))
        await self.run()

    def _fail(self, error: Exception) -> None:
        cause = str(error) or type(error).__name__
        if self.state in states.UNDOING:
            log.warning("removal not undone", node=self.removal.node.name, cause=cause)
        else:
            circumstantial = isinstance(error, CalledOff | NotFound | Outdated)
            self.calls_for_cooldown = self.state in _STAGES and not circumstantial
            self._means.reporter.removal_failed(self.removal, _STAGES.get(self.state, "drain"), cause)
        self.state = states.after(self.state, succeeded=False, marked=self.removal.resumed)

    async def _taint(self) -> None:
        await self._means.marks.condemn(self.removal.node, cordon=self._means.settings.cordon)
        self._means.reporter.node_tainted(self.removal)

    async def _check(self) -> None:
        noticed_at = time.monotonic()
        if not self.removal.resumed:
            latency = await self._taint_comes_back()
            noticed_at += self._means.delay.after(latency, time.monotonic())
        if self.removal.pods:
            await self._rehearse()
        await asyncio.sleep(noticed_at - time.monotonic())
        await self._means.decisions.refresh()
        await self._judge()
        # Only a look tells whether an empty node has pods to evict. No eviction may lean on an old one.
        if not self.removal.pods and self.drain.daemons_to_evict(self._occupants):
            await self._rehearse()
            await self._judge()

    async def _rehearse(self) -> None:
        """It calls for no cool-down, which would let one group's permissions hold up every other group."""
        try:
            await optional.rehearse_removal(
                self._means.provider, self.removal.group_id, self.removal.instance_id
            )
        except ProviderError as error:
            self.refused = not isinstance(error, Outdated | Unavailable)
            raise CalledOff(f"no pod was evicted, as its machine could not be removed: {error}") from error

    async def _judge(self) -> None:
        self._reconsider()
        await self._node_annotations()
        self._occupants = await self._means.inspector.inspect(self.removal, draining=False)

    async def _taint_comes_back(self) -> float:
        started, pause = time.monotonic(), RetryPause(first=0.01, longest=0.5)
        while (node := self._cached_node()) and not node.taint(HARD_TAINT):
            if time.monotonic() > started + _TAINT_SEEN_WITHIN:
                raise CalledOff("its taint did not show in the cache of nodes")
            await asyncio.sleep(pause.take())
        return time.monotonic() - started

    def _cached_node(self) -> Node | None:
        return self._means.view.items(Kind.NODE).get(self.removal.node.name)

    def _reconsider(self) -> None:
        plan = self._means.decisions.latest
        kept = second_thoughts(self.removal, plan) if plan else None
        if objection := (kept and kept_text(kept)) if plan else "the latest decision failed":
            raise CalledOff(objection)
        if node := self._cached_node():
            _require_untouched(node)

    def _regret(self) -> str:
        plan = self._means.decisions.latest
        kept = plan.scale_down.regretted.get(self.removal.node.name) if plan else None
        return kept_text(kept) if kept else ""

    async def _linger(self) -> None:
        deadline = time.monotonic() + self._means.settings.deletion_delay_timeout
        pause = RetryPause(first=0.25, longest=5.0)
        while any(key.startswith(_DELAY_DELETION) for key in await self._node_annotations()):
            if time.monotonic() >= deadline or self._regret():
                break
            await asyncio.sleep(min(pause.take(), deadline - time.monotonic()))
        await self._require_vacant()

    async def _last_look(self) -> None:
        await self._node_annotations()
        await self._require_vacant()

    async def _require_vacant(self) -> None:
        if remaining := (await self._means.inspector.inspect(self.removal, draining=True)).pods:
            raise CalledOff(f"pod {remaining[0].key} is still on the node")
        self._reconsider()

    async def _node_annotations(self) -> dict[str, str]:
        """Read live. Raises CalledOff if someone has stepped in."""
        found = await self._means.marks.read(self.removal.node)
        _require_untouched(READERS[Kind.NODE].read(msgspec.Raw(msgspec.json.encode(found))))
        return dict(found["metadata"].get("annotations", {}))

    async def _spare(self) -> None:
        if not await optional.unmark(self._means.provider, self.removal.group_id, self.removal.instance_id):
            raise CalledOff("its machine is leaving all the same")

    async def _untaint(self) -> None:
        with contextlib.suppress(NotFound):
            await self._means.marks.pardon(self.removal.node)


def _require_untouched(node: Node) -> None:
    if node.scale_down_disabled:
        raise CalledOff("it has been annotated scale-down-disabled")
    if not node.taint(HARD_TAINT):
        raise CalledOff("someone took its taint off")
