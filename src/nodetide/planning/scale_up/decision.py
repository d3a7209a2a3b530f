"""Pods go on existing nodes, then on arriving ones, then on new ones."""

from dataclasses import replace
from random import Random

from msgspec import structs

from nodetide.model.demand import Origin
from nodetide.model.memory import Memory
from nodetide.model.plan import ScaleUp
from nodetide.model.quotas import QuotaUse
from nodetide.model.requests import Answer, Request, RequestStage
from nodetide.model.settings import Settings
from nodetide.planning.scale_up.buying import Buyer
from nodetide.planning.scale_up.capacity_bound import refuse_wide_spread
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.fates import Fates
from nodetide.planning.scale_up.offers import standing_obstacle
from nodetide.planning.scale_up.requests import answer, serve_around_bookings, set_aside_for_delayed_pods
from nodetide.planning.scale_up.scene import Scene
from nodetide.planning.scale_up.work_budgets import WorkBudgets
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Want


def plan_scale_up(
    snapshot: Snapshot,
    survey: Survey,
    quotas: tuple[QuotaUse, ...],
    wants: list[Want],
    leaving: list[str],
    memory: Memory,
    settings: Settings,
    random: Random,
) -> ScaleUp:
    """Call it inside a trial. It leaves the pods where it planned them, so scale-down spares their room.

    Where demands exceed their work budgets it starts over without them, so they leave no mark on the Plan.
    """
    cluster, groups = snapshot.cluster, survey.health.groups
    due = [request for request in snapshot.requests if request.stage is RequestStage.DUE]
    demands = [want.demand for want in wants] + [demand for request in due for demand in request.demands]
    budgets = WorkBudgets(cluster, demands, snapshot.requests, memory)
    mark, hints, seed = cluster.mark(), memory.seats, random.getstate()
    while True:
        budgets.open(len(groups))
        budgets.refuse_exceeded()
        affordable = [want for want in wants if not budgets.why_refused(want.demand)]
        refused = {
            request.key: Answer(request, request.pods, too_costly=why)
            for request in due
            if request.demands and (why := budgets.why_refused(request.demands[0]))
        }
        answerable = [request for request in due if request.key not in refused]
        planned = _plan(snapshot, survey, quotas, affordable, leaving, answerable, memory, settings, random)
        if not budgets.refuse_exceeded():
            waiting = (*planned.waiting, *budgets.waiting(groups))
            return structs.replace(planned, waiting=waiting, answers=(*planned.answers, *refused.values()))
        cluster.roll_back(mark)
        memory.seats = hints
        random.setstate(seed)


def _plan(
    snapshot: Snapshot,
    survey: Survey,
    quotas: tuple[QuotaUse, ...],
    wants: list[Want],
    leaving: list[str],
    due: list[Request],
    memory: Memory,
    settings: Settings,
    random: Random,
) -> ScaleUp:
    hints, memory.seats = memory.seats, {}
    shortfalls = _shortfalls(survey) if settings.scale_up.enforce_min_size else {}
    if not (wants or due or any(shortfalls.values())):
        return ScaleUp()
    scene = Scene(snapshot, survey, quotas, settings.limits, memory, leaving)
    for want in wants:
        if want.demand.source:
            refuse_wide_spread(scene, [want.demand], may_grow=not want.barred)
    fates = Fates(scene)
    unbounded = Buyer(
        scene, Expander(settings.scale_up.expanders, snapshot.priorities, random), settings.balance
    )
    buyer = replace(unbounded, most_nodes=settings.scale_up.max_nodes_per_scale_up)

    # Spare room is there to be used, so buffers come after the requests that are to be answered.
    last = [want for want in wants if want.demand.origin is Origin.BUFFER] if due else []
    first = [want for want in wants if want.demand.origin is not Origin.BUFFER] if last else wants
    serve_around_bookings(replace(buyer, shortfalls=shortfalls), fates, first, hints)
    scene.add_unknown_nodes(shortfalls)
    if any(request.may_grow for request in due):
        set_aside_for_delayed_pods(unbounded, fates)
    answers = [answer(request, unbounded, fates) for request in due]
    if last:
        fates.settle(buyer, last, buyer.serve(last, hints))

    memory.seats = fates.hints
    return ScaleUp(
        tuple(scene.resizes()),
        tuple(fates.triggers),
        tuple(fates.waiting),
        tuple(fates.placements),
        fates.exhausted,
        tuple(answers),
    )


def _shortfalls(survey: Survey) -> dict[str, int]:
    return {
        each.group.id: max(each.group.min_size - each.group.target, 0)
        for each in survey.health.groups.values()
        if not standing_obstacle(each)
    }
