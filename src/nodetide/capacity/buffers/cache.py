"""Buffers, pod templates and ResourceQuotas, as their watches show them."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import msgspec
import structlog

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer, PodTemplate
from nodetide.capacity.buffers.resource_quotas import RESOURCE_QUOTAS, decode_quota
from nodetide.kube.client import ApiClient
from nodetide.kube.errors import Forbidden, NotFound
from nodetide.kube.resources import Resource
from nodetide.kube.watch import Watch, key_of

log = structlog.get_logger()
T = TypeVar("T")

_read_buffer = msgspec.json.Decoder(Buffer).decode
read_template = msgspec.json.Decoder(PodTemplate).decode


class Shelf(Generic[T]):
    """One kind's objects by namespace. One that cannot be read stays as it last could be."""

    def __init__(
        self,
        client: ApiClient,
        resource: Resource,
        decode: Callable[[msgspec.Raw], T | None],
        on_state: Callable[[], None],
    ) -> None:
        self.watch = Watch(client, resource, self, on_state=on_state)
        self.on_change: Callable[[str, str], None] = lambda namespace, name: None
        self.amend: Callable[[str, T | None], T | None] = lambda key, item: item
        """Has the last word on what the watch brings. None stands for absence."""
        self._decode = decode
        self._items: dict[str, dict[str, T]] = {}

    def get(self, namespace: str, name: str) -> T | None:
        return self.within(namespace).get(name)

    def within(self, namespace: str) -> Mapping[str, T]:
        return self._items.get(namespace, {})

    def __iter__(self) -> Iterator[T]:
        return (item for items in self._items.values() for item in items.values())

    def put(self, raw: msgspec.Raw) -> str:
        key = key_of(raw)
        try:
            item = self._decode(raw)
        except ValueError as error:
            log.warning("cannot read an object", kind=self.watch.resource.kind, name=key, error=str(error))
            return key
        self.store(key, self.amend(key, item))
        return key

    def discard(self, key: str) -> None:
        self.store(key, self.amend(key, None))

    def store(self, key: str, item: T | None) -> None:
        namespace, _, name = key.partition("/")
        if item == self.get(namespace, name):
            return
        if item is None:
            del self._items[namespace][name]
            if not self._items[namespace]:
                del self._items[namespace]
        else:
            self._items.setdefault(namespace, {})[name] = item
        self.on_change(namespace, name)

    def known_keys(self) -> list[str]:
        return [f"{namespace}/{name}" for namespace, items in self._items.items() for name in items]


class Cache:
    def __init__(self, client: ApiClient, *, with_quotas: bool, on_state: Callable[[], None]) -> None:
        self.buffers = Shelf(client, BUFFERS, _unless_deleted, self._state_changed)
        self.templates = Shelf(client, POD_TEMPLATES, read_template, self._state_changed)
        self.quotas = Shelf(client, RESOURCE_QUOTAS, decode_quota, self._state_changed)
        self._watches = [self.buffers.watch, self.templates.watch]
        self._watches += [self.quotas.watch] if with_quotas else []
        self._on_state = on_state
        self._warnings: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())

    async def synced(self) -> None:
        """Each kind has been listed, or refused, or is not served."""
        for watch in self._watches:
            await watch.tried.wait()

    def guarding_room(self) -> list[Watch]:
        """The watches without which it is unknown what room must be kept."""
        needed = [self.buffers.watch, self.templates.watch] if any(self.buffers) else [self.buffers.watch]
        return [watch for watch in self._watches if watch in needed or not watch.tried.is_set()]

    def template_of(self, buffer: Buffer) -> PodTemplate | None:
        """The one that its status names."""
        named = buffer.status.pod_template_ref
        return self.templates.get(buffer.metadata.namespace, named.name) if named else None

    def _state_changed(self) -> None:
        warnings = set()
        if isinstance(self.buffers.watch.error, NotFound):
            warnings.add(f"{BUFFERS} are not served at v1beta1; install the CRD, which needs no restart")
        if isinstance(self.quotas.watch.error, Forbidden):
            warnings.add("buffers do not follow ResourceQuotas; grant list and watch on resourcequotas")
        for warning in warnings - self._warnings:
            log.warning(warning)
        self._warnings = warnings
        self._on_state()


def _unless_deleted(raw: msgspec.Raw) -> Buffer | None:
    """A deletion in the foreground waits for the managed template, which must not be made again."""
    buffer = _read_buffer(raw)
    return None if buffer.metadata.deletion_timestamp else buffer
