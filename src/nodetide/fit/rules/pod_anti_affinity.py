"""A pod must not share a domain with a pod that it shuns, or with one that shuns it."""

from dataclasses import dataclass, field

import numpy as np

from nodetide.fit.arrays import PLENTY, Mask, Rows
from nodetide.fit.domain_counts import RowCounts
from nodetide.fit.pod_index import PodCounts
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import SkewLimit, Verdict
from nodetide.model.pod import AffinityTerm, Pod, PodShape
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import SelectorIndex


@dataclass
class PodAntiAffinity(Rule):
    plugin = "InterPodAffinity"

    _holders: dict[AffinityTerm, RowCounts] = field(default_factory=dict)
    """Where the pods with each term are. A term outlives its last pod until the decision ends."""
    _terms: SelectorIndex[AffinityTerm] = field(default_factory=SelectorIndex)

    def tracks(self, shape: PodShape) -> bool:
        return bool(shape.anti_affinity)

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        for term in pod.shape.anti_affinity:
            if term not in self._holders:
                self._holders[term] = {}
                self._terms.add(term, term.pods.selector)
            self.pod_index.domain_counts.move(self._holders[term], row, count)

    def forget_unused(self) -> None:
        for term in [term for term, holders in self._holders.items() if not holders]:
            del self._holders[term]
            self._terms.discard(term)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.anti_affinity or (self._holders and self._shunning(pod)))

    def check(self, pod: Pod, verdict: Verdict) -> None:
        shunned: dict[AffinityTerm, PodCounts] = {}
        for term in pod.shape.anti_affinity:
            shunned[term] = self.pod_index.find((term.pods,), terminating=True)
            self._refuse_near(shunned[term], term, verdict, own=True)
            if self.pod_index.selects(term.pods, pod.namespace, pod.labels):
                empty = np.zeros(len(self.columns.label(term.topology_key).meanings), np.int64)
                verdict.skew_limits.append(
                    SkewLimit(term.topology_key, empty, empty != 0, 0, skew=1, min_domains=PLENTY)
                )
        for term in self._shunning(pod):
            # Siblings shun each other, so their rows have been refused already.
            if term not in shunned or self._holders[term].keys() - shunned[term].rows.tolist():
                self._refuse_near(PodCounts.of([self._holders[term]]), term, verdict, own=False)

    def surely_admits(self, pod: Pod, row: int) -> bool:
        index = self.pod_index
        near = [(term, index.tables((term.pods,), terminating=True)) for term in pod.shape.anti_affinity]
        near += [(term, [self._holders[term]]) for term in self._shunning(pod)]
        return not any(index.domain_counts.near(tables, term.topology_key, row) for term, tables in near)

    def recheck(self, pod: Pod, nominees: list[Pod], verdict: Verdict) -> None:
        # The scheduler skips this rule, nominees or not, for a pod with no term that no bound pod shuns.
        if (
            pod.shape.affinity
            or pod.shape.anti_affinity
            or self._bound_pod_shuns(pod, nominees, verdict.rows[0])
        ):
            self.check(pod, verdict)

    def _bound_pod_shuns(self, pod: Pod, nominees: list[Pod], nominated_row: int) -> bool:
        for term in self._shunning(pod):
            holders = self._holders[term].copy()
            holders[nominated_row] = holders.get(nominated_row, 0) - sum(
                nominee.shape.anti_affinity.count(term) for nominee in nominees
            )
            domains = self.columns.label(term.topology_key)
            if PodCounts.of([holders]).by_domain(domains, self.columns.present_mask()).any():
                return True
        return False

    def _shunning(self, pod: Pod) -> list[AffinityTerm]:
        return [
            term
            for term in self._terms.matching(pod.labels)
            if self.pod_index.covers(term.pods, pod.namespace)
        ]

    def _refuse_near(self, found: PodCounts, term: AffinityTerm, verdict: Verdict, *, own: bool) -> None:
        if len(found.rows):
            verdict.refuse(
                self._near(found, term.topology_key, verdict.rows),
                RefusalReason.POD_ANTI_AFFINITY if own else RefusalReason.EXISTING_ANTI_AFFINITY,
                lambda _: f"a pod in the same {term.topology_key} rules it out",
            )
            verdict.next_rule()

    def _near(self, found: PodCounts, key: str, rows: Rows) -> Mask:
        column, present = self.columns.label(key), self.columns.present_mask()
        codes = column.values[rows]
        near: Mask = (found.by_domain(column, present)[codes] + found.unseen_on(rows, present) > 0) & (
            codes != 0
        )
        return near
