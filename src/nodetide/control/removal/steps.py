"""What is done in each state of a removal."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec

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
from nodetide.kube.pacing import RetryPause
from nodetide.model.kinds import Kind
from nodetide.model.plan import Plan, Removal
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.scale_down.second_thoughts import second_thoughts
from nodetide.providers.protocol import Provider, ProviderError
from nodetide.report.reporter import Reporter

Stage = Literal["taint", "drain", "delete"]

_DELAY_DELETION = "delay-deletion.cluster-autoscaler.kubernetes.io/"
_TAINT_SEEN_WITHIN = 30.0
_STAGES: dict[State, Stage] = {State.TAINTING: "taint", State.DELETING: "delete"}


class Decisions(Protocol):
    @property
    def latest(self) -> Plan | None: ...

    async def fresh(self) -> Plan:
        """A scan that begins after this call."""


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
        self.failed_at: Stage | None = None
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
            State.DELETING: lambda: means.batches.remove(removal.group_id, removal.instance_id),
            State.SPARING: self._spare,
            State.UNTAINTING: self._untaint,
        }

    async def run(self) -> None:
        while step := self._steps.get(self.state):
            try:
                await step()
            except (CalledOff, ApiError, ProviderError) as error:
                self.fail(str(error))
            else:
                self.state = states.after(self.state, succeeded=True, marked=self.removal.resumed)

    def fail(self, cause: str) -> None:
        if self.failed_at is None:
            self.failed_at = _STAGES.get(self.state, "drain")
            self._means.reporter.removal_failed(self.removal, self.failed_at, cause)
        self.state = states.after(self.state, succeeded=False, marked=self.removal.resumed)

    async def _taint(self) -> None:
        await self._means.marks.condemn(self.removal.node, cordon=self._means.settings.cordon)
        self._means.reporter.node_tainted(self.removal)

    async def _check(self) -> None:
        if not self.removal.resumed:
            latency = await self._taint_comes_back()
            await asyncio.sleep(self._means.delay.after(latency, time.monotonic()) - latency)
        await self._means.decisions.fresh()
        self._reconsider()
        await self._node_annotations()
        self._occupants = await self._means.inspector.inspect(self.removal, draining=False)

    async def _taint_comes_back(self) -> float:
        started, pause = time.monotonic(), RetryPause(first=0.01, longest=0.5)
        while (node := self._means.view.items(Kind.NODE).get(self.removal.node.name)) and not node.taint(
            HARD_TAINT
        ):
            if time.monotonic() > started + _TAINT_SEEN_WITHIN:
                raise CalledOff("its taint did not show in the cache of nodes")
            await asyncio.sleep(pause.take())
        return time.monotonic() - started

    def _reconsider(self) -> None:
        plan = self._means.decisions.latest
        if plan and (objection := second_thoughts(self.removal, plan)):
            raise CalledOff(objection)

    async def _linger(self) -> None:
        deadline = time.monotonic() + self._means.settings.deletion_delay_timeout
        pause = RetryPause(first=0.25, longest=5.0)
        while any(key.startswith(_DELAY_DELETION) for key in await self._node_annotations()):
            if time.monotonic() >= deadline:
                break
            await asyncio.sleep(min(pause.take(), deadline - time.monotonic()))
        if remaining := (await self._means.inspector.inspect(self.removal, draining=True)).pods:
            raise CalledOff(f"pod {remaining[0].key} is still on the node")
        self._reconsider()

    async def _node_annotations(self) -> dict[str, str]:
        """Read live. Raises CalledOff if someone has stepped in."""
        found = await self._means.marks.read(self.removal.node)
        node = READERS[Kind.NODE].read(msgspec.Raw(msgspec.json.encode(found)))
        if node.scale_down_disabled:
            raise CalledOff("it has been annotated scale-down-disabled")
        if not node.taint(HARD_TAINT):
            raise CalledOff("someone took its taint off")
        return dict(found["metadata"].get("annotations", {}))

    async def _spare(self) -> None:
        if not await self._means.provider.spare(self.removal.group_id, self.removal.instance_id):
            raise CalledOff("its machine is leaving all the same")

    async def _untaint(self) -> None:
        with contextlib.suppress(NotFound):
            await self._means.marks.pardon(self.removal.node)
