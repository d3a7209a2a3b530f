"""Turns the bytes of lists and watches into objects. An informer knows its wire format only as a Codec."""

import re
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Raw

from nodetide.kube.client import JSON, Json
from nodetide.kube.errors import ApiError, error_from

T = TypeVar("T")

_MODIFIED = b'{"type":"MODIFIED","object":'
_ITEMS_BEGIN = re.compile(rb'"items":\s*\[')
_FIRST_KEY = re.compile(rb'\s*(\{\s*"\w+":)')


class ObjectMeta(msgspec.Struct, rename="camel"):
    """These fields identify one version of an object, or a page of a list."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_token: str = msgspec.field(default="", name="continue")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Page(NamedTuple):
    items: list[Raw]
    resource_version: str = ""
    next_token: str = ""


class ListSplitter(Protocol):
    """Takes the items out of a list while it is still arriving, so that it is never in memory whole."""

    def feed(self, chunk: bytes) -> list[Raw]: ...

    def rest(self) -> bytes:
        """Return the list without the items that `feed` has returned."""


class Codec(Protocol[T]):
    """Reads one type in one wire format. Its methods raise DecodeError on bytes of another format."""

    media_type: str
    decode: Callable[[Raw], T | None]
    """It raises ValueError for an object that does not parse, and returns None for one to leave out."""
    stand_in: Callable[[Raw, str], T | None] | None
    """It makes a cautious substitute for such an object. Without it, the last good value stays."""
    key: Callable[[T], str] | None
    """Where the value tells its key, the metadata need not be read a second time."""

    def metadata(self, raw: Raw) -> ObjectMeta: ...

    def page(self, body: bytes) -> Page: ...

    def list_splitter(self) -> ListSplitter: ...

    def events(self, received: bytes) -> tuple[list[tuple[str, Raw]], bytes]:
        """Return the type and object of each whole watch event, and the bytes that are left over."""

    def error(self, status: Raw) -> ApiError:
        """Read the object of an ERROR event."""


class _Object(msgspec.Struct):
    metadata: ObjectMeta


class _List(_Object):
    items: list[Raw] | None = None


class _Event(msgspec.Struct):
    type: str
    object: Raw


_read_object = msgspec.json.Decoder(_Object).decode
_read_list = msgspec.json.Decoder(_List).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode
_read_event = msgspec.json.Decoder(_Event).decode


def key_of(raw: Raw | bytes) -> str:
    return _read_object(raw).metadata.key


def version_of(raw: Raw | bytes) -> str:
    return _read_object(raw).metadata.resource_version


def decode_json(raw: Raw) -> Json:
    return msgspec.json.decode(raw, type=Json)


class JsonCodec(Generic[T]):
    media_type = JSON

    def __init__(
        self,
        decode: Callable[[Raw], T | None],
        stand_in: Callable[[Raw, str], T | None] | None = None,
        key: Callable[[T], str] | None = None,
    ) -> None:
        self.decode = decode
        self.stand_in = stand_in
        self.key = key

    def metadata(self, raw: Raw) -> ObjectMeta:
        return _read_object(raw).metadata

    def page(self, body: bytes) -> Page:
        found = _read_list(body)
        return Page(found.items or [], found.metadata.resource_version, found.metadata.next_token)

    def list_splitter(self) -> ListSplitter:
        return JsonListSplitter()

    def events(self, received: bytes) -> tuple[list[tuple[str, Raw]], bytes]:
        *lines, rest = received.split(b"\n")
        return [_split_event(line) for line in lines if line], rest

    def error(self, status: Raw) -> ApiError:
        return error_from(0, bytes(status))


def _split_event(line: bytes) -> tuple[str, Raw]:
    """The commonest event is cut open unread, since its object will be decoded anyway."""
    if line.startswith(_MODIFIED) and line.endswith(b"}}"):
        return "MODIFIED", Raw(line[len(_MODIFIED) : -1])
    event = _read_event(line)
    return event.type, event.object


class JsonListSplitter:
    """It cuts where an item opens as the first one did. What it cannot cut is left for `rest`."""

    def __init__(self) -> None:
        self._head = b""
        self._pending = b""

    def feed(self, chunk: bytes) -> list[Raw]:
        self._pending += chunk
        if not self._head:
            if not (begin := _ITEMS_BEGIN.search(self._pending)):
                return []
            self._head, self._pending = self._pending[: begin.end()], self._pending[begin.end() :]
        opening, cut = _FIRST_KEY.match(self._pending), len(self._pending)
        while opening and (cut := self._pending.rfind(opening[1], 0, cut)) > 0:
            before = self._pending[:cut].rstrip()
            if before.endswith(b","):
                try:
                    items = _read_items(b"[%b]" % before[:-1])
                except msgspec.DecodeError:
                    continue  # An object inside an item begins like one.
                self._pending = self._pending[cut:]
                return items
        return []

    def rest(self) -> bytes:
        return self._head + self._pending
