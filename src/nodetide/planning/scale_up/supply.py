"""The nodes that can be had, and the nodes that one packing has asked for."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from nodetide.fit.arrays import Rows, as_rows
from nodetide.model.groups import NodeGroup
from nodetide.model.health import GroupHealth, Health
from nodetide.model.node import NodeTemplate
from nodetide.model.prices import Prices
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state.cluster_state import ClusterState
from nodetide.planning.state.limits import Headroom, Usage, size_of, usage_of
from nodetide.planning.state.prices import gpus_of, weight_of


@dataclass(frozen=True, slots=True, eq=False)
class ExpansionOption:
    """A group whose next node is known."""

    health: GroupHealth
    template: NodeTemplate
    template_row: int
    """Rules can be asked about this row, but no other row sees it."""
    size: dict[str, int]
    usage: Usage
    price: float
    weight: float
    """It is what the node would cost by the default weights."""
    has_gpus: bool

    @property
    def id(self) -> str:
        return self.health.group.id

    @property
    def group(self) -> NodeGroup:
        return self.health.group

    def domains(self, topology_keys: Iterable[str]) -> tuple[str | None, ...]:
        return tuple(self.template.node.labels.get(key) for key in sorted(topology_keys))


Additions = dict[ExpansionOption, int]
"""How many nodes to add to each group."""


def expansion_options(snapshot: Snapshot, health: Health, prices: Prices) -> list[ExpansionOption]:
    """Call it inside a trial, as it adds a template row for each."""
    options, gpu_label = [], snapshot.listing.gpu_label
    for group_id, each in sorted(health.groups.items()):
        if template := each.template:
            (row,) = snapshot.cluster.add_nodes(template, [f"a new node of {group_id}"], template_row=True)
            node, price = template.node, prices.of_groups[group_id].hourly
            size, usage = size_of(node, gpu_label), usage_of(node, gpu_label, snapshot.quotas)
            has_gpus = bool(gpus_of(node)) or gpu_label in node.labels
            options.append(
                ExpansionOption(each, template, row, size, usage, price, weight_of(node), has_gpus)
            )
    return options


def rows_of(options: Iterable[ExpansionOption]) -> Rows:
    return as_rows([option.template_row for option in options])


class PlannedNodes:
    """New nodes, each both counted against the limits and present in the cluster."""

    def __init__(self, state: ClusterState, headroom: Headroom, reserved: Counter[str] | None = None) -> None:
        self.rows: dict[ExpansionOption, list[int]] = {}
        self.headroom = headroom
        self._state = state
        self._reserved = reserved or Counter()

    def copy(self) -> "PlannedNodes":
        copied = PlannedNodes(self._state, Headroom(dict(self.headroom.left)), self._reserved.copy())
        copied.rows = {option: list(rows) for option, rows in self.rows.items()}
        return copied

    def all_rows(self) -> list[int]:
        return sorted(row for rows in self.rows.values() for row in rows)

    def size_of(self, option: ExpansionOption) -> int:
        return option.group.target + self._reserved[option.id]

    def room_for(self, option: ExpansionOption) -> int:
        """Returns how many more nodes the group's maximum and the limits allow."""
        left = option.group.max_size - self.size_of(option)
        if not option.group.options.zero_or_max:
            return self.headroom.allows(option.usage, left)
        return (
            max(left, 0)
            if self._reserved[option.id] or self.headroom.allows(option.usage, left) == left
            else 0
        )

    def bought(self, option: ExpansionOption) -> int:
        """Returns by how much the group's target must rise."""
        return option.group.rise_for(self._reserved[option.id])

    def reserve(self, option: ExpansionOption, count: int = 1) -> None:
        before = self.bought(option)
        self._reserved[option.id] += count
        self.headroom.spend(option.usage, self.bought(option) - before)

    def open(self, option: ExpansionOption, count: int) -> range:
        """Adds reserved nodes to the cluster."""
        opened = self._state.add_nodes(option.id, option.template, count)
        self.rows.setdefault(option, []).extend(opened)
        return opened

    def add(self, additions: Additions) -> None:
        """Adds as many of them as the limits allow."""
        for option, wanted in additions.items():
            if count := wanted and min(wanted, self.room_for(option)):
                self.reserve(option, count)
                self.open(option, count)

    def reopen(self) -> None:
        """Brings back the same rows, after the cluster was rolled back to before the first of them."""
        nodes = sorted((row, option) for option, rows in self.rows.items() for row in rows)
        for option, run in groupby(nodes, itemgetter(1)):
            self._state.add_nodes(option.id, option.template, len(list(run)))


class GroupSupply:
    """Gives the bin-packer new nodes: of some similar groups, kept level, and behind them of other zones'."""

    def __init__(
        self,
        planned: PlannedNodes,
        groups: Sequence[ExpansionOption],
        most_nodes: int,
        other_zones: Callable[[Batch], Sequence[ExpansionOption]],
    ) -> None:
        self.groups = groups
        self.opened: dict[int, ExpansionOption] = {}
        self.cut_short = False
        self.template_rows = rows_of(groups)
        self._planned = planned
        self._nodes_left = most_nodes
        self._other_zones = other_zones
        self._by_row: dict[int, tuple[int, ExpansionOption]] = {}

    def prepare(self, batch: Batch) -> None:
        """Sets the groups that the next pods may use."""
        preferences = (*enumerate(self._other_zones(batch), start=1), *((0, each) for each in self.groups))
        self._by_row = {option.template_row: (preference, option) for preference, option in preferences}
        self.template_rows = as_rows(list(self._by_row))

    def reserve(self, template_rows: Sequence[int]) -> int | None:
        planned = self._planned
        ranked = sorted(
            (self._by_row[row][0], planned.size_of(self._by_row[row][1]), row) for row in template_rows
        )
        for _, _, row in ranked:
            option = self._by_row[row][1]
            if planned.room_for(option):
                self.cut_short = not self._nodes_left
                if self.cut_short:
                    return None
                self._nodes_left -= 1
                planned.reserve(option)
                return row
        return None

    def open(self, template_row: int, count: int) -> range:
        option = self._by_row[template_row][1]
        rows = self._planned.open(option, count)
        self.opened.update(dict.fromkeys(rows, option))
        return rows
