"""The log lines about decisions: actions, a dry run's findings, and changes from one Plan to the next."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import TypeVar

import structlog

from nodetide.model.frozen import Value
from nodetide.model.plan import Plan
from nodetide.model.reasons import WaitReason
from nodetide.report.view import Workload, by_workload
from nodetide.report.wording import UNHELPED, why_not

log = structlog.get_logger()

T = TypeVar("T")

MOST_ENTRIES = 1000
MOST_LINES = 20
_IN_HAND = (
    WaitReason.FITS_EXISTING_NODE,
    WaitReason.NODE_ARRIVING,
    WaitReason.UNTRIED,
    WaitReason.NODES_FILLING,
)


class LogEntry(Value, frozen=True):
    time: float
    message: str
    facts: dict[str, object]
    warning: bool


class DecisionLog:
    """Writes log lines, and keeps the latest for the page's timeline."""

    def __init__(self) -> None:
        self.entries: deque[LogEntry] = deque(maxlen=MOST_ENTRIES)
        self.written = 0

    def info(self, message: str, /, **facts: object) -> None:
        log.info(message, **facts)
        self._keep(LogEntry(time.time(), message, facts, warning=False))

    def warning(self, message: str, /, **facts: object) -> None:
        log.warning(message, **facts)
        self._keep(LogEntry(time.time(), message, facts, warning=True))

    def _keep(self, entry: LogEntry) -> None:
        self.entries.append(entry)
        self.written += 1


class FindingKind(Enum):
    """What a dry run has to say. Each value is the message of a log line."""

    WOULD_GROW = "would scale up"
    WOULD_NOT_GROW = "would no longer scale up"
    WOULD_REMOVE = "would remove node"
    WOULD_KEEP = "would no longer remove node"
    WOULD_DISCARD = "would remove a machine that never had a node"
    WOULD_LOWER = "would lower a target whose machines never came"

    SAME_RESIZE = "agrees: group was resized as it would have been"
    SAME_REMOVAL = "agrees: node was removed as it would have been"

    UNEXPECTED_RESIZE = "differs: group was resized, and would not have been"
    OTHER_SIZE = "differs: group was resized to another size"
    MISSING_RESIZE = "differs: group has not been resized"
    UNEXPECTED_REMOVAL = "differs: node was removed, and would have been kept"
    MISSING_REMOVAL = "differs: node has not been removed"


DIFFERENCES = {
    FindingKind.UNEXPECTED_RESIZE: "unexpectedResize",
    FindingKind.OTHER_SIZE: "otherSize",
    FindingKind.MISSING_RESIZE: "missingResize",
    FindingKind.UNEXPECTED_REMOVAL: "unexpectedRemoval",
    FindingKind.MISSING_REMOVAL: "missingRemoval",
}
"""Each difference has this label in the metric."""


class DryRunFinding(Value, frozen=True):
    kind: FindingKind
    facts: dict[str, str | int | float]


class ChangeLog:
    """Logs what differs from the Plan before, so that a cluster at rest logs nothing."""

    def __init__(self, decisions: DecisionLog) -> None:
        self._decisions = decisions
        self._unhealthy = False
        self._stale: tuple[str, ...] = ()
        self._groups: set[str] = set()
        self._problems: set[tuple[str, str]] = set()
        self._waiting: set[tuple[Workload, WaitReason, str]] = set()
        self._unneeded: set[str] = set()
        self._due: set[str] = set()

    def decided(self, plan: Plan) -> None:
        self._log_health(plan)
        self._log_groups(plan)
        self._log_waiting(plan)
        self._log_unneeded(plan)

    def _log_health(self, plan: Plan) -> None:
        if plan.health.fault and not self._unhealthy:
            self._decisions.warning("cluster is unhealthy; scaling has stopped", why=plan.health.fault)
        elif self._unhealthy and not plan.health.fault:
            self._decisions.info("cluster is healthy again")
        if plan.stale and plan.stale != self._stale:
            self._decisions.warning(
                "caches are stale; no node is removed until they recover", caches=plan.stale
            )
        elif self._stale and not plan.stale:
            self._decisions.info("caches are fresh again")
        self._unhealthy, self._stale = bool(plan.health.fault), plan.stale

    def _log_groups(self, plan: Plan) -> None:
        groups, known = plan.health.groups, self._groups
        for key in self._some(groups.keys() - known, "node groups found"):
            group = groups[key].group
            self._decisions.info(
                "node group found", group=key, min=group.min_size, max=group.max_size, target=group.target
            )
        for key in self._some(known - groups.keys(), "node groups gone"):
            self._decisions.info("node group gone", group=key)
        problems = {(problem.group_id, problem.message) for problem in plan.problems}
        for key, message in sorted(problems - self._problems):
            self._decisions.warning(message, **({"group": key} if key else {}))
        for key in sorted({key for key, _ in self._problems} - {key for key, _ in problems}):
            self._decisions.info("problem cleared", **({"group": key} if key else {}))
        self._groups, self._problems = set(groups), problems

    def _log_waiting(self, plan: Plan) -> None:
        counts: Counter[tuple[Workload, WaitReason, str]] = Counter()
        for waiting in plan.scale_up.waiting:
            if waiting.reason not in _IN_HAND:
                why = why_not(waiting) if waiting.reason in UNHELPED else ""
                for workload, _, count in by_workload(waiting.share):
                    counts[workload, waiting.reason, why] += count
        for key in self._some(counts.keys() - self._waiting, "workloads get no new node"):
            workload, reason, why = key
            details = {"why": why} if why else {}
            self._decisions.info(
                "pods get no new node",
                workload=str(workload),
                pods=counts[key],
                reason=reason.value,
                **details,
            )
        self._waiting = set(counts)

    def _log_unneeded(self, plan: Plan) -> None:
        kept = plan.scale_down.kept
        unneeded = {name for name, each in kept.items() if each.unneeded_since is not None}
        for name in self._some(unneeded - self._unneeded - self._due, "nodes are unneeded"):
            self._decisions.info("node is unneeded", node=name, waits_for=kept[name].reason.value)
        for name in self._some((self._unneeded - unneeded) & kept.keys(), "nodes are no longer unneeded"):
            self._decisions.info("node is no longer unneeded", node=name, reason=kept[name].reason.value)
        self._unneeded, self._due = unneeded, {removal.node.name for removal in plan.scale_down.removals}

    def _some(self, items: Iterable[T], what: str) -> Iterator[T]:
        """Yields the first few in order. The rest get one line between them."""
        ordered = sorted(items, key=str)
        yield from ordered[:MOST_LINES]
        if len(ordered) > MOST_LINES:
            self._decisions.info(f"more {what}", count=len(ordered) - MOST_LINES)
