"""Answering ProvisioningRequests, one after another, from what ordinary pods and bookings have left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from nodetide.model.demand import Share
from nodetide.model.plan import Waiting
from nodetide.model.pod import Pod
from nodetide.model.reasons import Refusal, WaitReason
from nodetide.model.requests import Answer, Request
from nodetide.planning.scale_up.buying import Buyer
from nodetide.planning.scale_up.capacity_bound import (
    MANY_PODS,
    most_pods,
    refusals_when_full,
    refuse_wide_spread,
)
from nodetide.planning.scale_up.expanders import Expander, Option
from nodetide.planning.scale_up.fates import Fates
from nodetide.planning.scale_up.packing import Hints, Packing
from nodetide.planning.wanted import Want, wants_of

_SERVED_LATER = (WaitReason.TOO_NEW, WaitReason.UNTRIED, WaitReason.NEXT_DECISION)


def serve_around_bookings(buyer: Buyer, fates: Fates, wants: list[Want], hints: Hints) -> None:
    """Ordinary pods go first, but get nodes of their own where they would push a booking off its seats.

    A queue starts its pods before their nodes have come. Counted on the same node, either the ordinary
    pod would wait for a second boot, or the consuming one for ever.
    """
    cluster = buyer.scene.cluster
    mark, packing = cluster.mark(), buyer.serve(wants, hints)
    batches = [batch for batch in packing.left if batch.want.barred is WaitReason.BOOKED_ROOM_TAKEN]
    seatless = sum(max(batch.count - sum(hints.get(batch.key, {}).values()), 0) for batch in batches)
    if sum(packing.left[batch] for batch in batches) > seatless:
        booked = [want for want in wants if want.barred is WaitReason.BOOKED_ROOM_TAKEN]
        holder = replace(buyer, shortfalls={})
        cluster.roll_back(mark)
        held = holder.serve(booked, hints)
        if sum(held.left.values()) <= seatless:
            fates.settle(holder, booked, held)
            wants = [want for want in wants if want.barred is not WaitReason.BOOKED_ROOM_TAKEN]
            packing = buyer.serve(wants, hints)
        else:  # The room is gone, and the booking must not take what was bought for others instead.
            cluster.roll_back(mark)
            packing.replay()
    fates.settle(buyer, wants, packing)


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
    if request.pods > MANY_PODS:
        rooms = (most_pods(scene, want.demand.sample, may_grow=request.may_grow) for want in wants)
        if short := +Counter(
            {want.key: want.demand.count - room for want, room in zip(wants, rooms, strict=True)}
        ):
            return _refuse(request, wants, short, partial(refusals_when_full, scene), fates)
        refuse_wide_spread(scene, request.demands, may_grow=request.may_grow)
    if not request.may_grow:
        buyer = replace(buyer, shunned=frozenset(scene.groups))
    mark = scene.cluster.mark()
    for attempt, packing in _attempts(buyer, wants, request.avoid):
        if not any(packing.left.values()):
            bought = fates.settle(attempt, wants, packing)
            rows = {row for _, seats in packing.seated for row in seats}
            return Answer(
                request,
                additions={offer.id: len(new) for offer, new in bought.items() if new},
                leans_on=frozenset(scene.planned[row] for row in rows & scene.planned.keys()),
            )
    refusal = _refuse(request, wants, packing.unseated(), fates.refusals(packing).of, fates)
    fates.exhausted |= buyer.exhausted(packing)
    scene.cluster.roll_back(mark)
    return refusal


def _attempts(buyer: Buyer, wants: list[Want], avoid: frozenset[str]) -> Iterator[tuple[Buyer, Packing]]:
    """Best first. Each is in the cluster until the next is asked for."""
    cluster = buyer.scene.cluster
    mark = cluster.mark()
    for usual in (replace(buyer, shunned=buyer.shunned | avoid), buyer) if avoid else (buyer,):
        cluster.roll_back(mark)
        yield usual, (packing := usual.serve(wants, {}))
        # The expander's favourite may have spent a shared limit, or tied pods to a zone that is too small.
        if packing.cart.rows and (usual.exhausted(packing) or _depend_on_each_other(packing)):
            cluster.roll_back(mark)
            ample = replace(usual, expander=_MostPodsFirst(usual.expander))
            yield ample, ample.serve(wants, {})


def _depend_on_each_other(packing: Packing) -> bool:
    return len(packing.left) > 1 or any(batch.depends_on_others for batch in packing.left)


class _MostPodsFirst(Expander):
    """So that a group which can take all that is left is found, whatever the usual expander prefers."""

    def __init__(self, usual: Expander) -> None:
        self._usual = usual

    def rank(self, group_id: str) -> float:
        return self._usual.rank(group_id)

    def choose(self, options: Sequence[Option]) -> Option:
        most = max(option.pods for option in options)
        return self._usual.choose([option for option in options if option.pods == most])


def _refuse(
    request: Request,
    wants: list[Want],
    left: Counter[int],
    refusals_of: Callable[[Pod], tuple[Refusal, ...]],
    fates: Fates,
) -> Answer:
    reasons: dict[Refusal, None] = {}
    for want in wants:
        demand = want.demand
        own = refusals_of(demand.sample) if request.may_grow and left[want.key] else ()
        reasons |= dict.fromkeys(own)
        fates.waiting.append(Waiting(Share(demand, 0, demand.count), WaitReason.REQUEST_NOT_MET, own))
    return Answer(request, left.total(), tuple(reasons))
