"""The nodes that a group owes: which are still expected, and what to do about the rest."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nodetide.model.duration import format_duration
from nodetide.model.groups import GroupProblem, HoldKind, Instance, InstanceState, NodeGroup
from nodetide.model.memory import Memory, Provisioning, WastedRaises
from nodetide.model.plan import Discard, Incident, IncidentKind, Resize
from nodetide.model.settings import HealthSettings
from nodetide.planning.clock import Clock
from nodetide.planning.raises import Raises

MOST_WASTED_RAISES = 3
STALL_GRACE = 15.0
"""How long a pod waits behind a stall that is likely to pass, such as a machine that is being deleted."""


@dataclass(slots=True)
class Members:
    """A group's machines by how far they have come, without those that are leaving."""

    started: list[Instance] = field(default_factory=list)
    starting: list[Instance] = field(default_factory=list)
    booting: list[Instance] = field(default_factory=list)
    overdue: list[Instance] = field(default_factory=list)
    failed: list[Instance] = field(default_factory=list)
    lost: list[Instance] = field(default_factory=list)
    """They had a node once, or have one in another cluster."""
    late: list[Instance] = field(default_factory=list)
    """Their nodes are starting, for a raise that was given up on."""
    unmade: int = 0
    """How far the target is above the number of machines, not counting what is overdue."""
    unmade_overdue: int = 0
    stalled: int = 0
    """The part of `unmade` that no pod waits for."""
    surge: int = 0
    arriving: int = 0
    blocked: str = ""
    """Why raising the target would be of no use."""

    @property
    def pending(self) -> list[Instance]:
        return [*self.starting, *self.booting, *self.overdue, *self.failed, *self.late]


