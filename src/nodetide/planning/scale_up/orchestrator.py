"""Packing some demands from start to finish: on the nodes that there are, then on new ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodetide.fit.arrays import as_rows
from nodetide.fit.fill import PodsByRow
from nodetide.fit.rules.topology_spread import gains_a_domain
from nodetide.model.demand import Origin
from nodetide.model.groups import UpcomingNode
from nodetide.model.memory import PlacementHints
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.scale_up.binpack import BinPacker
from nodetide.planning.scale_up.estimator import Estimator
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.ordering import Batch, batches_in_order
from nodetide.planning.scale_up.similarity import similar_groups
from nodetide.planning.scale_up.simulation import Packing, Simulation
from nodetide.planning.scale_up.supply import Additions, ExpansionOption

_MOST_PASSES = 4


@dataclass(frozen=True, slots=True)
class Orchestrator:
    simulation: Simulation
    expander: Expander
    most_nodes: int = 0
    """One choice of the expander adds so many at most. At 0 there is no limit."""
    minimums: Mapping[str, int] = field(default_factory=dict)
    """So many nodes are to be added in any case, by group."""
    excluded: frozenset[str] = frozenset()
    """These groups must not grow."""

    @property
    def options(self) -> list[ExpansionOption]:
        return [option for option in self.simulation.options if option.id not in self.excluded]

    def batches(self, demands: Sequence[QueuedDemand], *, tight: bool = False) -> list[Batch]:
        """All of a request's pods must fit, so its most constrained ones always go first."""
        templates = [option.template for option in self.simulation.options]
        pod_index = self.simulation.cluster.pod_index
        requested = [each for each in demands if each.demand.origin is Origin.REQUEST]
        others = [each for each in demands if each.demand.origin is not Origin.REQUEST]
        batches = batches_in_order(others, templates, pod_index, tight=tight)
        return (
            batches + batches_in_order(requested, templates, pod_index, tight=True) if requested else batches
        )

    def pack(
        self,
        batches: Sequence[Batch],
        hints: PlacementHints,
        additions: Additions | None = None,
        *,
        by_priority: bool = False,
    ) -> Packing:
        """Adds the nodes that the pods need, beyond `additions`.

        New nodes add spread domains, which can undo earlier placements, so it packs again with them there.
        """
        additions = additions or {option: self.minimums.get(option.id, 0) for option in self.options}
        deferred: set[Batch] = set()
        for passes_left in reversed(range(_MOST_PASSES + 1)):
            packing = self._start(batches, additions)
            first_new, may_add = len(self.simulation.cluster.columns), bool(passes_left) and not deferred
            packing.deferred = deferred
            self._place(packing, hints, by_priority=by_priority, may_add=may_add)
            if not self._may_be_unsettled(packing, first_new):
                break
            additions, hints = packing.additions(), self.hints_of(packing)
        return packing

    def repack(self, batches: Sequence[Batch], additions: Additions) -> Packing:
        """Packs afresh with exactly these new nodes."""
        packing = self._start(batches, additions, level=True)
        self._place(packing, {}, by_priority=False, may_add=False)
        return packing

    def within_limit(self, packing: Packing) -> Packing:
        """Leaves a group's nodes beyond `most_nodes`, and their pods, to the next decision."""
        wanted = packing.additions()
        if not self.most_nodes or max(wanted.values(), default=0) <= self.most_nodes:
            return packing
        hints, left = self.hints_of(packing), packing.pods.left
        cut = self._start(
            list(left), {option: min(count, self.most_nodes) for option, count in wanted.items()}
        )
        self._place(cut, hints, by_priority=False, may_add=False)
        cut.deferred = {batch for batch, count in cut.pods.left.items() if count > left[batch]}
        return cut

    def hints_of(self, packing: Packing) -> PlacementHints:
        """Returns what it takes to place the pods the same way again. Call it before the commit."""
        new = self.simulation.upcoming_nodes(packing.new_rows())
        hints: PlacementHints = {}
        for batch, placed in packing.pods.placed:
            hint = hints.setdefault(batch.key, {})
            for row, pods in placed.items():
                node = new.get(row) or self.simulation.node_at(row)
                hint[node] = hint.get(node, 0) + pods
        return hints

    def _start(self, batches: Sequence[Batch], additions: Additions, *, level: bool = False) -> Packing:
        simulation = self.simulation
        nodes = simulation.start(additions)
        pods = BinPacker(simulation.cluster, {batch: batch.count for batch in batches}, level=level)
        packing = Packing(pods, nodes, as_rows(simulation.rows), self.options, self.minimums, self._cost_of)
        simulation.show(packing, in_place=True)
        return packing

    def _cost_of(self, additions: Additions) -> tuple[float, ...]:
        """Spending less on the groups of lower priority comes first."""
        if not self.expander.goes_by_cost:
            return ()
        by_rank = dict.fromkeys(
            sorted({self.expander.rank(each.id) for each in self.options}, reverse=True), 0.0
        )
        for option, count in additions.items():
            by_rank[self.expander.rank(option.id)] += option.price * option.group.rise_for(count)
        return tuple(round(cost, 9) for cost in by_rank.values())

    def _place(self, packing: Packing, hints: PlacementHints, *, by_priority: bool, may_add: bool) -> None:
        """Real pods get both room and new nodes before any other origin gets either.

        So does each priority before the next, if `by_priority`. That packs less tightly.
        """
        tiers: dict[tuple[int, ...], list[Batch]] = {}
        for batch in packing.pods.left:
            origin, priority = batch.queued.rank[0], (batch.leader or batch.queued).rank[1]
            tiers.setdefault((origin, priority * by_priority), []).append(batch)
        for _, batches in sorted(tiers.items()):
            rows = as_rows(self.simulation.rows + packing.nodes.all_rows())
            packing.pods.pack(batches, rows, hints=self._hinted_rows(packing, batches, hints))
            if may_add and (left := [batch for batch in batches if packing.pods.left[batch]]):
                cluster, similar = self.simulation.cluster, self.similar_groups()
                Estimator(cluster, packing, similar, self.expander, self.most_nodes).add_nodes_for(left)

    def _hinted_rows(
        self, packing: Packing, batches: Iterable[Batch], hints: PlacementHints
    ) -> dict[Batch, PodsByRow]:
        if not hints:
            return {}
        simulation = self.simulation
        row_of: dict[str | UpcomingNode, int] = {simulation.node_at(row): row for row in simulation.rows}
        row_of |= {node: row for row, node in simulation.upcoming_nodes(packing.nodes.rows).items()}
        return {
            batch: {row_of[node]: pods for node, pods in hints.get(batch.key, {}).items() if node in row_of}
            for batch in batches
        }

    def similar_groups(self) -> dict[str, list[str]]:
        templates = {option.id: option.template for option in self.options}
        state = self.simulation.state
        ignored = state.settings.balance.ignored_labels + state.snapshot.listing.keys.per_group_labels
        return similar_groups(templates, replace(state.settings.balance, ignored_labels=ignored))

    def _may_be_unsettled(self, packing: Packing, first_new: int) -> bool:
        """A new domain can unsettle pods that spread, and so can a new node's DaemonSet pods."""
        cluster = self.simulation.cluster
        spreading = {batch.pod.shape for batch in packing.pods.left if batch.pod.shape.spread}
        if not spreading or len(cluster.columns) == first_new:
            return False
        daemons = {
            (pod.namespace, pod.labels) for option in packing.nodes.rows for pod in option.template.pods
        }
        return any(packing.pods.left.values()) or any(
            gains_a_domain(cluster.columns, shape, first_new)
            or any(
                cluster.pod_index.selects(rule.pods, *daemon) for rule in shape.spread for daemon in daemons
            )
            for shape in spreading
        )
