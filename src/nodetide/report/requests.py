"""What is said to a ProvisioningRequest, and about one."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodetide.model.plan import Plan, Resize
from nodetide.model.reasons import WaitReason
from nodetide.model.requests import Answer, Request, RequestStage
from nodetide.report.documents import RequestStatus, RequestVerdict
from nodetide.report.reasons import counted_refusals, too_costly
from nodetide.report.text import counted


def grant(answer: Answer, resizes: Sequence[Resize]) -> str:
    room = f"There is room for {counted(answer.request.pods, 'pod')}"
    growth = ", ".join(f"{each.group_id} grows from {each.current} to {each.target}" for each in resizes)
    return f"{room} once {growth}" if growth else room


def refusal(answer: Answer) -> str:
    if answer.too_costly:
        return f"It is {too_costly(answer.too_costly)}"
    lack = f"There is no room for {answer.missing:,} of its {counted(answer.request.pods, 'pod')}"
    return f"{lack}: {counted_refusals(answer.refusals)}" if answer.request.may_grow else lack


def failure(error: Exception, staying: int) -> str:
    undone = f"{staying} of its machines are left to scale-down" if staying else "no machine is kept for it"
    return f"A resize failed, and {undone}: {error}"


def request_statuses(plan: Plan) -> Iterator[tuple[Request, RequestStatus]]:
    answers = {answer.request.key: answer for answer in plan.scale_up.answers}
    lost: Counter[object] = Counter()
    for waiting in plan.scale_up.waiting:
        if waiting.reason in (WaitReason.BOOKED_ROOM_TAKEN, WaitReason.TOO_COSTLY):
            lost[waiting.share.demand.source] += waiting.share.count
    for request in plan.requests:
        answer = answers.get(request.key)
        verdict: RequestVerdict
        if answer:
            verdict, detail = ("Refused", refusal(answer)) if answer.missing else ("Granted", _growth(answer))
        elif request.stage is RequestStage.BOOKED:
            verdict, detail = "Booked", _booking(request, lost[request.source])
        else:
            verdict, detail = "Waiting", request.detail or plan.health.fault
        status = RequestStatus(
            request=request.key,
            pods=request.pods,
            verdict=verdict,
            detail=detail,
            new_nodes=answer.additions if answer else {},
        )
        yield request, status


def _growth(answer: Answer) -> str:
    growth = ", ".join(f"{group_id} grows by {count}" for group_id, count in sorted(answer.additions.items()))
    return growth or "It needs no node of its own"


def _booking(request: Request, lost: int) -> str:
    held = f"Room is held for {counted(sum(demand.count for demand in request.demands) - lost, 'pod')}"
    return f"{held}; that for {lost:,} more is taken or gone" if lost else held