class Machines:
    """Examines each group once, and gathers what needs doing."""

    def __init__(
        self, groups: Collection[NodeGroup], memory: Memory, settings: HealthSettings, clock: Clock
    ) -> None:
        self.discards: list[Discard] = []
        self.targets: list[Resize] = []
        self.incidents: list[Incident] = []
        self.problems: list[GroupProblem] = []
        self._groups = groups
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._first_seen, memory.first_seen = memory.first_seen, {}
        self._reported, memory.reported_failures = memory.reported_failures, set()

    def examine(self, group: NodeGroup, starting: Collection[str], provision_time: float) -> Members:
        """`starting` names the nodes that have registered and are not yet of use."""
        before = self._memory.provisioning.pop(group.id, None) or Provisioning(group.target)
        if group.frozen:
            return Members()
        members = self._sort_out(group, starting, provision_time)
        raises = _reconcile(before, group, members, self._clock.now)
        stalled_since = self._stall(group, members, before, raises, provision_time)
        replaced_at = _replaced_at(before, group, members, raises, self._clock.now)
        late = self._write_off(members, raises, replaced_at, provision_time)
        members.arriving = max(raises.awaited - len(members.starting) - members.stalled, 0)
        was_undone = group.lowered_by and group.target < before.target and before.raises
        if raises.owed or was_undone or _is_rolling_out(group):
            self._memory.provisioning[group.id] = Provisioning(
                group.target,
                raises.open,
                raises.written_off,
                frozenset(each.id for each in members.pending),
                max((each.created or 0.0 for each in group.instances), default=before.newest),
                replaced_at,
                stalled_since,
                members.stalled,
                min(each.since for each in before.raises) if was_undone else None,
            )
        self._report(group, members, late, before, provision_time)
        self._repair(group, members, stalled_since, provision_time)
        return members

    def _sort_out(self, group: NodeGroup, starting: Collection[str], provision_time: float) -> Members:
        members, count = Members(), 0
        for each in group.instances:
            if each.state is InstanceState.DELETING:
                continue
            count += 1
            if each.node_name:
                (members.starting if each.node_name in starting else members.started).append(each)
            elif each.state is InstanceState.FAILED:
                members.failed.append(each)
            elif each.lost:
                members.lost.append(each)
            elif each.id in self._reported or self._clock.passed(self._created(each) + provision_time):
                (members.overdue if each.state is InstanceState.CREATING else members.lost).append(each)
            else:
                members.booting.append(each)
        members.unmade, members.surge = max(group.target - count, 0), max(count - group.target, 0)
        return members

    def _created(self, instance: Instance) -> float:
        if instance.created is not None:
            return instance.created
        seen = self._memory.first_seen[instance.id] = self._first_seen.get(instance.id, self._clock.now)
        return seen

    def _stall(
        self, group: NodeGroup, members: Members, before: Provisioning, raises: Raises, provision_time: float
    ) -> float | None:
        """Sets aside the machines that are not being made. Returns since when that has been so."""
        stall, since, clock = group.stall, None, self._clock
        if stall and not stall.current:
            since, members.stalled = before.stalled_since, min(before.stalled, members.unmade)
        elif stall:
            since = clock.now if before.stalled_since is None else before.stalled_since
            if not stall.leaving or clock.passed(since + min(STALL_GRACE, provision_time / 3)):
                self.problems.append(GroupProblem(group.id, stall.detail))
                members.stalled = min(stall.leaving, members.unmade)
                # A raise past many machines that are about to go would bring as many that nobody needs.
                many = stall.leaving > max(2 * members.unmade, MOST_WASTED_RAISES)
                if not stall.leaving or (many and not clock.passed(stall.since + provision_time / 3)):
                    members.blocked = stall.detail
                    members.stalled = max(raises.awaited - len(members.starting) - len(members.booting), 0)
        if before.replaced_at is None:
            # No pod has waited for these, and a machine that is made at last needs its time to boot.
            cancelled = max(before.target - group.target, 0)
            raises.restart(before.stalled - members.stalled - cancelled, self._clock.now)
        return since

    def _write_off(
        self, members: Members, raises: Raises, replaced_at: float | None, provision_time: float
    ) -> int:
        """Give up on what is overdue, and pick the machines that stand for it. Returns how much is news."""
        useless = members.failed + members.overdue
        news = sum(each.id not in self._reported for each in useless)
        newly_overdue = sum(each.id not in self._reported for each in members.overdue)
        # A rollout's surge replaces a node, so no raise depends on it.
        raises.write_off(min(news, len(useless) - members.surge - raises.written_off))

        # A node that registered in time has the start-up time, unless its machine is a replacement.
        again = [
            each
            for each in members.starting
            if each.id in self._reported or (replaced_at is not None and self._created(each) >= replaced_at)
        ]
        expired = sum(each.count for each in raises.open if self._clock.passed(each.since + provision_time))
        late = raises.write_off(expired - (len(members.starting) - len(again)))

        rest = max(raises.written_off - max(len(useless) - members.surge, 0), 0)
        members.late = again[:rest]
        members.starting = _without(members.starting, members.late)
        members.unmade_overdue = min(rest - len(members.late), members.unmade)
        members.unmade -= members.unmade_overdue
        members.stalled = min(members.stalled, raises.awaited)
        members.booting.sort(key=self._created)
        for _ in range(min(rest - len(members.late) - members.unmade_overdue, len(members.booting))):
            newest = members.booting.pop()
            (members.overdue if newest.state is InstanceState.CREATING else members.lost).append(newest)
        return late + newly_overdue

    def _report(
        self, group: NodeGroup, members: Members, late: int, before: Provisioning, provision_time: float
    ) -> None:
        given_up = members.failed + members.overdue + members.late + members.lost
        self._memory.reported_failures.update(each.id for each in given_up)
        if failed := [each for each in members.failed if each.id not in self._reported]:
            code = failed[0].error_code or "ProvisioningFailed"
            self.incidents.append(
                Incident(IncidentKind.MACHINES_FAILED, group.id, len(failed), code, _errors(failed))
            )
        lost = [each for each in members.lost if each.id not in self._reported]
        if late := late or sum(not each.lost and each.id in before.pending for each in lost):
            cause = group.stall.detail if group.stall else _errors(members.overdue)
            self.incidents.append(timed_out(group, late, provision_time, cause))
        if members.lost:
            message = f"{_names(members.lost)} had a node that is not in this cluster, and will be left alone"
            self.problems.append(GroupProblem(group.id, message))
        young = [
            each for each in lost if each.lost and self._created(each) + provision_time > self._clock.now
        ]
        self._count_wasted_raises(group, young)

    def _count_wasted_raises(self, group: NodeGroup, short_lived: list[Instance]) -> None:
        """A raise that is undone never times out, so without a count it would be repeated for ever."""
        memory, forgotten_after = self._memory, self._settings.backoff_reset
        cooldowns = memory.cooldowns.get(group.id)
        wasted = memory.wasted_raises.pop(group.id, WastedRaises())
        if wasted.count and self._clock.passed(wasted.latest + forgotten_after):
            wasted = WastedRaises()
        raised_at = cooldowns.added_at if cooldowns else 0.0
        is_news = raised_at != wasted.latest and self._clock.now < raised_at + forgotten_after
        if is_news and (group.lowered_by or short_lived):
            wasted = WastedRaises(wasted.count + 1, raised_at)
            cause = (
                f"{group.lowered_by} set the count back to {group.target}; "
                "leave the replica count out of what it applies"
                if group.lowered_by
                else f"the node of {_names(short_lived)} was deleted soon after it joined"
            )
            if wasted.count >= MOST_WASTED_RAISES:
                message = f"{wasted.count} scale-ups of group {group.id} were undone: {cause}"
                self.incidents.append(Incident(IncidentKind.UNDONE, group.id, 1, "scaleUpUndone", message))
        if wasted.count:
            memory.wasted_raises[group.id] = wasted

    def _repair(
        self, group: NodeGroup, members: Members, stalled_since: float | None, provision_time: float
    ) -> None:
        useless = members.failed + members.overdue
        spare = group.target - group.min_size
        unwanted = members.unmade_overdue or self._bypassed(members, stalled_since)
        if unwanted and spare > 0 and not (group.hold and group.hold.kind is HoldKind.ROLLOUT):
            # First, because lowering the target for a machine would otherwise only cancel an unmade one.
            lower = group.target - min(unwanted, spare)
            self.targets.append(Resize(group.id, group.target, lower, group.max_size))
            return
        if not useless:
            return
        forced = (members.failed if self._settings.force_delete_failed else []) + (
            members.overdue if self._settings.force_delete_unregistered else []
        )
        chosen = forced + _without(useless, forced)[: max(spare - len(forced), 0)]
        if group.hold:
            chosen = [each for each in chosen if each.id == group.hold.first_to_go]
        if chosen:
            self.discards.append(Discard(group.id, tuple(chosen), below_minimum=len(chosen) > spare))
        if stuck := _without(useless, chosen):
            why = group.hold.detail if group.hold else "the group is at its minimum size"
            wait = format_duration(provision_time)
            message = f"{_names(stuck)} failed or got no node within {wait}, and cannot be removed: {why}"
            self.problems.append(GroupProblem(group.id, message))
            if min(len(stuck), spare) >= MOST_WASTED_RAISES and group.hold:
                members.blocked = members.blocked or message

    def _bypassed(self, members: Members, stalled_since: float | None) -> int:
        """How many stalled machines would only be surplus, as others have been made since, in any group.

        A raise elsewhere is not enough: two stalled groups would take each other's place for ever.
        """
        if stalled_since is None or not 0 < members.unmade <= members.stalled:
            return 0
        made = (each.created or 0.0 for group in self._groups for each in group.instances)
        return members.unmade if max(made, default=0.0) >= int(stalled_since) else 0


