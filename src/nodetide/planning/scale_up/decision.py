"""Pods go on existing nodes, then on arriving ones, then on new ones."""

from dataclasses import replace
from random import Random

from nodetide.model.demand import Origin
from nodetide.model.memory import Memory
from nodetide.model.plan import ScaleUp
from nodetide.model.quotas import QuotaUse
from nodetide.model.requests import RequestStage
from nodetide.model.settings import Settings
from nodetide.planning.scale_up.buying import Buyer
from nodetide.planning.scale_up.expanders import Expander
from nodetide.planning.scale_up.fates import Fates
from nodetide.planning.scale_up.offers import standing_obstacle
from nodetide.planning.scale_up.requests import answer, serve_around_bookings, set_aside_for_delayed_pods
from nodetide.planning.scale_up.scene import Scene
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Want


def plan_scale_up(
    snapshot: Snapshot,
    survey: Survey,
    quotas: tuple[QuotaUse, ...],
    wants: list[Want],
    memory: Memory,
    settings: Settings,
    random: Random,
) -> ScaleUp:
    """Call it inside a trial. It leaves the pods where it planned them, so scale-down spares their room."""
    hints, memory.seats = memory.seats, {}
    shortfalls = _shortfalls(survey) if settings.scale_up.enforce_min_size else {}
    due = [request for request in snapshot.requests if request.stage is RequestStage.DUE]
    if not (wants or due or any(shortfalls.values())):
        return ScaleUp()
    scene = Scene(snapshot, survey, quotas, settings.limits, memory)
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
