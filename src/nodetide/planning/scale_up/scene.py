"""Where pods can go: nodes that exist, are arriving or are decided on, and those still to be had."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from nodetide.model.health import NodeClass
from nodetide.model.memory import Memory
from nodetide.model.node import Node
from nodetide.model.plan import Resize
from nodetide.model.quantity import CPU
from nodetide.model.quotas import NODES, QuotaUse
from nodetide.model.settings import LimitSettings
from nodetide.planning import daemons
from nodetide.planning.limits import Cost, Margin, charge_of, cost_of
from nodetide.planning.quotas import UNKNOWN_NODE
from nodetide.planning.scale_up.offers import Offer, node_name
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey

Bought = dict[Offer, list[int]]
"""The rows of new nodes."""

_MOST_ARRIVING = 100_000
"""Of one group, so that a mistyped replica count cannot exhaust the memory."""


class Scene:
    """Build it inside a trial."""

    def __init__(
        self,
        snapshot: Snapshot,
        survey: Survey,
        quotas: tuple[QuotaUse, ...],
        limits: LimitSettings,
        memory: Memory,
        leaving: Iterable[str] = (),
    ) -> None:
        self.cluster = snapshot.cluster
        self.groups = survey.health.groups
        self.offers: list[Offer] = []
        self.existing: list[int] = []
        self.arriving: list[int] = []
        self.leaving = [self.cluster.row_of[name] for name in leaving]
        """Nodes whose removal is called off if they get a pod."""
        self.planned: dict[int, str] = {}
        """By row, the groups of the nodes that this decision has settled on so far."""
        self._snapshot = snapshot
        self._survey = survey
        self._added: Counter[str] = Counter()
        self._enter_nodes()
        self._enter_groups()
        self._prefer_busy_nodes(memory)
        self.margin = Margin.for_growth(limits, self._costs(), quotas)

    @property
    def rows(self) -> list[int]:
        """In order of preference."""
        return [*self.existing, *self.arriving, *self.leaving, *self.planned]

    def names_with(self, bought: Bought) -> list[str]:
        """By row. Nodes that were opened and left empty leave no gap in the numbers."""
        names = list(self.cluster.columns.names)
        for offer, rows in bought.items():
            for ordinal, row in enumerate(rows, start=offer.health.arriving):
                names[row] = node_name(offer.id, ordinal)
        return names

    def take(self, bought: Bought) -> None:
        """Settle on these nodes. To whatever is planned next, they are as good as arriving."""
        self.cluster.columns.names[:] = self.names_with(bought)
        for offer, rows in bought.items():
            self.planned |= dict.fromkeys(rows, offer.id)
            self._added[offer.id] += len(rows)
        self._use_up(bought, arriving=True)

    def set_aside(self, bought: Bought) -> None:
        """Keep their share of every limit from whatever is planned next, without adding them."""
        self._use_up(bought, arriving=False)

    def add_unknown_nodes(self, shortfalls: Mapping[str, int]) -> None:
        """A minimum can be restored without knowing what the nodes will be."""
        charge = self._charge(UNKNOWN_NODE)
        for group_id, short in shortfalls.items():
            while (
                self.groups[group_id].template is None
                and self._added[group_id] < short
                and not self.margin.exceeded_by(charge)
            ):
                self._added[group_id] += 1
                self.margin.spend(charge)

    def resizes(self) -> Iterator[Resize]:
        for group_id, count in sorted(self._added.items()):
            if count:
                group = self.groups[group_id].group
                yield Resize(group_id, group.target, group.target + count, group.max_size)

    def _use_up(self, bought: Bought, *, arriving: bool) -> None:
        for index, offer in enumerate(self.offers):
            if count := len(bought.get(offer, ())):
                self.margin.spend(offer.charge, count)
                health, group = offer.health, offer.health.group
                grown = replace(
                    health,
                    group=replace(group, target=group.target + count),
                    arriving=health.arriving + (count if arriving else 0),
                )
                self.offers[index] = dataclasses.replace(offer, health=grown)

    def _enter_nodes(self) -> None:
        cluster, leaving = self.cluster, set(self.leaving)
        for name, found in self._survey.health.node_classes.items():
            row = cluster.row_of[name]
            if found is NodeClass.BEING_DELETED or name in self._snapshot.removing or row in leaving:
                continue
            if promised := self._survey.starting.get(name):
                cluster.overlay(row, promised.node, promised.csi_node)
                started = {
                    daemons.identity(pod) for pod in daemons.system_pods(cluster.columns.residents[row], name)
                }
                for pod in promised.pods:
                    if pod.policy.daemon and daemons.identity(pod) not in started:
                        cluster.place(pod, row, reserve=False)
            (self.arriving if promised else self.existing).append(row)

    def _enter_groups(self) -> None:
        cluster = self.cluster
        for group_id, each in sorted(self.groups.items()):
            if template := each.template:
                names = [node_name(group_id, n) for n in range(min(each.arriving, _MOST_ARRIVING))]
                self.arriving += cluster.add_nodes(template, names)
                (sketch,) = cluster.add_nodes(template, [f"a new node of {group_id}"], template_row=True)
                cost = cost_of(template.node, self._snapshot.listing.gpu_label)
                self.offers.append(Offer(each, template, sketch, cost, self._charge(template.node)))

    def _prefer_busy_nodes(self, memory: Memory) -> None:
        """So that a buffer, or a pod about to be scheduled, does not hold on to a node that could go."""
        columns, unneeded = self.cluster.columns, memory.unneeded_since
        cpu = columns.resource(CPU)  # On its own line, since a new resource replaces `free`.
        free = columns.free[cpu].tolist()
        self.existing.sort(
            key=lambda row: (columns.nodes[row].uid in unneeded, free[row], columns.names[row])
        )

    def _charge(self, node: Node) -> Cost:
        return charge_of(node, self._snapshot.listing.gpu_label, self._snapshot.quotas)

    def _costs(self) -> Iterator[Cost]:
        gpu_label, health = self._snapshot.listing.gpu_label, self._survey.health
        for name, node in self._snapshot.nodes.items():
            group = health.groups.get(health.group_of_node.get(name, ""))
            template = group.template.node if group and group.template else None
            promised = self._survey.starting.get(name)
            yield cost_of(promised.node if promised else node, gpu_label, template)
        for each in health.groups.values():
            cost = cost_of(each.template.node, gpu_label) if each.template else {NODES: 1}
            yield {key: amount * each.arriving for key, amount in cost.items()}
