"""Which unneeded nodes may go right now, and what each of the others is waiting for."""

from collections import Counter

from nodetide.model.duration import format_duration
from nodetide.model.memory import Cooldowns, Memory
from nodetide.model.reasons import KeepReason, Kept
from nodetide.model.settings import ScaleDownSettings
from nodetide.planning.budgets import draws_on, is_exempt
from nodetide.planning.clock import Clock
from nodetide.planning.scale_down.candidates import Candidate
from nodetide.planning.snapshot import Snapshot

_Wait = tuple[KeepReason, str, float | None]


class Turns:
    def __init__(
        self, snapshot: Snapshot, memory: Memory, settings: ScaleDownSettings, clock: Clock, growing: set[str]
    ) -> None:
        """`growing` are the groups that this same decision enlarges."""
        self._snapshot = snapshot
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._growing = growing
        self._removals = len(snapshot.removing)
        self._drains = sum(bool(removal.pods) for removal in snapshot.removing.values())
        self._in_use = {key for removal in snapshot.removing.values() for key in removal.budgets}
        self._drawn = self._still_to_be_drawn()
        groups = {*memory.cooldowns, *growing}
        self._cooldowns = {group_id: wait for group_id in groups if (wait := self._cooldown_of(group_id))}
        self.cooldown = max(self._cooldowns.values(), key=lambda wait: wait[2] or 0, default=None)

    def waiting(self, candidate: Candidate) -> Kept | None:
        since = self._memory.unneeded_since[candidate.node.uid]
        wait = (
            self._for_time(candidate, since)
            or self._for_the_cluster(candidate)
            or self._for_others(candidate)
        )
        return wait and candidate.kept(wait[0], wait[1], since, wait[2])

    def take(self, candidate: Candidate) -> None:
        self._removals += 1
        self._drains += bool(candidate.load.evict)
        self._drawn.update(candidate.load.budgets)
        self._in_use.update(candidate.load.budgets)

    def _for_time(self, candidate: Candidate, since: float) -> _Wait | None:
        options = candidate.member.options
        needed = options.unready_time if candidate.unready else options.unneeded_time
        if not self._clock.passed(since + needed):
            reason = (
                KeepReason.NOT_UNREADY_LONG_ENOUGH
                if candidate.unready
                else KeepReason.NOT_UNNEEDED_LONG_ENOUGH
            )
            return reason, f"it must be unneeded for {format_duration(needed)}", since + needed
        if pod := candidate.load.finishing:
            return KeepReason.ON_COMPLETION, f"pod {pod.key} is to be left to finish", None
        return (
            self._cooldowns.get(candidate.member.group.id)
            if self._settings.delays_per_group
            else self.cooldown
        )

    def _for_the_cluster(self, candidate: Candidate) -> _Wait | None:
        group = candidate.member.group
        if stale := self._snapshot.stale:
            return KeepReason.STALE_CACHE, f"the cache of {', '.join(stale)} may be behind", None
        if group.hold and not candidate.ends_hold:
            return KeepReason.GROUP_SETTLING, group.hold.detail, None
        if group.id in self._growing:
            return KeepReason.GROUP_SETTLING, f"{group.id} is being enlarged", None
        return None

    def _for_others(self, candidate: Candidate) -> _Wait | None:
        for key, pods in candidate.load.budgets.items():
            left = self._snapshot.budgets.by_key[key].allowed - self._drawn[key]
            # A node with more pods than the budget allows at once has it to itself, and drains by steps.
            if pods > left and (left < 1 or key in self._in_use):
                return KeepReason.BUDGET_TURN, f"other drains are using PodDisruptionBudget {key}", None
        if self._removals >= self._settings.max_parallel_removals:
            return KeepReason.REMOVAL_TURN, "--max-scale-down-parallelism is reached", None
        if candidate.load.evict and self._drains >= self._settings.max_parallel_drains:
            return KeepReason.REMOVAL_TURN, "--max-drain-parallelism is reached", None
        return None

    def _cooldown_of(self, group_id: str) -> _Wait | None:
        last, settings = self._memory.cooldowns.get(group_id, Cooldowns()), self._settings
        added_at = self._clock.now if group_id in self._growing else last.added_at
        until, flag = max(
            (added_at + settings.delay_after_add, "--scale-down-delay-after-add"),
            (last.deleted_at + settings.delay_after_delete, "--scale-down-delay-after-delete"),
            (last.failed_at + settings.delay_after_failure, "--scale-down-delay-after-failure"),
        )
        return None if self._clock.passed(until) else (KeepReason.COOLDOWN, f"{flag} has not passed", until)

    def _still_to_be_drawn(self) -> Counter[str]:
        """Evictions of the drains under way that the budgets' statuses do not show yet."""
        snapshot = self._snapshot
        remaining = (
            snapshot.pods.get(pod.key) for removal in snapshot.removing.values() for pod in removal.pods
        )
        return Counter(
            budget.key
            for pod in remaining
            if pod and pod.node_name in snapshot.removing and not is_exempt(pod)
            for budget in snapshot.budgets.covering(pod)
            if draws_on(pod, budget)
        )
