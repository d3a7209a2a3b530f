"""Pods go on existing nodes, then on arriving ones, then on new ones."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from random import Random

from msgspec.structs import replace

from nodetide.model.demand import Origin, Share
from nodetide.model.memory import Memory, PlacementHints
from nodetide.model.plan import ScaleUp, Waiting
from nodetide.model.reasons import WaitReason
from nodetide.model.requests import Answer, Request, RequestStage
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.removals import hide_deleted_nodes, offer_leaving_nodes
from nodetide.planning.scale_up import capacity_bound, requests, second_round
from nodetide.planning.scale_up.expanders import Expander, ExternalExpander
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.refinements import best_packing
from nodetide.planning.scale_up.results import Results
from nodetide.planning.scale_up.simulation import Simulation
from nodetide.planning.scale_up.trial_nodes import try_one_node
from nodetide.planning.state.cluster_state import ClusterState
from nodetide.planning.work_budgets import WorkBudgets


def plan_scale_up(
    state: ClusterState,
    queue: Sequence[QueuedDemand],
    leaving: Sequence[str],
    memory: Memory,
    seed: int,
    *,
    proves_bound: bool,
) -> tuple[ScaleUp, Memory]:
    """The removal of the `leaving` nodes can still be called off.

    Where demands exceed their work budgets it starts over without them, so they leave no mark on the Plan.
    """
    if state.health.fault:
        unhealthy = (Waiting(Share.of(each.demand), WaitReason.CLUSTER_UNHEALTHY) for each in queue)
        return ScaleUp(waiting=tuple(unhealthy)), memory
    snapshot, groups = state.snapshot, state.health.groups
    due = [request for request in snapshot.requests if request.stage is RequestStage.DUE]
    demands = [each.demand for each in queue] + [demand for request in due for demand in request.demands]
    budgets = WorkBudgets(snapshot.cluster, demands, snapshot.requests, memory.too_costly)
    while True:
        budgets.open(len(groups))
        affordable = [each for each in queue if not budgets.why_refused(each.demand)]
        refused = {
            request.key: Answer(request, request.pods, too_costly=why)
            for request in due
            if request.demands and (why := budgets.why_refused(request.demands[0]))
        }
        answerable = [request for request in due if request.key not in refused]
        with snapshot.cluster.trial():
            # An answer to a request is final, so it may not rest on a removal that has yet to be called off.
            offered = [] if due else offer_leaving_nodes(snapshot, leaving, affordable)
            hide_deleted_nodes(state, offered)
            plan = partial(_plan, state, due=answerable, leaving=offered, memory=memory, seed=seed)
            held = second_round.held_back(state, affordable, memory)
            with snapshot.cluster.trial():
                planned, hints = plan(held or affordable)
            if held and not second_round.is_still_filling(planned, held):
                with snapshot.cluster.trial():
                    planned, hints = plan(affordable)
            if proves_bound:
                planned = _with_bound(planned, Simulation(state, (), offered))
        if not budgets.refuse_exceeded():
            break
    waiting, answers = (*planned.waiting, *budgets.waiting(groups)), (*planned.answers, *refused.values())
    memory = replace(memory, placement_hints=hints, too_costly=budgets.refused)
    return replace(planned, waiting=waiting, answers=answers), memory


def _with_bound(planned: ScaleUp, untouched: Simulation) -> ScaleUp:
    """A trial node may turn out larger than its template, so nothing is proved beside one."""
    if not planned.resizes or any(each.trial for each in planned.resizes):
        return planned
    from nodetide.planning.scale_up.cost_bound import cost_bound  # It loads the solver.

    return replace(planned, lower_bound=cost_bound(untouched, planned.placements))


def _plan(
    state: ClusterState,
    queue: list[QueuedDemand],
    due: list[Request],
    leaving: list[str],
    memory: Memory,
    seed: int,
) -> tuple[ScaleUp, PlacementHints]:
    settings = state.settings.scale_up
    minimums = {
        group_id: short
        for group_id, each in state.health.groups.items()
        if settings.enforce_min_size
        and each.may_grow
        and (short := each.group.min_size - each.group.target) > 0
    }
    if not (queue or due or minimums):
        return ScaleUp(), {}
    simulation = Simulation(state, memory.unneeded_since, leaving)
    results, hints = Results(simulation), simulation.following_arrivals(memory.placement_hints)
    external = None
    if "grpc" in settings.expanders:
        templates = {option.id: option.template.node for option in simulation.options}
        external = ExternalExpander(state.snapshot.expander_answers, templates)
    expander = Expander(state, Random(seed), external)
    unbounded = Orchestrator(simulation, expander)
    bounded = dataclasses.replace(unbounded, most_nodes=settings.max_nodes_per_scale_up)
    for each in queue:
        if each.demand.source:
            capacity_bound.refuse_wide_spread(simulation, [each.demand], may_grow=not each.no_scale_up)

    # Spare room is there to be used, so buffers come after the requests that are to be answered.
    last = [each for each in queue if due and each.demand.origin is Origin.BUFFER]
    first = [each for each in queue if each.demand.origin is not Origin.BUFFER] if last else queue
    requests.serve_around_bookings(dataclasses.replace(bounded, minimums=minimums), results, first, hints)
    simulation.add_unknown_nodes(minimums)
    if any(request.may_grow for request in due):
        requests.set_aside_for_delayed_pods(unbounded, results)
    answers = []
    for request in due:
        if (answer := requests.answer(request, unbounded, results)) is None:
            break
        answers.append(answer)
    if last:
        results.accept(bounded, last, best_packing(bounded, last, hints))
    try_one_node(bounded, results)

    scale_up = ScaleUp(
        tuple(simulation.resizes()),
        tuple(results.triggers),
        tuple(results.waiting),
        tuple(results.placements),
        results.exhausted,
        tuple(answers),
        external.question if external else None,
    )
    return scale_up, results.hints
