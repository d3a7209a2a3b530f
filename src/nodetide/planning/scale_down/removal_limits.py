"""Which unneeded nodes may go right now, and what each of the others is waiting for."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from nodetide.model.disruption import next_opening
from nodetide.model.health import NodeClass
from nodetide.model.memory import Cooldowns, Memory
from nodetide.model.reasons import KeepCase, KeepReason, Kept
from nodetide.model.savings import ReplacementStage
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.clock import Clock
from nodetide.planning.disruption_budgets import draws_on, is_exempt
from nodetide.planning.scale_down.candidates import Candidate
from nodetide.planning.scale_down.ordered_sets import OrderedSets
from nodetide.planning.state.census import GroupMember
from nodetide.planning.state.cluster_state import ClusterState

_CLOCK_SKEW = 2.0


class RemovalLimits:
    """Applies the timers, cool-downs, windows, disruption budgets and limits on parallel removals."""

    def __init__(self, state: ClusterState, memory: Memory, growing: set[str]) -> None:
        """`growing` are the groups that this same decision enlarges."""
        self._state, self._memory, cooldowns = state, memory, memory.cooldowns
        self._snapshot = snapshot = state.snapshot
        self._settings = state.settings.scale_down
        self._clock = state.clock
        self._growing = growing
        self._health = state.health
        self._ordered_sets = OrderedSets(snapshot)
        self._removals = len(snapshot.removing)
        self._drains = sum(bool(removal.pods) for removal in snapshot.removing.values())
        self._in_use = {key for removal in snapshot.removing.values() for key in removal.budgets}
        classes = state.health.node_classes.items() if state.health.counts.being_deleted else ()
        going = {*snapshot.removing, *(name for name, found in classes if found is NodeClass.BEING_DELETED)}
        # A former leader's removal counts until its taint is off.
        marked = {each.node_name for census in snapshot.censuses.values() for each in census.marked}
        tainted = (name for name in marked & snapshot.nodes.keys() if snapshot.nodes[name].taint(HARD_TAINT))
        self._disrupted = Counter(map(state.health.group_of_node.get, going.union(tainted)))
        self._drawn = self._still_to_be_drawn(going)
        self._cooldowns = {
            group_id: wait
            for group_id in {*cooldowns, *growing}
            if (wait := self._cooldown_of(group_id, cooldowns.get(group_id, Cooldowns())))
        }
        self.cooldown = max(self._cooldowns.values(), key=lambda wait: wait.until or 0, default=None)

    def waiting(self, candidate: Candidate, since: float = 0.0) -> Kept | None:
        return next(self.waits(candidate, since), None)

    def waits(self, candidate: Candidate, since: float) -> Iterator[Kept]:
        yield from filter(None, self._for_time(candidate, since))
        yield from self._for_the_cluster(candidate)
        yield from filter(None, self._for_others(candidate))

    def take(self, candidate: Candidate) -> None:
        self._removals += 1
        self._disrupted[candidate.member.group.id] += 1
        self._drains += bool(candidate.pods.evict)
        self._drawn.update(candidate.pods.budgets)
        self._in_use.update(candidate.pods.budgets)

    def for_a_stateful_set(self, candidate: Candidate) -> Kept | None:
        for pod in () if candidate.unready else candidate.pods.evict:
            if earlier := self._ordered_sets.awaited_by(pod, unless_on=candidate.node.name):
                return Kept(KeepReason.STATEFUL_SET_TURN, names=(earlier,))
        return None

    def _for_time(self, candidate: Candidate, since: float) -> Iterator[Kept | None]:
        options = candidate.member.settings
        needed = options.unready_time if candidate.unready else options.unneeded_time
        if candidate.wait is not None:
            needed = candidate.wait
        if not self._clock.passed(since + needed):
            reason = (
                KeepReason.NOT_UNREADY_LONG_ENOUGH
                if candidate.unready
                else KeepReason.NOT_UNNEEDED_LONG_ENOUGH
            )
            reason = reason if candidate.wait is None else KeepReason.REPLACEABLE
            yield Kept(reason, limit=needed, until=since + needed)
        if pod := candidate.pods.finishing:
            yield Kept(KeepReason.ON_COMPLETION, names=(pod.key,))
        if candidate.pods.evict:
            yield closed_window(candidate.member, self._clock)
            # The pods of a node that is down gain nothing by being left alone.
            yield None if candidate.unready else _moved_pod(candidate, self._memory, self._state)
        yield (
            self._cooldowns.get(candidate.member.group.id)
            if self._settings.delays_per_group
            else self.cooldown
        )

    def _for_the_cluster(self, candidate: Candidate) -> Iterator[Kept]:
        group = candidate.member.group
        if stale := self._snapshot.stale:
            yield Kept(KeepReason.STALE_CACHE, names=stale)
        if group.hold and not candidate.ends_hold:
            yield Kept(KeepReason.GROUP_SETTLING, message=group.hold.detail)
        if group.id in self._growing:
            yield Kept(KeepReason.GROUP_SETTLING, KeepCase.GROUP_GROWS, (group.id,))
        command = self._memory.replacement
        if command and command.stage is not ReplacementStage.DRAINING and group.id in command.floors:
            yield Kept(KeepReason.GROUP_SETTLING, KeepCase.GROUP_GROWS, (group.id,))
        most = candidate.member.settings.max_disrupted
        if most and self._disrupted[group.id] >= (
            nodes := most.of(self._health.groups[group.id].counts.registered)
        ):
            yield Kept(KeepReason.MAX_DISRUPTED, names=(group.id,), limit=nodes)

    def _for_others(self, candidate: Candidate) -> Iterator[Kept | None]:
        for key, pods in candidate.pods.budgets.items():
            left = self._snapshot.budgets.by_key[key].allowed - self._drawn[key]
            # A node with more pods than the budget allows at once has it to itself, and drains by steps.
            if pods > left and (left < 1 or key in self._in_use):
                yield Kept(KeepReason.BUDGET_TURN, names=(key,))
        yield self.for_a_stateful_set(candidate)
        if self._removals >= self._settings.max_parallel_removals:
            yield Kept(KeepReason.REMOVAL_TURN, KeepCase.PARALLEL_REMOVALS)
        if candidate.pods.evict and self._drains >= self._settings.max_parallel_drains:
            yield Kept(KeepReason.REMOVAL_TURN, KeepCase.PARALLEL_DRAINS)

    def _cooldown_of(self, group_id: str, last: Cooldowns) -> Kept | None:
        settings = self._settings
        added_at = self._clock.now if group_id in self._growing else last.added_at
        until, case = max(
            (last.failed_at + settings.delay_after_failure, KeepCase.AFTER_FAILURE),
            (last.deleted_at + settings.delay_after_delete, KeepCase.AFTER_DELETE),
            (added_at + settings.delay_after_add, KeepCase.AFTER_ADD),
            key=itemgetter(0),
        )
        return None if self._clock.passed(until) else Kept(KeepReason.COOLDOWN, case, until=until)

    def _still_to_be_drawn(self, going: set[str]) -> Counter[str]:
        """Counts the evictions to come, ours and the provider's, that the budgets do not show yet."""
        snapshot = self._snapshot
        remaining = [
            snapshot.pods.get(pod.key) for removal in snapshot.removing.values() for pod in removal.pods
        ]
        remaining += (pod for name in going for pod in snapshot.expendable.get(name, ()))
        return Counter(
            budget.key
            for pod in remaining
            if pod and pod.node_name in going and not (is_exempt(pod) or pod.policy.replace_first)
            for budget in snapshot.budgets.covering(pod)
            if draws_on(pod, budget)
        )


