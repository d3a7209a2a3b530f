"""Where pods can go, the packings that are tried there, and what has been committed so far.

The cluster holds all that is committed and, on top of it, at most one packing. Starting or showing
another takes that one out again, so no caller rolls anything back.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nodetide.fit.arrays import Rows
from nodetide.model.groups import UpcomingNode
from nodetide.model.health import NodeClass
from nodetide.model.memory import PlacementHints
from nodetide.model.plan import Resize
from nodetide.model.quantity import CPU
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.scale_up.binpack import BinPacker
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.scale_up.supply import Additions, ExpansionOption, PlannedNodes, expansion_options
from nodetide.planning.state import daemons, limits
from nodetide.planning.state.cluster_state import ClusterState


class Score(NamedTuple):
    """The lower score is the better: pods are served by origin and priority first, then most cheaply."""

    unserved: tuple[int, ...]
    """It counts the pods that may trigger scale-up and got no room, the most important first."""
    cost: tuple[float, ...]
    """It is empty unless the expander goes by cost."""
    nodes: int


@dataclass(slots=True, eq=False)
class Packing:
    """One way to place some demands, with the new nodes that it takes."""

    pods: BinPacker
    nodes: PlannedNodes
    old_rows: Rows
    options: Sequence[ExpansionOption]
    """Only these may grow for it."""
    minimums: Mapping[str, int]
    """So many nodes are to be added in any case, by group."""
    cost_of: Callable[[Additions], tuple[float, ...]]
    deferred: set[Batch] = field(default_factory=set)
    """These are left for the next decision, as one choice of the expander may add only so many nodes."""

    def new_rows(self) -> dict[ExpansionOption, list[int]]:
        """Returns the new nodes that got a pod, or that a group needs to reach its minimum."""
        used = {row for _, placed in self.pods.placed for row in placed}
        return {
            option: sorted(rows, key=lambda row: row not in used)[
                : max(len(used.intersection(rows)), self.minimums.get(option.id, 0))
            ]
            for option, rows in self.nodes.rows.items()
        }

    def additions(self) -> Additions:
        return {option: len(rows) for option, rows in self.new_rows().items()}

    def unserved(self) -> Counter[QueuedDemand]:
        """Counts the pods that may trigger scale-up and got no room."""
        found: Counter[QueuedDemand] = Counter()
        for batch, count in self.pods.left.items():
            if count and not batch.queued.no_scale_up:
                found[batch.queued] += count
        return found

    def score(self) -> Score:
        by_rank = dict.fromkeys(sorted({batch.queued.rank for batch in self.pods.left}), 0)
        for queued, count in self.unserved().items():
            by_rank[queued.rank] += count
        additions = self.additions()
        return Score(tuple(by_rank.values()), self.cost_of(additions), sum(additions.values()))

    def exhausted(self) -> frozenset[str]:
        """Returns the resources whose limit keeps a group from growing while pods are left."""
        wanting = self.options if any(self.pods.left.values()) else ()
        exceeded = (self.nodes.headroom.exceeded_by(option.usage) for option in wanting)
        return frozenset(name for each in exceeded for names in each.values() for name in names)


class Simulation:
    """Build it inside a trial. `leaving` nodes are used last, as their removal is then called off."""

    def __init__(self, state: ClusterState, unneeded: Collection[str], leaving: Iterable[str]) -> None:
        self.state = state
        self.cluster = cluster = state.snapshot.cluster
        self.leaving = [cluster.row_of[name] for name in leaving]
        self.existing, starting = self._enter_nodes(unneeded)
        self.upcoming = {row: node for node, row in state.add_upcoming_nodes({}).items()}
        """It has the nodes that are arriving, and then those that have been committed."""
        self.arriving = [*starting, *sorted(self.upcoming, key=lambda row: self.upcoming[row].ordinal)]
        """The groups take turns, or pods would fill one zone and leave no room there for any that spread."""
        self.options = expansion_options(state.snapshot, state.health, state.prices)
        self.added: Counter[str] = Counter()
        self.trials: set[str] = set()
        self.committed = PlannedNodes(state, state.headroom())
        """It has no rows. Every packing starts from its limits."""
        self._planned: list[int] = []
        self._mark = cluster.mark()
        self._shown: Packing | None = None

    @property
    def rows(self) -> list[int]:
        """They come in order of preference."""
        return [*self.existing, *self.arriving, *self.leaving, *self._planned]

    def start(self, additions: Additions) -> PlannedNodes:
        """Clears the cluster for a new packing, and adds these nodes."""
        self.show(None)
        nodes = self.committed.copy()
        nodes.add(additions)
        return nodes

    def show(self, packing: Packing | None, *, in_place: bool = False) -> None:
        """Makes the cluster hold this packing. One that has just been made is `in_place` already."""
        if not in_place and (packing is None or packing is not self._shown):
            self.cluster.roll_back(self._mark)
            if packing:
                packing.nodes.reopen()
                for batch, placed in packing.pods.placed:
                    for row, pods in placed.items():
                        self.cluster.place(batch.pod, row, pods)
        self._shown = packing

    def commit(self, packing: Packing) -> None:
        """To whatever is planned next, the packing's nodes are as good as arriving."""
        self.show(packing)
        new = self.upcoming_nodes(packing.new_rows())
        self.upcoming |= new
        self._planned += new
        self.added.update(node.group_id for node in new.values())
        self.set_aside(packing)
        self._mark, self._shown = self.cluster.mark(), None

    def set_aside(self, packing: Packing) -> None:
        """Keeps its share of every limit from whatever is planned next."""
        for option, count in packing.additions().items():
            self.committed.reserve(option, count)

    def add_unknown_nodes(self, minimums: Mapping[str, int]) -> None:
        """A minimum can be restored without knowing what the nodes will be."""
        snapshot, headroom = self.state.snapshot, self.committed.headroom
        usage = limits.usage_of(limits.UNKNOWN_NODE, snapshot.listing.gpu_label, snapshot.quotas)
        for group_id, short in minimums.items():
            if self.state.health.groups[group_id].template is None:
                self.added[group_id] += (count := headroom.allows(usage, short))
                headroom.spend(usage, count)

    def upcoming_nodes(self, new_rows: Mapping[ExpansionOption, list[int]]) -> dict[int, UpcomingNode]:
        """Numbers new nodes after their group's arriving and committed ones."""
        return {
            row: UpcomingNode(option.id, ordinal)
            for option, rows in new_rows.items()
            for ordinal, row in enumerate(rows, start=option.health.arriving + self.added[option.id])
        }

    def following_arrivals(self, hints: PlacementHints) -> PlacementHints:
        """Gives the pods of upcoming nodes that are no more to their group's newest nodes that have none."""
        health, nodes = self.state.health, self.state.snapshot.nodes
        hinted = {node for hint in hints.values() for node in hint}
        gone = sorted(each for each in hinted - set(self.upcoming.values()) if not isinstance(each, str))
        newest: dict[str, list[str]] = {each.group_id: [] for each in gone}
        for name, group_id in health.group_of_node.items() if gone else ():
            if group_id in newest and name not in hinted:
                newest[group_id].append(name)
        for names in newest.values():
            names.sort(key=lambda name: (nodes[name].created, name))
        real: dict[str | UpcomingNode, str] = {
            each: newest[each.group_id].pop() for each in gone if newest[each.group_id]
        }
        return (
            {key: {real.get(node, node): n for node, n in hint.items()} for key, hint in hints.items()}
            if real
            else hints
        )

    def node_at(self, row: int) -> str | UpcomingNode:
        return self.upcoming.get(row) or self.cluster.columns.names[row]

    def resizes(self) -> Iterator[Resize]:
        for group_id, count in sorted((+self.added).items()):
            group = self.state.health.groups[group_id].group
            target = group.target + group.rise_for(count)
            yield Resize(group_id, group.target, target, group.max_size, group_id in self.trials)

    def _enter_nodes(self, unneeded: Collection[str]) -> tuple[list[int], list[int]]:
        """Returns the nodes that have started, and those that count as what they should turn out to be."""
        state, cluster, columns = self.state, self.cluster, self.cluster.columns
        started, starting, leaving = list[int](), list[int](), set(self.leaving)
        for name, found in state.health.node_classes.items():
            row = cluster.row_of[name]
            if found is NodeClass.BEING_DELETED or name in state.snapshot.removing or row in leaving:
                continue
            if expected := state.starting.get(name):
                cluster.overlay(row, expected.node, expected.csi_node)
                running = {daemons.identity(pod) for pod in daemons.system_pods(columns.residents[row], name)}
                for pod in expected.pods:
                    if pod.policy.daemon and daemons.identity(pod) not in running:
                        cluster.place(pod, row, reserve=False)
            (starting if expected else started).append(row)
        # Busy nodes go first, so that a buffer or a pod about to be scheduled keeps no node that could go.
        cpu = columns.resource(CPU)  # On its own line, since a new resource replaces `free`.
        free = columns.free[cpu].tolist()
        started.sort(key=lambda row: (columns.nodes[row].uid in unneeded, free[row], columns.names[row]))
        return started, starting
