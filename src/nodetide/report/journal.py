"""The log lines that tell of decisions. The latest are also kept, for the page's timeline."""

import time
from collections import deque

import structlog

from nodetide.model.frozen import Value

log = structlog.get_logger()

MOST_ENTRIES = 1000


class Entry(Value, frozen=True):
    time: float
    message: str
    facts: dict[str, object]
    warning: bool


class Journal:
    def __init__(self) -> None:
        self.entries: deque[Entry] = deque(maxlen=MOST_ENTRIES)
        self.written = 0

    def info(self, message: str, /, **facts: object) -> None:
        log.info(message, **facts)
        self._keep(Entry(time.time(), message, facts, warning=False))

    def warning(self, message: str, /, **facts: object) -> None:
        log.warning(message, **facts)
        self._keep(Entry(time.time(), message, facts, warning=True))

    def _keep(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.written += 1
