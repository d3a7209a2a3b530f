"""Which rows hold each of many scarce things, such as ports or disks."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from nodetide.fit.arrays import Mask, Rows
from nodetide.fit.census import RowCounts, add_count

H = TypeVar("H", bound=Hashable)


class Ledger(Generic[H]):
    def __init__(self) -> None:
        self._holders: dict[H, RowCounts] = {}

    def add(self, thing: H, row: int, count: int) -> None:
        table = self._holders.setdefault(thing, {})
        add_count(table, row, count)
        if not table:
            del self._holders[thing]

    def holders(self, thing: H) -> Iterable[int]:
        return self._holders.get(thing, ())

    def held_on(self, things: Iterable[H], rows: Rows, size: int) -> Mask:
        """Which of `rows`, in a table of `size`, hold any of the things."""
        held = np.zeros(size, np.bool_)
        for thing in things:
            if table := self._holders.get(thing):
                held[list(table)] = True
        return held[rows]
