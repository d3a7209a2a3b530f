"""The one writer of one buffer's status. Each buffer has its own, so a slow one delays no other."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Self

import structlog

from nodetide.capacity.buffers import status
from nodetide.capacity.buffers.cache import BufferCache
from nodetide.capacity.buffers.injection import inject, too_costly
from nodetide.capacity.buffers.objects import Buffer, NotReady
from nodetide.capacity.buffers.resolver import Resolver
from nodetide.capacity.buffers.resource_quotas import Allowance, RoomRequest, admit
from nodetide.capacity.buffers.status import Resolution
from nodetide.capacity.buffers.templates import placeholder
from nodetide.capacity.buffers.writers import BufferWriter
from nodetide.capacity.records import is_true
from nodetide.kube.errors import ApiError, Conflict, Forbidden, NotFound
from nodetide.kube.lease import LeadershipLost
from nodetide.kube.pacing import RateLimit, RetryPause
from nodetide.model.settings import BufferSettings

log = structlog.get_logger()

POLL_EVERY = 5.0
HOLDS_REMOVALS_FOR = 120.0
"""Bounded, or one namespace's broken webhook would stop scale-down everywhere."""

_LONGEST_RETRY = 15.0
_WAIT_FOR_SENIORS = 1.0
_STEPS_PER_SECOND = 30

NewResolver = Callable[[str, Callable[[], None]], Resolver]


