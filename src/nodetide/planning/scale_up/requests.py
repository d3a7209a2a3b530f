"""Answering ProvisioningRequests, one after another, from what ordinary pods and bookings have left."""

from dataclasses import replace

from msgspec import structs

from nodetide.model.demand import Share
from nodetide.model.plan import Waiting
from nodetide.model.reasons import Refusal, WaitReason
from nodetide.model.requests import Answer, Request
from nodetide.planning.scale_up.buying import Buyer
from nodetide.planning.scale_up.fates import Fates
from nodetide.planning.scale_up.packing import Packing
from nodetide.planning.wanted import Want, wants_of

_SERVED_LATER = (WaitReason.TOO_NEW, WaitReason.UNTRIED, WaitReason.NEXT_DECISION)


def set_aside_for_delayed_pods(buyer: Buyer, fates: Fates) -> None:
    """A pod whose node is only put off must still find its share of each limit."""
    wants = [
        Want(structs.replace(each.share.demand, count=each.share.count, pods=()), key)
        for key, each in enumerate(fates.waiting)
        if each.reason in _SERVED_LATER
    ]
    if wants:
        with buyer.scene.cluster.trial():
            buyer.scene.set_aside(buyer.worth_buying(buyer.serve(wants, {})))


def answer(request: Request, buyer: Buyer, fates: Fates) -> Answer:
    """If it can be had whole, its pods and nodes stay in the cluster. Otherwise nothing of it does."""
    scene, wants = buyer.scene, wants_of(request)
    if not request.may_grow:
        buyer = replace(buyer, shunned=frozenset(scene.groups))
    attempts = [replace(buyer, shunned=request.avoid), buyer] if request.avoid else [buyer]
    mark = scene.cluster.mark()
    for attempt in attempts:
        scene.cluster.roll_back(mark)
        packing = attempt.serve(wants, {})
        if not any(packing.left.values()):
            bought = fates.settle(attempt, wants, packing)
            rows = {row for _, seats in packing.seated for row in seats}
            return Answer(
                request,
                additions={offer.id: len(new) for offer, new in bought.items() if new},
                leans_on=frozenset(scene.planned[row] for row in rows & scene.planned.keys()),
            )
    refusal = _refuse(request, wants, packing, fates)
    fates.exhausted |= buyer.exhausted(packing)
    scene.cluster.roll_back(mark)
    return refusal


def _refuse(request: Request, wants: list[Want], packing: Packing, fates: Fates) -> Answer:
    left = packing.unseated()
    refusals = fates.refusals(packing)
    reasons: dict[Refusal, None] = {}
    for want in wants:
        demand = want.demand
        own = refusals.of(demand.sample) if request.may_grow and left[want.key] else ()
        reasons |= dict.fromkeys(own)
        fates.waiting.append(Waiting(Share(demand, 0, demand.count), WaitReason.REQUEST_NOT_MET, own))
    return Answer(request, left.total(), tuple(reasons))
