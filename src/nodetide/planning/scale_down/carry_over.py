"""What one scan of a large cluster takes over from the last, so that its work follows what has changed.

Only nodes whose pods have changed are judged again, and a drain is simulated only where a pod has arrived.
Such a scan may keep nodes and run their timers, but never act: a full scan decides that again.
"""

from collections.abc import Callable, Collection, Sequence

from nodetide.model.health import NodeClass
from nodetide.model.memory import Memory
from nodetide.model.reasons import KeepReason, Kept
from nodetide.model.scans import ScanRecord
from nodetide.planning.scale_down.candidates import Candidate, Eligibility
from nodetide.planning.state.cluster_state import ClusterState

LARGE_NODES, LARGE_PODS = 1000, 2000
"""A cluster is large from so many nodes, or so many pods on its candidates."""
_LONGEST = 120.0
_SHARE_OF_TIMER = 0.2
"""A full scan comes at least that often, and five times while a node's timer runs."""
_BY_PODS = (KeepReason.NOT_UNDERUTILIZED, KeepReason.BLOCKED_BY_POD)


def can_carry_over(state: ClusterState, memory: Memory) -> bool:
    record, snapshot = memory.last_scan, state.snapshot
    if record is None or snapshot.removing or memory.evictions or memory.replacement:
        return False
    own = (each.group.options.unneeded_time for each in state.health.groups.values())
    timer = min(each for each in (state.settings.scale_down.unneeded_time, *own) if each is not None)
    until = record.simulated_at + min(_LONGEST, _SHARE_OF_TIMER * timer)
    return record.simulated_at <= state.clock.now < until and not state.clock.passed(until)


class CarryOver:
    """Without an `earlier` record, it only makes one."""

    def __init__(self, eligibility: Eligibility, earlier: ScanRecord | None) -> None:
        state = eligibility.state
        self._is_full = earlier is None
        self._earlier = earlier or ScanRecord(state.clock.now)
        terms: dict[str, object] = {
            key: (each.group.options, each.group.hold, each.group.target > each.group.min_size)
            for key, each in state.health.groups.items()
        }
        self._record = ScanRecord(self._earlier.simulated_at, dict(state.snapshot.node_revisions), terms)
        self._eligibility = eligibility
        self._state = state

    def judge_all(self, checkpoint: Callable[[], None]) -> tuple[dict[str, Kept], list[Candidate]]:
        state, earlier, record = self._state, self._earlier, self._record
        unusual = self._unusual()
        record.kept.update(earlier.kept)
        record.candidates.update(earlier.candidates)
        for name in unusual | self._changed():
            record.kept.pop(name, None)
            record.candidates.pop(name, None)
        nodes, row_of = state.snapshot.nodes, state.snapshot.cluster.row_of
        kept = dict(record.kept)
        candidates = [
            Candidate(nodes[name], row_of[name], state.members[name], False, utilization, pods)
            for name, (utilization, pods) in record.candidates.items()
        ]
        for name in sorted(nodes.keys() - kept.keys() - record.candidates.keys()):
            checkpoint()
            found = self._eligibility.judge(nodes[name])
            if isinstance(found, Candidate):
                candidates.append(found)
                if name not in unusual:
                    record.candidates[name] = found.utilization, found.pods
            else:
                kept[name] = found
                if found.reason in _BY_PODS and name not in unusual:
                    record.kept[name] = found
        return kept, candidates

    def _unusual(self) -> set[str]:
        """Returns the nodes of which more than their pods and their group decide."""
        state, resting = self._state, self._eligibility.memory.resting_until
        names, classes = set(self._eligibility.awaited), state.health.node_classes
        if state.health.counts.ready < len(classes):
            names.update(name for name, found in classes.items() if found is not NodeClass.READY)
        if resting:
            names.update(name for name, node in state.snapshot.nodes.items() if node.uid in resting)
        return names

    def _changed(self) -> set[str]:
        earlier, record, group_of_node = self._earlier, self._record, self._state.health.group_of_node
        budgets = self._state.snapshot.budgets.by_key.keys()
        names = {name for name, seen in earlier.revisions.items() if record.revisions.get(name) != seen}
        names |= earlier.revisions.keys() - group_of_node.keys()
        if regrouped := {key for key, terms in record.terms.items() if earlier.terms.get(key) != terms}:
            names.update(name for name, key in group_of_node.items() if key in regrouped)
        return names.union(
            name for name, (_, pods) in earlier.candidates.items() if not pods.budgets.keys() <= budgets
        )

    def to_simulate(self, candidates: Sequence[Candidate]) -> set[str]:
        """A pod that cannot move must restart its node's timer, even if it ends before the next full scan."""
        return {
            each.node.name
            for each in candidates
            if self._is_full or (self._has_gained_pods(each) and not self._standing_obstacle(each.node.name))
        }

    def _has_gained_pods(self, candidate: Candidate) -> bool:
        name, earlier = candidate.node.name, self._earlier
        if name not in earlier.candidates:
            return name in earlier.simulated and bool(candidate.pods.evict)
        now, before = candidate.pods.evict, earlier.candidates[name][1].evict
        return now is not before and not {pod.uid for pod in now} <= {pod.uid for pod in before}

    def _standing_obstacle(self, name: str) -> Kept | None:
        obstacle = self._earlier.simulated.get(name)
        stranded = obstacle and obstacle.stranded
        return None if stranded and stranded.pod_key not in self._state.snapshot.pods else obstacle

    def note(self, candidate: Candidate, obstacle: Kept | None) -> Kept | None:
        self._record.simulated[candidate.node.name] = obstacle
        return obstacle

    def recall(self, candidate: Candidate) -> Kept | None:
        """Returns what kept the candidate's pods from moving. A new one counts as unneeded for now."""
        name, simulated = candidate.node.name, self._earlier.simulated
        if not (candidate.pods.evict or name in self._eligibility.awaited):
            return self.note(candidate, None)
        is_known = name in simulated and simulated[name] is self._standing_obstacle(name)
        return self.note(candidate, simulated[name]) if is_known else None

    def unsimulated(self, unneeded: Sequence[Candidate]) -> list[Candidate]:
        return [each for each in unneeded if each.node.name not in self._record.simulated]

    def record(self, candidates: Collection[Candidate]) -> ScanRecord | None:
        """A small cluster gets none, and so a full scan each time."""
        is_large = len(self._state.snapshot.nodes) >= LARGE_NODES or (
            sum(len(each.pods.evict) for each in candidates) >= LARGE_PODS
        )
        return self._record if is_large else None
