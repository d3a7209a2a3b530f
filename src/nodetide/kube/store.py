"""Holds an informer's decoded objects."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import structlog
from msgspec import Raw

from nodetide.kube.codec import Codec
from nodetide.kube.freshness import ordinal

log = structlog.get_logger()
T = TypeVar("T")

OnChange = Callable[[str, T | None, T | None], None]
"""It gets an object's key, its old value and its new one. None stands for absence."""


class Store(Generic[T]):
    """Keys are `namespace/name`, or `name`. An update that decodes to an equal value is no change.

    A `write_through` store also takes what its owner has read or written live, so it never lags behind that.
    """

    def __init__(
        self, kind: str, codec: Codec[T], on_change: OnChange[T], *, write_through: bool = False
    ) -> None:
        self.items: dict[str, T] = {}
        self.amend: Callable[[str, T | None], T | None] | None = None
        """If set, it has the last word on what the server sends."""
        self._kind = kind
        self._codec = codec
        self._on_change = on_change
        self._write_through = write_through
        self._watched: dict[str, int] = {}
        self._ahead: dict[str, int] = {}
        self._namespaces: dict[str, dict[str, T]] | None = None

    def within(self, namespace: str) -> Mapping[str, T]:
        """Return one namespace's objects by name. The first call builds the index, as few stores need it."""
        if self._namespaces is None:
            self._namespaces = {}
            for key, item in self.items.items():
                _index(self._namespaces, key, item)
        return self._namespaces.get(namespace, {})

    def put(self, raw: Raw) -> str:
        """Take an object from the server, and return its key."""
        codec = self._codec
        if self._write_through and (behind := self._key_if_behind(raw)):
            return behind
        try:
            item = codec.decode(raw)
        except ValueError as error:
            key = codec.metadata(raw).key
            log.warning("cannot read an object", kind=self._kind, name=key, error=str(error))
            if codec.stand_in is None:
                return key
            item = codec.stand_in(raw, str(error))
        else:
            key = codec.key(item) if codec.key and item is not None else codec.metadata(raw).key
        self.set(key, self.amend(key, item) if self.amend else item)
        return key

    def discard(self, key: str) -> None:
        """Take a deletion from the server."""
        self._watched.pop(key, None)
        self._ahead.pop(key, None)
        self.set(key, self.amend(key, None) if self.amend else None)

    def advance(self, key: str, item: T, version: str) -> None:
        """Show `item` until the watch reaches `version`. Only the watch adds or removes an object."""
        if key in self._watched and ordinal(version) > self._watched[key]:
            self._ahead[key] = ordinal(version)
            self.set(key, item)

    def set(self, key: str, item: T | None) -> None:
        old = self.items.get(key)
        if old == item:
            return
        if item is None:
            del self.items[key]
        else:
            self.items[key] = item
        if self._namespaces is not None:
            _index(self._namespaces, key, item)
        self._on_change(key, old, item)

    def _key_if_behind(self, raw: Raw) -> str:
        metadata = self._codec.metadata(raw)
        key, version = metadata.key, ordinal(metadata.resource_version)
        # A version that runs backwards means a restored etcd, where what we wrote may be gone.
        behind = self._watched.get(key, 0) <= version < self._ahead.get(key, 0)
        self._watched[key] = version
        if not behind:
            self._ahead.pop(key, None)
        return key if behind else ""


def _index(namespaces: dict[str, dict[str, T]], key: str, item: T | None) -> None:
    namespace, _, name = key.partition("/")
    if item is not None:
        namespaces.setdefault(namespace, {})[name] = item
    else:
        del namespaces[namespace][name]
        if not namespaces[namespace]:
            del namespaces[namespace]
