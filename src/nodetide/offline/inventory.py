"""The objects that were read, in two layers: a cluster, and the files to lay over it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from nodetide.kube.client import Json
from nodetide.kube.decode.readers import READERS, Reader
from nodetide.kube.files import FileObject, read_files
from nodetide.kube.files.objects import Fallback
from nodetide.kube.files.snapshots import Header
from nodetide.kube.files.sources import STDIN
from nodetide.model.errors import UserError
from nodetide.model.kinds import CONTROLLER_KINDS, Kind
from nodetide.offline.kinds import all_readers

_READ_AGAIN = {*CONTROLLER_KINDS, Kind.STORAGE_CLASS}
"""A what-if needs more of these than a decision does."""


@dataclass(slots=True)
class Inventory:
    """Planning does not change it."""

    header: Header | None = None
    """None where there are only files."""
    snapshot_name: str = ""
    decoded: dict[Kind, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The cluster's objects of the kinds that a decision reads."""
    served: dict[str, dict[str, FileObject]] = field(default_factory=lambda: defaultdict(dict))
    """The cluster's objects of other kinds, and of those that are read again."""
    written: list[FileObject] = field(default_factory=list)
    """The objects of ordinary files, in order."""
    warnings: list[str] = field(default_factory=list)

    def read(self, paths: Sequence[str], provider_reader: Fallback) -> None:
        """Raises UserError."""
        objects = read_files(
            paths, all_readers(), fallback=provider_reader, on_snapshot=self._snapshot_begins
        )
        for found in objects:
            self.add(found)
        if not (self.header or any(found.kind != Kind.SERVICE for found in self.written)):
            names = ", ".join("standard input" if path == STDIN else path for path in paths)
            raise UserError(f"{names}: no snapshot, node, node group, pod or workload is in there")

    def add(self, found: FileObject) -> None:
        if not found.served:
            self.written.append(found)
            return
        if found.kind in READERS:
            try:
                item = found.reader.decode(found.raw)
            except ValueError as error:
                self.warnings.append(unreadable(found, str(error)))
                item = found.read(partial(_stand_in, found.reader, str(error)))
            if item is not None:
                self.decoded[Kind(found.kind)][found.key] = item
        if found.kind not in READERS or found.kind in _READ_AGAIN:
            self.served[found.kind][found.key] = replace(found, raw=found.raw.copy())

    def has_written(self, *kinds: str) -> bool:
        return any(found.kind in kinds for found in self.written)

    def _snapshot_begins(self, source: str, header: Header) -> None:
        if self.header:
            raise UserError(f"{source}: a second snapshot, after {self.snapshot_name}; give only one")
        self.header, self.snapshot_name = header, source


class Layers:
    """An inventory's objects by kind and key, once it is known which namespace files mean by none."""

    def __init__(self, inventory: Inventory, namespace: str, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self._header = inventory.header
        self._served = inventory.served
        self._written: dict[str, dict[str, FileObject]] = defaultdict(dict)
        self._beneath: dict[tuple[str, str], FileObject] = {}
        for found in inventory.written:
            if namespace != "default" and found.reader.namespaced and found.key.startswith("default/"):
                found = _in_namespace(found, namespace)
            earlier = self._written[found.kind].get(found.key)
            if earlier and found.uid and not earlier.uid:
                earlier, found = found, earlier  # A manifest goes on top, whichever is named first.
            if earlier and earlier.uid:
                self._beneath[found.kind, found.key] = earlier
            self._written[found.kind][found.key] = found

    def written(self, kind: str) -> list[FileObject]:
        """Sorted, so that the order of the files is of no account."""
        return [found for _, found in sorted(self._written[kind].items())]

    def knows_all(self, kind: str) -> bool:
        """Whether an object of this kind that is not here does not exist."""
        return self._header is not None and kind not in self._header.denied

    def get(self, kind: str, key: str) -> FileObject | None:
        return self._written[kind].get(key) or self._served.get(kind, {}).get(key)

    def beneath(self, found: FileObject) -> FileObject | None:
        """The state of an object from a file before that file is applied."""
        served = self._served.get(found.kind, {}).get(found.key)
        return self._beneath.get((found.kind, found.key)) or served

    def every(self, kind: str) -> list[FileObject]:
        return [found for _, found in sorted((self._served.get(kind, {}) | self._written[kind]).items())]

    def each(self, kind: str, decode: Callable[[Raw], Any] | None = None) -> Iterator[tuple[FileObject, Any]]:
        """A fault in a file is a UserError. One in a cluster affects that object alone, as in the loop."""
        for found in self.every(kind):
            try:
                yield found, found.read(decode or found.reader.decode)
            except UserError as error:
                if not found.served:
                    raise
                self.warn(unreadable(found, str(error.__cause__)))


def _stand_in(reader: Reader, cause: str, raw: Raw) -> Any:
    return reader.stand_in(raw, cause)


def unreadable(found: FileObject, cause: str) -> str:
    return f"{found.kind} {found.key} cannot be read: {cause}"


def as_json(found: FileObject, check: Callable[[Raw], object] | None = None) -> Json:
    """In the spelling that `check`, or else its own reader, accepts. Raises UserError."""

    def decode(raw: Raw) -> Json:
        (check or found.reader.decode)(raw)
        return msgspec.json.decode(raw, type=Json)

    return found.read(decode)


def encoded(value: Json) -> Raw:
    return Raw(msgspec.json.encode(value))


def _in_namespace(found: FileObject, namespace: str) -> FileObject:
    whole = msgspec.json.decode(found.raw, type=Json)
    if whole["metadata"].get("namespace"):
        return found
    whole["metadata"]["namespace"] = namespace
    return replace(found, key=f"{namespace}/{found.key.partition('/')[2]}", raw=encoded(whole))
