"""A group's machines that have no node: which are still expected, and what to do about the rest."""

from dataclasses import dataclass, field

from nodetide.model.duration import format_duration
from nodetide.model.groups import GroupProblem, HoldKind, Instance, InstanceState, NodeGroup
from nodetide.model.memory import Growth, Memory, Renewal
from nodetide.model.plan import Discard, Incident, IncidentKind, Resize
from nodetide.model.settings import HealthSettings
from nodetide.planning.clock import Clock


@dataclass(slots=True)
class Absentees:
    booting: list[Instance] = field(default_factory=list)
    overdue: list[Instance] = field(default_factory=list)
    failed: list[Instance] = field(default_factory=list)
    lost: list[Instance] = field(default_factory=list)
    """They had a node once, or have one in another cluster."""
    unmade: int = 0
    """How far the target is above the number of machines."""
    unmade_overdue: bool = False
    arriving: int = 0


class Machines:
    """Examines each group once, and gathers what needs doing."""

    def __init__(self, memory: Memory, settings: HealthSettings, clock: Clock) -> None:
        self.discards: list[Discard] = []
        self.targets: list[Resize] = []
        self.incidents: list[Incident] = []
        self.problems: list[GroupProblem] = []
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._first_seen, memory.first_seen = memory.first_seen, {}
        self._reported, memory.reported_failures = memory.reported_failures, set()
        self._renewals, memory.renewals = memory.renewals, {}

    def examine(self, group: NodeGroup, provision_time: float) -> Absentees:
        if group.frozen:
            self._memory.growth.pop(group.id, None)
            return Absentees()
        absent = self._sort_out(group, provision_time)
        self._report(group, absent, provision_time)
        self._repair(group, absent, provision_time)
        return absent

    def _sort_out(self, group: NodeGroup, provision_time: float) -> Absentees:
        absent = Absentees()
        members = [each for each in group.instances if each.state is not InstanceState.DELETING]
        without_node = [each for each in members if not each.node_name]
        for instance in without_node:
            if instance.state is InstanceState.FAILED:
                absent.failed.append(instance)
            elif instance.lost:
                absent.lost.append(instance)
            elif not self._clock.passed(self._created(instance) + provision_time):
                absent.booting.append(instance)
            else:
                (absent.overdue if instance.state is InstanceState.CREATING else absent.lost).append(instance)

        absent.unmade = max(group.target - len(members), 0)
        growth = self._memory.growth.pop(group.id, None)
        if absent.unmade:
            since = growth.since if growth and group.target <= growth.target else self._clock.now
            self._memory.growth[group.id] = Growth(since, group.target)
            absent.unmade_overdue = self._clock.passed(since + provision_time)
        expected = len(absent.booting) + (0 if absent.unmade_overdue else absent.unmade)
        # A rollout's surge replaces a node, and adds no room.
        absent.arriving = min(expected, max(group.target - (len(members) - len(without_node)), 0))
        if any(each.outdated for each in members):
            owed = self._owed_in_rollout(group, members, provision_time) - len(absent.failed)
            absent.arriving = max(absent.arriving, owed)
        return absent

    def _owed_in_rollout(self, group: NodeGroup, members: list[Instance], provision_time: float) -> int:
        """Nodes may outnumber the target now, so what a raise will bring has to be remembered."""
        renewed = sum(bool(each.node_name) and not each.outdated for each in members)
        renewal = self._renewals.get(group.id, Renewal(group.target))
        if group.target > renewal.target:
            wanted = max(renewal.wanted, renewed) + group.target - renewal.target
            renewal = Renewal(group.target, wanted, self._clock.now + provision_time)
        elif group.target < renewal.target or renewed >= renewal.wanted or self._clock.passed(renewal.due):
            renewal = Renewal(group.target)
        self._memory.renewals[group.id] = renewal
        return renewal.wanted - renewed

    def _created(self, instance: Instance) -> float:
        if instance.created is not None:
            return instance.created
        seen = self._memory.first_seen[instance.id] = self._first_seen.get(instance.id, self._clock.now)
        return seen

    def _report(self, group: NodeGroup, absent: Absentees, provision_time: float) -> None:
        if failed := [each for each in absent.failed if self._is_news(each.id)]:
            errors = "; ".join(sorted({each.error for each in failed}))
            code = failed[0].error_code or "ProvisioningFailed"
            self.incidents.append(Incident(IncidentKind.MACHINES_FAILED, group.id, len(failed), code, errors))
        late = sum(self._is_news(each.id) for each in absent.overdue)
        if absent.unmade_overdue and self._is_news(f"{group.id} since {self._memory.growth[group.id].since}"):
            late += absent.unmade
        if late:
            self.incidents.append(timed_out(group, late, provision_time))
        if absent.lost:
            message = f"{_names(absent.lost)} had a node that is not in this cluster, and will be left alone"
            self.problems.append(GroupProblem(group.id, message))

    def _is_news(self, failure: str) -> bool:
        self._memory.reported_failures.add(failure)
        return failure not in self._reported

    def _repair(self, group: NodeGroup, absent: Absentees, provision_time: float) -> None:
        useless = absent.failed + absent.overdue
        spare = group.target - group.min_size
        rolling_out = group.hold is not None and group.hold.kind is HoldKind.ROLLOUT
        if absent.unmade_overdue and spare > 0 and not rolling_out:
            # First, because lowering the target for a machine would otherwise only cancel an unmade one.
            self.targets.append(
                Resize(group.id, group.target, group.target - min(absent.unmade, spare), group.max_size)
            )
            return
        if not useless:
            return
        forced = (absent.failed if self._settings.force_delete_failed else []) + (
            absent.overdue if self._settings.force_delete_unregistered else []
        )
        chosen = forced + [each for each in useless if each not in forced][: max(spare - len(forced), 0)]
        if group.hold:
            chosen = [each for each in chosen if each.id == group.hold.first_to_go]
        if chosen:
            self.discards.append(Discard(group.id, tuple(chosen), below_minimum=len(chosen) > spare))
        if stuck := [each for each in useless if each not in chosen]:
            why = group.hold.detail if group.hold else "the group is at its minimum size"
            wait = format_duration(provision_time)
            message = f"{_names(stuck)} failed or got no node within {wait}, and cannot be removed: {why}"
            self.problems.append(GroupProblem(group.id, message))


def timed_out(group: NodeGroup, count: int, allowed: float) -> Incident:
    message = f"Nodes added to group {group.id} failed to register within {format_duration(allowed)}"
    return Incident(IncidentKind.TIMED_OUT, group.id, count, "timeout", message)


def _names(instances: list[Instance]) -> str:
    more = f" and {len(instances) - 3} more" if len(instances) > 3 else ""
    return ", ".join(sorted(each.id for each in instances)[:3]) + more
