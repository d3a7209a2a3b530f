"""Taking the items out of a list while it is still arriving, so that it is never in memory whole."""

import re

import msgspec

_ITEMS_BEGIN = re.compile(rb'"items":\s*\[')
_FIRST_KEY = re.compile(rb'\s*(\{\s*"\w+":)')
_read_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class ListSplitter:
    """It cuts where an item opens as the first one did. What it cannot cut is left for `rest`."""

    def __init__(self) -> None:
        self._head = b""
        self._pending = b""

    def feed(self, chunk: bytes) -> list[msgspec.Raw]:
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
        """The list, without the items that `feed` has returned."""
        return self._head + self._pending
