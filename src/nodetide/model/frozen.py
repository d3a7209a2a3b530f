"""Bases for values that are shared widely and used as keys."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")

FOR_A_WHOLE_CLUSTER = 1_000_000
"""The size of a Memo that a decision fills from every pod. Starting afresh midway would make it thrash."""
_KEPT_BETWEEN_DECISIONS = 500


class Value(msgspec.Struct, frozen=True, cache_hash=True):
    """An immutable record, equal to any other with the same contents."""


class FrozenMap(dict[K, V]):
    """A hashable dict that refuses changes. Reading it costs what reading a dict does."""

    __slots__ = ("__weakref__", "_hash")
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a FrozenMap cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


EMPTY: FrozenMap[Any, Any] = FrozenMap()


def empty_map() -> Any:
    """Returns the default for a FrozenMap field of a Value."""
    return msgspec.field(default_factory=lambda: EMPTY)


class Memo(dict[K, V]):
    """Remembers what a function returned. It starts afresh when full, so memory stays flat."""

    __slots__ = ("_compute", "_size")

    def __init__(self, compute: Callable[[K], V], size: int = 20_000) -> None:
        self._compute = compute
        self._size = size

    def forget_if_large(self) -> None:
        """Call it between decisions: its keys keep alive what nothing else may need any more."""
        if len(self) > _KEPT_BETWEEN_DECISIONS:
            self.clear()

    def __missing__(self, key: K) -> V:
        if len(self) >= self._size:
            self.clear()
        value = self[key] = self._compute(key)
        return value
