"""The two parts of a controller: a cache that a watch feeds, and a queue of keys to reconcile."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec
import structlog

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.codec import JsonCodec
from nodetide.kube.errors import ApiError
from nodetide.kube.informer import Informer
from nodetide.kube.pacing import RetryPause
from nodetide.kube.resources import Resource
from nodetide.sandbox.simulation.objects import difference, key_of, name_of, namespace_of

log = structlog.get_logger()

_WORKERS = 8
_REJECTED_AS_INVALID = (400, 422)


class Cache:
    """One resource's objects by key, and writes to them. `shape` may be a TypedDict that keeps less."""

    def __init__(self, api: ApiClient, resource: Resource, shape: Any = Json) -> None:
        self.api = api
        self.resource = resource
        self.watch = Informer(api, resource, JsonCodec(self._decode, key=key_of), self._changed)
        self.items = self.watch.items
        self._decoder = msgspec.json.Decoder(shape)
        self._listeners: list[Callable[[Json], object]] = []
        self._indexes: list[tuple[Callable[[Json], str], dict[str, dict[str, Json]]]] = []

    def on_change(self, listener: Callable[[Json], object]) -> None:
        """Call `listener` with each object that is added, changed or removed."""
        self._listeners.append(listener)

    def index(self, value_of: Callable[[Json], str]) -> Callable[[str], list[Json]]:
        """A function that finds objects by a value. Call this before the watch starts."""
        entries: dict[str, dict[str, Json]] = defaultdict(dict)
        self._indexes.append((value_of, entries))
        return lambda value: list(entries.get(value, {}).values())

    def path(self, item: Json, subresource: str = "") -> str:
        return self.resource.path(namespace_of(item), name_of(item), subresource)

    async def ensure(self, item: Json, wanted: Json, subresource: str = "") -> Json:
        """Patch the fields that differ from `wanted`. Raises Conflict if `item` is out of date."""
        if not (patch := difference(item, wanted)):
            return item
        patch.setdefault("metadata", {})["resourceVersion"] = item["metadata"]["resourceVersion"]
        return await self.api.patch(self.path(item, subresource), patch)

    async def delete(self, item: Json, **options: Any) -> None:
        """Delete this very object, and not a later one of the same name."""
        await self.api.delete(self.path(item), {"preconditions": {"uid": item["metadata"]["uid"]}, **options})

    def _decode(self, raw: msgspec.Raw) -> Json:
        item: Json = self._decoder.decode(raw)
        item["metadata"].pop("managedFields", None)
        return item

    def _changed(self, key: str, old: Json | None, new: Json | None) -> None:
        for value_of, entries in self._indexes:
            if old:
                del entries[value := value_of(old)][key]
                if not entries[value]:
                    del entries[value]
            if new:
                entries[value_of(new)][key] = new
        if item := new or old:
            for listener in self._listeners:
                listener(item)


class WorkQueue:
    """Calls `reconcile` for each key added, never twice at once for one key, and again after a failure.

    Two calls for one key start at least `interval` seconds apart.
    """

    def __init__(self, reconcile: Callable[[str], Awaitable[None]]) -> None:
        self.faults: dict[str, Exception] = {}
        self.interval = 0.0
        self._reconcile = reconcile
        self._started_at: dict[str, float] = {}
        self._resumed = asyncio.Event()
        self._resumed.set()
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._waiting: set[str] = set()
        self._active: set[str] = set()
        self._pauses: dict[str, RetryPause] = {}

    def add(self, key: str) -> None:
        if key and key not in self._waiting:
            self._waiting.add(key)
            if key not in self._active:
                self._make_ready(key)

    def add_each(self, items: Iterable[Json]) -> None:
        for item in items:
            self.add(key_of(item))

    def add_after(self, seconds: float, key: str) -> None:
        if seconds != float("inf"):
            asyncio.get_running_loop().call_later(seconds, self.add, key)

    def suspend(self) -> None:
        """Keys collect until `resume`. Calls that have begun still end."""
        self._resumed.clear()

    def resume(self) -> None:
        self._resumed.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_WORKERS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            await self._resumed.wait()
            if self.interval:
                self._started_at[key] = time.monotonic()
            self._waiting.remove(key)
            self._active.add(key)
            await self._attempt(key)
            self._active.remove(key)
            if key in self._waiting:
                self._make_ready(key)

    def _make_ready(self, key: str) -> None:
        if key in self._started_at:
            seconds = self._started_at.pop(key) + self.interval - time.monotonic()
            asyncio.get_running_loop().call_later(seconds, self._ready.put_nowait, key)
        else:
            self._ready.put_nowait(key)

    async def _attempt(self, key: str) -> None:
        try:
            await self._reconcile(key)
        except Exception as error:
            if isinstance(error, ApiError) and error.status not in _REJECTED_AS_INVALID:
                self.add_after(self._pauses.setdefault(key, RetryPause(0.05, 2.0)).take(), key)
            else:
                # Trying again would not help. One malformed object must not stop the others.
                log.warning("the sandbox cannot simulate an object", object=key, error=repr(error))
                self.faults[key] = error
        else:
            self._pauses.pop(key, None)
            self.faults.pop(key, None)
