"""What the page may show. Keeping it current is a few assignments, since mostly nobody looks."""

import time
from collections.abc import Callable, Mapping
from enum import StrEnum

from nodetide.model.buffers import BufferState
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quotas import InvalidQuota
from nodetide.report.journal import Journal


class Role(StrEnum):
    SYNCING = "syncing"
    STANDBY = "standby"
    LEADING = "leading"


class Board:
    def __init__(self, journal: Journal, *, dry_run: bool) -> None:
        self.journal = journal
        self.dry_run = dry_run
        self.role = Role.SYNCING
        self.plan: Plan | None = None
        self.plans_seen = 0
        self.decided_at: float | None = None
        """When the Plan was last found to hold."""
        self.failure = ""
        """Why the loops since then have failed."""
        self.pods: Mapping[str, Pod] = {}
        self.buffers: Callable[[], list[BufferState]] = list
        self.invalid_quotas: Callable[[], list[InvalidQuota]] = list

    def follow(
        self,
        pods: Mapping[str, Pod],
        buffers: Callable[[], list[BufferState]],
        invalid_quotas: Callable[[], list[InvalidQuota]] = list,
    ) -> None:
        """For what a Plan leaves out: the load of nodes that it never weighed, and what has no effect."""
        self.pods, self.buffers, self.invalid_quotas = pods, buffers, invalid_quotas

    def decided(self, plan: Plan) -> None:
        self.plans_seen += plan is not self.plan
        self.plan, self.decided_at, self.failure = plan, time.time(), ""
