"""Each Plan against the one before: what would newly be done, and what the cluster did meanwhile. No I/O."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from nodetide.model.duration import format_duration
from nodetide.model.groups import HoldKind
from nodetide.model.health import NodeClass
from nodetide.model.plan import Plan, Removal, Resize
from nodetide.model.reasons import KeepReason, Kept
from nodetide.report.decision_log import DryRunFinding, FindingKind
from nodetide.report.reasons import kept_text

_ONLY_QUEUED = (KeepReason.REMOVAL_TURN, KeepReason.BUDGET_TURN, KeepReason.GROUP_SETTLING)
"""The node's time has come. Each removal that the other autoscaler makes puts the rest in this state."""


@dataclass(slots=True)
class _Wait:
    """The time spent waiting for someone else to do what a Plan asks."""

    since: float
    missed: bool = False

    def runs_out(self, now: float, patience: float) -> bool:
        """Returns True once only."""
        was_missed, self.missed = self.missed, self.missed or now >= self.since + patience
        return self.missed and not was_missed


@dataclass(slots=True)
class _LastVerdict:
    """The last word on a node from before anyone began to remove it."""

    uid: str
    group_id: str
    verdict: Kept | Removal
    wait: _Wait | None = None


class Comparison:
    def __init__(self, patience: float) -> None:
        """`patience` is how much sooner or later another autoscaler may act and still be said to agree."""
        self._patience = patience
        self._targets: dict[str, int] = {}
        self._awaited: Counter[str] = Counter()
        self._resizes: dict[str, tuple[Resize, _Wait]] = {}
        self._nodes: dict[str, _LastVerdict] = {}
        self._repairs: dict[str, DryRunFinding] = {}

    def observe(self, plan: Plan) -> list[DryRunFinding]:
        """Call it in every loop. A Plan that is reused needs its `time` brought up to date."""
        return [
            *self._real_resizes(plan),
            *self._real_removals(plan),
            *self._planned_resizes(plan),
            *self._planned_removals(plan),
            *self._planned_repairs(plan),
        ]

    # What the cluster did

    def _real_resizes(self, plan: Plan) -> Iterator[DryRunFinding]:
        before, self._targets = self._targets, {k: v.group.target for k, v in plan.health.groups.items()}
        awaited_before, self._awaited = self._awaited, _awaited_nodes(plan)
        for key, new in self._targets.items():
            old = before.get(key, new)
            if new > old:
                yield self._judge_growth(key, old, new, self._awaited[key] - awaited_before[key])
            elif new < old and old - new > self._dispensable(key):
                yield _finding(FindingKind.UNEXPECTED_RESIZE, group=key, old=old, new=new)

    def _judge_growth(self, key: str, old: int, new: int, newly_awaited: int) -> DryRunFinding:
        """Pods and the resize for them can come between two decisions. What those pods need counts too."""
        planned = self._resizes.pop(key, None)
        would = (planned[0].target if planned else old) + max(newly_awaited, 0)
        if new == would or (planned and new == planned[0].target):
            return _finding(FindingKind.SAME_RESIZE, group=key, old=old, new=new)
        if would == old:
            return _finding(FindingKind.UNEXPECTED_RESIZE, group=key, old=old, new=new)
        return _finding(FindingKind.OTHER_SIZE, group=key, old=old, new=new, would=would)

    def _dispensable(self, key: str) -> int:
        """Counts the machines that the group could lose. Each node that went is judged separately."""
        verdicts = [last.verdict for last in self._nodes.values() if last.group_id == key]
        unneeded = sum(isinstance(each, Removal) or each.unneeded_since is not None for each in verdicts)
        repairs = [each.facts for each in self._repairs.values() if each.facts["group"] == key]
        return unneeded + sum(int(each.get("old", 1)) - int(each.get("new", 0)) for each in repairs)

    def _real_removals(self, plan: Plan) -> Iterator[DryRunFinding]:
        for name, last in list(self._nodes.items()):
            node = plan.nodes.get(name)
            if node and node.uid == last.uid and not _is_leaving(plan, name):
                continue
            del self._nodes[name]
            kept = last.verdict
            if isinstance(kept, Removal) or self._was_nearly_due(kept, plan.time):
                yield _finding(FindingKind.SAME_REMOVAL, node=name, group=last.group_id)
            elif not _is_rolling_out(plan, last.group_id):
                yield _finding(FindingKind.UNEXPECTED_REMOVAL, node=name, group=last.group_id, **_why(kept))

    def _was_nearly_due(self, kept: Kept, now: float) -> bool:
        timed = kept.unneeded_since is not None and kept.until is not None
        return kept.reason in _ONLY_QUEUED or (timed and (kept.until or 0) <= now + self._patience)

    # What would be done

    def _planned_resizes(self, plan: Plan) -> Iterator[DryRunFinding]:
        before, self._resizes = self._resizes, {}
        for resize in plan.scale_up.resizes:
            key = resize.group_id
            earlier, wait = before.pop(key, None) or (None, _Wait(plan.time))
            self._resizes[key] = resize, wait
            if resize != earlier:
                sizes = {"old": resize.current, "new": resize.target, "max": resize.max_size}
                yield _finding(FindingKind.WOULD_GROW, group=key, **sizes)
            if wait.runs_out(plan.time, self._patience):
                sizes = {"size": resize.current, "would": resize.target}
                yield _finding(FindingKind.MISSING_RESIZE, group=key, **sizes, after=_age(wait, plan))
        for key in before:
            yield _finding(FindingKind.WOULD_NOT_GROW, group=key)

    def _planned_removals(self, plan: Plan) -> Iterator[DryRunFinding]:
        removals = {removal.node.name: removal for removal in plan.scale_down.removals}
        for name, key in plan.health.group_of_node.items():
            verdict = removals.get(name) or plan.scale_down.kept.get(name)
            if verdict is None or _is_leaving(plan, name) or _says_nothing(verdict):
                continue
            last = self._nodes.get(name)
            if last is None:
                last = self._nodes[name] = _LastVerdict(plan.nodes[name].uid, key, verdict)
            last.verdict = verdict
            if isinstance(verdict, Kept):
                if last.wait and verdict.reason not in _ONLY_QUEUED:
                    last.wait = None
                    yield _finding(FindingKind.WOULD_KEEP, node=name, group=key, **_why(verdict))
            elif last.wait is None:
                last.wait = _Wait(plan.time)
                load = {"utilization": round(verdict.utilization, 3), "pods": len(verdict.pods)}
                yield _finding(
                    FindingKind.WOULD_REMOVE, node=name, group=key, reason=verdict.kind.value, **load
                )
            elif last.wait.runs_out(plan.time, self._patience):
                yield _finding(FindingKind.MISSING_REMOVAL, node=name, group=key, after=_age(last.wait, plan))

    def _planned_repairs(self, plan: Plan) -> Iterator[DryRunFinding]:
        if plan.stale:  # It plans no repair, which is not to say that none is needed.
            return
        before, self._repairs = self._repairs, {}
        for discard in plan.repairs.discards:
            for machine in discard.instances:
                found = _finding(FindingKind.WOULD_DISCARD, group=discard.group_id, machine=machine.id)
                self._repairs[machine.id] = found
        for each in plan.repairs.targets:
            found = _finding(FindingKind.WOULD_LOWER, group=each.group_id, old=each.current, new=each.target)
            self._repairs[each.group_id] = found
        yield from (found for key, found in self._repairs.items() if before.get(key) != found)


