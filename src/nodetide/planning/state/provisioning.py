"""The nodes that a group owes: which are still expected, and what to do about the rest."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nodetide.model.duration import format_duration
from nodetide.model.groups import HoldKind, Instance, InstanceState, NodeGroup
from nodetide.model.memory import Memory, Provisioning, WastedRaises
from nodetide.model.plan import Discard, Incident, IncidentKind, Resize
from nodetide.model.settings import HealthSettings
from nodetide.planning.clock import Clock
from nodetide.planning.state.raises import Raises

MOST_WASTED_RAISES = 3
STALL_GRACE = 15.0
"""How long a pod waits behind a stall that is likely to pass, such as a machine that is being deleted."""


@dataclass(slots=True)
class Progress:
    """A group's machines by how far they have come, without those that are leaving, and what follows."""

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
    """The target is so far above the number of machines, not counting what is overdue."""
    unmade_overdue: int = 0
    stalled: int = 0
    """No pod waits for this part of `unmade`."""
    surge: int = 0
    arriving: int = 0
    blocked: str = ""
    """It says why raising the target would be of no use."""

    discard: Discard | None = None
    lowering: Resize | None = None
    incidents: list[Incident] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    owed: Provisioning | None = None
    wasted: WastedRaises | None = None
    first_seen: dict[str, float] = field(default_factory=dict)

    @property
    def pending(self) -> list[Instance]:
        return [*self.starting, *self.booting, *self.overdue, *self.failed, *self.late]

    @property
    def given_up(self) -> list[Instance]:
        return [*self.failed, *self.overdue, *self.late, *self.lost]


