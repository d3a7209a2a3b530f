"""Finds the pods that a selector matches, and the rows that hold a port, disk or claim.

Pods are counted in cohorts: one namespace, and the same values for the label keys that some selector
reads. A label that nothing reads, such as a Job's index, splits nothing. Nothing is counted until a
rule first asks, and counting starts over when a selector reads a new key.
"""

from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nodetide.fit.arrays import Ints, Mask, Rows
from nodetide.fit.columns import Codes, Columns
from nodetide.fit.domain_counts import DomainCounts, RowCounts, add_count
from nodetide.model import versions
from nodetide.model.frozen import FOR_A_WHOLE_CLUSTER, FrozenMap, Memo
from nodetide.model.pod import Pod, PodQuery, PodShape
from nodetide.model.selectors import Labels, Operator, SelectorIndex, matches

H = TypeVar("H", bound=Hashable)

_Question = tuple[tuple[PodQuery, ...], bool]
_SLACK = 1000


class _Cohort(NamedTuple):
    namespace: str
    labels: Labels
    terminating: bool


class PodCounts(NamedTuple):
    """The number of pods on each of some rows. A row may be listed more than once."""

    rows: Rows
    counts: Ints

    @classmethod
    def of(cls, tables: list[RowCounts]) -> "PodCounts":
        size = sum(map(len, tables))
        rows = np.fromiter(chain.from_iterable(tables), np.int64, size)
        return cls(rows, np.fromiter(chain.from_iterable(map(dict.values, tables)), np.int64, size))

    def by_domain(self, domains: Codes[str | None], counted: Mask) -> Ints:
        """Sums the `counted` rows by label code. Rows without the label are in no domain."""
        weights = self.counts * counted[self.rows]
        totals = np.bincount(domains.values[self.rows], weights, len(domains.meanings)).astype(np.int64)
        totals[0] = 0
        return totals

    def unseen_on(self, rows: Rows, present: Mask) -> Ints | int:
        """Counts a template row's own DaemonSet pods, which no other row sees."""
        hidden = ~present[self.rows]
        if not hidden.any():
            return 0
        return np.bincount(self.rows, self.counts * hidden, len(present)).astype(np.int64)[rows]