def held_for_good(member: GroupMember) -> Kept | None:
    """Tells why no node of the group is drained until someone changes its settings."""
    group, most = member.group, member.settings.max_disrupted
    if fault := group.options.drain_fault:
        return Kept(KeepReason.DRAINS_HELD, names=(group.id,), message=fault)
    return Kept(KeepReason.MAX_DISRUPTED, names=(group.id,)) if most and not most.amount else None


def closed_window(member: GroupMember, clock: Clock, *, lead_time: float = 0.0) -> Kept | None:
    """It counts as closed for the last `lead_time`, or for its second half if that is shorter."""
    if not member.settings.windows:
        return None
    opening = next_opening(member.settings.windows, clock.now)
    if clock.passed(opening.end - min(lead_time, (opening.end - opening.start) / 2)):
        opening = next_opening(member.settings.windows, opening.end)
    if clock.passed(opening.start):
        return None
    return Kept(KeepReason.WINDOW_CLOSED, names=(member.group.id,), message=str(opening), until=opening.start)


def opens_at(member: GroupMember, clock: Clock) -> float:
    """Returns 0 if drains may start now."""
    closed = closed_window(member, clock)
    return (closed and closed.until) or 0.0


def _moved_pod(candidate: Candidate, memory: Memory, state: ClusterState) -> Kept | None:
    """A pod counts as moved if it was made since a drain began to evict its controller's pods."""
    settings = state.settings.replace
    for pod in candidate.pods.evict if settings.enabled and memory.moved else ():
        evictions = memory.moved.get(pod.owner.uid) if pod.owner else None
        if (
            evictions
            and pod.created >= evictions[0] - _CLOCK_SKEW
            and not state.clock.passed(until := pod.created + settings.after)
        ):
            return Kept(KeepReason.JUST_MOVED, names=(pod.key,), limit=settings.after, until=until)
    return None
