"""A price that no new nodes for a decision's pods can go below.

It counts what is certain of a node: its labels, taints and resources. Every other rule is left out, and every
bit of room on existing nodes is taken as usable. Both can only lower the bound.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from nodetide.fit.arrays import PLENTY, as_rows
from nodetide.model.plan import Placement
from nodetide.model.pod import Pod
from nodetide.planning.cutting_stock.bound import lower_bound
from nodetide.planning.cutting_stock.problem import Problem, within_resources
from nodetide.planning.scale_up.simulation import Simulation

_MOST_CELLS = 5_000_000


def cost_bound(simulation: Simulation, placements: Iterable[Placement]) -> float | None:
    """Nothing may be committed to the simulation. Returns None where nothing is proved."""
    cluster, counts, alike = simulation.cluster, Counter[Pod](), dict[object, Pod]()
    for each in placements:
        pod = each.demand.sample
        key = pod.shape.requests, pod.shape.node_constraints
        if not cluster.is_bound_by_requests(pod):
            return None
        counts[alike.setdefault(key, pod)] += sum(each.nodes.values())
    options = [each for each in simulation.options if each.health.may_grow]
    rows = as_rows([*(each.template_row for each in options), *simulation.rows])
    if not (counts and options) or len(counts) * len(rows) > _MOST_CELLS:
        return None
    _, sizes, free = cluster.amounts([pod.shape for pod in counts], rows)
    most_pods = within_resources(
        np.array([cluster.admitting(pod, rows) for pod in counts]).T * PLENTY, sizes, free
    )
    old = len(simulation.rows)
    prices = np.array([each.price for each in options] + [0.0] * old)
    nodes = np.array([max(each.group.max_size - each.group.target, 0) for each in options] + [1] * old)
    used = most_pods.any(axis=1)
    pods, penalty = np.array(list(counts.values())), 2 * prices.max()
    machines = free[used], prices[used], most_pods[used], nodes[used]
    return lower_bound(Problem.without_shared_limits(sizes, pods, penalty, *machines)) or None
