"""Keeping a local copy of one resource current: a paged list, then a watch."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Generic, Protocol, TypeVar

import msgspec
import structlog

from nodetide.kube.client import ApiClient, Json, Params
from nodetide.kube.errors import ApiError, Forbidden, Gone, NotFound, Stalled, Unreachable, error_from
from nodetide.kube.freshness import ConsistentList, Header, Metadata
from nodetide.kube.long_lists import ListSplitter
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.resources import Resource

log = structlog.get_logger()
T = TypeVar("T")

PAGE_SIZE = 1000
IDLE_TIMEOUT = 14.0
_LATENESS = 4.0
"""A server may end a watch this many seconds late before the watch counts as silent."""
_LIST_TIMEOUT = 60.0
_CONFIRM_TIMEOUT = 6.0
_MODIFIED = b'{"type":"MODIFIED","object":'


class Sink(Protocol):
    """Receives one resource's objects as JSON. Keys are `namespace/name`, or `name`."""

    def put(self, raw: msgspec.Raw) -> str:
        """Add or replace an object, and return its key. A malformed object must not raise."""

    def discard(self, key: str) -> None: ...

    def known_keys(self) -> Iterable[str]: ...


class _Page(msgspec.Struct):
    metadata: Metadata
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_read_header = msgspec.json.Decoder(Header).decode
_read_page = msgspec.json.Decoder(_Page).decode
_read_event = msgspec.json.Decoder(_Event).decode


def key_of(raw: msgspec.Raw | bytes) -> str:
    return _read_header(raw).metadata.key


def decode_json(raw: msgspec.Raw) -> Json:
    return msgspec.json.decode(raw, type=Json)


class Store(Generic[T]):
    """The plain sink: a dict of decoded objects. `decode` must not raise."""

    def __init__(
        self, decode: Callable[[msgspec.Raw], T], on_change: Callable[[str], None] = lambda key: None
    ) -> None:
        self.items: dict[str, T] = {}
        self._decode = decode
        self._on_change = on_change

    def put(self, raw: msgspec.Raw) -> str:
        key, item = key_of(raw), self._decode(raw)
        if self.items.get(key) != item:
            self.items[key] = item
            self._on_change(key)
        return key

    def discard(self, key: str) -> None:
        if self.items.pop(key, None) is not None:
            self._on_change(key)

    def known_keys(self) -> Iterable[str]:
        return self.items.keys()


