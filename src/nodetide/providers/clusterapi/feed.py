"""A watch of one kind that finds its own version, and finds it again when that stops being served."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import msgspec

from nodetide.kube.client import ApiClient
from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import ApiError, Forbidden, NotFound
from nodetide.kube.freshness import ordinal
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.watch import Watch
from nodetide.providers.clusterapi.objects import Encoded

T = TypeVar("T")

_UNHURRIED_RETRY = 300.0


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Header(msgspec.Struct):
    metadata: _Metadata


def identify(raw: Encoded) -> tuple[str, str]:
    """An object's key and resource version."""
    metadata = msgspec.json.decode(raw, type=_Header).metadata
    return f"{metadata.namespace}/{metadata.name}", metadata.resource_version


def not_served(group: str, version: str, kind: str) -> str:
    api = f"{group}/{version}" if version else group
    return f"the management cluster serves no {kind!r} in {api!r}"


def not_permitted(what: str) -> str:
    return f"no permission to read {what}: grant list and watch"


class Cache(Generic[T]):
    """A watch's sink that also takes what we have read or written live, so it never lags behind us."""

    def __init__(self, decode: Callable[[Encoded], T], on_change: Callable[[T], None]) -> None:
        """`on_change` gets the old state and the new one, in a call each."""
        self.items: dict[str, T] = {}
        self._decode = decode
        self._on_change = on_change
        self._watched: dict[str, int] = {}
        self._ahead: dict[str, int] = {}

    def put(self, raw: Encoded) -> str:
        key, text = identify(raw)
        version = ordinal(text)
        # A version that runs backwards means a restored etcd, where what we wrote may be gone.
        if not self._watched.get(key, 0) <= version < self._ahead.get(key, 0):
            self._ahead.pop(key, None)
            self._store(key, self._decode(raw))
        self._watched[key] = version
        return key

    def advance(self, key: str, item: T, version: str) -> None:
        """Show `item` until the watch reaches `version`. Only the watch adds or removes an object."""
        if key in self._watched and ordinal(version) > self._watched[key]:
            self._ahead[key] = ordinal(version)
            self._store(key, item)

    def discard(self, key: str) -> None:
        self._watched.pop(key, None)
        self._ahead.pop(key, None)
        if key in self.items:
            self._on_change(self.items.pop(key))

    def known_keys(self) -> Iterable[str]:
        return self.items.keys()

    def _store(self, key: str, item: T) -> None:
        old = self.items.get(key)
        if old != item:
            self.items[key] = item
            if old is not None:
                self._on_change(old)
            self._on_change(item)


class Feed(Generic[T]):
    """Fills `cache` until cancelled.

    A kind that is not served or not permitted is tried again within seconds while `wanted` is set,
    and otherwise every few minutes, so that doing without it costs the server next to nothing.
    """

    def __init__(
        self,
        client: ApiClient,
        discovery: Discovery,
        cache: Cache[T],
        on_state: Callable[[], None],
        *,
        group: str,
        version: str,
        kind: str,
        namespace: str,
    ) -> None:
        self.cache = cache
        self.kind = kind
        self.namespace = namespace
        self.wanted = asyncio.Event()
        self.watch: Watch | None = None
        self._client = client
        self._discovery = discovery
        self._on_state = on_state
        self._group = group
        self._version = version
        self._discovery_error: ApiError | None = None

    @property
    def error(self) -> ApiError | None:
        return self.watch.error if self.watch else self._discovery_error

    @property
    def refused(self) -> bool:
        """The kind is not served, or not to us. A watch's NotFound may only mean another version."""
        return isinstance(self.error, Forbidden) or (isinstance(self.error, NotFound) and not self.watch)

    @property
    def current(self) -> bool:
        return self.watch is not None and self.watch.current and not self.watch.error

    @property
    def fault(self) -> str:
        """The error for people, with its fix."""
        if isinstance(self.error, NotFound):
            return not_served(self._group, self._version, self.kind)
        if isinstance(self.error, Forbidden):
            return not_permitted(str(self))
        return f"cannot read {self}: {self.error}" if self.error else ""

    def __str__(self) -> str:
        name = self.watch.resource if self.watch else f"{self.kind}.{self._group}"
        return f"{name} in namespace {self.namespace}" if self.namespace else str(name)

    async def run(self) -> None:
        pause = RetryPause(first=0.5, longest=20.0)
        while True:
            await self._resolve()
            if self.watch:
                await self.watch.run(give_up_on=(NotFound, Forbidden))
            if self.refused:
                await wait_at_most(_UNHURRIED_RETRY, self.wanted.wait())
            await asyncio.sleep(pause.take())
            if isinstance(self.error, NotFound):
                self._discovery.drop(self._group)

    async def _resolve(self) -> None:
        before = self.fault
        try:
            resource = await self._discovery.resolve(self._group, self.kind, self._version)
        except ApiError as error:
            self._discovery_error = error
        else:
            if resource is None:
                self.watch, self._discovery_error = None, NotFound(f"{self.kind} is not served", 404)
            elif not self.watch or self.watch.resource != resource:
                self.watch = Watch(
                    self._client, resource, self.cache, namespace=self.namespace, on_state=self._on_state
                )
        if self.fault != before:
            self._on_state()
