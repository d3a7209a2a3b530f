"""Placing many alike pods at once: first on given rows, in their order, then on new nodes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nodetide.fit.arrays import Ints, Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.dealing import Choose, Deal, deal_within_tallies, fold_private_tallies
from nodetide.fit.verdict import Verdict
from nodetide.fit.work import WorkBudget
from nodetide.model.pod import Pod

Seats = dict[int, int]
"""Pods by row."""

_STEPS_PER_NEW_NODE = 15
_STEPS_PER_ROW_USED = 8
_STEPS_PER_CHECK = 300


class Supply(Protocol):
    """Where new nodes come from."""

    @property
    def sketches(self) -> Rows:
        """One row for each kind of node on offer."""

    def reserve(self, sketches: Sequence[int]) -> int | None:
        """Commit to one more node like one of these rows and say which, or None if none can be had."""

    def open(self, sketch: int, count: int) -> range:
        """Add reserved nodes to the cluster."""


def fill(
    cluster: Cluster,
    pod: Pod,
    count: int,
    rows: Rows,
    *,
    caps: Ints | None = None,
    supply: Supply | None = None,
    level: bool = False,
) -> Seats:
    """Place up to `count` pods, at most `caps` on each row. Call it inside a trial.

    With `level`, pods that spread or keep apart favour the roomiest domains over the order of the rows.
    """
    seats: Seats = {}
    budget = cluster.work.budget_of(pod)
    budget.spend(budget.steps_per_fill)

    def choose(sketches: Sequence[int]) -> int | None:
        affordable = budget.spend(_STEPS_PER_NEW_NODE + len(sketches))
        return supply.reserve(sketches) if supply and affordable else None

    while count and (len(rows) or supply):
        verdict = cluster.check(pod, np.concatenate((rows, supply.sketches)) if supply else rows)
        if caps is not None:
            verdict.limit(caps - as_rows([seats.get(row, 0) for row in rows.tolist()]) if seats else caps)
        pods = 1 if verdict.one_at_a_time else count
        deal = _deal(cluster, verdict, len(rows), pods, choose, budget, level)
        opened = _open(deal, supply) if supply else []
        budget.spend(_STEPS_PER_ROW_USED * len(deal.on_rows))
        for row, pods in deal.on_rows.items():
            if pods:  # A new node may serve only to make up the number of domains.
                cluster.place(pod, row, pods)
                seats[row] = seats.get(row, 0) + pods
                count -= pods
        if not (verdict.one_at_a_time and deal.on_rows):
            break
        rows = np.concatenate((rows, as_rows(opened)))
        budget.spend(_STEPS_PER_CHECK + len(rows) // 20)
    return seats


def _deal(
    cluster: Cluster,
    verdict: Verdict,
    nodes: int,
    count: int,
    choose: Choose,
    budget: WorkBudget,
    level: bool,
) -> Deal:
    """The first `nodes` of the verdict's rows are nodes, and the rest sketches."""
    if count == 1 and nodes and not (level and verdict.tallies):
        fits = verdict.fits[:nodes]
        if fits[first := fits.argmax()]:
            return Deal({int(verdict.rows[first]): 1})
    level, room_before = level and bool(verdict.tallies), verdict.room
    fold_private_tallies(cluster.columns, verdict, nodes)
    if verdict.tallies:
        return deal_within_tallies(cluster.columns, verdict, nodes, count, choose, budget, level=level)

    deal = Deal({})
    roomy = verdict.room[:nodes].nonzero()[0]
    if level:
        roomy = roomy[np.argsort(-room_before[roomy], kind="stable")]
    roomy = roomy[:count]
    for row, room in zip(verdict.rows[roomy].tolist(), verdict.room[roomy].tolist(), strict=True):
        deal.on_rows[row] = min(room, count)
        count -= deal.on_rows[row]
        if not count:
            return deal
    offers = zip(verdict.rows[nodes:].tolist(), verdict.room[nodes:].tolist(), strict=True)
    room_on = {sketch: room for sketch, room in offers if room}
    sketches = list(room_on)
    while count and sketches and (sketch := choose(sketches)) is not None:
        deal.on_new_nodes.setdefault(sketch, []).append(min(room_on[sketch], count))
        count -= min(room_on[sketch], count)
    return deal


def _open(deal: Deal, supply: Supply) -> list[int]:
    opened: list[int] = []
    for sketch, loads in deal.on_new_nodes.items():
        rows = supply.open(sketch, len(loads))
        deal.on_rows.update(zip(rows, loads, strict=True))
        opened += rows
    return opened
