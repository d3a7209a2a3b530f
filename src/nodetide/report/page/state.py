"""What the page may show, and the part of it that one browser asks for."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

import msgspec

from nodetide import __version__
from nodetide.model.demand import BufferState
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quotas import InvalidQuota
from nodetide.report.decision_log import DecisionLog
from nodetide.report.page.rows import Row, shown
from nodetide.report.page.tables import Tables, tabulate

PAGE_SIZE = 15
MOST_MAPPED_NODES = 10_000
_MOST_TERMS = 8
_REST_FACTOR = 9
"""Making tables takes at most a tenth of the time, however large the cluster."""


class Role(StrEnum):
    SYNCING = "syncing"
    STANDBY = "standby"
    LEADING = "leading"


class PageState:
    """Keeping it current takes a few assignments, since mostly nobody looks."""

    def __init__(self, decisions: DecisionLog, *, dry_run: bool) -> None:
        self.decisions = decisions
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
        """A Plan leaves out the load of nodes that it never weighed, and objects that have no effect."""
        self.pods, self.buffers, self.invalid_quotas = pods, buffers, invalid_quotas

    def decided(self, plan: Plan) -> None:
        self.plans_seen += plan is not self.plan
        self.plan, self.decided_at, self.failure = plan, time.time(), ""


class Paginator:
    """Serves all browsers, one at a time and off the event loop. A reply does not grow with the pods."""

    def __init__(self, state: PageState) -> None:
        self._state = state
        self._turn = asyncio.Lock()
        self._tables: Tables | None = None
        self._made_from: object = None
        self._edition = ""
        self._rest_until = 0.0
        self._decided_at: float | None = None

    async def answer(self, query: Mapping[str, str]) -> bytes:
        """`q` searches, `<section>` gives that table's page, and `have` the edition that need not be sent."""
        async with self._turn:
            await self._refresh()
            reply = {"status": self._status(), "edition": self._edition}
            if self._tables is None or query.get("have") == self._edition:
                return msgspec.json.encode(reply)
            return await asyncio.to_thread(_with_sections, reply, self._tables, query)

    async def _refresh(self) -> None:
        state, started = self._state, time.monotonic()
        if state.plan is None or started < self._rest_until:
            return
        buffers, invalid, decided_at = state.buffers(), state.invalid_quotas(), state.decided_at
        sources = state.plans_seen, state.decisions.written, buffers, invalid
        if sources != self._made_from:
            pods, entries = list(state.pods.values()), list(state.decisions.entries)
            self._tables = await asyncio.to_thread(tabulate, state.plan, pods, buffers, entries, invalid)
            self._made_from, self._edition = sources, secrets.token_hex(6)
            self._rest_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)
        self._decided_at = decided_at  # Of what is shown, which during a rest may not be the latest.

    def _status(self) -> dict[str, Any]:
        state, plan = self._state, self._state.plan
        return {
            "version": __version__,
            "now": time.time(),
            "role": state.role,
            "dry_run": state.dry_run,
            "decided_at": self._decided_at,
            "failure": shown(state.failure),
            "fault": plan.health.fault if plan else "",
            "stale": plan.stale if plan else (),
        }


def _with_sections(reply: dict[str, Any], tables: Tables, query: Mapping[str, str]) -> bytes:
    terms = query.get("q", "").lower().split()[:_MOST_TERMS]
    sections, mapped = {}, []
    for name, rows in tables.rows.items():
        found = rows
        for term in terms:
            found = [each for each in found if term in each.words]
        sections[name] = {"total": len(rows), **_page(found, query.get(name, ""))}
        if name == "nodes":
            mapped = _map(found)
    return msgspec.json.encode({**reply, "totals": tables.totals, "sections": sections, "map": mapped})


def _page(rows: list[Row], asked: str) -> dict[str, Any]:
    last = max(len(rows) - 1, 0) // PAGE_SIZE
    page = min(int(asked), last) if asked.isascii() and asked.isdecimal() and len(asked) < 10 else 0
    start = page * PAGE_SIZE
    cells = [each.cells for each in rows[start : start + PAGE_SIZE]]
    return {"found": len(rows), "page": page, "start": start, "rows": cells}


def _map(rows: list[Row]) -> list[dict[str, Any]]:
    """Lists each group's nodes, fullest first. Nodes in no group come last."""
    groups: dict[str, list[tuple[str, int, str]]] = defaultdict(list)
    for cells in (each.cells for each in rows[:MOST_MAPPED_NODES]):
        groups[cells["group"]].append((cells["name"], cells["load"], cells["fate"]))
    return [
        {"group": key, "nodes": sorted(groups[key], key=lambda node: (-node[1], node[0]))}
        for key in sorted(groups, key=lambda key: (not key, key))
    ]
