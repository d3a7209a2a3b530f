"""The steps of one scan: which nodes are unneeded, and which of those go now.

A node is unneeded if its pods fit elsewhere with all the unneeded nodes before it gone too. Those whose
turn has come are then tried once more on the cluster as it really is, because the others may yet stay.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from nodetide.fit.arrays import Rows, as_rows
from nodetide.model.groups import InstanceState
from nodetide.model.health import NodeClass
from nodetide.model.kinds import STORAGE_KINDS
from nodetide.model.memory import Memory
from nodetide.model.plan import Removal, RemovalKind, ScaleUp
from nodetide.model.pod import EvictionPolicy, Pod, PodShape
from nodetide.model.reasons import KeepCase, KeepReason, Kept, Stranded
from nodetide.model.scans import ScanRecord
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.evictions import EvictedPods
from nodetide.planning.scale_down.candidates import Candidate, Eligibility
from nodetide.planning.scale_down.carry_over import CarryOver
from nodetide.planning.scale_down.drain_rules import DrainRules
from nodetide.planning.scale_down.drain_simulation import DrainSimulation
from nodetide.planning.scale_down.eviction_waves import Waves, next_waves
from nodetide.planning.scale_down.removal_limits import RemovalLimits, held_for_good, opens_at
from nodetide.planning.scale_down.surge import surge_blocker
from nodetide.planning.state.cluster_state import ClusterState
from nodetide.planning.state.limits import CLUSTER_WIDE, Headroom, usage_of
from nodetide.planning.work_budgets import CostlyMoves

_IMMOVABLE = EvictionPolicy(daemon=True)


class Scan:
    """Its steps move pods in the cluster, so use it inside a trial."""

    def __init__(
        self,
        state: ClusterState,
        memory: Memory,
        losses: Counter[str],
        checkpoint: Callable[[], None],
        earlier: ScanRecord | None = None,
    ) -> None:
        """`losses` tells how many machines each group loses anyway. Without `earlier` it is a full scan."""
        snapshot, members = state.snapshot, state.members
        self.kept: dict[str, Kept] = {}
        self.closed: set[str] = set()
        """These nodes are to be replaced, so no pod is moved to them."""
        self.leaving = losses + Counter(
            members[name].group.id
            for name in snapshot.removing
            if name in members and members[name].instance.state is not InstanceState.DELETING
        )
        self._awaited: set[str] = set()
        self.eligibility = Eligibility(state, memory, _drain_rules(state, memory), self._awaited)
        self.carry_over = CarryOver(self.eligibility, earlier)
        self.costly = CostlyMoves(state.snapshot.cluster, memory.too_costly_to_move)
        self.state = state
        self._snapshot = state.snapshot
        self._memory = memory
        self._checkpoint = checkpoint
        self.hosts: set[int] = set()
        """These rows are to take pods from the drains under way."""
        self._reservations = [
            (pod, self._snapshot.cluster.row_of[name])
            for name, pods in self._snapshot.terminating.items()
            if name in self._snapshot.nodes
            for pod in pods
        ]

    @cached_property
    def shrink_headroom(self) -> Headroom:
        staying = (self._snapshot.nodes[name] for name in self._staying())
        return Headroom.for_shrinking(self.state.settings.limits, staying, self._snapshot.listing.gpu_label)

    def find_candidates(self, scale_up: ScaleUp, evicted: EvictedPods) -> list[Candidate]:
        """Returns them in the order in which they are tried. Waiting pods keep their planned room."""
        snapshot, cluster, awaited, candidates = self._snapshot, self._snapshot.cluster, self._awaited, []
        self._reserve_for_waiting_pods(scale_up, evicted)
        self.kept, eligible = self.carry_over.judge_all(self._checkpoint)
        for found in eligible:
            if found.pods.evict and found.member.group.options.zero_or_max:
                self._keep_with_its_group(found)
            elif found.pods.evict and (held := held_for_good(found.member)):
                self.kept[found.node.name] = found.kept(held)
            else:
                candidates.append(found)
        if (
            snapshot.removing
            or self._memory.evictions
            or self.state.settings.replace.enabled
            or any(each.pods.evict or each.node.name in awaited for each in candidates)
        ):
            self._add_upcoming_nodes(scale_up)
            self._hold_room_of_protected_pods()
        cluster.work.reset()  # Moving a pod has a budget of its own.
        return self._in_order(candidates)

    def _reserve_for_waiting_pods(self, scale_up: ScaleUp, evicted: EvictedPods) -> None:
        """A steered pod's replacement will not go where scale-up has planned it."""
        cluster, targets, steered = (
            self._snapshot.cluster,
            self._targets(()),
            defaultdict[PodShape, list[int]](list),
        )
        for pod in evicted.unbound:
            steered[pod.shape] += [targets[pod.key]] if pod.key in targets else []
        for placement in scale_up.placements:
            sample, rows = placement.demand.sample, steered.get(placement.demand.sample.shape)
            for name, pods in placement.existing.items():
                while pods and rows and cluster.check(sample, as_rows(rows[-1:])).fits[0]:
                    self._reserve(sample, cluster.columns.names[rows.pop()])
                    pods -= 1
                if pods:
                    self._awaited.add(name)
                    self._reserve(sample, name, pods)

    def _add_upcoming_nodes(self, scale_up: ScaleUp) -> None:
        """They take no drained pod, but they and their pods count for topology spread and affinity."""
        rows = self.state.add_upcoming_nodes(
            {each.group_id: each.target - each.current for each in scale_up.resizes}
        )
        for placement in scale_up.placements:
            for node, pods in placement.upcoming.items():
                if node in rows:
                    self._snapshot.cluster.place(placement.demand.sample, rows[node], pods)

    def _hold_room_of_protected_pods(self) -> None:
        """No drain counts on preempting an expendable pod that has a budget, or that other pods need.

        The scheduler would sooner take a pod without a budget, even one that is not expendable.
        """
        snapshot, cluster = self._snapshot, self._snapshot.cluster
        for name, pods in snapshot.expendable.items():
            for pod in pods if name in snapshot.nodes else ():
                if snapshot.budgets.covering(pod) or cluster.affinities.is_followed(pod):
                    self._reserve(self._room_of(pod), name)

    def hold_room(self, pod: Pod, node_name: str) -> None:
        """Keeps other pods out of the room that this one is to have."""
        self._snapshot.cluster.place(self._room_of(pod), self._snapshot.cluster.row_of[node_name])

    def _room_of(self, pod: Pod) -> Pod:
        shape = PodShape(
            requests=pod.shape.requests, priority=self._snapshot.cluster.columns.expendable_below
        )
        return Pod(pod.name, shape, policy=_IMMOVABLE)

    def _reserve(self, pod: Pod, node_name: str, count: int = 1) -> None:
        row = self._snapshot.cluster.row_of[node_name]
        self._snapshot.cluster.place(pod, row, count)
        self._reservations.append((pod, row))

    def simulation(
        self, destinations: Rows, targets: Mapping[str, int] | None, new_rows: Sequence[int] = ()
    ) -> DrainSimulation:
        return DrainSimulation(
            self._snapshot, destinations, self.costly, self._reservations, targets, new_rows
        )

    def _simulation(self, candidates: Collection[Candidate]) -> DrainSimulation:
        rows = self.destinations(candidates)
        closed = self.closed.intersection(self._snapshot.nodes)
        if closed:
            rows = rows[~np.isin(rows, [self._snapshot.cluster.row_of[name] for name in closed])]
        return self.simulation(rows, self._targets(candidates) or None)

    def _targets(self, candidates: Iterable[Candidate]) -> dict[str, int]:
        """Returns the rows that savings have planned for the pods of these nodes and of the drains."""
        nodes, row_of = self._snapshot.nodes, self._snapshot.cluster.row_of
        planned = [each.moves for each in self._snapshot.removing.values()] + [
            each.moves for each in candidates
        ]
        return {key: row_of[name] for moves in planned for key, name in moves.items() if name in nodes}

    def _in_order(self, candidates: list[Candidate]) -> list[Candidate]:
        """Empty nodes go first, then those whose timer runs, then the least used. Ties go by group size.

        A node that has to wait for a window must not use up the room that one without could go by.
        """
        timers, clock = self._memory.unneeded_since, self.state.clock
        by_merit: defaultdict[tuple[bool, float, bool, float, float], list[Candidate]] = defaultdict(list)
        for each in candidates:
            opening = opens_at(each.member, clock) if each.pods.evict else -1.0
            since = timers.get(each.node.uid, math.inf)
            # A node that ends a hold comes first, as no other node of its group can go before it.
            merit = not each.ends_hold, opening, not each.unready, since, round(each.utilization, 1)
            by_merit[merit].append(each)

        taken: Counter[str] = Counter()
        ordered: list[Candidate] = []
        for _, tied in sorted(by_merit.items()):
            turns: dict[Candidate, int] = {}
            for each in sorted(tied, key=attrgetter("utilization", "node.name")):
                group = each.member.group
                turns[each] = taken[group.id] - group.target
                taken[group.id] += 1
            ordered += sorted(turns, key=turns.__getitem__)
        return ordered

    def finish_drains(self, candidates: list[Candidate], evicted: EvictedPods) -> dict[str, Kept]:
        """Gives the pods of the removals under way their room first. Returns the nodes where that fails."""
        snapshot = self._snapshot
        draining = [name for name in snapshot.removing if name in snapshot.nodes]
        if not (draining or evicted.uncreated):
            return {}
        drain = self._simulation(candidates)
        found = {
            pod.node_name: Kept(KeepReason.NO_PLACE, KeepCase.REPLACEMENT_UNSCHEDULABLE, (pod.key,))
            for pod in evicted.overdue
        }
        found |= {pod.node_name: why for pod in evicted.uncreated if (why := drain.reserve(pod))}
        found |= {
            name: why
            for name in draining
            if name not in found and (why := drain.vacate(snapshot.cluster.row_of[name]))
        }
        self.hosts = drain.hosts
        return {name: why for name, why in found.items() if name in draining}

    def next_evictions(
        self,
        evicted: EvictedPods,
        unneeded: list[Candidate],
        going: list[Removal],
        obstacles: Mapping[str, Kept],
    ) -> Waves:
        """Only a drain that lacks room may go on for its followers. Any other obstacle ends it at once."""
        snapshot = self._snapshot
        ended = {name: why for name, why in obstacles.items() if not why.stranded}
        draining = {
            name: obstacles.get(name)
            for name in snapshot.removing
            if name in snapshot.nodes and name not in ended
        }
        if not draining:
            return Waves(called_off=ended)
        rows = self.destinations(())
        rows = rows[~np.isin(rows, [snapshot.cluster.row_of[each.node.name] for each in going])]
        lasting = rows[~np.isin(rows, [each.row for each in unneeded])]
        command = self._memory.replacement
        savings = [*self._memory.savings, *([command.saving] if command else ())]
        waves = next_waves(self.state, draining, evicted, rows, lasting, self._reservations, savings)
        waves.called_off |= ended
        return waves

    def keep_for_followers(self, unneeded: list[Candidate], since: dict[str, float]) -> None:
        """The nodes that were chosen to go wait for another decision."""
        waiting = Kept(KeepReason.REMOVAL_TURN, KeepCase.AWAITS_FOLLOWERS)
        for each in unneeded:
            if each.node.name not in self.kept:
                self.kept[each.node.name] = each.kept(waiting, since[each.node.uid])

    def find_unneeded(self, candidates: list[Candidate]) -> list[Candidate]:
        if not candidates:
            return []
        gpu_label, leaving = self._snapshot.listing.gpu_label, self.leaving.copy()
        headroom = Headroom(dict(self.shrink_headroom.left))
        simulated = self.carry_over.to_simulate(candidates)
        drain = self._simulation(candidates) if simulated else None
        unneeded = []
        for candidate in candidates:
            self._checkpoint()
            group, usage = (
                candidate.member.group,
                usage_of(candidate.node, gpu_label) if headroom.left else {},
            )
            kept: Kept | None
            if group.target - leaving[group.id] <= group.min_size:
                kept = Kept(
                    KeepReason.MIN_SIZE, KeepCase.WOULD_FALL_BELOW_MINIMUM, (group.id,), group.min_size
                )
            elif short := headroom.exceeded_by(usage):
                kept = Kept(KeepReason.RESOURCE_MINIMUM, names=tuple(short[CLUSTER_WIDE]))
            else:
                kept = self.unknowable(candidate) or (
                    self.carry_over.note(candidate, drain.vacate(candidate.row))
                    if drain and candidate.node.name in simulated
                    else self.carry_over.recall(candidate)
                )
            if kept:
                self.kept[candidate.node.name] = candidate.kept(kept)
            else:
                leaving[group.id] += 1
                headroom.spend(usage)
                unneeded.append(candidate)
                if drain:
                    drain.close(candidate.row)
        return unneeded

    def without_partial_groups(self, unneeded: list[Candidate]) -> list[Candidate]:
        """A node of a group that shrinks only as a whole is needed while any other of that group is."""
        counts, left = Counter(each.member.group.id for each in unneeded), []
        for each in unneeded:
            group = each.member.group
            if group.options.zero_or_max and counts[group.id] < group.target:
                self._keep_with_its_group(each)
            else:
                left.append(each)
        return left

    def _keep_with_its_group(self, candidate: Candidate) -> None:
        why = Kept(KeepReason.GROUP_HELD, KeepCase.ZERO_OR_MAX, (candidate.member.group.id,))
        self.kept[candidate.node.name] = candidate.kept(why)

    def unknowable(self, candidate: Candidate) -> Kept | None:
        denied = self._snapshot.denied
        for pod in candidate.pods.evict if denied else ():
            if pod.volumes and (kinds := denied & STORAGE_KINDS):
                return Kept(KeepReason.NO_PLACE, stranded=Stranded(pod.key, denied=tuple(sorted(kinds))))
        return None

    def choose(
        self,
        unneeded: list[Candidate],
        candidates: list[Candidate],
        since: dict[str, float],
        limits: RemovalLimits,
    ) -> list[Removal]:
        staying = [each for each in candidates if each.node.uid not in since]
        drain: DrainSimulation | None = None
        removals = self._choose_whole_groups(unneeded, since, limits)
        for candidate in (each for each in unneeded if not each.member.group.options.zero_or_max):
            kept = limits.waiting(candidate, since[candidate.node.uid])
            if kept is None:
                drain = drain or self._simulation(unneeded + staying)
                if candidate.row in drain.hosts or candidate.row in self.hosts:
                    kept = Kept(KeepReason.REMOVAL_TURN, KeepCase.RECEIVES_PODS)
                elif obstacle := drain.vacate(candidate.row):
                    kept = Kept(KeepReason.REMOVAL_TURN, stranded=obstacle.stranded)
            if kept:
                self.kept[candidate.node.name] = candidate.kept(kept, since[candidate.node.uid])
            else:
                limits.take(candidate)
                removals.append(_removal(candidate, since[candidate.node.uid]))
        return removals

    def _choose_whole_groups(
        self, unneeded: list[Candidate], since: dict[str, float], limits: RemovalLimits
    ) -> list[Removal]:
        """Such a group goes in one call, however many removals may otherwise run at once."""
        by_group: dict[str, list[Candidate]] = {}
        for each in unneeded:
            if each.member.group.options.zero_or_max:
                by_group.setdefault(each.member.group.id, []).append(each)
        removals = []
        for group_id, members in by_group.items():
            waits = [limits.waiting(each, since[each.node.uid]) for each in members]
            if not any(waits):
                for each in members:
                    limits.take(each)
                    removals.append(replace(_removal(each, since[each.node.uid]), batch_size=len(members)))
                continue
            for each, kept in zip(members, waits, strict=True):
                kept = kept or Kept(KeepReason.GROUP_SETTLING, KeepCase.ZERO_OR_MAX, (group_id,))
                self.kept[each.node.name] = each.kept(kept, since[each.node.uid])
        return removals

    def _staying(self) -> Iterable[str]:
        classes, removing = self.state.health.node_classes.items(), self._snapshot.removing
        return (
            name for name, found in classes if found is not NodeClass.BEING_DELETED and name not in removing
        )

    def destinations(self, candidates: Collection[Candidate]) -> Rows:
        """Returns the ready nodes: those that stay anyway, then the candidates that are examined last."""
        snapshot, classes = self._snapshot, self.state.health.node_classes
        row_of, columns = snapshot.cluster.row_of, snapshot.cluster.columns
        usable = {
            row_of[name]: None
            for name in self._staying()
            if (classes[name] is NodeClass.READY or self._usable_while_starting(name))
            and not columns.nodes[row_of[name]].taint(HARD_TAINT)
        }
        last = [candidate.row for candidate in candidates if candidate.row in usable][::-1]
        for row in last:
            del usable[row]
        return as_rows([*usable, *last])

    def _usable_while_starting(self, name: str) -> bool:
        """Such a node only lacks something that was expected, and is judged as it is."""
        return name in self.state.starting and self.state.readiness.is_ready(self._snapshot.nodes[name])


def _drain_rules(state: ClusterState, memory: Memory) -> DrainRules:
    snapshot = state.snapshot
    in_use = (key for removal in snapshot.removing.values() for key in removal.budgets)
    return DrainRules(
        state.settings.blockers,
        snapshot.budgets,
        snapshot.controller_of,
        partial(surge_blocker, snapshot.deployments, snapshot.cluster.storage.claims, snapshot.denied),
        state.clock,
        reopening={*in_use, *memory.drained_budgets},
        denied=snapshot.denied,
        expendable_below=state.settings.pods.expendable_below,
    )


def _removal(candidate: Candidate, since: float) -> Removal:
    pods, member = candidate.pods, candidate.member
    kind = RemovalKind.UNDERUTILIZED if pods.evict else RemovalKind.EMPTY
    return Removal(
        candidate.node,
        member.group.id,
        member.instance.id,
        RemovalKind.UNREADY if candidate.unready else kind,
        candidate.utilization,
        tuple(pods.evict),
        frozenset(pods.budgets),
        since,
        moves=candidate.moves,
    )
