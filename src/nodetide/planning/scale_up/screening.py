"""Rough estimates for all groups at once, where trying each group with each batch would take too long.

They treat pods as a fluid that keeps its mix. They only say which groups are tried, and with which pods.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import compress

import numpy as np

from nodetide.fit.arrays import Floats, Ints, Rows
from nodetide.fit.cluster import Cluster
from nodetide.model.quantity import GPU_RESOURCES
from nodetide.planning.scale_up.expanders import Estimate, Expander
from nodetide.planning.scale_up.ordering import Batch
from nodetide.planning.scale_up.simulation import Packing
from nodetide.planning.scale_up.supply import ExpansionOption, rows_of

_MOST_FILLS = 2000
"""Trying one group with one batch is a fill. It takes about 0.1 ms."""
_MOST_TRIALS = 8
_SPARE = 1.5
_FEW_GROUPS = 3

_Suitable = Mapping[Batch, Set[ExpansionOption]]


def is_too_much_to_try(suitable: _Suitable) -> bool:
    fills = sum(map(len, suitable.values()))
    return fills > _MOST_FILLS and len(set[ExpansionOption]().union(*suitable.values())) > _MOST_TRIALS


class Screening:
    def __init__(
        self,
        cluster: Cluster,
        packing: Packing,
        expander: Expander,
        suitable: _Suitable,
        room: Mapping[Batch, Ints],
        options: Sequence[ExpansionOption],
    ) -> None:
        """`room` says how many pods of each batch a new node of each of the `options` takes."""
        self._cluster, self._packing, self._expander, self._options = cluster, packing, expander, options
        self._batch_index = {batch: index for index, batch in enumerate(suitable)}
        self._option_index = {option: index for index, option in enumerate(options)}
        self._shapes = [batch.pod.shape for batch in suitable]
        names, self._sizes, self._free = cluster.amounts(self._shapes, rows_of(options))
        self._capacities = np.array(
            [[each.template.node.capacity.get(n, 0) for n in names] for each in options]
        )
        self._rates = np.array([expander.rates.get(name, 0) for name in names])
        self._counts_as_waste = np.array([n < 2 or name in GPU_RESOURCES for n, name in enumerate(names)])
        self._suits = np.array([[each in suitable[batch] for each in options] for batch in suitable], float)
        self._room = np.maximum([room[batch] for batch in suitable], 1)
        self._is_plain = np.array([cluster.needs_only_room(batch.pod) for batch in suitable])
        self._fills_left = _MOST_FILLS

    @property
    def trials_per_round(self) -> int:
        return _MOST_TRIALS if self._fills_left > 0 else 1

    def most_promising_first(self, suitable: _Suitable) -> Iterator[ExpansionOption]:
        """Yields the groups that can grow and that suit one of these batches."""
        nodes, options, left = self._packing.nodes, self._options, np.zeros(len(self._shapes))
        left[[self._batch_index[each] for each in suitable]] = [self._packing.pods.left[b] for b in suitable]
        pods, asked = left @ self._suits, self._suits.T @ (self._sizes * left[:, None])
        (useful,) = pods.nonzero()
        pods, asked = pods[useful], asked[useful]
        needed = np.maximum(
            (asked / np.maximum(self._free[useful], 1)).max(axis=1), self._by_count(left)[useful]
        )
        bought = np.minimum(np.ceil(needed), [nodes.room_for(options[index]) for index in useful.tolist()])
        served = np.minimum(bought / needed, 1)
        offered = self._capacities[useful] * bought[:, None]
        unused = (1 - asked * served[:, None] / np.maximum(offered, 1)) * (offered > 0)
        columns = useful, bought, pods * served, unused @ self._counts_as_waste, asked @ self._rates * served
        estimates = [
            Estimate(
                option, nodes.size_of(option), int(count), round(taken), waste, option.price * count, worth
            )
            for index, count, taken, waste, worth in zip(*(each.tolist() for each in columns), strict=True)
            if count and (option := options[index])
        ]
        return (each.option for each in sorted(estimates, key=self._expander.order))

    def enough_for(self, groups: Sequence[ExpansionOption], batches: list[Batch]) -> list[Batch]:
        """Leaves out the later batches, if these groups would be full by then and others suit them."""
        index = [self._batch_index[batch] for batch in batches]
        offered = sum(
            self._free[self._option_index[each]] * self._packing.nodes.room_for(each) for each in groups
        )
        asked = self._sizes[index] * np.array([self._packing.pods.left[batch] for batch in batches])[:, None]
        in_time = (asked.cumsum(axis=0) - asked <= _SPARE * offered).all(axis=1)
        kept = in_time | ~self._is_plain[index] | (self._suits[index].sum(axis=1) <= _FEW_GROUPS)
        self._fills_left -= int(kept.sum())
        return list(compress(batches, kept.tolist()))

    def with_room_on(self, rows: Rows, batches: list[Batch]) -> list[Batch]:
        """Leaves out batches whose pods are too large for what is free on these rows."""
        if not (batches and len(rows)):
            return []
        _, sizes, free = self._cluster.amounts([batch.pod.shape for batch in batches], rows)
        fits = np.count_nonzero((sizes[:, None, :2] <= free[:, :2]).all(axis=2), axis=1)
        return list(compress(batches, fits))

    def _by_count(self, left: Floats) -> Floats:
        """Returns the nodes that the most demanding batch needs, or all whose pods have a node each."""
        nodes = self._suits * left[:, None] / self._room
        by_count: Floats = np.maximum(
            nodes.max(axis=0), (nodes * self._is_plain[:, None] * (self._room == 1)).sum(axis=0)
        )
        return by_count