@dataclass(slots=True)
class ProvisioningCheck:
    """Judges one group's raises by the nodes that they have delivered."""

    group: NodeGroup
    provision_time: float
    memory: Memory
    settings: HealthSettings
    clock: Clock
    _found: Progress = field(default_factory=Progress)

    def run(self, starting: Collection[str], all_groups: Iterable[NodeGroup]) -> Progress:
        """`starting` names the nodes that have registered and are not yet of use."""
        group, found, now = self.group, self._found, self.clock.now
        if group.frozen:
            found.wasted = self.memory.wasted_raises.get(group.id)
            return found
        before = self.memory.provisioning.get(group.id) or Provisioning(group.target)
        self._classify(starting)
        raises = _reconcile(before, group, found, now)
        stalled_since = self._set_aside_stalled(before, raises)
        replaced_at = _replaced_at(before, group, found, raises, now)
        late = self._write_off(raises, replaced_at)
        found.arriving = max(raises.awaited - len(found.starting) - found.stalled, 0)
        was_undone = group.lowered_by and group.target < before.target and before.raises
        if raises.owed or was_undone or _is_rolling_out(group):
            found.owed = Provisioning(
                group.target,
                raises.open,
                raises.written_off,
                frozenset(each.id for each in found.pending),
                max((each.created or 0.0 for each in group.instances), default=before.newest),
                replaced_at,
                stalled_since,
                found.stalled,
                min(each.since for each in before.raises) if was_undone else None,
            )
        self._report(late, before)
        self._count_wasted_raises()
        self._repair(found.unmade_overdue or self._bypassed(stalled_since, all_groups))
        return found

    def _classify(self, starting: Collection[str]) -> None:
        found, count = self._found, 0
        for each in self.group.instances:
            if each.state is InstanceState.DELETING:
                continue
            count += 1
            if each.node_name:
                (found.starting if each.node_name in starting else found.started).append(each)
            elif each.state is InstanceState.FAILED:
                found.failed.append(each)
            elif each.lost:
                found.lost.append(each)
            elif each.id in self.memory.reported_failures or not self._is_young(each):
                self._give_up_on(each)
            else:
                found.booting.append(each)
        found.unmade, found.surge = max(self.group.target - count, 0), max(count - self.group.target, 0)

    def _give_up_on(self, instance: Instance) -> None:
        found = self._found
        (found.overdue if instance.state is InstanceState.CREATING else found.lost).append(instance)

    def _is_young(self, instance: Instance) -> bool:
        return not self.clock.passed(self._created(instance) + self.provision_time)

    def _created(self, instance: Instance) -> float:
        if instance.created is not None:
            return instance.created
        seen = self._found.first_seen[instance.id] = self.memory.first_seen.get(instance.id, self.clock.now)
        return seen

    def _unreported(self, instances: list[Instance]) -> list[Instance]:
        return [each for each in instances if each.id not in self.memory.reported_failures]

    def _set_aside_stalled(self, before: Provisioning, raises: Raises) -> float | None:
        """Counts the machines that are not being made. Returns since when that has been so."""
        stall, found, clock, since = self.group.stall, self._found, self.clock, None
        if stall and not stall.current:
            since, found.stalled = before.stalled_since, min(before.stalled, found.unmade)
        elif stall:
            since = clock.now if before.stalled_since is None else before.stalled_since
            if not stall.leaving or clock.passed(since + min(STALL_GRACE, self.provision_time / 3)):
                found.problems.append(stall.detail)
                found.stalled = min(stall.leaving, found.unmade)
                # A raise past many machines that are about to go would bring as many that nobody needs.
                many = stall.leaving > max(2 * found.unmade, MOST_WASTED_RAISES)
                if not stall.leaving or (many and not clock.passed(stall.since + self.provision_time / 3)):
                    found.blocked = stall.detail
                    found.stalled = max(raises.awaited - len(found.starting) - len(found.booting), 0)
        if before.replaced_at is None:
            # No pod has waited for these, and a machine that is made at last needs its time to boot.
            cancelled = max(before.target - self.group.target, 0)
            raises.restart(before.stalled - found.stalled - cancelled, clock.now)
        return since

    def _write_off(self, raises: Raises, replaced_at: float | None) -> int:
        """Gives up on what is overdue, and picks the machines that stand for it. Returns how much is news."""
        found = self._found
        useless = found.failed + found.overdue
        newly_overdue = len(self._unreported(found.overdue))
        # A rollout's surge replaces a node, so no raise depends on it.
        raises.write_off(min(len(self._unreported(useless)), len(useless) - found.surge - raises.written_off))

        # A node that registered in time has the start-up time, unless its machine is a replacement.
        again = [
            each
            for each in found.starting
            if each.id in self.memory.reported_failures
            or (replaced_at is not None and self._created(each) >= replaced_at)
        ]
        expired = sum(
            each.count for each in raises.open if self.clock.passed(each.since + self.provision_time)
        )
        late = raises.write_off(expired - (len(found.starting) - len(again)))

        rest = max(raises.written_off - max(len(useless) - found.surge, 0), 0)
        found.late = again[:rest]
        found.starting = _without(found.starting, found.late)
        found.unmade_overdue = min(rest - len(found.late), found.unmade)
        found.unmade -= found.unmade_overdue
        found.stalled = min(found.stalled, raises.awaited)
        found.booting.sort(key=self._created)
        for _ in range(min(rest - len(found.late) - found.unmade_overdue, len(found.booting))):
            self._give_up_on(found.booting.pop())
        return late + newly_overdue

    def _report(self, late: int, before: Provisioning) -> None:
        group, found = self.group, self._found
        if failed := self._unreported(found.failed):
            code = failed[0].error_code or "ProvisioningFailed"
            found.incidents.append(
                Incident(IncidentKind.MACHINES_FAILED, group.id, len(failed), code, _errors(failed))
            )
        vanished = (not each.lost and each.id in before.pending for each in self._unreported(found.lost))
        if late := late or sum(vanished):
            cause = group.stall.detail if group.stall else _errors(found.overdue)
            found.incidents.append(timed_out(group, late, self.provision_time, cause))
        if found.lost:
            names = _names(found.lost)
            found.problems.append(f"{names} had a node that is not in this cluster, and will be left alone")

    def _count_wasted_raises(self) -> None:
        """A raise that is undone never times out, so without a count it would be repeated for ever."""
        group, found, forgotten_after = self.group, self._found, self.settings.backoff_reset
        cooldowns = self.memory.cooldowns.get(group.id)
        wasted = self.memory.wasted_raises.get(group.id, WastedRaises())
        if wasted.count and self.clock.passed(wasted.latest + forgotten_after):
            wasted = WastedRaises()
        raised_at = cooldowns.added_at if cooldowns else 0.0
        is_news = raised_at != wasted.latest and self.clock.now < raised_at + forgotten_after
        short_lived = [each for each in self._unreported(found.lost) if each.lost and self._is_young(each)]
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
                found.incidents.append(Incident(IncidentKind.UNDONE, group.id, 1, "scaleUpUndone", message))
        found.wasted = wasted if wasted.count else None

    def _repair(self, unwanted: int) -> None:
        """`unwanted` replicas have no machine, and are to be taken off the target."""
        group, found, settings = self.group, self._found, self.settings
        spare = group.target - group.min_size
        if unwanted and spare > 0 and not (group.hold and group.hold.kind is HoldKind.ROLLOUT):
            # First, because lowering the target for a machine would otherwise only cancel an unmade one.
            found.lowering = Resize(
                group.id, group.target, group.target - min(unwanted, spare), group.max_size
            )
            return
        if not (useless := found.failed + found.overdue):
            return
        forced = (found.failed if settings.force_delete_failed else []) + (
            found.overdue if settings.force_delete_unregistered else []
        )
        chosen = forced + _without(useless, forced)[: max(spare - len(forced), 0)]
        if group.hold:
            first = [each for each in chosen if each.id in group.hold.first_to_go]
            chosen = first if len(first) == len(group.hold.first_to_go) else []
        if chosen:
            found.discard = Discard(group.id, tuple(chosen), below_minimum=len(chosen) > spare)
        if stuck := _without(useless, chosen):
            why = group.hold.detail if group.hold else "the group is at its minimum size"
            wait = format_duration(self.provision_time)
            message = f"{_names(stuck)} failed or got no node within {wait}, and cannot be removed: {why}"
            found.problems.append(message)
            if min(len(stuck), spare) >= MOST_WASTED_RAISES and group.hold:
                found.blocked = found.blocked or message

    def _bypassed(self, stalled_since: float | None, all_groups: Iterable[NodeGroup]) -> int:
        """Counts the stalled machines that would only be surplus, as others have been made since, anywhere.

        A raise elsewhere is not enough: two stalled groups would take each other's place for ever.
        """
        found = self._found
        if stalled_since is None or not 0 < found.unmade <= found.stalled:
            return 0
        made = (each.created or 0.0 for group in all_groups for each in group.instances)
        return found.unmade if max(made, default=0.0) >= int(stalled_since) else 0


