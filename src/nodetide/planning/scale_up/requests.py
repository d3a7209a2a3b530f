"""Answering ProvisioningRequests, one after another, from what ordinary pods and bookings have left."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from msgspec import structs

from nodetide.model.demand import Share
from nodetide.model.memory import PlacementHints
from nodetide.model.plan import Waiting
from nodetide.model.pod import Pod
from nodetide.model.reasons import Refusal, WaitReason
from nodetide.model.requests import Answer, Request
from nodetide.planning.queue import QueuedDemand, demands_of
from nodetide.planning.scale_up import capacity_bound
from nodetide.planning.scale_up.backtracking import searched_packings
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.refinements import best_packing
from nodetide.planning.scale_up.results import Results
from nodetide.planning.scale_up.simulation import Packing

_SERVED_LATER = (
    WaitReason.TOO_NEW,
    WaitReason.NODES_FILLING,
    WaitReason.UNTRIED,
    WaitReason.NEXT_DECISION,
    WaitReason.EXPANDER_PENDING,
)


def serve_around_bookings(
    orchestrator: Orchestrator, results: Results, demands: list[QueuedDemand], hints: PlacementHints
) -> None:
    """Ordinary pods go first, but get nodes of their own where they would push a booking off its room.

    A queue starts its pods before their nodes have come. Counted on the same node, either the ordinary
    pod would wait for a second boot, or the consuming one for ever.
    """
    packing = best_packing(orchestrator, demands, hints)
    booked = [each for each in demands if each.no_scale_up is WaitReason.BOOKED_ROOM_TAKEN]
    batches = [each for each in packing.pods.left if each.queued.no_scale_up is WaitReason.BOOKED_ROOM_TAKEN]
    never_had_room = sum(max(each.count - sum(hints.get(each.key, {}).values()), 0) for each in batches)
    if sum(packing.pods.left[each] for each in batches) > never_had_room:
        holder = replace(orchestrator, minimums={})
        held = best_packing(holder, booked, hints)
        # Otherwise the room is gone, and the booking must not take what is added for others instead.
        if sum(held.pods.left.values()) <= never_had_room:
            results.accept(holder, booked, held)
            demands = [each for each in demands if each.no_scale_up is not WaitReason.BOOKED_ROOM_TAKEN]
            packing = best_packing(orchestrator, demands, hints)
    results.accept(orchestrator, demands, packing)


def set_aside_for_delayed_pods(orchestrator: Orchestrator, results: Results) -> None:
    """A pod whose node is only put off must still find its share of each limit."""
    delayed = [
        QueuedDemand(structs.replace(each.share.demand, count=each.share.count, pods=()), key)
        for key, each in enumerate(results.waiting)
        if each.reason in _SERVED_LATER
    ]
    if delayed:
        orchestrator.simulation.set_aside(best_packing(orchestrator, delayed, {}))


def answer(request: Request, orchestrator: Orchestrator, results: Results) -> Answer | None:
    """Commits the request's pods and nodes if all of them can be had, and otherwise none.

    A refusal is final, so there is no answer while the external expander has a question open.
    """
    simulation, demands, may_grow = orchestrator.simulation, demands_of(request), request.may_grow
    if request.pods > capacity_bound.MANY_PODS:
        rooms = {
            each: capacity_bound.most_pods(simulation, each.demand.sample, may_grow=may_grow)
            for each in demands
        }
        if short := +Counter({each: each.demand.count - room for each, room in rooms.items()}):
            return _refuse(
                request, demands, short, partial(capacity_bound.refusals_when_full, simulation), results
            )
        capacity_bound.refuse_wide_spread(simulation, request.demands, may_grow=may_grow)
    if not may_grow:
        orchestrator = replace(orchestrator, excluded=frozenset(simulation.state.health.groups))
    for packing in _packings(orchestrator, demands, request.avoid):
        if not any(packing.pods.left.values()):
            results.accept(orchestrator, demands, packing)
            rows = {row for _, placed in packing.pods.placed for row in placed}
            planned = (rows & simulation.upcoming.keys()).difference(simulation.arriving)
            return Answer(
                request,
                additions={option.id: count for option, count in packing.additions().items() if count},
                leans_on=frozenset(simulation.upcoming[row].group_id for row in planned),
            )
    if (external := orchestrator.expander.external) and external.question:
        return None
    results.exhausted |= packing.exhausted()
    return _refuse(request, demands, packing.unserved(), results.refusals(packing).of, results)


def _packings(
    orchestrator: Orchestrator, demands: list[QueuedDemand], avoid: frozenset[str]
) -> Iterator[Packing]:
    """Yields the most wanted first."""
    avoiding = replace(orchestrator, excluded=orchestrator.excluded | avoid)
    for usual in (avoiding, orchestrator) if avoid else (orchestrator,):
        yield (packing := best_packing(usual, demands, {}))
        # The expander's favourite may have spent a shared limit, or tied pods to a zone that is too small.
        interdependent = len(packing.pods.left) > 1 or any(
            each.depends_on_others for each in packing.pods.left
        )
        if packing.nodes.rows and (packing.exhausted() or interdependent):
            yield best_packing(replace(usual, expander=usual.expander.after_most_pods()), demands, {})
    if not (orchestrator.expander.external and orchestrator.options):  # The search asks no expander.
        yield from searched_packings(orchestrator, packing)


def _refuse(
    request: Request,
    demands: list[QueuedDemand],
    left: Counter[QueuedDemand],
    refusals_of: Callable[[Pod], tuple[Refusal, ...]],
    results: Results,
) -> Answer:
    reasons: dict[Refusal, None] = {}
    for queued in demands:
        own = refusals_of(queued.demand.sample) if request.may_grow and left[queued] else ()
        reasons |= dict.fromkeys(own)
        results.waiting.append(Waiting(Share.of(queued.demand), WaitReason.REQUEST_NOT_MET, own))
    return Answer(request, left.total(), tuple(reasons))
