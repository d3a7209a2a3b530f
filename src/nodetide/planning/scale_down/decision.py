"""Which nodes are unneeded, and which of those go now.

A node is unneeded if its pods fit elsewhere with all the unneeded nodes before it gone too. Those whose
turn has come are then tried once more on the cluster as it really is, because the others may yet stay.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from nodetide.fit.arrays import Rows, as_rows
from nodetide.model.groups import InstanceState
from nodetide.model.health import NodeClass
from nodetide.model.kinds import STORAGE_KINDS
from nodetide.model.memory import Memory
from nodetide.model.plan import Removal, RemovalKind, ScaleDown, ScaleUp
from nodetide.model.reasons import KeepCase, KeepReason, Kept, Stranded
from nodetide.model.settings import Settings
from nodetide.model.taints import HARD_TAINT
from nodetide.planning.clock import Clock
from nodetide.planning.limits import Margin, cost_of
from nodetide.planning.scale_down.candidates import Candidate, Screen
from nodetide.planning.scale_down.costly_moves import CostlyMoves
from nodetide.planning.scale_down.drain_rules import DrainRules
from nodetide.planning.scale_down.rehousing import Rehousing
from nodetide.planning.scale_down.turns import Turns
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey

BUDGET_RECOVERY = 600.0
"""How long after a drain an exhausted budget is put down to that drain."""


class ScaleDownPlanner:
    """Use it inside a trial, after scale-up has placed the pending pods."""

    def __init__(
        self,
        snapshot: Snapshot,
        survey: Survey,
        memory: Memory,
        settings: Settings,
        clock: Clock,
        checkpoint: Callable[[], None],
    ) -> None:
        self._snapshot = snapshot
        self._survey = survey
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._checkpoint = checkpoint
        self._kept: dict[str, Kept] = {}
        self._costly = CostlyMoves(snapshot.cluster, memory)

    def plan(self, scale_up: ScaleUp, discarded: Counter[str]) -> ScaleDown:
        """`discarded` tells how many machines each group loses anyway."""
        memory, now = self._memory, self._clock.now
        candidates = self._in_order(self._screen(scale_up))
        regretted = self._finish_drains(candidates)
        with self._snapshot.cluster.trial():
            unneeded = self._find_unneeded(candidates, discarded)
        memory.unneeded_since = {
            each.node.uid: memory.unneeded_since.get(each.node.uid, now) for each in unneeded
        }

        growing = {resize.group_id for resize in scale_up.resizes}
        turns = Turns(self._snapshot, memory, self._settings.scale_down, self._clock, growing)
        with self._snapshot.cluster.trial():
            removals = self._choose(unneeded, candidates, turns)
        cooling = turns.cooldown is not None and not self._settings.scale_down.delays_per_group
        return ScaleDown(tuple(removals), self._kept, cooling, regretted)

    def _screen(self, scale_up: ScaleUp) -> list[Candidate]:
        snapshot, memory, clock = self._snapshot, self._memory, self._clock
        memory.resting_until = {
            uid: until for uid, until in memory.resting_until.items() if not clock.passed(until)
        }
        memory.drained_budgets = {
            key: when
            for key, when in memory.drained_budgets.items()
            if not clock.passed(when + BUDGET_RECOVERY)
        }
        reopening = {key for removal in snapshot.removing.values() for key in removal.budgets}.union(
            memory.drained_budgets
        )
        rules = DrainRules(
            self._settings.blockers,
            snapshot.budgets,
            snapshot.controller_of,
            clock,
            reopening=reopening,
            denied=snapshot.denied,
        )
        awaited = {name for placement in scale_up.placements for name in placement.nodes}
        screen = Screen(snapshot, self._survey, memory, self._settings.scale_down, rules, clock, awaited)
        candidates = []
        for name, node in snapshot.nodes.items():
            self._checkpoint()
            found = screen.judge(node)
            if isinstance(found, Kept):
                self._kept[name] = found
            else:
                candidates.append(found)
        return candidates

    def _in_order(self, candidates: list[Candidate]) -> list[Candidate]:
        """Empty nodes, those whose timer runs, then the least used. Equals go from the largest group."""

        def merit(candidate: Candidate) -> tuple[object, ...]:
            since = self._memory.unneeded_since.get(candidate.node.uid, float("inf"))
            order = bool(candidate.load.evict), not candidate.unready, since, round(candidate.utilization, 1)
            return not candidate.ends_hold, *order  # No other node of its group can go before it.

        taken: Counter[str] = Counter()
        ranked: list[tuple[tuple[object, ...], int, int, Candidate]] = []
        for candidate in sorted(candidates, key=lambda each: (merit(each), each.utilization, each.node.name)):
            group = candidate.member.group
            ranked.append((merit(candidate), taken[group.id] - group.target, len(ranked), candidate))
            taken[group.id] += 1
        return [entry[-1] for entry in sorted(ranked, key=lambda entry: entry[:-1])]

    def _finish_drains(self, candidates: list[Candidate]) -> dict[str, Kept]:
        """Give the pods of the removals under way their room first. Returns the nodes where that fails."""
        snapshot = self._snapshot
        draining = [name for name in snapshot.removing if name in snapshot.nodes]
        if not draining:
            return {}
        rehousing = Rehousing(snapshot.cluster, self._destinations(candidates), self._costly)
        return {name: why for name in draining if (why := rehousing.vacate(snapshot.cluster.row_of[name]))}

    def _find_unneeded(self, candidates: list[Candidate], discarded: Counter[str]) -> list[Candidate]:
        if not candidates:
            return []
        snapshot, members = self._snapshot, self._survey.members
        leaving = discarded + Counter(
            members[name].group.id
            for name in snapshot.removing
            if name in members and members[name].instance.state is not InstanceState.DELETING
        )
        gpu_label = snapshot.listing.gpu_label
        margin = Margin.for_shrinking(
            self._settings.limits, (cost_of(snapshot.nodes[name], gpu_label) for name in self._staying())
        )
        rehousing = Rehousing(snapshot.cluster, self._destinations(candidates), self._costly)
        unneeded = []
        for candidate in candidates:
            self._checkpoint()
            group, cost = candidate.member.group, cost_of(candidate.node, gpu_label)
            if group.target - leaving[group.id] <= group.min_size:
                kept = candidate.kept(
                    Kept(KeepReason.MIN_SIZE, KeepCase.WOULD_FALL_BELOW_MINIMUM, (group.id,), group.min_size)
                )
            elif short := margin.exceeded_by(cost):
                kept = candidate.kept(Kept(KeepReason.RESOURCE_MINIMUM, names=tuple(short)))
            elif unknown := self._unknowable(candidate):
                kept = candidate.kept(Kept(KeepReason.NO_PLACE, stranded=unknown))
            elif obstacle := rehousing.vacate(candidate.row):
                kept = candidate.kept(obstacle)
            else:
                leaving[group.id] += 1
                margin.spend(cost)
                unneeded.append(candidate)
                continue
            self._kept[candidate.node.name] = kept
        return unneeded

    def _unknowable(self, candidate: Candidate) -> Stranded | None:
        denied = self._snapshot.denied
        for pod in candidate.load.evict if denied else ():
            if pod.volumes and (kinds := denied & STORAGE_KINDS):
                return Stranded(pod.key, denied=tuple(sorted(kinds)))
        return None

    def _choose(self, unneeded: list[Candidate], candidates: list[Candidate], turns: Turns) -> list[Removal]:
        stayers = [each for each in candidates if each.node.uid not in self._memory.unneeded_since]
        rehousing: Rehousing | None = None
        removals = []
        for candidate in unneeded:
            since = self._memory.unneeded_since[candidate.node.uid]
            kept = turns.waiting(candidate)
            if kept is None:
                rehousing = rehousing or Rehousing(
                    self._snapshot.cluster, self._destinations(unneeded + stayers), self._costly
                )
                if candidate.row in rehousing.hosts:
                    kept = candidate.kept(Kept(KeepReason.REMOVAL_TURN, KeepCase.RECEIVES_PODS), since)
                elif obstacle := rehousing.vacate(candidate.row):
                    kept = candidate.kept(Kept(KeepReason.REMOVAL_TURN, stranded=obstacle.stranded), since)
            if kept:
                self._kept[candidate.node.name] = kept
            else:
                turns.take(candidate)
                removals.append(_removal(candidate, since))
        return removals

    def _staying(self) -> Iterable[str]:
        classes, removing = self._survey.health.node_classes.items(), self._snapshot.removing
        return (
            name for name, found in classes if found is not NodeClass.BEING_DELETED and name not in removing
        )

    def _destinations(self, candidates: Collection[Candidate]) -> Rows:
        """Ready nodes. Those that stay anyway come first, then the candidates that are examined last."""
        snapshot, classes = self._snapshot, self._survey.health.node_classes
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
        """It only lacks something promised, and is being judged as it is."""
        node, cluster = self._snapshot.nodes[name], self._snapshot.cluster
        as_it_is = cluster.columns.nodes[cluster.row_of[name]] is node
        return name in self._survey.starting and as_it_is and self._survey.readiness.is_ready(node)


def _removal(candidate: Candidate, since: float) -> Removal:
    load, member = candidate.load, candidate.member
    kind = RemovalKind.UNDERUTILIZED if load.evict else RemovalKind.EMPTY
    return Removal(
        candidate.node,
        member.group.id,
        member.instance.id,
        RemovalKind.UNREADY if candidate.unready else kind,
        candidate.utilization,
        tuple(load.evict),
        frozenset(load.budgets),
        since,
    )
