"""Carries out the answers to ProvisioningRequests: all of a request's resizes, or none."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from nodetide.capacity.requests.service import Requests
from nodetide.control.background import Background
from nodetide.control.pacing import WallClock
from nodetide.control.resizing import Resizer
from nodetide.kube.pacing import loop_time
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Resize
from nodetide.model.quotas import UNREAD
from nodetide.model.requests import Answer
from nodetide.planning import outcomes
from nodetide.providers import optional
from nodetide.providers.protocol import Outdated, Provider, ProviderError
from nodetide.report import requests as wording
from nodetide.report.actions import ScaleUpReporter

_MOST_OUTDATED = 10
"""A request is refused after its groups were outdated this many times in a row."""
_DOUBT_LASTS = 10.0
"""A refusal costs a minute or is final, so caches that are behind get this long to catch up."""


def ordinary_resizes(plan: Plan) -> list[Resize]:
    """Return the resizes without the requests' parts. Written apart, they fail for no request's sake."""
    for_requests: Counter[str] = Counter()
    for answer in plan.scale_up.answers:
        for_requests.update(answer.additions)
    resizes = (
        replace(each, target=each.target - for_requests[each.group_id]) for each in plan.scale_up.resizes
    )
    return [each for each in resizes if each.target > each.current]


class RequestActuator:
    def __init__(
        self,
        provider: Provider,
        resizer: Resizer,
        requests: Requests,
        background: Background,
        reporter: ScaleUpReporter,
        clock: WallClock,
    ) -> None:
        self._provider = provider
        self._resizer = resizer
        self._requests = requests
        self._background = background
        self._reporter = reporter
        self._clock = clock
        self._outdated = 0
        self._in_doubt_until: float | None = None

    async def answer(self, plan: Plan, memory: Memory, done: Sequence[Resize]) -> bool:
        """`done` are the ordinary resizes that were made. Returns whether every request got its answer.

        Each answer rests on those before it, so after a surprise the rest are left for the next decision.
        """
        targets = {group_id: each.group.target for group_id, each in plan.health.groups.items()}
        targets |= {resize.group_id: resize.target for resize in done}
        failed = {resize.group_id for resize in ordinary_resizes(plan) if resize not in done}
        in_doubt = self._is_in_doubt(plan)
        for answer in plan.scale_up.answers:
            if not self._requests.is_due(answer.request) or answer.leans_on & failed:
                return False
            if answer.missing and in_doubt:
                return False
            if answer.missing:
                self._refuse(answer, wording.refusal(answer))
            elif not await self._fulfil(plan, answer, targets, memory):
                return False
        return True

    def _is_in_doubt(self, plan: Plan) -> bool:
        if not (plan.stale or any(use.quota == UNREAD for use in plan.quotas)):
            self._in_doubt_until = None
            return False
        self._in_doubt_until = self._in_doubt_until or loop_time() + _DOUBT_LASTS
        return loop_time() < self._in_doubt_until

    async def _fulfil(self, plan: Plan, answer: Answer, targets: dict[str, int], memory: Memory) -> bool:
        resizes = [
            Resize(key, targets[key], targets[key] + count, plan.health.groups[key].group.max_size)
            for key, count in sorted(answer.additions.items())
        ]
        begun: list[Resize] = []
        try:
            # Whatever can be known to fail should do so before there is anything to take back.
            for resize in resizes[1:]:
                await optional.rehearse(self._provider, resize.group_id, resize.target)
            for resize in resizes:
                begun.append(resize)
                await self._resizer.raise_target(plan, resize)
        except ProviderError as error:
            if begun and isinstance(error, Outdated):
                begun.pop()
            self._failed(plan, answer, resize, error, begun)
            return False
        self._outdated = 0
        # Only now, or a request that fails at every try would keep scale-down in its cool-down for good.
        for resize in resizes:
            outcomes.raised(memory, resize, self._clock())
            targets[resize.group_id] = resize.target
        message = wording.grant(answer, resizes)
        self._requests.grant(answer.request, message, grew=bool(resizes))
        self._reporter.request_granted(answer.request, resizes, message)
        return True

    def _failed(
        self, plan: Plan, answer: Answer, resize: Resize, error: ProviderError, begun: list[Resize]
    ) -> None:
        """The group is not backed off, as that would keep it from ordinary pods too."""
        if isinstance(error, Outdated) and not begun and self._outdated < _MOST_OUTDATED:
            self._outdated += 1
            return
        self._outdated = 0
        self._reporter.resize_failed(plan, resize, error)
        with ExitStack() as stack:
            stack.enter_context(self._requests.paused())
            job = partial(self._roll_back, plan, answer, resize, error, begun, stack.pop_all())
        self._background.start(("roll back", answer.request.source), job)

    async def _roll_back(
        self,
        plan: Plan,
        answer: Answer,
        failed: Resize,
        error: ProviderError,
        begun: list[Resize],
        pause: ExitStack,
    ) -> None:
        """The failed resize may be among those begun, since its write may have landed."""
        with pause:
            staying = 0
            for resize in begun:
                staying += await self._take_back(plan, resize, was_made=resize != failed)
            self._refuse(answer, wording.failure(error, staying), failed.group_id)

    async def _take_back(self, plan: Plan, resize: Resize, *, was_made: bool) -> int:
        group, count = plan.health.groups[resize.group_id].group, resize.target - resize.current
        older = {instance.id for instance in group.instances}
        try:
            staying = await optional.retract(
                self._provider, group.id, max(resize.current, group.min_size), count, older
            )
        except ProviderError as error:
            self._reporter.retracted(resize, count, error)
            return count
        if was_made or staying:
            self._reporter.retracted(resize, staying)
        return staying

    def _refuse(self, answer: Answer, message: str, failed_group: str = "") -> None:
        self._requests.refuse(answer.request, message, failed_group, too_costly=bool(answer.too_costly))
        self._reporter.request_refused(answer.request, message)