class Watch:
    """Feeds a sink until cancelled, through any failure.

    `current` says whether the sink can be believed, and `error` why not. An API that the server does
    not serve (NotFound) is an empty, current one. `tried` is set once the first list has succeeded or
    been refused, so a missing permission never hangs a caller, while an unreachable server does.

    A watch that carries nothing for `idle_timeout` has stalled. While new ones stall too, the sink is
    filled by lists, and is not current.

    With `from_cache` the first list comes from the server's own cache, as Go's informers ask for it. That
    spares etcd and is several times quicker, and the watch makes up for what the cache lags.
    """

    def __init__(
        self,
        client: ApiClient,
        resource: Resource,
        sink: Sink,
        *,
        namespace: str = "",
        params: Params | None = None,
        on_state: Callable[[], None] = lambda: None,
        page_size: int = PAGE_SIZE,
        idle_timeout: float = IDLE_TIMEOUT,
        from_cache: bool = False,
    ) -> None:
        self.resource = resource
        self.namespace = namespace
        self.tried = asyncio.Event()
        self.listed = False
        self.current = False
        self.error: ApiError | None = None
        self._client = client
        self._path = resource.path(namespace)
        self._sink = sink
        self._params = dict(params or {})
        self._on_state = on_state
        self._page_size = page_size
        self._idle_timeout = idle_timeout
        self._from_cache = from_cache
        self._version = ""
        self._moved = asyncio.Event()
        self._must_list = False
        self._reported: ApiError | None = None
        self._confirmations: list[asyncio.Future[bool]] = []
        self._interruption: asyncio.Timeout | None = None

    async def run(self, give_up_on: tuple[type[ApiError], ...] = ()) -> None:
        """Returns only after an error in `give_up_on`, and may then be called again."""
        pause = RetryPause()
        while True:
            started = time.monotonic()
            try:
                if reported := self._reported:
                    raise reported
                if self._must_list or not self._version:
                    await self._list()
                # After a failure the backlog is unknown, so the copy is current only once it is read.
                await (self._follow() if self.current and not self._confirmations else self._catch_up())
            except ApiError as error:
                self._fail(error)
                if isinstance(error, give_up_on):
                    return
                if time.monotonic() - started > self._idle_timeout:
                    pause.reset()
                await asyncio.sleep(min(error.retry_after or pause.take(), _LIST_TIMEOUT))
            else:
                pause.reset()

    async def confirm(self) -> bool:
        """Whether the watch is alive and the sink holds every change made before this call.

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
            return listing.is_reached(self._version, self._sink.known_keys())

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
                await listing.read_page(_LIST_TIMEOUT)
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
        unseen = set(self._sink.known_keys())
        first = self._read_cache(unseen) if self._from_cache and not self.listed else self._fetch_page("")
        fetching = asyncio.create_task(first)
        try:
            while True:
                page = await fetching
                if token := page.metadata.next_page:
                    # The server encodes the next page while this one is decoded.
                    fetching = asyncio.create_task(self._fetch_page(token))
                    await asyncio.sleep(0)
                for raw in page.items or ():
                    unseen.discard(self._sink.put(raw))
                if not token:
                    break
        finally:
            fetching.cancel()
        for key in unseen:
            self._sink.discard(key)
        self._version = page.metadata.resource_version
        self._moved.set()
        self.listed = True
        # These faults may be the watch's alone, so only a working watch clears them.
        if not isinstance(self.error, Forbidden | Stalled):
            self._set_state(True, None)
        self.tried.set()

    async def _fetch_page(self, token: str) -> _Page:
        params = {**self._params, "limit": str(self._page_size), **({"continue": token} if token else {})}
        body = await self._client.request("GET", self._path, params=params, timeout=_LIST_TIMEOUT, attempts=1)
        return self._page_of(body)

    async def _read_cache(self, unseen: set[str]) -> _Page:
        """A cache ignores the limit, so most items go to the sink before the page has ended."""
        params = {**self._params, "limit": str(self._page_size), "resourceVersion": "0"}
        splitter = ListSplitter()
        async with self._client.stream(self._path, params, _LIST_TIMEOUT) as chunks:
            async for chunk in chunks:
                unseen.difference_update(map(self._sink.put, splitter.feed(chunk)))
                await asyncio.sleep(0)
        return self._page_of(splitter.rest())

    def _page_of(self, body: bytes) -> _Page:
        try:
            return _read_page(body)
        except msgspec.DecodeError as error:
            raise Unreachable(f"the list of {self.resource} is not valid JSON: {error}") from error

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
        delivered = 0
        async with self._client.stream(self._path, params, idle_timeout) as chunks:
            async for lines in _whole_lines(chunks):
                self._apply(lines)
                delivered += len(lines)
        return delivered

    def _apply(self, lines: list[bytes]) -> None:
        try:
            for line in lines:
                kind, item = _split_event(line)
                if kind == "ERROR":
                    self._version = ""
                    raise error_from(0, bytes(item))
                if kind == "DELETED":
                    self._sink.discard(key_of(item))
                elif kind != "BOOKMARK":
                    self._sink.put(item)
            self._version = _read_header(item).metadata.resource_version
            self._moved.set()
        except msgspec.DecodeError as error:
            self._version = ""
            raise Unreachable(f"the watch of {self.resource} is not valid JSON: {error}") from error

    def _fail(self, error: ApiError) -> None:
        absent = isinstance(error, NotFound)
        self._moved.set()
        self._reported = None
        self._must_list |= isinstance(error, Stalled) and isinstance(self.error, Stalled)
        if absent or isinstance(error, Gone):
            self._version = ""
        if absent:
            for key in list(self._sink.known_keys()):
                self._sink.discard(key)
        elif not isinstance(error, Gone) and type(error) is not type(self.error):
            stalled = isinstance(error, Stalled)
            message = "a watch has gone silent; its cache is stale" if stalled else "cannot watch; retrying"
            log.warning(message, resource=str(self.resource), error=str(error))
        self._set_state(absent, error)
        self._answer(len(self._confirmations), absent)
        if absent or isinstance(error, Forbidden):
            self.tried.set()

    def _set_state(self, current: bool, error: ApiError | None) -> None:
        changed = (current, type(error)) != (self.current, type(self.error))
        if error is None and self.error and not isinstance(self.error, Gone):
            log.info("watch restored", resource=str(self.resource))
        self.current, self.error = current, error
        if changed:
            self._on_state()

    def _answer(self, count: int, confirmed: bool) -> None:
        for answer in self._confirmations[:count]:
            if not answer.done():
                answer.set_result(confirmed)
        del self._confirmations[:count]


def _split_event(line: bytes) -> tuple[str, msgspec.Raw]:
    """The commonest event is cut open unread, since its sink will read it anyway."""
    if line.startswith(_MODIFIED) and line.endswith(b"}}"):
        return "MODIFIED", msgspec.Raw(line[len(_MODIFIED) : -1])
    event = _read_event(line)
    return event.type, event.object


async def _whole_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    partial = b""
    async for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        if whole := [line for line in lines if line]:
            yield whole
        await asyncio.sleep(0)  # A backlog must not starve the Lease or the health check.
