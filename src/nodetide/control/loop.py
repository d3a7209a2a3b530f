"""The loop: wait, decide, act, report."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from nodetide.capacity.buffers.settings import BufferSettings
from nodetide.capacity.service import Capacity
from nodetide.control.actuators import Actor, Actuators, Surroundings
from nodetide.control.background import Background
from nodetide.control.decisions import Decisions
from nodetide.control.dry_run.onlooker import Onlooker
from nodetide.control.dry_run.rehearsal import Rehearsal
from nodetide.control.pacing import GaveWay, Pacer
from nodetide.control.recollection import Recollection
from nodetide.control.settings import LoopSettings, RemovalSettings, SoftTaintSettings
from nodetide.control.view import ClusterView
from nodetide.kube.client import ApiClient
from nodetide.kube.lease import LeadershipLost
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.pod import Pod
from nodetide.model.priorities import Priorities
from nodetide.model.settings import Settings
from nodetide.planning import planner
from nodetide.planning.scale_up.expanders import priority_problem
from nodetide.planning.wanted import is_pending
from nodetide.providers import optional
from nodetide.providers.protocol import Provider
from nodetide.report.reporter import Reporter
from nodetide.saved_state import adopt_soft_taints, drop_untrustworthy_timers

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
        self._capacity = capacity = Capacity(
            client, settings, buffers, view.items(Kind.POD), self._capacity_changed
        )
        if buffers.controller:
            reporter.follow_buffers(capacity.buffers.oldest_reconciliation)
        reporter.board.follow(view.items(Kind.POD), capacity.buffers.states, capacity.quotas.invalid)
        self._decisions = Decisions(
            view,
            provider,
            capacity,
            settings,
            self._pacer,
            reporter.timed,
            Rehearsal().plan if pace.dry_run else planner.plan,
        )
        self._background = Background()
        around = Surroundings(view, capacity, self._decisions, self._pacer, self._background, reporter)
        self._actor: Actor = (
            Onlooker(around, pace.scan_interval)
            if pace.dry_run
            else Actuators(client, provider, around, settings, removal, soft_taints)
        )
        self._recollection = Recollection(reporter)
        self._memory = Memory()
        self._synced = False
        self._priorities_checked: Priorities | None = None
        view.on_change = self._cluster_changed
        view.on_stall = lambda: self._pacer.look_within(0)

    async def watch(self) -> None:
        """Keep the caches current until cancelled. A standby does too, so that it can take over at once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._view.run())
            tasks.create_task(self._provider.run(self._groups_changed))
            tasks.create_task(self._capacity.watch())

    async def synced(self) -> None:
        await self._view.synced()
        await self._provider.synced()
        await self._capacity.synced()
        self._synced = True

    async def lead(self) -> None:
        """Decide and act until cancelled."""
        self._memory = await self._recollection.load()
        self._reporter.leading()
        drop_untrustworthy_timers(self._memory, time.time(), self._pace.scan_interval)
        nodes = self._view.items(Kind.NODE).values()
        adopt_soft_taints(self._memory, nodes, time.time(), self._settings.scale_down.candidate_ttl)
        async with self._background.running():
            for name, job in self._capacity.jobs(dry_run=self._pace.dry_run).items():
                self._background.start(name, job)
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
        self._actor.collect(self._memory)
        if plan := self._decisions.latest:
            self._reporter.decided(plan, self._recollection.dump(self._memory))
        await self._actor.undo_unfinished()

    async def _turn(self, *, scan: bool) -> None:
        removing = await self._actor.prepare(self._memory, scan=scan)
        try:
            plan = await self._decide(removing, scan)
        except GaveWay:
            self._pacer.scan_ended(gave_way=True)
            return
        if scan:
            self._pacer.scan_ended(gave_way=False)
        self._check_priorities(plan)
        self._capacity.buffers.planned(plan.scale_up)
        await self._actor.act(plan, self._memory, scan=scan)
        if scan and not plan.stale:
            self._background.start(
                "lost nodes", lambda: optional.find_lost(self._provider, self._view.confirm)
            )
        self._reporter.decided(plan, self._recollection.dump(self._memory))

    async def _decide(self, removing: Mapping[str, Removal], scan: bool) -> Plan:
        memory, earlier = self._memory, self._decisions.latest
        if earlier and memory.unneeded_since:
            drop_untrustworthy_timers(memory, time.time(), self._pace.scan_interval)
            if not memory.unneeded_since:
                self._decisions.invalidate()
        with self._reporter.deciding():
            plan = await self._decisions.decide(memory, removing, scan=scan)
        if plan is not earlier:
            self._memory = plan.memory.copy()
        # What a stale cache shows is no observation, so timers age towards being dropped.
        self._memory.decided_at = memory.decided_at if plan.stale else time.time()
        return plan

    def _check_priorities(self, plan: Plan) -> None:
        """A mistake in the ConfigMap is reported at once. Other problems wait until a group grows."""
        priorities, before = self._view.snapshot.priorities, self._priorities_checked
        self._priorities_checked = priorities
        newly_invalid = priorities and priorities.fault and priorities != before
        matters = plan.scale_up.resizes and "priority" in self._settings.scale_up.expanders
        if (newly_invalid or matters) and (problem := priority_problem(priorities, plan)):
            self._reporter.priority_config_problem(*problem, priorities.uid if priorities else "")

    def _cluster_changed(self, kind: Kind, old: Any, new: Any) -> None:
        if kind is Kind.POD:
            self._pod_changed(old, new)
        elif kind is Kind.NODE:
            self._look_if_pods_wait()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._capacity.pod_changed(old, new)
        if new and not new.node_name:
            pods = self._settings.pods
            if is_pending(new, pods) and not (old and old.uid == new.uid and is_pending(old, pods)):
                self._pacer.pod_turned_pending(new, just_arrived=self._synced)
        elif new and self._capacity.buffers.hold_room and not (old and old.node_name == new.node_name):
            self._pacer.look_within(_REFILL_WITHIN)

    def _capacity_changed(self) -> None:
        self._decisions.invalidate()
        self._pacer.look_within(0)

    def _groups_changed(self) -> None:
        self._decisions.invalidate()
        self._look_if_pods_wait()

    def _look_if_pods_wait(self) -> None:
        plan = self._decisions.latest
        if plan and (plan.scale_up.triggers or plan.scale_up.waiting):
            self._pacer.look_within(_NEWS_WITHIN)
