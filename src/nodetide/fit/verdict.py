"""What the rules say of one pod and some rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nodetide.fit.arrays import PLENTY, Ints, Mask, Rows
from nodetide.model.reasons import Cause, RefusalReason

Detail = Callable[[int], str]
"""A function that gives the numbers behind one row's refusal, until the cluster changes."""


@dataclass(frozen=True, slots=True)
class Rejection:
    refused: Mask
    cause: Cause
    detail: Detail | None


@dataclass(frozen=True, slots=True)
class SkewLimit:
    """A bound that siblings put on each other: a domain may hold `skew` more than the emptiest one.

    With fewer than `min_domains` domains the emptiest counts as 0, so anti-affinity between siblings
    is a skew of 1 with a number of domains that is never reached.
    """

    key: str
    totals: Ints
    """Pods by label code."""
    domains: Mask
    """The label codes that count as domains."""
    unseen: Ints | int
    """The pods that would join each row's domain if it is a template row and became a node."""
    skew: int
    min_domains: int


class Verdict:
    __slots__ = ("_undecided", "held", "one_at_a_time", "rejections", "room", "rows", "skew_limits")

    def __init__(self, rows: Rows, *, explain: bool) -> None:
        self.rows = rows
        self.room: Ints = np.full(len(rows), PLENTY, np.int64)
        """How many such pods each row takes, apart from the skew limits."""
        self.held: Mask | None = None
        """Rows that a skew limit refuses now, and may admit once siblings are placed elsewhere."""
        self.skew_limits: list[SkewLimit] = []
        self.one_at_a_time = False
        """Placing one pod changes the verdict for its siblings in a way that no skew limit expresses."""
        self.rejections: list[Rejection] | None = [] if explain else None
        self._undecided: Mask | bool = True

    @property
    def fits(self) -> Mask:
        """Returns the rows that would take one such pod now."""
        return self.room > 0 if self.held is None else (self.room > 0) & ~self.held

    def next_rule(self) -> None:
        """Like the scheduler, give only the reasons of the first rule that refuses a row."""
        if self.rejections:
            self._undecided = self.fits

    def refuse(
        self, refused: Mask | bool, cause: Cause | RefusalReason, detail: Detail | None = None
    ) -> None:
        self.room[refused] = 0
        self._record(refused, cause, detail)

    def hold(self, refused: Mask, cause: Cause | RefusalReason, detail: Detail | None = None) -> None:
        self.held = refused if self.held is None else self.held | refused
        self._record(refused, cause, detail)

    def limit(
        self, room: Ints | int, cause: Cause | RefusalReason | None = None, detail: Detail | None = None
    ) -> None:
        """Take no more than `room` on each row. `cause` explains the rows left with none."""
        np.minimum(self.room, np.maximum(room, 0), out=self.room)
        if cause and self.rejections is not None:
            self._record(room <= 0, cause, detail)

    def _record(self, refused: Mask | bool, cause: Cause | RefusalReason, detail: Detail | None) -> None:
        if self.rejections is not None:
            news = np.ones(len(self.rows), np.bool_) & refused & self._undecided
            if news.any():
                self.rejections.append(
                    Rejection(news, cause if isinstance(cause, Cause) else Cause(cause), detail)
                )
