"""Users' regular expressions. RE2 has Go's dialect, and matches in linear time."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

_MOST_BYTES = 1 << 20
"""A compiled pattern may take this much, which also bounds the time that compiling takes."""
_MOST_REPEATS = 1000
# Quoted text, escapes and classes are matched only to step over them.
_REPEAT = (
    r"(?s)\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|\{(0|[1-9]\d*)(?:,(0|[1-9]\d*)?)?\}"
)


class PatternTooLarge(ValueError):
    pass


class Pattern:
    """Raises ValueError for a pattern that Go refuses, and PatternTooLarge for one past the memory limit."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._compiled = _compile(pattern)
        self.size: int = self._compiled.programsize
        # RE2 reads a count of ten digits or more as literal text, where Go reports it.
        for found in _compile(_REPEAT).finditer(pattern.encode()) if "{" in pattern else ():
            if any(count and int(count[:10]) > _MOST_REPEATS for count in found.groups()):
                raise ValueError(f"invalid repetition size: {found[0].decode()}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and other.pattern == self.pattern

    def __hash__(self) -> int:
        return hash(self.pattern)

    def search(self, text: str) -> bool:
        return self._compiled.search(text.encode()) is not None

    def find_all(self, text: str) -> Iterator[str]:
        """Like Go, it skips an empty match that touches the match before."""
        encoded, end = text.encode(), -1
        for found in self._compiled.finditer(encoded):
            within_character = found.start() < len(encoded) and encoded[found.start()] & 0xC0 == 0x80
            if found.end() > end and not within_character:
                yield found[0].decode(errors="replace")
            end = found.end()


compiled = lru_cache(maxsize=128)(Pattern)


def _compile(pattern: str) -> Any:
    re2, options = _library()
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise (PatternTooLarge if cause.startswith("pattern too large") else ValueError)(cause) from None


@cache
def _library() -> tuple[Any, Any]:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors, options.max_mem = False, _MOST_BYTES
    return re2, options