class Reconciler:
    """A pass has two steps: resolving the spec, which is skipped unless due, and restating the status."""

    def __init__(
        self,
        buffer: Buffer,
        cache: BufferCache,
        writer: BufferWriter,
        new_resolver: NewResolver,
        settings: BufferSettings,
        neighbours: Callable[[], list[Self]],
    ) -> None:
        self.buffer = buffer
        self.reconciled_at: float | None = None
        self.refusal = ""
        """Why the latest Plan found the buffer too costly, if it did."""
        self._cache = cache
        self._writer = writer
        self._settings = settings
        self._neighbours = neighbours
        self._resolver = new_resolver(buffer.metadata.namespace, self.resolve_now)
        self._resolution: Resolution | None = None
        """None until this generation has an answer, or while a passing error leaves the status as it is."""
        self._resolve_at = -math.inf
        self._unsettled_since: float | None = time.monotonic()
        self._attempted = asyncio.Event()
        self._replaced_version = ""
        self._news = asyncio.Event()
        self._pace = RateLimit(_STEPS_PER_SECOND, _STEPS_PER_SECOND)
        self._resolve_pause = RetryPause(longest=_LONGEST_RETRY)
        self._write_pause = RetryPause(longest=_LONGEST_RETRY)
        self._complaints: dict[str, str] = {}

    @property
    def controls(self) -> bool:
        return self._settings.controller and self.buffer.is_ours

    @property
    def is_settled(self) -> bool:
        """Whether the status has caught up with the spec, or has had its time to."""
        since = self._unsettled_since
        return not self.controls or since is None or time.monotonic() > since + HOLDS_REMOVALS_FOR

    def buffer_changed(self, buffer: Buffer) -> None:
        if buffer.metadata.generation != self.buffer.metadata.generation:
            self._resolution = None
            self._unsettled_since = self._unsettled_since or time.monotonic()
            self.resolve_now()
        self.buffer = buffer
        self.restate()

    def quotas_changed(self) -> None:
        if self._resolution and self._resolution.template is None and self._settings.dry_run:
            self._resolve_within(1)  # An exhausted quota refuses the dry run.
        self.restate()

    def resolve_now(self) -> None:
        self._resolve_within(0)
        self.restate()

    def restate(self) -> None:
        self._news.set()

    async def run(self) -> None:
        try:
            while True:
                self._news.clear()
                rewrite_in = await self._pass()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(self._resolve_at - time.monotonic(), rewrite_in)):
                        await self._news.wait()
        finally:
            self._resolver.close()

    async def _pass(self) -> float:
        """Returns how soon the status must be tried again."""
        try:
            if time.monotonic() >= self._resolve_at:
                await self._resolve()
            await self._write_status()
        except LeadershipLost:
            raise
        except Exception as error:  # One buffer's fault must not end the process.
            self._complain("cannot reconcile a buffer; retrying", error)
            self._resolve_within(_LONGEST_RETRY)
            return self._write_pause.take()
        self._write_pause.reset()
        return math.inf

    async def _resolve(self) -> None:
        await self._pace.acquire()
        self._resolve_at = math.inf
        buffer, earlier = self.buffer, self._resolution
        if self.controls:
            resolution = await self._attempt(buffer)
            if buffer.metadata.generation == self.buffer.metadata.generation:
                self._resolution = resolution
        else:
            self._resolver.close()
        self._attempted.set()
        self._resolve_within(self._resolver.shape_lasts())
        if self._resolver.informer and not self._resolver.informer.current:
            self._resolve_within(POLL_EVERY)
        quotas = self._cache.quotas.store.within(buffer.metadata.namespace)
        if quotas and (self._resolution != earlier or not self.controls):
            for neighbour in self._neighbours():
                neighbour.restate()

    async def _attempt(self, buffer: Buffer) -> Resolution | None:
        try:
            resolution = await self._resolver.resolve(buffer)
        except NotReady as error:
            resolution = Resolution(fault=str(error))
            if error.retry:
                self._resolve_within(self._resolve_pause.take())
                return resolution
        except ApiError as error:
            self._resolve_within(self._resolve_pause.take())
            if not isinstance(error, Conflict):
                self._complain("cannot resolve a buffer; its last size stands", error)
                if not is_true(self.buffer.status.conditions, status.READY):
                    return Resolution(fault=str(error), passing=True)
            return self._resolution
        self._resolve_pause.reset()
        self._complaints.clear()
        return resolution

    def _resolve_within(self, seconds: float) -> None:
        self._resolve_at = min(self._resolve_at, time.monotonic() + seconds)

    async def _write_status(self) -> None:
        await self._let_seniors_go_first()
        buffer, resolution = self.buffer, self._resolution
        metadata = buffer.metadata
        if metadata.resource_version == self._replaced_version:
            return  # The watch is about to deliver a newer one, which calls for another pass.
        wanted = self._restated(buffer, time.time())
        if wanted.status != buffer.status:
            await self._pace.acquire()
            try:
                version = await self._writer.put_status(wanted)
            except Conflict:
                self._replaced_version = metadata.resource_version
                return
            if version != metadata.resource_version:
                self._replaced_version = metadata.resource_version
            _log_change(buffer, wanted)
        if resolution and resolution is self._resolution:
            self.reconciled_at = time.time()
            if not resolution.passing:
                self._unsettled_since = None

    def _restated(self, buffer: Buffer, now: float) -> Buffer:
        template = self._cache.template_of(buffer)
        if self._settings.controller and status.is_left_over(buffer):
            return status.handed_over(buffer)
        if self.controls:
            if self._resolution is None:
                return buffer
            buffer = status.with_resolution(buffer, self._resolution, self._admission(), now)
            buffer, template = self._with_watch_state(buffer, now), self._resolution.template
        if self._settings.injection and (template or self._cache.templates.current):
            injection = inject(buffer, template)
            condition = too_costly(self.refusal) if self.refusal and injection.demand else injection.condition
            buffer = status.with_condition(buffer, condition, now)
        return buffer

    def _with_watch_state(self, buffer: Buffer, now: float) -> Buffer:
        informer = self._resolver.informer
        if informer is None or isinstance(informer.error, NotFound):
            return status.without_condition(buffer, status.EVENT_DRIVEN)
        if isinstance(informer.error, Forbidden):
            return status.with_condition(buffer, status.watch_forbidden(informer.resource), now)
        if informer.error and informer.error.status == HTTPStatus.METHOD_NOT_ALLOWED:
            return status.with_condition(buffer, status.watch_unsupported(informer.resource), now)
        return status.with_condition(buffer, status.WATCHING if informer.current else None, now)

    # Quotas, which a namespace's buffers share

    def _seniors(self) -> list[Self]:
        seniority = self.buffer.seniority
        seniors = [each for each in self._neighbours() if each.controls and each.buffer.seniority < seniority]
        return sorted(seniors, key=lambda each: each.buffer.seniority)

    async def _let_seniors_go_first(self) -> None:
        """Or buffers that start together could each be given, for a moment, all that a quota has left."""
        if self.reconciled_at is None and self._cache.quotas.store.within(self.buffer.metadata.namespace):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_FOR_SENIORS):
                    for senior in self._seniors():
                        await senior._attempted.wait()

    def _admission(self) -> Allowance | None:
        informer, ask = self._cache.quotas, self._ask()
        if ask is None or not informer.listed:
            return None
        quotas = list(informer.store.within(self.buffer.metadata.namespace).values())
        earlier = filter(None, (senior._ask() for senior in (self._seniors() if quotas else ())))
        *_, own = admit([*earlier, ask], quotas)
        return own

    def _ask(self) -> RoomRequest | None:
        """Until the spec is resolved, what the status says is what the buffer holds."""
        if self._resolution:
            return self._resolution.ask
        template, count = self._cache.template_of(self.buffer), self.buffer.status.replicas
        if template and count:
            with contextlib.suppress(NotReady):
                requests = placeholder(self.buffer, template.template).shape.requests
                return RoomRequest(count, requests, template.template["spec"])
        return None

    def _complain(self, what: str, error: Exception) -> None:
        if self._complaints.get(what) != str(error):
            unexpected = None if isinstance(error, ApiError) else error
            log.warning(what, buffer=self.buffer.metadata.key, error=str(error), exc_info=unexpected)
        self._complaints[what] = str(error)


def _log_change(old: Buffer, new: Buffer) -> None:
    before, after = old.status.replicas or 0, new.status.replicas or 0
    if after != before:
        log.info("buffer resized", buffer=new.metadata.key, old=before, new=after)
