"""What packing onto old nodes and onto new ones have in common."""

from collections.abc import Iterator, Mapping, Sequence

from nodetide.fit.arrays import Rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import PodsByRow
from nodetide.planning.scale_up.ordering import Batch

Seated = list[tuple[Batch, PodsByRow]]
"""In the order of placing."""

_MOST_PASSES = 20


def passes(batches: Sequence[Batch], left: Mapping[Batch, int]) -> Iterator[Batch]:
    """Each batch with pods left. Those that depend on others come again while the caller seats any pods."""
    for _ in range(_MOST_PASSES):
        progress = False
        for batch in batches:
            if before := left[batch]:
                yield batch
                progress |= left[batch] < before
        batches = [batch for batch in batches if left[batch] and batch.depends_on_others]
        if not progress:
            return


def with_room_for_escort(cluster: Cluster, batch: Batch, rows: Rows) -> Rows:
    """The rows where a leader would leave enough for its share of the followers."""
    needs: dict[int, int] = {}
    for pod, count in ((batch.pod, batch.count), *batch.escort):
        for index, amount in cluster.footprints[pod.shape].needs:
            needs[index] = needs.get(index, 0) + amount * count
    for index, amount in needs.items():
        rows = rows[cluster.columns.free[index, rows] >= -(-amount // batch.count)]
    return rows