class PodIndex:
    def __init__(self, columns: Columns) -> None:
        self.namespaces: dict[str, Labels] = {}
        self.domain_counts = DomainCounts(columns)
        self._columns = columns
        self._keys: set[str] = set()
        self.visible: Memo[Labels, Labels] = Memo(self._project, FOR_A_WHOLE_CLUSTER)
        """The part of a pod's labels that some selector reads."""
        self._start_over()

    def _start_over(self) -> None:
        self.counting = False
        self._cohorts: dict[tuple[str, Labels, bool], RowCounts] = {}
        self._by_label: dict[tuple[str, str], list[_Cohort]] = {}
        self._cohorts_at_start = 0
        self.forget_answers()

    def forget_answers(self) -> None:
        self._answers: dict[_Question, list[RowCounts]] = {}
        self._questions: SelectorIndex[_Question] = SelectorIndex()

    def note_selectors(self, shape: PodShape) -> None:
        rules = (*shape.affinity, *shape.anti_affinity)
        queries = [term.pods for term in rules] + [spread.pods for spread in shape.spread]
        keys = {requirement.key for query in queries for requirement in query.selector}
        if not keys <= self._keys:
            self._keys |= keys
            self.visible.clear()
            self._start_over()

    def set_namespace(self, name: str, labels: Labels | None) -> None:
        if labels is None:
            self.namespaces.pop(name, None)
        else:
            self.namespaces[name] = labels
        self.forget_answers()

    def selects(self, query: PodQuery, namespace: str, labels: Labels) -> bool:
        """The query is a term of the pod being placed."""
        # Older schedulers also try such a term's namespace selector on no labels at all, so one made only of
        # NotIn and DoesNotExist takes in every namespace.
        everywhere = (
            query.namespace_selector is not None
            and self._columns.minor < versions.EXACT_NAMESPACE_SELECTORS
            and matches(query.namespace_selector, {})
        )
        return (everywhere or self.covers(query, namespace)) and matches(query.selector, labels)

    def covers(self, query: PodQuery, namespace: str) -> bool:
        if namespace in query.namespaces:
            return True
        if query.namespace_selector is None:
            return False
        labels = self.namespaces.get(namespace) or {"kubernetes.io/metadata.name": namespace}
        return matches(query.namespace_selector, labels)

    def find(self, queries: tuple[PodQuery, ...], *, terminating: bool) -> PodCounts:
        """Returns the pods that all the queries select, with or without those that are terminating."""
        return PodCounts.of(self.tables(queries, terminating=terminating))

    def tables(self, queries: tuple[PodQuery, ...], *, terminating: bool) -> list[RowCounts]:
        """Returns the same pods by cohort."""
        if not self.counting:
            self._count_all()
        question = (queries, terminating)
        tables = self._answers.get(question)
        if tables is None:
            cohorts = [cohort for cohort in self._shortlist(queries[0]) if self._answers_to(question, cohort)]
            tables = self._answers[question] = [self._cohorts[cohort] for cohort in cohorts]
            self._questions.add(question, queries[0].selector)
        return tables

    def table_for(self, pod: Pod) -> RowCounts:
        """Returns the pod's cohort. While `counting`, whoever moves the pod must keep it current."""
        key = (pod.shape.namespace, self.visible[pod.labels], pod.gone_by is not None)
        table = self._cohorts.get(key)
        return self._add_cohort(_Cohort(*key)) if table is None else table

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        self.domain_counts.move(self.table_for(pod), row, count)

    def forget_unused(self) -> None:
        self.visible.forget_if_large()
        self.domain_counts.forget()
        if len(self._cohorts) > 2 * self._cohorts_at_start + _SLACK:
            self._start_over()
        elif len(self._answers) > 2 * len(self._cohorts) + _SLACK:
            self.forget_answers()

    def _project(self, labels: Labels) -> Labels:
        return FrozenMap({key: value for key, value in labels.items() if key in self._keys})

    def _count_all(self) -> None:
        self.counting = True
        # Siblings share their labels and shape, and an identity is quicker to look up than a value.
        tables: dict[tuple[int, int, bool], RowCounts] = {}
        for row, residents in enumerate(self._columns.residents):
            for pod, count in residents.items():
                siblings = (id(pod.labels), id(pod.shape), pod.gone_by is None)
                if (table := tables.get(siblings)) is None:
                    table = tables[siblings] = self.table_for(pod)
                table[row] = table.get(row, 0) + count
        self._cohorts_at_start = len(self._cohorts)

    def _add_cohort(self, cohort: _Cohort) -> RowCounts:
        table = self._cohorts[cohort] = {}
        for label in cohort.labels.items():
            self._by_label.setdefault(label, []).append(cohort)
        for question in self._questions.matching(cohort.labels):
            if self._answers_to(question, cohort):
                self._answers[question].append(table)
        return table

    def _shortlist(self, query: PodQuery) -> list[_Cohort]:
        shortlists = [
            [cohort for value in set(needed.values) for cohort in self._by_label.get((needed.key, value), ())]
            for needed in query.selector
            if needed.operator is Operator.IN
        ]
        return min(shortlists, key=len) if shortlists else [_Cohort(*key) for key in self._cohorts]

    def _answers_to(self, question: _Question, cohort: _Cohort) -> bool:
        queries, terminating = question
        if cohort.terminating and not terminating:
            return False
        return all(self.selects(query, cohort.namespace, cohort.labels) for query in queries)


class HolderIndex(Generic[H]):
    """Tells which rows hold each of many scarce things."""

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
        """Marks those of `rows` that hold any of the things. The cluster has `size` rows."""
        held = np.zeros(size, np.bool_)
        for thing in things:
            if table := self._holders.get(thing):
                held[list(table)] = True
        return held[rows]
