"""Everything that the page can show of one Plan."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nodetide.model.buffers import BufferState
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quotas import InvalidQuota
from nodetide.report.journal import Entry
from nodetide.report.page.demands import buffer_rows, waiting_rows
from nodetide.report.page.groups import group_rows, problem_rows
from nodetide.report.page.nodes import node_rows
from nodetide.report.page.quotas import quota_rows
from nodetide.report.page.requests import request_rows
from nodetide.report.page.rows import Row, row, shown
from nodetide.report.page.words import in_words
from nodetide.report.wording import UNHELPED


@dataclass(frozen=True, slots=True)
class Tables:
    rows: dict[str, list[Row]]
    """By section."""
    totals: dict[str, int]


def tabulate(
    plan: Plan,
    pods: Iterable[Pod],
    buffers: Iterable[BufferState],
    entries: list[Entry],
    invalid_quotas: Iterable[InvalidQuota] = (),
) -> Tables:
    rows = {
        "problems": list(problem_rows(plan)),
        "groups": list(group_rows(plan)),
        "waiting": waiting_rows(plan),
        "nodes": node_rows(plan, pods),
        "buffers": list(buffer_rows(plan, buffers)),
        "requests": list(request_rows(plan)),
        "quotas": list(quota_rows(plan, invalid_quotas)),
        "timeline": list(_timeline_rows(entries)),
    }
    waiting = [each.cells for each in rows["waiting"]]
    totals = {
        **Counter(str(each.cells["fate"]) for each in rows["nodes"]),
        "nodes": len(plan.nodes),
        "ready": plan.health.counts.ready,
        "groups": len(plan.health.groups),
        "coming": sum(each.cells["coming"] for each in rows["groups"]),
        "planned": sum(resize.target - resize.current for resize in plan.scale_up.resizes),
        "waiting": sum(each["count"] for each in waiting),
        "unhelped": sum(each["count"] for each in waiting if each["reason"] in UNHELPED),
    }
    return Tables(rows, totals)


def _timeline_rows(entries: list[Entry]) -> Iterator[Row]:
    for entry in reversed(entries):
        facts = {key: shown(_text(value)) for key, value in entry.facts.items()}
        facts.pop("waits_for", None)  # The table of nodes tells what it waits for now.
        if "reason" in facts:
            facts["reason"] = in_words(facts["reason"])
        cells = {
            "time": entry.time,
            "message": shown(entry.message),
            "warning": entry.warning,
            "facts": facts,
        }
        yield row(cells, *facts.values())


def _text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
