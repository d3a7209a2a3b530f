"""The loop: wait, decide, act, report."""

import asyncio
import time
from typing import Any

from nodetide.capacity.buffers.service import Buffers
from nodetide.capacity.buffers.settings import BufferSettings
from nodetide.control.background import Background
from nodetide.control.confirmation import Confirmation
from nodetide.control.decisions import Decisions
from nodetide.control.growing import Grower
from nodetide.control.node_marks import NodeMarks
from nodetide.control.pacing import Pacer
from nodetide.control.recollection import Recollection, adopt_soft_taints, drop_untrustworthy_timers
from nodetide.control.removal.batches import Batches
from nodetide.control.removal.inspection import Inspector
from nodetide.control.removal.remover import Remover
from nodetide.control.removal.steps import Means
from nodetide.control.removal.taint_delay import TaintDelay
from nodetide.control.repairing import Repairer
from nodetide.control.settings import LoopSettings, RemovalSettings, SoftTaintSettings
from nodetide.control.soft_taints import SoftTaints
from nodetide.control.view import ClusterView
from nodetide.kube.client import ApiClient
from nodetide.kube.lease import LeadershipLost
from nodetide.kube.pacing import RetryPause
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.settings import Settings
from nodetide.planning.scale_up.expanders import priority_problem
from nodetide.planning.wanted import is_pending
from nodetide.providers.protocol import Provider
from nodetide.report.reporter import Reporter

_NEWS_WITHIN = 0.5
_REFILL_WITHIN = 1.0