def _is_rolling_out(group: NodeGroup) -> bool:
    held = group.hold is not None and group.hold.kind is HoldKind.ROLLOUT
    return held or any(each.outdated for each in group.instances)


def _reconcile(before: Provisioning, group: NodeGroup, found: Progress, now: float) -> Raises:
    """Enters what has happened to the group since the last decision."""
    raises = Raises(before.raises, before.written_off)
    missing = max(group.target - len(found.started) - len(found.lost), 0)
    raises.add(group.target - before.target, before.undone or now)
    if raises.owed:
        raises.deliver(
            sum(
                each.id in before.pending or ((each.created or 0.0) > before.newest and not each.outdated)
                for each in found.started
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
    before: Provisioning, group: NodeGroup, found: Progress, raises: Raises, now: float
) -> float | None:
    """Returns when the first machine was made that stands in for one which went without delivering."""
    if before.replaced_at is not None and (
        raises.written_off or any(each.since <= before.replaced_at for each in raises.open)
    ):
        return before.replaced_at
    present = {each.id for each in (*found.started, *found.pending, *found.lost)} if before.pending else ()
    if len(before.pending.difference(present)) <= max(before.target - group.target, 0):
        return None
    return min([int(now), *(each.created or now for each in found.pending if each.id not in before.pending)])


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
