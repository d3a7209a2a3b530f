"""Label selectors and node selectors, and an index of them."""

import re
from collections.abc import Hashable, Iterator, Mapping
from enum import StrEnum
from typing import Generic, TypeVar

from nodetide.model.frozen import FrozenMap, Value

T = TypeVar("T", bound=Hashable)

Labels = FrozenMap[str, str]

NODE_NAME = "(metadata.name)"
"""The key by which a requirement reads a node's name. No real label key has brackets."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


class Requirement(Value, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is the label's value, or None where the label is absent."""
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        number = _as_int64(value)
        bound = _as_int64(self.values[0]) if len(self.values) == 1 else None
        if number is None or bound is None:
            return False
        return number > bound if self.operator is Operator.GT else number < bound

    def __str__(self) -> str:
        if self.operator is Operator.IN and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


Selector = tuple[Requirement, ...]
"""All must hold, so the empty selector matches everything."""

NodeSelector = tuple[Selector, ...]
"""One of the terms must hold, so the empty node selector matches nothing."""

NOTHING: Selector = (Requirement("", Operator.IN),)
ANY_NODE: NodeSelector = ((),)


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, Operator.IN, (value,)) for key, value in sorted(labels.items()))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 (a hot path, where a generator doubles the cost)
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


def _as_int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None


_Anchor = tuple[str, str] | None


class SelectorIndex(Generic[T]):
    """Finds the selectors that match some labels without trying them all.

    Each item is filed under a label that whatever its selector matches must carry.
    """

    def __init__(self) -> None:
        self._filed: dict[_Anchor, dict[T, Selector]] = {}
        self._anchors: dict[T, list[_Anchor]] = {}

    def __len__(self) -> int:
        return len(self._anchors)

    def add(self, item: T, selector: Selector) -> None:
        self.discard(item)
        choices: list[list[_Anchor]] = [
            [(needed.key, value) for value in set(needed.values)]
            for needed in selector
            if needed.operator is Operator.IN
        ]
        # The least crowded label, since many selectors share one such as `part-of=shop`.
        anchors: list[_Anchor] = min(choices, key=self._crowd, default=[None])
        self._anchors[item] = anchors
        for anchor in anchors:
            self._filed.setdefault(anchor, {})[item] = selector

    def discard(self, item: T) -> None:
        for anchor in self._anchors.pop(item, ()):
            del self._filed[anchor][item]
            if not self._filed[anchor]:
                del self._filed[anchor]

    def matching(self, labels: Mapping[str, str]) -> Iterator[T]:
        for anchor in (None, *labels.items()):
            if filed := self._filed.get(anchor):
                yield from (item for item, selector in filed.items() if matches(selector, labels))

    def _crowd(self, anchors: list[_Anchor]) -> int:
        return sum(len(self._filed.get(anchor, ())) for anchor in anchors)
