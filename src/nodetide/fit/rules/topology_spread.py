"""Placing a pod must not put its domain more than `maxSkew` above the emptiest domain."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nodetide.fit import masks
from nodetide.fit.arrays import PLENTY, Ints, Mask
from nodetide.fit.columns import Columns
from nodetide.fit.domain_counts import Domains, RowCounts
from nodetide.fit.pod_index import PodCounts
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import SkewLimit, Verdict
from nodetide.model.pod import Pod, PodShape, Spread
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import ANY_NODE, matches

_MOST_TOPOLOGIES = 200


class _Topology(NamedTuple):
    counted: Mask
    """By row."""
    domains: Mask
    """By label code."""
    size: int
    of_rows: Domains


@dataclass
class TopologySpread(Rule):
    plugin = "PodTopologySpread"

    _known: dict[object, list[_Topology]] = field(default_factory=dict)
    """Finding a topology takes a pass over all nodes, and most apps share theirs."""
    _known_at: int = -1

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.spread)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        self._check_all(pod, {}, verdict)

    def surely_admits(self, pod: Pod, row: int) -> bool:
        """Assumes that the pod matches its own selectors, which is the stricter case."""
        index = self.pod_index
        for spread, topology in zip(pod.shape.spread, self._topologies(pod.shape), strict=True):
            tables = index.tables((spread.pods,), terminating=False)
            totals = index.domain_counts.of(tables, topology.of_rows)
            code = self.columns.label(spread.topology_key).values.item(row)
            fills_all = max(spread.min_domains, 1) <= topology.size == len(totals)
            if (
                not code
                or totals.get(code, 0) - (min(totals.values()) if fills_all else 0) >= spread.max_skew
            ):
                return False
        return True

    def recheck(self, pod: Pod, nominees: list[Pod], verdict: Verdict) -> None:
        neighbours = sum(nominee.namespace == pod.namespace for nominee in nominees)
        self._check_all(pod, {verdict.rows[0]: neighbours}, verdict)

    def _check_all(self, pod: Pod, nominated: RowCounts, verdict: Verdict) -> None:
        for spread, topology in zip(pod.shape.spread, self._topologies(pod.shape), strict=True):
            # For an empty selector, although it matches every pod, the scheduler counts only nominees.
            found = (
                self.pod_index.find((spread.pods,), terminating=False)
                if spread.pods.selector
                else PodCounts.of([nominated])
            )
            self._check_one(pod, spread, found, topology, verdict)
            verdict.next_rule()

    def _topologies(self, shape: PodShape) -> list[_Topology]:
        if self._known_at != self.columns.revision or len(self._known) > _MOST_TOPOLOGIES:
            self._known, self._known_at = {}, self.columns.revision
            self.pod_index.domain_counts.forget()  # The counts would keep old topologies in memory.
        taints = shape.tolerations, self.columns.retaints
        terms = [
            (each.topology_key, each.honours_affinity, each.honours_taints and taints)
            for each in shape.spread
        ]
        if (found := self._known.get(key := (shape.node_selector, *terms))) is None:
            found = self._known[key] = list(_find_topologies(self.columns, shape))
        return found

    def _check_one(
        self, pod: Pod, spread: Spread, found: PodCounts, topology: _Topology, verdict: Verdict
    ) -> None:
        key, column = spread.topology_key, self.columns.label(spread.topology_key)
        codes = column.values[verdict.rows]
        verdict.refuse(codes == 0, RefusalReason.SPREAD_LABEL_MISSING, lambda _: f"needs the label {key}")
        verdict.next_rule()

        counted, domains, size, _ = topology
        totals = found.by_domain(column, counted)
        unseen = found.unseen_on(verdict.rows, self.columns.present_mask())
        may_fill_all = max(spread.min_domains, 1) <= size <= len(found.rows)
        emptiest = int(totals[domains].min()) if may_fill_all else 0

        counts_itself = matches(spread.pods.selector, pod.labels)
        floor = emptiest if isinstance(unseen, int) else _emptiest_other(totals, domains, codes, spread)
        crowded = totals[codes] + unseen + counts_itself - floor > spread.max_skew

        def detail(row: int) -> str:
            code = column.values[row]
            return f"{key}={column.meanings[code]} has {totals[code]} such pods, the emptiest {emptiest}"

        if counts_itself and spread.pods.selector:
            verdict.hold(crowded, RefusalReason.SPREAD, detail)
            verdict.skew_limits.append(
                SkewLimit(key, totals, domains, unseen, spread.max_skew, spread.min_domains)
            )
        else:
            verdict.refuse(crowded, RefusalReason.SPREAD, detail)


def counted_rows(columns: Columns, shape: PodShape) -> Iterator[tuple[Spread, Mask]]:
    """Yields each of the shape's constraints, with the rows that make up its domains."""
    labelled = columns.present_mask().copy()
    for spread in shape.spread:
        labelled &= columns.label(spread.topology_key).values[: len(labelled)] != 0
    for spread in shape.spread:
        counted = labelled
        if spread.honours_affinity and shape.node_selector != ANY_NODE:
            counted = counted & masks.selected(columns, shape.node_selector, columns.all_rows())
        if spread.honours_taints:
            counted = counted & masks.tolerated(columns, shape.tolerations, columns.all_rows())
        yield spread, counted


def _find_topologies(columns: Columns, shape: PodShape) -> Iterator[_Topology]:
    for spread, counted in counted_rows(columns, shape):
        column = columns.label(spread.topology_key)
        domains = np.zeros(len(column.meanings), np.bool_)
        domains[column.values[: len(counted)][counted]] = True
        yield _Topology(counted, domains, int(np.count_nonzero(domains)), Domains(column.values, counted))


def gains_a_domain(columns: Columns, shape: PodShape, first_new: int) -> bool:
    """Returns whether the rows from `first_new` on give such pods a domain that the rows before do not."""
    for spread, counted in counted_rows(columns, shape):
        column = columns.label(spread.topology_key)
        known = np.zeros(len(column.meanings), np.bool_)
        known[column.values[:first_new][counted[:first_new]]] = True
        if not known[column.values[first_new : len(counted)][counted[first_new:]]].all():
            return True
    return False


def _emptiest_other(totals: Ints, domains: Mask, codes: Ints, spread: Spread) -> Ints:
    """Returns, for each code, the least total among the other domains, were its own a domain too.

    A template row whose DaemonSet pods match raises its own domain, which may have been the emptiest.
    """
    least, second = np.sort(np.append(totals[domains], [PLENTY, PLENTY]))[:2]
    others = np.where(domains[codes] & (totals[codes] == least), second, least)
    return np.where(np.count_nonzero(domains) + ~domains[codes] >= spread.min_domains, others, 0)
