"""Pods by topology domain. The counts follow each move, so a question about one row needs no counting."""

from collections.abc import Sequence

from nodetide.fit.arrays import Ints, Mask
from nodetide.fit.columns import Columns

RowCounts = dict[int, int]
CodeCounts = dict[int, int]
"""The key is a label code. A domain without a pod is left out."""


class Domains:
    """The label code of each row that counts. It holds until the columns' revision changes."""

    __slots__ = ("_codes", "_counted")

    def __init__(self, codes: Ints, counted: Mask) -> None:
        self._codes = codes.data
        self._counted = counted.data

    def add(self, totals: CodeCounts, row: int, count: int) -> None:
        if self._counted[row] and (code := self._codes[row]):
            add_count(totals, code, count)


class DomainCounts:
    """A table that has been asked about may change only through `move`."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.forget()

    def forget(self) -> None:
        self._revision = self._columns.revision
        self._present: dict[str, Domains] = {}
        self._followed: dict[int, tuple[RowCounts, dict[Domains, CodeCounts]]] = {}
        """The key is a table's id. The table is held too, so that no other can take that id."""

    def move(self, table: RowCounts, row: int, count: int) -> None:
        add_count(table, row, count)
        if (followed := self._followed.get(id(table))) and self._revision == self._columns.revision:
            for domains, totals in followed[1].items():
                domains.add(totals, row, count)

    def near(self, tables: Sequence[RowCounts], key: str, row: int) -> int:
        """Counts the pods on present rows that have the same value for the label as this one."""
        self._forget_if_stale()
        codes = self._columns.label(key).values
        if (domains := self._present.get(key)) is None:
            domains = self._present[key] = Domains(codes, self._columns.present_mask())
        code, found = codes.item(row), 0
        for table in tables:
            found += self._of_one(table, domains).get(code, 0)
        return found

    def of(self, tables: Sequence[RowCounts], domains: Domains) -> CodeCounts:
        """The caller must not change what it returns."""
        self._forget_if_stale()
        if len(tables) == 1:
            return self._of_one(tables[0], domains)
        totals: CodeCounts = {}
        for table in tables:
            for code, count in self._of_one(table, domains).items():
                add_count(totals, code, count)
        return totals

    def _forget_if_stale(self) -> None:
        if self._revision != self._columns.revision:
            self.forget()

    def _of_one(self, table: RowCounts, domains: Domains) -> CodeCounts:
        if (followed := self._followed.get(id(table))) is None:
            followed = self._followed[id(table)] = table, {}
        if (totals := followed[1].get(domains)) is None:
            totals = followed[1][domains] = {}
            for row, count in table.items():
                domains.add(totals, row, count)
        return totals


def add_count(table: dict[int, int], key: int, count: int) -> None:
    if total := table.get(key, 0) + count:
        table[key] = total
    else:
        del table[key]
