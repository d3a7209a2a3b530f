"""Logs what differs from the Plan before, so that a cluster at rest logs nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from nodetide.model.plan import Plan
from nodetide.model.reasons import WaitReason
from nodetide.report.journal import Journal
from nodetide.report.view import Workload, by_workload
from nodetide.report.wording import UNHELPED, why_not

T = TypeVar("T")

MOST_LINES = 20
_IN_HAND = (WaitReason.FITS_EXISTING_NODE, WaitReason.NODE_ARRIVING, WaitReason.UNTRIED)


class ChangeLog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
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
            self._journal.warning("cluster is unhealthy; scaling has stopped", why=plan.health.fault)
        elif self._unhealthy and not plan.health.fault:
            self._journal.info("cluster is healthy again")
        if plan.stale and plan.stale != self._stale:
            self._journal.warning(
                "caches are stale; no node is removed until they recover", caches=plan.stale
            )
        elif self._stale and not plan.stale:
            self._journal.info("caches are fresh again")
        self._unhealthy, self._stale = bool(plan.health.fault), plan.stale

    def _log_groups(self, plan: Plan) -> None:
        groups, known = plan.health.groups, self._groups
        for key in self._some(groups.keys() - known, "node groups found"):
            group = groups[key].group
            self._journal.info(
                "node group found", group=key, min=group.min_size, max=group.max_size, target=group.target
            )
        for key in self._some(known - groups.keys(), "node groups gone"):
            self._journal.info("node group gone", group=key)
        problems = {(problem.group_id, problem.message) for problem in plan.problems}
        for key, message in sorted(problems - self._problems):
            self._journal.warning(message, **({"group": key} if key else {}))
        for key in sorted({key for key, _ in self._problems} - {key for key, _ in problems}):
            self._journal.info("problem cleared", **({"group": key} if key else {}))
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
            self._journal.info(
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
            self._journal.info("node is unneeded", node=name, waits_for=kept[name].reason.value)
        for name in self._some((self._unneeded - unneeded) & kept.keys(), "nodes are no longer unneeded"):
            self._journal.info("node is no longer unneeded", node=name, reason=kept[name].reason.value)
        self._unneeded, self._due = unneeded, {removal.node.name for removal in plan.scale_down.removals}

    def _some(self, items: Iterable[T], what: str) -> Iterator[T]:
        """The first few in order. The rest get one line between them."""
        ordered = sorted(items, key=str)
        yield from ordered[:MOST_LINES]
        if len(ordered) > MOST_LINES:
            self._journal.info(f"more {what}", count=len(ordered) - MOST_LINES)
