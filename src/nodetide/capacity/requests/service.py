"""Requests as the loop sees them: room to find or to hold, and somewhere to give the answers."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
import structlog
from msgspec.structs import replace

from nodetide.capacity.buffers.objects import POD_TEMPLATES, PodTemplate, read_template
from nodetide.capacity.records import NOT_SERVED, START_WITHIN, Conditions
from nodetide.capacity.requests.consumers import Consumers
from nodetide.capacity.requests.lifecycle import RequestState, assess, granted, refused
from nodetide.capacity.requests.objects import REQUESTS, VERSIONS, RequestObject
from nodetide.capacity.requests.statuses import Statuses
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.codec import JsonCodec
from nodetide.kube.decode.wire import seconds
from nodetide.kube.discovery import KnownVersions
from nodetide.kube.informer import Informer
from nodetide.kube.pacing import wait_at_most
from nodetide.model.pod import Pod
from nodetide.model.requests import Request, RequestStage
from nodetide.model.settings import RequestSettings

log = structlog.get_logger()

_MOST_ANSWERS = 10
"""In one decision, so that ordinary pods get their turn. The next follows at once."""


class Requests:
    """Unless enabled it sends no request. Only `lead` writes, through a client that the Lease guards.

    `on_change` is called when `live` or `stale` has a new answer.
    """

    def __init__(self, client: ApiClient, settings: RequestSettings, on_change: Callable[[], None]) -> None:
        self._settings = settings
        self._on_change = on_change
        codec = JsonCodec(msgspec.json.Decoder(RequestObject).decode)
        self._informer = Informer(client, KnownVersions(VERSIONS), codec, self._review, self._state_changed)
        self._templates = Informer(
            client, POD_TEMPLATES, JsonCodec(read_template), self._template_changed, self._state_changed
        )
        self._statuses = Statuses(client, self._informer)
        self._consumers = Consumers()
        self._live: dict[str, Request] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._avoid: dict[str, frozenset[str]] = {}
        self._states = self._watch_states()
        self._leading = False
        self._pauses = 0

    async def watch(self) -> None:
        if not self._settings.enabled:
            return
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._informer.run())
                tasks.create_task(self._templates.run())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def synced(self) -> None:
        if self._settings.enabled:
            await wait_at_most(
                START_WITHIN, asyncio.gather(self._informer.tried.wait(), self._templates.tried.wait())
            )

    async def lead(self) -> None:
        """Write answers, and end and delete requests, until cancelled."""
        if self._settings.enabled:
            self._leading = True
            self._review_all()
            await self._statuses.run()

    def live(self) -> tuple[Request, ...]:
        """Oldest first. Those that are due beyond what one decision should answer are shown as waiting."""
        turns = (
            0 if self._pauses or not self._informer.current else _MOST_ANSWERS if self._leading else math.inf
        )
        requests = []
        for key in sorted(self._live, key=self._seniority):
            request = self._live[key]
            turns -= request.stage is RequestStage.DUE
            if request.stage is RequestStage.DUE and turns < 0:
                request = replace(request, stage=RequestStage.WAITING, detail="Other requests come first")
            requests.append(request)
        return tuple(requests)

    def stale(self) -> tuple[str, ...]:
        """The caches that may be behind, or without which a booking cannot be held."""
        return tuple(str(each.resource) for each in self._guarding_room() if not each.current)

    async def confirm(self) -> bool:
        readable = [each for each in self._guarding_room() if not each.denied]
        return all(each.tried.is_set() for each in readable) and all(
            await asyncio.gather(*(each.confirm() for each in readable))
        )

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._settings.enabled:
            for key in self._consumers.pod_changed(old, new):
                self._review(key)

    # Answers

    def is_due(self, request: Request) -> bool:
        """False if it was deleted or answered since the decision."""
        current = self._live.get(request.key)
        return current is not None and (current.source, current.stage) == (request.source, RequestStage.DUE)

    def grant(self, request: Request, message: str, *, grew: bool) -> None:
        self._answer(request, lambda found: granted(found, message, grew=grew))

    def refuse(
        self, request: Request, message: str, failed_group: str = "", *, too_costly: bool = False
    ) -> None:
        if failed_group and self.is_due(request):
            self._avoid[request.key] = request.avoid | {failed_group}
        self._answer(request, lambda found: refused(found, message, too_costly=too_costly))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No request is due meanwhile, so none is promised nodes that are being taken back."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._on_change()

    def _answer(self, request: Request, conditions: Callable[[RequestObject], Conditions]) -> None:
        if self.is_due(request) and (found := self._statuses.get(request.key)):
            self._statuses.add(found, conditions(found), time.time())
            self._review(request.key)

    # Following changes

    def _review(self, key: str, *_: object) -> None:
        found, now = self._statuses.get(key), time.time()
        templates = self._template if self._templates.current else None
        standing = (
            assess(found, templates, self._consumers.of(key), self._settings, now)
            if found
            else RequestState()
        )
        if found and self._leading and (ending := standing.ending):
            log.info("request ended", request=key, reason=ending.reason, why=ending.message)
            self._statuses.add(found, (ending,), now)
            return self._review(key)
        if found and self._leading and standing.obsolete:
            self._statuses.delete(found)
        else:
            self._statuses.forget(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if standing.review_at < math.inf:
            self._timers[key] = asyncio.get_running_loop().call_later(
                standing.review_at - now, self._review, key
            )
        return self._keep(key, standing.request)

    def _keep(self, key: str, request: Request | None) -> None:
        earlier = self._live.pop(key, None)
        if request:
            request = self._live[key] = replace(request, avoid=self._avoid.get(key, frozenset()))
        else:
            self._avoid.pop(key, None)
        if request != earlier:
            self._on_change()

    def _review_all(self) -> None:
        for key in list(self._informer.items):
            self._review(key)

    def _template(self, key: str) -> Json | None:
        found = self._templates.items.get(key)
        return found.template if found else None

    def _template_changed(self, template_key: str, *_: object) -> None:
        """While the watch catches up this does nothing, as all are reviewed when it has."""
        for key in list(self._live) if self._templates.current else ():
            if template_key in self._informer.items[key].template_keys:
                self._review(key)

    def _state_changed(self) -> None:
        if self._informer.absent:
            log.warning(NOT_SERVED.format(REQUESTS))
        earlier, self._states = self._states, self._watch_states()
        if self._states != earlier:
            if self._informer.denied or self._templates.denied:
                log.warning(
                    "no request is answered; grant list and watch on provisioningrequests and podtemplates"
                )
            self._review_all()
            self._on_change()

    def _watch_states(self) -> tuple[bool, ...]:
        return self._informer.current, self._informer.denied, self._templates.current, self._templates.denied

    def _guarding_room(self) -> list[Informer[RequestObject] | Informer[PodTemplate]]:
        if not self._settings.enabled or self._informer.denied:
            return []
        booked = any(each.stage is RequestStage.BOOKED for each in self._live.values())
        return [self._informer, self._templates] if booked else [self._informer]

    def _seniority(self, key: str) -> tuple[float, str]:
        return seconds(self._informer.items[key].metadata.creation_timestamp), key
