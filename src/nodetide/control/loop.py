"""The loop waits, decides, acts and reports."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from nodetide.control.actuators import Actuator
from nodetide.control.background import Background
from nodetide.control.inputs import Inputs
from nodetide.control.pacing import Pacer, ScanYielded, WallClock
from nodetide.control.planner import Planner
from nodetide.control.settings import LoopSettings
from nodetide.control.state_store import StateStore
from nodetide.kube.lease import LeadershipLost
from nodetide.model.groups import Priorities
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Removal
from nodetide.model.pod import Pod
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import Settings
from nodetide.planning.queue import is_pending
from nodetide.planning.scale_up.expanders import priority_problem
from nodetide.providers import optional
from nodetide.recovery import adopt_soft_taints, drop_untrustworthy_timers
from nodetide.report.loop import LoopReporter

_RETRY_WITHIN = 0.5
_REFILL_WITHIN = 1.0


class Loop:
    def __init__(
        self,
        inputs: Inputs,
        pacer: Pacer,
        planner: Planner,
        actuator: Actuator,
        background: Background,
        reporter: LoopReporter,
        state: StateStore,
        settings: Settings,
        pace: LoopSettings,
        clock: WallClock,
    ) -> None:
        self.inputs = inputs
        self._view = inputs.view
        self._capacity = inputs.capacity
        self._pacer = pacer
        self._planner = planner
        self._actuator = actuator
        self._background = background
        self._reporter = reporter
        self._settings = settings
        self._pace = pace
        self._clock = clock
        self._state = state
        self._memory = Memory()
        self._synced = False
        self._awaits_bindings = False
        self._is_removing = False
        self._priorities_checked: Priorities | None = None
        inputs.on_groups_change = self._retry_waiting_pods
        inputs.view.on_change = self._cluster_changed
        inputs.view.on_stall = inputs.capacity.on_change = partial(pacer.scale_up_within, 0)

    async def synced(self) -> None:
        await self.inputs.synced()
        self._synced = True

    async def lead(self) -> None:
        """Decide and act until cancelled."""
        await self._restore_memory()
        async with self._background.running():
            for name, job in self._capacity.jobs(dry_run=self._pace.dry_run).items():
                self._background.start(name, job)
            while True:
                with self._reporter.timed("loopWait"):
                    scan = await self._pacer.next_pass(self._view.snapshot, removing=self._is_removing)
                self._reporter.loop_started()
                try:
                    with self._reporter.timed("main"):
                        await self._run_once(scan=scan)
                except ScanYielded:
                    self._pacer.scan_ended(yielded=True)
                except LeadershipLost:
                    raise
                except Exception as error:
                    # One bad pass must not end the process; liveness watches for many.
                    self._reporter.loop_failed(error)

    async def _run_once(self, *, scan: bool) -> None:
        removing = await self._actuator.prepare(self._memory, scan=scan)
        plan = await self._decide(removing, scan=scan)
        self._is_removing = bool(removing or plan.scale_down.removals)
        self._check_priorities(plan)
        self._awaits_bindings = any(each.reason is WaitReason.NODES_FILLING for each in plan.scale_up.waiting)
        self._capacity.buffers.planned(plan.scale_up)
        await self._actuator.act(plan, self._memory, scan=scan)
        if scan and not plan.stale:
            self._background.start("lost nodes", self._find_lost_nodes)
        self._report(plan)

    async def wind_down(self) -> None:
        """Call this after `lead` was cancelled, and while the Lease is still held."""
        self._actuator.collect(self._memory)
        if plan := self._planner.latest:
            self._report(plan)
        await self._actuator.undo_unfinished()

    async def _restore_memory(self) -> None:
        self._memory = await self._state.load(self._clock)
        self._reporter.leading()
        now, nodes = self._clock(), self._view.items(Kind.NODE).values()
        drop_untrustworthy_timers(self._memory, now, self._pace.scan_interval)
        adopt_soft_taints(self._memory, nodes, now, self._settings.scale_down.candidate_ttl)

    async def _decide(self, removing: Mapping[str, Removal], *, scan: bool) -> Plan:
        memory, earlier = self._memory, self._planner.latest
        if earlier:
            drop_untrustworthy_timers(memory, self._clock(), self._pace.scan_interval)
        with self._reporter.deciding():
            plan = await self._planner.decide(memory, removing, scan=scan)
        if scan:
            self._pacer.scan_ended(yielded=False)
        if plan is not earlier:
            self._memory = plan.memory.copy()
        # What a stale cache shows is no observation, so timers age towards being dropped.
        self._memory.decided_at = memory.decided_at if plan.stale else self._clock()
        return plan

    async def _find_lost_nodes(self) -> None:
        await optional.find_lost(self.inputs.provider, self._view.confirm)

    def _report(self, plan: Plan) -> None:
        self._state.save(self._memory)
        self._reporter.decided(plan)

    def _check_priorities(self, plan: Plan) -> None:
        """A mistake in the ConfigMap is reported at once. Other problems wait until a group grows."""
        priorities, before = self._view.snapshot.priorities, self._priorities_checked
        self._priorities_checked = priorities
        newly_invalid = priorities and priorities.fault and priorities != before
        matters = plan.scale_up.resizes and "priority" in self._settings.scale_up.expanders
        if (newly_invalid or matters) and (problem := priority_problem(priorities, plan)):
            self._reporter.priority_config_problem(*problem, priorities.uid if priorities else "")

    # Changes that bring the next pass forward

    def _cluster_changed(self, kind: Kind, old: Any, new: Any) -> None:
        if kind is Kind.POD:
            self._pod_changed(old, new)
        elif kind is Kind.NODE:
            self._retry_waiting_pods()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._capacity.pod_changed(old, new)
        binding_matters = self._awaits_bindings or self._capacity.buffers.hold_room
        if new and not new.node_name:
            pods = self._settings.pods
            if is_pending(new, pods) and not (old and old.uid == new.uid and is_pending(old, pods)):
                self._pacer.pod_turned_pending(new, just_arrived=self._synced)
        elif new and binding_matters and not (old and old.node_name == new.node_name):
            self._pacer.scale_up_within(_REFILL_WITHIN)

    def _retry_waiting_pods(self) -> None:
        plan = self._planner.latest
        if plan and (plan.scale_up.triggers or plan.scale_up.waiting):
            self._pacer.scale_up_within(_RETRY_WITHIN)
