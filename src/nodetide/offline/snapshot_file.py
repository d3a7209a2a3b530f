"""Writing a snapshot as its objects arrive, one to a line."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from nodetide.kube.files import FileObject
from nodetide.kube.files.snapshots import KIND, VERSION, Header
from nodetide.model.errors import UserError
from nodetide.offline.provider import OfflineProvider
from nodetide.offline.redaction import Redactor


class SnapshotWriter:
    """What it has written is not valid JSON before `finish`, so no part passes for the whole."""

    def __init__(self, file: IO[bytes], provider: OfflineProvider) -> None:
        self.counts: Counter[str] = Counter()
        self._file = file
        self._redactor = Redactor(provider)
        self._opening = f'{{"kind":"{KIND}","version":{VERSION},"items":[\n'.encode()

    def add(self, found: FileObject) -> None:
        self._file.write(b",\n" if self.counts else self._opening)
        self._file.write(msgspec.json.encode(self._redactor.redact(found)))
        self.counts[found.kind] += 1

    def finish(self, header: Header) -> None:
        self._file.write(b"" if self.counts else self._opening)
        self._file.write(b"\n],\n" + msgspec.json.encode(header).removeprefix(b"{") + b"\n")


@contextmanager
def replacing(name: str) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that takes the name once it is whole. Raises UserError."""
    try:
        if Path(name).exists() and not Path(name).is_file():  # A device or a pipe must not be replaced.
            with Path(name).open("wb") as device:
                yield device
            return
        path = Path(name).resolve()
        descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", suffix=".part", dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {name}: {error.strerror}") from error