class Loop:
    """`client` and `provider` must be guarded by the Lease."""

    def __init__(
        self,
        client: ApiClient,
        provider: Provider,
        reporter: Reporter,
        settings: Settings,
        pace: LoopSettings,
        removal: RemovalSettings,
        soft_taints: SoftTaintSettings,
        buffers: BufferSettings,
    ) -> None:
        self._provider = provider
        self._reporter = reporter
        self._settings = settings
        self._pace = pace
        self._pacer = Pacer(pace)
        self._view = view = ClusterView(client, settings, pace.namespace)
        self._buffers = Buffers(client, buffers, view.items(Kind.POD), self._buffers_changed)
        if buffers.controller:
            reporter.follow_buffers(self._buffers.oldest_reconciliation)
        self._decisions = Decisions(
            view,
            provider,
            self._buffers,
            settings,
            lambda: self._pacer.scan_within(0, needed=True),
            reporter.timed,
        )
        marks = NodeMarks(client)
        means = Means(
            client,
            view,
            self._decisions,
            marks,
            Inspector(client, view, settings.blockers),
            provider,
            Batches(provider, removal.batch_interval),
            TaintDelay(removal),
            reporter,
            removal,
        )
        self._background = background = Background()
        self._remover = Remover(means, background, settings.scale_down, lambda: self._pacer.scan_within(0))
        self._grower = Grower(provider, reporter, settings.health)
        self._repairer = Repairer(provider, marks, background, reporter)
        self._soft_taints = SoftTaints(marks, soft_taints)
        self._recollection = Recollection(reporter)
        self._memory = Memory()
        self._synced = False
        self._confirmation = Confirmation((view.confirm, provider.confirm, self._buffers.confirm))
        self._regrow_pause = RetryPause(first=0.05)
        view.on_change = self._cluster_changed

    async def watch(self) -> None:
        """Keep the caches current until cancelled. A standby does too, so that it can take over at once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._view.run())
            tasks.create_task(self._provider.run(self._groups_changed))
            tasks.create_task(self._buffers.watch())

    async def synced(self) -> None:
        await self._view.synced()
        await self._provider.synced()
        await self._buffers.synced()
        self._synced = True

    async def lead(self) -> None:
        """Decide and act until cancelled."""
        self._memory = await self._recollection.load()
        self._reporter.leading()
        drop_untrustworthy_timers(self._memory, time.time(), self._pace.scan_interval)
        nodes = self._view.items(Kind.NODE).values()
        adopt_soft_taints(self._memory, nodes, time.time(), self._settings.scale_down.candidate_ttl)
        async with self._background.running():
            self._background.start("buffers", self._buffers.lead)
            while True:
                with self._reporter.timed("loopWait"):
                    scan = await self._pacer.next_turn(self._view.snapshot)
                self._reporter.loop_started()
                try:
                    with self._reporter.timed("main"):
                        await self._turn(scan=scan)
                except LeadershipLost:
                    raise
                except Exception as error:
                    # One bad turn must not end the process; liveness watches for many.
                    self._reporter.loop_failed(error)

    async def wind_down(self) -> None:
        """After `lead` was cancelled, and while the Lease is still held."""
        self._remover.collect(self._memory)
        if plan := self._decisions.latest:
            self._reporter.decided(plan, self._recollection.dump(self._memory))
        await self._remover.undo_unfinished()

    async def _turn(self, *, scan: bool) -> None:
        if self._remover.collect(self._memory):
            self._decisions.invalidate()
        confirmed = self._confirmation.covers_turn(scan=scan)
        plan = await self._decide(scan)
        await self._grow(plan)
        for reprieve in plan.repairs.reprieves:
            self._repairer.reprieve(reprieve)
        if confirmed:
            with self._reporter.timed("scaleDown"):
                self._shrink(plan)
        elif plan.scale_down.removals or plan.repairs.discards or plan.repairs.targets:
            self._background.start("confirm", self._confirm_caches)
        if scan and not plan.stale:
            self._background.start("soft taints", lambda: self._update_soft_taints(plan))
            self._background.start("warnings", lambda: self._provider.warn(self._view.snapshot.listing))
        self._reporter.decided(plan, self._recollection.dump(self._memory))

    async def _decide(self, scan: bool) -> Plan:
        memory, earlier = self._memory, self._decisions.latest
        if earlier and memory.unneeded_since:
            drop_untrustworthy_timers(memory, time.time(), self._pace.scan_interval)
            if not memory.unneeded_since:
                self._decisions.invalidate()
        plan = await self._decisions.decide(memory, self._remover.under_way, scan=scan)
        if plan is not earlier:
            self._memory = plan.memory.copy()
        # What a stale cache shows is no observation, so timers age towards being dropped.
        self._memory.decided_at = memory.decided_at if plan.stale else time.time()
        return plan

    async def _grow(self, plan: Plan) -> None:
        if not plan.scale_up.resizes:
            self._regrow_pause.reset()
            return
        if "priority" in self._settings.scale_up.expanders:
            priorities = self._view.snapshot.priorities
            if problem := priority_problem(priorities, plan):
                self._reporter.priority_config_problem(*problem, priorities.uid if priorities else "")
        with self._reporter.timed("scaleUp"):
            complete = await self._grower.grow(plan, self._memory)
        self._decisions.invalidate()
        if complete:
            self._regrow_pause.reset()
            self._pacer.look_within(0)
        else:  # The next look tries again or, if the group is now backed off, falls back on another.
            self._pacer.look_within(self._regrow_pause.take(), needed=True)

    def _shrink(self, plan: Plan) -> None:
        for discard in plan.repairs.discards:
            self._repairer.discard(discard)
        for resize in plan.repairs.targets:
            self._repairer.lower(resize)
        for removal in plan.scale_down.removals:
            if not self._repairer.is_reprieving(removal.instance_id):  # That would undo the new taint.
                self._remover.start(removal, plan, self._memory)

    async def _confirm_caches(self) -> None:
        if await self._confirmation.seek():
            self._pacer.scan_within(0, needed=True)

    async def _update_soft_taints(self, plan: Plan) -> None:
        with self._reporter.timed("scaleDown:softTaintUnneeded"):
            await self._soft_taints.apply(self._soft_taints.changes(plan))

    def _cluster_changed(self, kind: Kind, old: Any, new: Any) -> None:
        if kind is Kind.POD:
            self._pod_changed(old, new)
        elif kind is Kind.NODE:
            self._look_if_pods_wait()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._buffers.pod_changed(old, new)
        if new and not new.node_name:
            pods = self._settings.pods
            if is_pending(new, pods) and not (old and old.uid == new.uid and is_pending(old, pods)):
                self._pacer.pod_turned_pending(new, just_arrived=self._synced)
        elif new and self._buffers.hold_room and not (old and old.node_name == new.node_name):
            self._pacer.look_within(_REFILL_WITHIN)

    def _buffers_changed(self) -> None:
        self._decisions.invalidate()
        self._pacer.look_within(0)

    def _groups_changed(self) -> None:
        self._decisions.invalidate()
        self._look_if_pods_wait()

    def _look_if_pods_wait(self) -> None:
        plan = self._decisions.latest
        if plan and (plan.scale_up.triggers or plan.scale_up.waiting):
            self._pacer.look_within(_NEWS_WITHIN)
