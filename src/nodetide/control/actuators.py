"""Carrying out a Plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from nodetide.capacity.service import Capacity
from nodetide.control.background import Background
from nodetide.control.confirmation import Confirmation
from nodetide.control.decisions import Decisions
from nodetide.control.growing import Grower
from nodetide.control.node_marks import NodeMarks
from nodetide.control.pacing import Pacer
from nodetide.control.provisioning import Provisioner, ordinary_resizes
from nodetide.control.removal.batches import Batches
from nodetide.control.removal.inspection import Inspector
from nodetide.control.removal.remover import Remover
from nodetide.control.removal.steps import Means
from nodetide.control.removal.taint_delay import TaintDelay
from nodetide.control.repairing import Repairer
from nodetide.control.settings import RemovalSettings, SoftTaintSettings
from nodetide.control.soft_taints import SoftTaints
from nodetide.control.view import ClusterView
from nodetide.kube.client import ApiClient
from nodetide.kube.pacing import RetryPause
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.settings import Settings
from nodetide.providers import optional
from nodetide.providers.protocol import Provider
from nodetide.report.reporter import Reporter


class Actor(Protocol):
    """What the loop hands its Plans to: the Actuators, or in a dry run an Onlooker."""

    async def prepare(self, memory: Memory, *, scan: bool) -> Mapping[str, Removal]:
        """Before each decision: enter what has ended into the memory, and return the removals under way."""

    async def act(self, plan: Plan, memory: Memory, *, scan: bool) -> None:
        """After it."""

    def collect(self, memory: Memory) -> None:
        """Enter what has ended into the memory."""

    async def undo_unfinished(self) -> None:
        """On the way out."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The parts of the loop that acting leans on."""

    view: ClusterView
    capacity: Capacity
    decisions: Decisions
    pacer: Pacer
    background: Background
    reporter: Reporter


class Actuators:
    """`client` and `provider` must be guarded by the Lease."""

    def __init__(
        self,
        client: ApiClient,
        provider: Provider,
        around: Surroundings,
        settings: Settings,
        removal: RemovalSettings,
        soft_taints: SoftTaintSettings,
    ) -> None:
        self._provider = provider
        self._view = view = around.view
        self._capacity = around.capacity
        self._decisions = around.decisions
        self._pacer = pacer = around.pacer
        self._background = background = around.background
        self._reporter = reporter = around.reporter
        marks = NodeMarks(client)
        means = Means(
            client,
            view,
            around.decisions,
            marks,
            Inspector(client, view, settings.blockers),
            provider,
            Batches(provider, removal.batch_interval),
            TaintDelay(removal),
            reporter,
            removal,
        )
        self._remover = Remover(means, background, settings.scale_down, lambda: pacer.scan_within(0))
        self._grower = Grower(
            provider, background, reporter, settings.health, lambda: pacer.look_within(0, needed=True)
        )
        self._provisioner = Provisioner(
            provider, self._grower, around.capacity.requests, background, reporter
        )
        self._repairer = Repairer(provider, marks, background, reporter)
        self._soft_taints = SoftTaints(marks, soft_taints)
        self._confirmation = Confirmation((view.confirm, provider.confirm, around.capacity.confirm))
        self._confirmed = False
        self._regrow_pause = RetryPause(first=0.05, longest=2.0)

    async def prepare(self, memory: Memory, *, scan: bool) -> Mapping[str, Removal]:
        self.collect(memory)
        self._confirmed = self._confirmation.covers_turn(scan=scan)
        return self._remover.under_way

    async def act(self, plan: Plan, memory: Memory, *, scan: bool) -> None:
        await self._grow(plan, memory)
        self._capacity.quotas.counted(plan.quotas)
        for reprieve in plan.repairs.reprieves:
            self._repairer.reprieve(reprieve)
        if self._confirmed:
            with self._reporter.timed("scaleDown"):
                self._shrink(plan, memory)
        elif plan.scale_down.removals or plan.repairs.discards or plan.repairs.targets:
            self._background.start("confirm", self._confirm_caches)
        if scan and not plan.stale:
            self._background.start("soft taints", lambda: self._update_soft_taints(plan))
            self._background.start(
                "warnings", lambda: optional.warn(self._provider, self._view.snapshot.listing)
            )

    def collect(self, memory: Memory) -> None:
        if self._remover.collect(memory) | self._grower.collect(memory):
            self._decisions.invalidate()

    async def undo_unfinished(self) -> None:
        await self._remover.undo_unfinished()

    async def _grow(self, plan: Plan, memory: Memory) -> None:
        if not (plan.scale_up.resizes or plan.scale_up.answers):
            self._regrow_pause.reset()
            return
        with self._reporter.timed("scaleUp"):
            ordinary = ordinary_resizes(plan)
            done = await self._grower.grow(plan, ordinary, memory)
            complete = await self._provisioner.answer(plan, memory, done) and done == ordinary
        self._decisions.invalidate()
        if complete:
            self._regrow_pause.reset()
            self._pacer.look_within(0)
        else:  # The next look tries again or, if the group is now backed off, falls back on another.
            self._pacer.look_within(self._regrow_pause.take(), needed=True)

    def _shrink(self, plan: Plan, memory: Memory) -> None:
        for discard in plan.repairs.discards:
            self._repairer.discard(discard)
        for resize in plan.repairs.targets:
            self._repairer.lower(resize)
        for removal in plan.scale_down.removals:
            if not self._repairer.is_reprieving(removal.instance_id):  # That would undo the new taint.
                self._remover.start(removal, plan, memory)

    async def _confirm_caches(self) -> None:
        if await self._confirmation.seek():
            self._pacer.scan_within(0, needed=True)

    async def _update_soft_taints(self, plan: Plan) -> None:
        with self._reporter.timed("scaleDown:softTaintUnneeded"):
            await self._soft_taints.apply(self._soft_taints.changes(plan))