def _is_rolling_out(group: NodeGroup) -> bool:
    held = group.hold is not None and group.hold.kind is HoldKind.ROLLOUT
    return held or any(each.outdated for each in group.instances)


def _reconcile(before: Provisioning, group: NodeGroup, members: Members, now: float) -> Raises:
    """Enter what has happened to the group since the last decision."""
    raises = Raises(before.raises, before.written_off)
    missing = max(group.target - len(members.started) - len(members.lost), 0)
    raises.add(group.target - before.target, before.undone or now)
    if raises.owed:
        raises.deliver(
            sum(
                each.id in before.pending or ((each.created or 0.0) > before.newest and not each.outdated)
                for each in members.started
            )
        )
    raises.cancel(min(before.target - group.target, raises.owed - missing))
    if _is_rolling_out(group):
        # Nodes may outnumber the target now, so the count alone does not show what a raise will bring.
        raises.written_off = min(raises.written_off, missing)
    else:
        raises.deliver(raises.owed - missing)
    raises.add(missing - raises.owed, now)
    return raises


def _replaced_at(
    before: Provisioning, group: NodeGroup, members: Members, raises: Raises, now: float
) -> float | None:
    """When the first machine was made that stands in for one which went without delivering."""
    if before.replaced_at is not None and (
        raises.written_off or any(each.since <= before.replaced_at for each in raises.open)
    ):
        return before.replaced_at
    present = (
        {each.id for each in (*members.started, *members.pending, *members.lost)} if before.pending else ()
    )
    if len(before.pending.difference(present)) <= max(before.target - group.target, 0):
        return None
    return min(
        [int(now), *(each.created or now for each in members.pending if each.id not in before.pending)]
    )


def timed_out(group: NodeGroup, count: int, allowed: float, cause: str = "") -> Incident:
    message = f"Nodes added to group {group.id} failed to register within {format_duration(allowed)}"
    return Incident(
        IncidentKind.TIMED_OUT, group.id, count, "timeout", f"{message}: {cause}" if cause else message
    )


def _without(instances: list[Instance], others: list[Instance]) -> list[Instance]:
    ids = {each.id for each in others}
    return [each for each in instances if each.id not in ids]


def _errors(instances: Iterable[Instance]) -> str:
    return "; ".join(sorted({each.error for each in instances if each.error}))


def _names(instances: list[Instance]) -> str:
    more = f" and {len(instances) - 3} more" if len(instances) > 3 else ""
    return ", ".join(sorted(each.id for each in instances)[:3]) + more
