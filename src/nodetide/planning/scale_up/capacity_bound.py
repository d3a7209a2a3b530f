"""What arithmetic alone says of a huge buffer or request, so that its pods need not be placed one by one."""

from collections.abc import Iterable

import numpy as np

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.model.demand import Demand
from nodetide.model.pod import Pod
from nodetide.model.reasons import Refusal
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.simulation import Simulation
from nodetide.planning.scale_up.supply import rows_of

MANY_PODS = 10_000
"""Up to here, placing the pods is quick and gives a more exact answer."""
MOST_SPREAD_PODS = 50_000


def most_pods(simulation: Simulation, pod: Pod, *, may_grow: bool) -> int:
    """Returns an upper bound. It counts resources and limits, and leaves out the rules between pods."""
    simulation.show(None)
    options = [each for each in simulation.options if may_grow and each.health.may_grow]
    on_new = _room(simulation, pod, rows_of(options)).tolist()
    growth = sum(
        room * simulation.committed.room_for(each) for room, each in zip(on_new, options, strict=True)
    )
    return int(sum(_room(simulation, pod, as_rows(simulation.rows)).tolist()) + growth)


def refuse_wide_spread(simulation: Simulation, demands: Iterable[Demand], *, may_grow: bool) -> None:
    """Takes the demands of one object. Pods that spread are placed one at a time, until the room runs out."""
    spreading = [demand for demand in demands if demand.sample.shape.spread]
    if sum(demand.count for demand in spreading) <= MOST_SPREAD_PODS:
        return
    placed = sum(min(each.count, most_pods(simulation, each.sample, may_grow=may_grow)) for each in spreading)
    if placed > MOST_SPREAD_PODS:
        why = f"it asks room for over {MOST_SPREAD_PODS:,} pods with topology spread constraints"
        simulation.cluster.work.budget_of(spreading[0].sample).refuse(why)


def refusals_when_full(simulation: Simulation, pod: Pod) -> tuple[Refusal, ...]:
    """Returns why each group would take no more such pods, once it had grown as far as it can."""
    options, nodes = simulation.options, simulation.committed.copy()
    takes_it = simulation.cluster.check(pod, rows_of(options)).room > 0
    for option, grows in zip(options, takes_it.tolist(), strict=True):
        if grows and option.health.may_grow:
            nodes.reserve(option, simulation.committed.room_for(option))
    return Refusals(simulation.cluster, simulation.state.health, options, nodes).of(pod)


def _room(simulation: Simulation, pod: Pod, rows: Rows) -> Ints:
    cluster = simulation.cluster
    admitting = cluster.admitting(pod, rows)
    needs = cluster.footprints[pod.shape].needs
    room: Ints = np.min([cluster.columns.free[index, rows] // amount for index, amount in needs], axis=0)
    return np.maximum(room, 0) * admitting
