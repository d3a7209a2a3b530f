"""The part of the tables that one browser asks for. Its size does not grow with the number of pods."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from nodetide import __version__
from nodetide.report.page.board import Board
from nodetide.report.page.rows import Row, shown
from nodetide.report.page.tables import Tables, tabulate

PAGE_SIZE = 15
MOST_MAPPED_NODES = 10_000
_MOST_TERMS = 8
_REST_FACTOR = 9
"""So that making tables takes at most a tenth of the time, however large the cluster."""


class Excerpts:
    """Shared by all browsers, which are served one at a time and off the event loop."""

    def __init__(self, board: Board) -> None:
        self._board = board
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
            return await asyncio.to_thread(_with_excerpt, reply, self._tables, query)

    async def _refresh(self) -> None:
        board, started = self._board, time.monotonic()
        if board.plan is None or started < self._rest_until:
            return
        buffers, invalid, decided_at = board.buffers(), board.invalid_quotas(), board.decided_at
        sources = board.plans_seen, board.journal.written, buffers, invalid
        if sources != self._made_from:
            pods, entries = list(board.pods.values()), list(board.journal.entries)
            self._tables = await asyncio.to_thread(tabulate, board.plan, pods, buffers, entries, invalid)
            self._made_from, self._edition = sources, secrets.token_hex(6)
            self._rest_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)
        self._decided_at = decided_at  # Of what is shown, which during a rest may not be the latest.

    def _status(self) -> dict[str, Any]:
        board, plan = self._board, self._board.plan
        return {
            "version": __version__,
            "now": time.time(),
            "role": board.role,
            "dry_run": board.dry_run,
            "decided_at": self._decided_at,
            "failure": shown(board.failure),
            "fault": plan.health.fault if plan else "",
            "stale": plan.stale if plan else (),
        }


def _with_excerpt(reply: dict[str, Any], tables: Tables, query: Mapping[str, str]) -> bytes:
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
    """By group, fullest first. Nodes in no group come last."""
    groups: dict[str, list[tuple[str, int, str]]] = defaultdict(list)
    for cells in (each.cells for each in rows[:MOST_MAPPED_NODES]):
        groups[cells["group"]].append((cells["name"], cells["load"], cells["fate"]))
    return [
        {"group": key, "nodes": sorted(groups[key], key=lambda node: (-node[1], node[0]))}
        for key in sorted(groups, key=lambda key: (not key, key))
    ]
