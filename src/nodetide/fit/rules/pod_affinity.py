"""A pod must share each term's domain with a pod that matches all of its affinity terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nodetide.fit.arrays import as_rows
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import AffinityTerm, Pod, PodShape
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import SelectorIndex

_Terms = tuple[AffinityTerm, ...]


@dataclass
class PodAffinity(Rule):
    plugin = "InterPodAffinity"

    _holders: dict[_Terms, dict[int, dict[Pod, int]]] = field(default_factory=dict)
    """The pods with each set of terms, by row. A set outlives its last pod until the decision ends."""
    _terms: SelectorIndex[_Terms] = field(default_factory=SelectorIndex)

    def tracks(self, shape: PodShape) -> bool:
        return bool(shape.affinity)

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        terms = pod.shape.affinity
        if terms not in self._holders:
            self._holders[terms] = {}
            self._terms.add(terms, terms[0].pods.selector)
        on_row = self._holders[terms].setdefault(row, {})
        on_row[pod] = on_row.get(pod, 0) + count
        if not on_row[pod]:
            del on_row[pod]
        if not on_row:
            del self._holders[terms][row]

    def forget_unused(self) -> None:
        for terms in [terms for terms, holders in self._holders.items() if not holders]:
            del self._holders[terms]
            self._terms.discard(terms)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.affinity)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        queries = tuple(term.pods for term in pod.shape.affinity)
        keys = [term.topology_key for term in pod.shape.affinity]
        present = self.columns.present_mask()
        found = self.pod_index.find(queries, terminating=True)
        unseen = found.unseen_on(verdict.rows, present)
        labelled = np.ones(len(verdict.rows), np.bool_)
        accompanied = labelled.copy()
        anywhere = False
        for key in keys:
            column = self.columns.label(key)
            codes, totals = column.values[verdict.rows], found.by_domain(column, present)
            labelled &= codes != 0
            accompanied &= totals[codes] + unseen > 0
            anywhere = anywhere or bool(totals.any())
        # The first of several pods that only want each other may go anywhere.
        if not anywhere and self.attracts(pod, pod):
            accompanied[:] = verdict.one_at_a_time = True
        verdict.refuse(
            ~(labelled & accompanied),
            RefusalReason.POD_AFFINITY,
            lambda _: f"needs a matching pod in the same {' and '.join(keys)}",
        )

    def surely_admits(self, pod: Pod, row: int) -> bool:
        terms = pod.shape.affinity
        return all(self._matches_near(terms, term.topology_key, row) for term in terms)

    # The scheduler never looks at a bound pod's affinity again. A drain has to.

    def attracts(self, pod: Pod, follower: Pod) -> bool:
        return bool(follower.shape.affinity) and self._selects(follower.shape.affinity, pod)

    def is_followed(self, pod: Pod) -> bool:
        return bool(self._holders) and any(self._holders[terms] for terms in self._terms.matching(pod.labels))

    def followed_across(self, pod: Pod) -> set[str]:
        """Returns the topology keys in whose domains other pods may need this one."""
        held = (terms for terms in self._terms.matching(pod.labels) if self._holders[terms])
        return {term.topology_key for terms in held for term in terms}

    def dependents(self, pod: Pod, row: int, leaving: int = 1) -> Iterator[tuple[Pod, int]]:
        """Yields the pods, and their rows, that may lose their match if `leaving` such pods leave."""
        for terms in self._terms.matching(pod.labels) if self._holders else ():
            holders = self._holders[terms]
            for term in terms if holders and self._selects(terms, pod) else ():
                codes = self.columns.label(term.topology_key).values
                if codes[row] and self._matches_near(terms, term.topology_key, row) <= leaving + 1:
                    rows = as_rows(list(holders))
                    for near in rows[codes[rows] == codes[row]].tolist():
                        yield from ((each, near) for each in holders[near] if each is not pod)

    def is_satisfied(self, pod: Pod, row: int, *, by_itself: bool) -> bool:
        """The pod is on the row. Terminating pods do not count."""
        terms = pod.shape.affinity
        own = not by_itself and pod.gone_by is None and self.attracts(pod, pod)
        return all(self._matches_near(terms, term.topology_key, row) > own for term in terms)

    def _selects(self, terms: _Terms, pod: Pod) -> bool:
        return all(self.pod_index.selects(term.pods, pod.namespace, pod.labels) for term in terms)

    def _matches_near(self, terms: _Terms, key: str, row: int) -> int:
        tables = self.pod_index.tables(tuple(term.pods for term in terms), terminating=False)
        return self.pod_index.domain_counts.near(tables, key, row)
