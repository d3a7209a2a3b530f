"""How much of a node its pods request."""

from nodetide.fit.cluster import Cluster
from nodetide.model.node import Node
from nodetide.model.quantity import CPU, MEMORY, add_resources
from nodetide.planning.clock import Clock


def utilization(
    cluster: Cluster,
    node: Node,
    resources: tuple[str, ...],
    clock: Clock,
    *,
    ignore_daemons: bool,
    ignore_mirrors: bool,
) -> tuple[float, str]:
    """The fullest of `resources`, and its name. The node must offer them all."""
    columns, row = cluster.columns, cluster.row_of[node.name]
    stuck, ignored = [], []
    for pod in columns.residents[row]:
        if pod.gone_by is not None and clock.passed(pod.gone_by):
            stuck.append(pod.shape.requests)
        elif (ignore_daemons and pod.conduct.daemon) or (ignore_mirrors and pod.conduct.mirror):
            ignored.append(pod.shape.requests)
    discounted, reserved = add_resources(stuck + ignored), add_resources(ignored)
    ratios = []
    for name in resources:
        index = columns.resource(name)
        requested = (
            columns.nodes[row].allocatable[name] - columns.free_cells[index][row] - discounted.get(name, 0)
        )
        ratios.append((requested / max(node.allocatable[name] - reserved.get(name, 0), 1), name))
    return max(ratios)


def measured_resources(node: Node, gpu_label: str) -> tuple[tuple[str, ...], bool]:
    """What a node is judged by, and whether it is a GPU node."""
    if gpu := node.gpu_resource:
        return (gpu,), True
    return ((), True) if gpu_label in node.labels else ((CPU, MEMORY), False)