def _finding(kind: FindingKind, /, **facts: str | int | float) -> DryRunFinding:
    return DryRunFinding(kind, facts)


def _why(kept: Kept) -> dict[str, str]:
    return {"reason": kept.rule_or_reason.value, "why": kept_text(kept)}


def _age(wait: _Wait, plan: Plan) -> str:
    return format_duration(round(plan.time - wait.since))


def _says_nothing(verdict: Kept | Removal) -> bool:
    """Someone is draining the node, or a cache is behind. Either way the earlier verdict stands."""
    return isinstance(verdict, Kept) and verdict.reason in (KeepReason.BEING_DELETED, KeepReason.STALE_CACHE)


def _is_leaving(plan: Plan, name: str) -> bool:
    return plan.health.node_classes.get(name) is NodeClass.BEING_DELETED


def _is_rolling_out(plan: Plan, key: str) -> bool:
    """Its nodes are being replaced, which is no autoscaler's doing."""
    health = plan.health.groups.get(key)
    return bool(health and health.group.hold and health.group.hold.kind is HoldKind.ROLLOUT)


def _awaited_nodes(plan: Plan) -> Counter[str]:
    """Counts, by group, the nodes that do not exist yet and have pods planned on them."""
    nodes = {node for placement in plan.scale_up.placements for node in placement.upcoming}
    return Counter(node.group_id for node in nodes)
