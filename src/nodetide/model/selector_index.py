"""Finding the selectors that match a set of labels without trying them all."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from nodetide.model.selectors import Operator, Selector, matches

T = TypeVar("T", bound=Hashable)

_Anchor = tuple[str, str] | None


class SelectorIndex(Generic[T]):
    """Files each item under a label that whatever its selector matches must carry."""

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
