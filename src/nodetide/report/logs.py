"""Log lines on standard error, as text or JSON. No value can start a line of its own."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

import structlog
from structlog.typing import EventDict, Processor

from nodetide.report.settings import LogSettings
from nodetide.report.text import printable

# Charts pass --v=4 by default, and that should stay quiet.
_DEBUG_FROM = 5
_BARE_VALUE = re.compile(r'[^\s"=\\]+')


def configure_logging(settings: LogSettings) -> None:
    level = settings.threshold
    if level == logging.INFO and settings.verbosity >= _DEBUG_FROM:
        level = logging.DEBUG
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
        _json_line if settings.format == "json" else _text_line,
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # Libraries may put headers and bodies in their lower levels.
    logging.basicConfig(handlers=[_LibraryHandler()], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)


def _text_line(_logger: object, _method: str, entry: EventDict) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    traceback = entry.pop("exception", None) or ""
    words = [time, entry.pop("level").upper(), str(entry.pop("event", ""))]
    words += [f"{key}={_text_value(value)}" for key, value in entry.items()]
    lines = [" ".join(words), *(f"    | {line}" for line in traceback.splitlines())]
    return "\n".join(map(printable, lines))


def _text_value(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text if _BARE_VALUE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _json_line(_logger: object, _method: str, entry: EventDict) -> str:
    # `ts` in milliseconds and `msg` are what collectors expect of a Kubernetes component.
    head = {"ts": round(datetime.now(UTC).timestamp() * 1000, 3), "level": entry.pop("level")}
    return json.dumps({**head, "msg": entry.pop("event", ""), **entry}, default=str)
