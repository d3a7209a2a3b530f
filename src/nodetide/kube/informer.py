"""Keeps a local copy of one kind current: a paged list, then a watch."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import Generic, TypeVar

import structlog
from msgspec import DecodeError, Raw

from nodetide.kube.client import ApiClient, Params
from nodetide.kube.codec import Codec
from nodetide.kube.discovery import Locator
from nodetide.kube.errors import ApiError, Forbidden, Gone, NotFound, Stalled, Unreachable
from nodetide.kube.freshness import ConsistentList
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.pages import LIST_TIMEOUT, PAGE_SIZE, Pager
from nodetide.kube.resources import Resource
from nodetide.kube.store import OnChange, Store

log = structlog.get_logger()
T = TypeVar("T")

IDLE_TIMEOUT = 14.0
_LATENESS = 4.0
"""A server may end a watch this many seconds late before the watch counts as silent."""
_CONFIRM_TIMEOUT = 6.0


class Informer(Generic[T]):
    """Fills its store until cancelled, through any failure.

    `current` says whether `items` can be believed, `error` says why not, and `on_state` is called when
    either changes. A kind that the server does not serve is `absent`: empty, and current. `tried` is set
    once a list has succeeded or been refused, so a missing permission never hangs a caller, while an
    unreachable server does.

    Given a Locator, the informer follows its kind from one version to another. While it searches, it is
    neither current nor `tried`.

    A watch that carries nothing for `idle_timeout` has stalled. While new ones stall too, the store is
    filled by lists, and is not current.

    With `from_cache` the first list comes from the server's own cache, as Go's informers ask for it. That
    spares etcd and is several times quicker, and the watch makes up for what the cache lags.
    """

    def __init__(
        self,
        client: ApiClient,
        source: Resource | Locator,
        codec: Codec[T],
        on_change: OnChange[T] = lambda key, old, new: None,
        on_state: Callable[[], None] = lambda: None,
        *,
        namespace: str = "",
        params: Params | None = None,
        page_size: int = PAGE_SIZE,
        idle_timeout: float = IDLE_TIMEOUT,
        from_cache: bool = False,
        write_through: bool = False,
    ) -> None:
        self.resource = source if isinstance(source, Resource) else source.resource
        self.namespace = namespace
        self.store = Store(self.resource.kind, codec, on_change, write_through=write_through)
        self.items: Mapping[str, T] = self.store.items
        self.located = isinstance(source, Resource)
        self.tried = asyncio.Event()
        self.listed = False
        self.current = False
        self.error: ApiError | None = None
        self._client = client
        self._locator = None if isinstance(source, Resource) else source
        self._codec = codec
        self._params = dict(params or {})
        self._on_state = on_state
        self._page_size = page_size
        self._idle_timeout = idle_timeout
        self._from_cache = from_cache
        self._version = ""
        self._moved = asyncio.Event()
        self._missed: set[Resource] = set()
        self._must_locate = True
        self._must_list = False
        self._reported: ApiError | None = None
        self._confirmations: list[asyncio.Future[bool]] = []
        self._interruption: asyncio.Timeout | None = None

    @property
    def absent(self) -> bool:
        return self.current and isinstance(self.error, NotFound)

    @property
    def denied(self) -> bool:
        """The kind has never been listed, for want of a permission."""
        return isinstance(self.error, Forbidden) and not self.listed

    @property
    def _path(self) -> str:
        return self.resource.path(self.namespace)

    async def run(self) -> None:
        pause = RetryPause()
        while True:
            started = time.monotonic()
            try:
                if reported := self._reported:
                    raise reported
                if self._locator and self._must_locate:
                    await self._locate(self._locator)
                if self._must_list or not self._version:
                    await self._list()
                # After a failure the backlog is unknown, so the copy is current only once it is read.
                await (self._follow() if self.current and not self._confirmations else self._catch_up())
            except ApiError as error:
                if time.monotonic() - started > self._idle_timeout:
                    pause.reset()
                await self._recover(error, pause)
            else:
                pause.reset()

    async def _locate(self, locator: Locator) -> None:
        self.located = await locator.locate(self._missed)
        if not self.located:
            raise NotFound(f"{self.resource.kind} is not served", 404)
        self._must_locate = False
        if locator.resource != self.resource:
            self.resource, self._version = locator.resource, ""

    async def _recover(self, error: ApiError, pause: RetryPause) -> None:
        missing = isinstance(error, NotFound)
        first_miss = missing and not self.listed and self.resource not in self._missed
        self._must_locate |= missing or isinstance(error, Forbidden)
        if missing:
            self._missed = self._missed | {self.resource} if self.located else set()
        self._fail(error)
        if self._locator and (isinstance(error, Forbidden) or (missing and not self.located)):
            await self._locator.pause()
        elif not (self._locator and first_miss):  # The next version is tried at once.
            await asyncio.sleep(min(error.retry_after or pause.take(), LIST_TIMEOUT))

    async def confirm(self) -> bool:
        """Tell whether the watch is alive and the store holds every change made before this call.

        It takes about a second, or several for a quiet collection of more than a page.
        """
        if self.error:
            return self.current
        alive, fresh = await asyncio.gather(self._reconnect(), self._compare_with_etcd())
        return self.current if self.error else alive and fresh

    async def _reconnect(self) -> bool:
        answer = asyncio.get_running_loop().create_future()
        self._confirmations.append(answer)
        self._interrupt()
        return bool(await answer)

    async def _compare_with_etcd(self) -> bool:
        """The watch goes on meanwhile, so that a long list delays no event."""
        before = self._version
        listing = ConsistentList(self._client.unthrottled(), self._path, self._params, self._page_size)

        def reached() -> bool:
            return listing.is_reached(self._version, self.items)

        async def arrival() -> None:
            while not (reached() or self.error):
                self._moved.clear()
                await self._moved.wait()

        try:
            async with self._client.checks:
                if self.error:
                    return False
                await listing.read_page(min(_CONFIRM_TIMEOUT, self._idle_timeout))
            await wait_at_most(min(_CONFIRM_TIMEOUT, self._idle_timeout), arrival())
            while not (reached() or listing.is_whole or self.error):
                await listing.read_page(LIST_TIMEOUT)
        except ApiError as error:
            self._report(error)
            return False
        if not (fresh := reached()):
            # A watch that is working through a backlog needs time, and a new list would cost it more.
            self._must_list |= self._version == before and not self.error
            self._report(Stalled("it lacks changes that a consistent list shows"))
        return fresh

    def _report(self, error: ApiError) -> None:
        """Hand a failure to `run`, unless that is dealing with one already."""
        if not self.error:
            self._reported = error
            self._interrupt()

    def _interrupt(self) -> None:
        if self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)

    async def _list(self) -> None:
        self._version, self._must_list = "", False
        unseen = set(self.items)
        pager = Pager(self._client, self._path, self._params, self._codec, self._page_size, attempts=1)
        async with aclosing(pager.pages(from_cache=self._from_cache and not self.listed)) as pages:
            async for page in pages:
                unseen.difference_update(map(self.store.put, page.items))
        for key in unseen:
            self.store.discard(key)
        self._version, self._missed = page.resource_version, set()
        self._moved.set()
        self.listed = True
        self.tried.set()
        # These faults may be the watch's alone, so only a working watch clears them.
        if not isinstance(self.error, Forbidden | Stalled):
            self._set_state(True, None)

    async def _follow(self) -> None:
        """A dead connection looks like a quiet cluster, so the server is asked to end each watch soon."""
        started = time.monotonic()
        seconds = int(max(self._idle_timeout - _LATENESS, self._idle_timeout / 2, 1))
        try:
            async with asyncio.timeout(None) as self._interruption:
                await self._watch(seconds, self._idle_timeout)
        except TimeoutError:
            return
        finally:
            self._interruption = None
        if time.monotonic() - started < 1 and not self._confirmations:
            await self._catch_up()

    async def _catch_up(self) -> None:
        """A watch that the server ends by itself has delivered all that was waiting."""
        asked = len(self._confirmations)
        started = time.monotonic()
        delivered = await self._watch(1, min(_CONFIRM_TIMEOUT, self._idle_timeout))
        if time.monotonic() - started < 0.5:
            raise Unreachable(f"the server closed the watch of {self.resource} at once")
        if delivered < self._page_size:  # A larger backlog may have been cut short.
            self._set_state(True, None)
            self._answer(asked, True)

    async def _watch(self, seconds: int, idle_timeout: float) -> int:
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        delivered, rest = 0, b""
        async with self._client.stream(self._path, params, idle_timeout, self._codec.media_type) as chunks:
            async for chunk in chunks:
                try:
                    events, rest = self._codec.events(rest + chunk)
                    self._apply(events)
                except DecodeError as error:
                    self._version = ""
                    raise Unreachable(f"the watch of {self.resource} cannot be read: {error}") from error
                delivered += len(events)
                await asyncio.sleep(0)  # A backlog must not starve the Lease or the health check.
        return delivered

    def _apply(self, events: list[tuple[str, Raw]]) -> None:
        for kind, raw in events:
            if kind == "ERROR":
                self._version = ""
                raise self._codec.error(raw)
            if kind == "DELETED":
                self.store.discard(self._codec.metadata(raw).key)
            elif kind != "BOOKMARK":
                self.store.put(raw)
        if events:
            self._version = self._codec.metadata(raw).resource_version
            self._moved.set()

    def _fail(self, error: ApiError) -> None:
        missing = isinstance(error, NotFound)
        # Where another version may have taken its place, only the locator can tell that the kind is gone.
        absent = missing and (self.absent or not (self._locator and self.located))
        self._moved.set()
        self._reported = None
        self._must_list |= isinstance(error, Stalled) and isinstance(self.error, Stalled)
        if missing or isinstance(error, Gone):
            self._version = ""
        if missing:
            self.listed = False
            self.tried.clear()
            for key in list(self.items):
                self.store.discard(key)
        elif not isinstance(error, Gone) and type(error) is not type(self.error):
            stalled = isinstance(error, Stalled)
            message = "a watch has gone silent; its cache is stale" if stalled else "cannot watch; retrying"
            log.warning(message, resource=str(self.resource), error=str(error))
        if absent or isinstance(error, Forbidden):
            self.tried.set()
        self._set_state(absent, error)
        self._answer(len(self._confirmations), absent)

    def _set_state(self, current: bool, error: ApiError | None) -> None:
        changed = (current, type(error)) != (self.current, type(self.error))
        if error is None and self.error and (self.absent or not isinstance(self.error, Gone | NotFound)):
            log.info("watch restored", resource=str(self.resource))
        self.current, self.error = current, error
        if changed:
            self._on_state()

    def _answer(self, count: int, confirmed: bool) -> None:
        for answer in self._confirmations[:count]:
            if not answer.done():
                answer.set_result(confirmed)
        del self._confirmations[:count]
