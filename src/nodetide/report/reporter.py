"""What the loop tells operators. Each call becomes log lines, Events, metrics or status, and none waits."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal

import structlog

from nodetide.kube.client import ApiClient
from nodetide.kube.errors import ApiError
from nodetide.kube.pacing import wait_at_most
from nodetide.model.demand import Origin, Share
from nodetide.model.duration import format_duration
from nodetide.model.errors import UserError
from nodetide.model.groups import InstanceState, ObjectRef
from nodetide.model.node import Node
from nodetide.model.plan import Discard, IncidentKind, Plan, Removal, Resize
from nodetide.model.pod import Pod
from nodetide.model.reasons import WaitReason
from nodetide.model.requests import Request
from nodetide.model.settings import Settings
from nodetide.report import wording
from nodetide.report.blockers import BlockerEvents
from nodetide.report.capacity_gauges import CapacityGauges
from nodetide.report.changes import ChangeLog
from nodetide.report.events import Event, EventSink, Lane, node_ref, pod_ref
from nodetide.report.findings import Finding
from nodetide.report.journal import Journal
from nodetide.report.liveness import Liveness
from nodetide.report.metrics import PROVIDER_ERROR, TIMEOUT, Metrics
from nodetide.report.page.board import Board, Role
from nodetide.report.pod_events import waiting_events
from nodetide.report.server import serving
from nodetide.report.settings import Address, ReportSettings
from nodetide.report.snapshot import snapshot_json
from nodetide.report.status import StatusWriter

log = structlog.get_logger()

PRIORITY_CONFIG_MAP = "cluster-autoscaler-priority-expander"
_STATUS_FLUSH_TIME = 3.0
_EVENT_FLUSH_TIME = 1.0

Failure = BaseException | str


class Reporter:
    """Give it a client that the Lease guards. Once that is lost, it writes nothing and raises nothing."""

    def __init__(
        self,
        client: ApiClient,
        settings: ReportSettings,
        planning_settings: Settings,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._keeps_status = settings.write_status and not settings.dry_run
        self._planning = planning_settings
        self._clock = clock
        self._liveness = Liveness(settings, clock)
        self._metrics = Metrics(settings, planning_settings, clock)
        self._metrics.decision_time.set_function(self._liveness.decision_time)
        self._events = EventSink(client, settings, clock)
        self._status = StatusWriter(client, settings)
        self._journal = Journal()
        self._changes = ChangeLog(self._journal)
        self._blockers = BlockerEvents(self._events, planning_settings.scale_down.unneeded_time, clock)
        self.board = Board(self._journal, dry_run=settings.dry_run)
        self._plan: Plan | None = None
        self._capacity_gauges = CapacityGauges(planning_settings, lambda: self._plan)
        self._priority_problem = ""

    def serving(self) -> AbstractAsyncContextManager[Address]:
        """Serve HTTP on `--address`. Enter it before the election, as standbys are probed too."""
        snapshot = self._snapshot if self._settings.snapshots else None
        return serving(
            self._settings.address, self._liveness.fault, self._exposition, snapshot, self._liveness.overrun
        )

    async def run(self) -> None:
        """Send Events and the status until cancelled."""
        async with asyncio.TaskGroup() as senders:
            senders.create_task(self._events.run())
            senders.create_task(self._status.run())

    async def read_saved_state(self) -> str | None:
        """None if there is none. Raises ApiError if that cannot be told."""
        return await self._status.read_saved_state() if self._keeps_status else None

    async def flush(self) -> None:
        """Write what is still unsent, within a few seconds, even if `run` has ended. Never raises."""
        if await wait_at_most(_STATUS_FLUSH_TIME, self._status.flush()):
            await wait_at_most(_EVENT_FLUSH_TIME, self._events.drain())

    # The loop

    def synced(self) -> None:
        self.board.role = Role.STANDBY

    def leading(self) -> None:
        self.board.role = Role.LEADING
        self._liveness.leading()
        self._metrics.leading()
        if self._keeps_status:
            self._status.initializing()
        elif self._settings.dry_run:
            self._journal.info("this is a dry run: nothing is written, and no Lease is taken")
        else:
            log.warning(
                "--write-status-configmap=false: a restart forgets timers, backoff and learned templates"
            )

    def follow_buffers(self, oldest_reconciliation: Callable[[bool], float]) -> None:
        """It is asked, at each scrape, about new buffers and then about the rest."""
        self._metrics.follow_buffers(oldest_reconciliation)

    def loop_started(self) -> None:
        self._liveness.active()
        self._metrics.loop_started()

    def loop_failed(self, error: BaseException) -> None:
        self._metrics.loop_failed(error)
        self.board.failure = _cause(error)
        expected = isinstance(error, ApiError | UserError | TimeoutError)
        log.error("loop failed", error=_cause(error), exc_info=None if expected else error)

    @contextlib.contextmanager
    def timed(self, function_label: str) -> Iterator[None]:
        """It may be used on the planner's thread."""
        started = self._clock()
        try:
            yield
        finally:
            self._metrics.steps.observe(function_label, self._clock() - started)

    @contextlib.contextmanager
    def deciding(self) -> Iterator[None]:
        """Reports a decision that overruns while it still runs, since it may never end."""
        liveness = self._liveness

        def overran() -> None:
            self._metrics.overruns.inc()
            self._journal.warning(
                "a decision overruns; nothing is scaled until it ends",
                after=format_duration(liveness.overrun_after),
            )

        liveness.deciding(running=True)
        alarm = asyncio.get_running_loop().call_later(liveness.overrun_after, overran)
        try:
            yield
        finally:
            alarm.cancel()
            if liveness.overrun():
                log.info(
                    "the decision that overran has ended", took=format_duration(liveness.decision_time())
                )
            liveness.deciding(running=False)

    def decided(self, plan: Plan, saved_state: str) -> None:
        """Call it in every loop, also with a Plan that is reused."""
        self._liveness.succeeded()
        self._metrics.decided(plan)
        self.board.decided(plan)
        if self._keeps_status:
            self._status.decided(plan, saved_state, time.time())
        if plan is not self._plan:
            self._plan = plan
            self._changes.decided(plan)
            self._report_incidents(plan)
        self._blockers.decided(plan)
        if plan.health.fault:
            self._on_status("ClusterUnhealthy", wording.unhealthy_message(plan, self._planning), warning=True)
        if any(waiting.reason is WaitReason.MAX_NODES_TOTAL for waiting in plan.scale_up.waiting):
            message = f"Max total nodes in cluster reached: {self._planning.limits.max_nodes}"
            self._on_status("MaxNodesTotalReached", message, warning=True)
        for waiting in plan.scale_up.waiting:
            if waiting.reason in wording.UNHELPED and waiting.share.demand.origin is Origin.BUFFER:
                who, why = wording.placeholders(waiting.share), wording.why_not(waiting)
                message = f"{who} didn't trigger scale-up: {why}"
                self._on_buffer(waiting.share, "NotTriggerScaleUp", message, Lane.WAITING_PODS)
        for event in waiting_events(plan):
            if not self._events.record(event, Lane.WAITING_PODS):
                break

    def priority_config_problem(self, reason: str, message: str, uid: str = "") -> None:
        """`kubectl describe` shows the Event only if it carries the ConfigMap's `uid`."""
        if message != self._priority_problem:
            log.warning(message, reason=reason)
        self._priority_problem = message
        subject = ObjectRef("v1", "ConfigMap", self._settings.namespace, PRIORITY_CONFIG_MAP, uid)
        self._events.record(Event(subject, reason, message, warning=True))

    def found(self, finding: Finding) -> None:
        """A dry run's counterpart to all that follows."""
        self._journal.info(finding.verdict.value, **finding.facts)
        self._metrics.found(finding)

    # Scale-up

    def resizing(self, resize: Resize) -> None:
        self._on_status(
            "ScaledUpGroup", f"Scale-up: setting group {resize.group_id} size to {_sizes(resize)}"
        )

    def resized(self, plan: Plan, resize: Resize) -> None:
        self._journal.info(
            "scaled up", group=resize.group_id, old=resize.current, new=resize.target, max=resize.max_size
        )
        self._metrics.resized(plan, resize)
        self._on_status("ScaledUpGroup", f"Scale-up: group {resize.group_id} size set to {_sizes(resize)}")

    def resize_failed(self, plan: Plan, resize: Resize, error: Failure) -> None:
        self._journal.warning(
            "scale-up failed", group=resize.group_id, new=resize.target, error=_cause(error)
        )
        self._metrics.scale_up_failed(plan, resize.group_id, PROVIDER_ERROR, resize.target - resize.current)
        message = f"Scale-up failed for group {resize.group_id}: {_cause(error)}"
        self._on_status("FailedToScaleUpGroup", message, warning=True)

    def scaled_up(self, plan: Plan, resizes_done: Sequence[Resize]) -> None:
        for share, message in wording.triggered(plan, resizes_done):
            if share.demand.origin is Origin.BUFFER:
                self._on_buffer(share, "TriggeredScaleUp", message, Lane.ACTIONS)
            for pod in share.pods:
                if not self._events.record(
                    Event(pod_ref(pod), "TriggeredScaleUp", message), Lane.SERVED_PODS
                ):
                    break

    # ProvisioningRequests

    def request_granted(self, request: Request, resizes: Sequence[Resize], message: str) -> None:
        self._journal.info("request provisioned", workload=_workload(request), why=message)
        if resizes:
            message = f"request triggered scale-up: {wording.changes(resizes)}"
            self._events.record(Event(request.source, "TriggeredScaleUp", message))

    def request_refused(self, request: Request, message: str) -> None:
        self._journal.info("request not provisioned", workload=_workload(request), why=message)
        if request.may_grow:
            self._events.record(Event(request.source, "NotTriggerScaleUp", message), Lane.WAITING_PODS)

    def retracted(self, resize: Resize, staying: int, error: Failure | None = None) -> None:
        """A request's `resize` was taken back, but for so many machines."""
        if error is None:
            self._journal.info("took back a request's scale-up", group=resize.group_id, machines_kept=staying)
        else:
            self._journal.warning(
                "cannot take back a request's scale-up", group=resize.group_id, error=_cause(error)
            )
            self._not_reverted(resize, error)

    # Scale-down

    def pending_removals(self, count: int) -> None:
        self._metrics.pending_removals.set(count)

    def removal_started(self, plan: Plan, removal: Removal) -> None:
        name, utilization = removal.node.name, round(removal.utilization, 3)
        self._journal.info(
            "removing node",
            node=name,
            group=removal.group_id,
            reason=removal.kind.value,
            utilization=utilization,
            pods=len(removal.pods),
            unneeded_for=format_duration(round(plan.time - (removal.unneeded_since or plan.time))),
        )
        if removal.pods:
            pods = ",".join(pod.name for pod in removal.pods)
            message = (
                f"Scale-down: removing node {name}, utilization: {utilization}, pods to reschedule: {pods}"
            )
            self._on_status("ScaleDown", message)
        else:
            self._on_status("ScaleDownEmpty", f'Scale-down: removing empty node "{name}"')

    def node_tainted(self, removal: Removal) -> None:
        self._events.record(
            Event(node_ref(removal.node), "ScaleDown", "marked the node as toBeDeleted/unschedulable")
        )

    def pod_evicting(self, pod: Pod) -> None:
        self._events.record(Event(pod_ref(pod), "ScaleDown", "deleting pod for node scale down"))

    def pod_evicted(self, pod: Pod) -> None:
        log.info("pod evicted", pod=pod.key, node=pod.node_name)
        self._metrics.evicted(succeeded=True)

    def eviction_failed(self, pod: Pod) -> None:
        log.warning("eviction failed", pod=pod.key, node=pod.node_name)
        self._metrics.evicted(succeeded=False)
        self._events.record(
            Event(pod_ref(pod), "ScaleDownFailed", "failed to delete pod for ScaleDown", warning=True)
        )

    def removal_failed(
        self, removal: Removal, stage: Literal["taint", "drain", "delete"], cause: str
    ) -> None:
        self._journal.warning("removal called off", node=removal.node.name, stage=stage, cause=cause)
        if stage == "taint":
            step = "mark the node as toBeDeleted/unschedulable"
        else:
            step = "drain and delete node" if removal.pods else "delete empty node"
        self._events.record(
            Event(node_ref(removal.node), "ScaleDownFailed", f"failed to {step}: {cause}", warning=True)
        )

    def removed(self, plan: Plan, removal: Removal) -> None:
        name = removal.node.name
        self._journal.info("node removed", node=name, group=removal.group_id)
        self._metrics.removed(plan, removal)
        self._events.record(Event(node_ref(removal.node), "ScaleDown", "nodes removed by cluster autoscaler"))
        if removal.pods:
            self._on_status("ScaleDown", f"Scale-down: node {name} removed with drain")
        else:
            self._on_status("ScaleDownEmpty", f"Scale-down: empty node {name} removed")

    # Repairs

    def taint_cleaned(self, node: Node, taint_key: str, error: Failure | None = None) -> None:
        if error is None:
            log.info("leftover taint removed", node=node.name, taint=taint_key)
            message = f"removed {taint_key} taint from node {node.name}"
        else:
            log.warning(
                "cannot remove a leftover taint", node=node.name, taint=taint_key, error=_cause(error)
            )
            message = f"failed to clean {taint_key} on node {node.name}: {_cause(error)}"
        self._events.record(
            Event(node_ref(node), "ClusterAutoscalerCleanup", message, warning=error is not None)
        )

    def discarded(self, discard: Discard, error: Failure | None = None) -> None:
        machines = {"group": discard.group_id, "machines": [instance.id for instance in discard.instances]}
        if error is None:
            self._journal.info("removed machines that never had a node", **machines)
        else:
            self._journal.warning(
                "cannot remove machines that never had a node", **machines, error=_cause(error)
            )
        for instance in discard.instances:
            if error is not None:
                message = f"Failed to remove node {instance.id}: {_cause(error)}"
                self._on_status("DeleteUnregisteredFailed", message, warning=True)
            elif instance.state is not InstanceState.FAILED:
                self._metrics.unregistered_removed.inc()
                self._on_status("DeleteUnregistered", f"Removed unregistered node {instance.id}")

    def target_repaired(self, resize: Resize, error: Failure | None = None) -> None:
        sizes = {"group": resize.group_id, "old": resize.current, "new": resize.target}
        if error is None:
            self._journal.info("lowered a target whose machines never came", **sizes)
        else:
            self._journal.warning(
                "cannot lower a target whose machines never came", **sizes, error=_cause(error)
            )
            self._not_reverted(resize, error)

    def _not_reverted(self, resize: Resize, error: Failure) -> None:
        message = f"Failed to decrease target size for group {resize.group_id}: {_cause(error)}"
        self._on_status("FailedToRevertScaleUp", message, warning=True)

    def _report_incidents(self, plan: Plan) -> None:
        for incident in plan.incidents:
            message = wording.incident_message(incident)
            self._journal.warning(
                "scale-up failed; the group is backed off", group=incident.group_id, why=message
            )
            reason = TIMEOUT if incident.kind is IncidentKind.TIMED_OUT else incident.code or PROVIDER_ERROR
            self._metrics.scale_up_failed(plan, incident.group_id, reason, incident.count)
            self._on_status(incident.kind.value, message, warning=True)

    def _on_status(self, reason: str, message: str, *, warning: bool = False) -> None:
        if self._keeps_status:
            self._events.record(Event(self._status.subject, reason, message, warning), by_message=True)

    def _on_buffer(self, share: Share, reason: str, message: str, lane: Lane) -> None:
        """Unlike a pod, a buffer is served again and again, so each new message is sent."""
        if buffer := share.demand.source:
            self._events.record(Event(buffer, reason, message), lane, by_message=True)

    def _exposition(self) -> bytes:
        return self._metrics.exposition() + self._capacity_gauges.exposition()

    def _snapshot(self) -> bytes | None:
        return snapshot_json(self._plan) if self._plan else None


def _workload(request: Request) -> str:
    return f"{request.source.kind}/{request.key}"


def _sizes(resize: Resize) -> str:
    return f"{resize.target} instead of {resize.current} (max: {resize.max_size})"


def _cause(error: Failure) -> str:
    return str(error) or type(error).__name__
