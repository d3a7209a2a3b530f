"""A row for each workload whose pods wait for the same reason, and for each buffer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from nodetide.model.buffers import BufferState
from nodetide.model.demand import Demand, Origin, Share
from nodetide.model.health import NodeClass
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quantity import Resources
from nodetide.model.reasons import Refusal
from nodetide.report.page.rows import Row, amounts, row, shown
from nodetide.report.reasons import (
    refusal_detail,
    refusal_text,
)
from nodetide.report.wording import UNHELPED

_PLANNED = "NodePlanned"
_NO_OWNER = ("Pod", "")
_MOST_OWNERS = 50
_MOST_REFUSALS = 6
_MOST_GROUPS_NAMED = 3


@dataclass(slots=True)
class _Waiters:
    until: float | None
    count: int = 0
    pods: list[Pod] = field(default_factory=list)


def _fates(plan: Plan) -> Iterator[tuple[Share, str, tuple[Refusal, ...], float | None]]:
    for share in plan.scale_up.triggers:
        yield share, _PLANNED, (), None
    for waiting in plan.scale_up.waiting:
        yield waiting.share, waiting.reason, waiting.refusals, waiting.until


def waiting_rows(plan: Plan) -> list[Row]:
    """Those that no node is coming for are first, and then the most numerous."""
    found: dict[tuple[str, str, str, str, tuple[Refusal, ...], Resources], _Waiters] = {}
    for share, reason, refusals, until in _fates(plan):
        if share.demand.origin in (Origin.BUFFER, Origin.REQUEST):
            continue
        real = share.pods
        for (kind, owner), pods in _by_workload(real or (share.demand.sample,)).items():
            key = pods[0].namespace, kind, owner, reason, refusals, pods[0].shape.requests
            waiters = found.setdefault(key, _Waiters(until))
            waiters.count += len(pods) if real else share.count
            waiters.pods += pods if real else ()
    rows, amounts_once, refusals_once = [], cache(amounts), cache(_refusals)
    for (namespace, kind, owner, reason, refusals, requests), waiters in found.items():
        cells = {
            "namespace": namespace,
            "kind": shown(kind),
            "owner": shown(owner),
            "example": waiters.pods[0].name if waiters.pods else "",
            "count": waiters.count,
            "requests": amounts_once(requests),
            "reason": reason,
            "until": waiters.until,
            **refusals_once(refusals),
        }
        rows.append(row(cells, *(pod.key for pod in waiters.pods), *_words(refusals)))
    return sorted(
        rows, key=lambda each: (each.cells["reason"] not in UNHELPED, -each.cells["count"], each.words)
    )


def _by_workload(pods: Sequence[Pod]) -> dict[tuple[str, str], Sequence[Pod]]:
    """By their owner's kind and name. Like pods of very many owners, as in a queue of Jobs, stay together."""
    found: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in pods:
        found[(pod.owner.kind, pod.owner.name) if pod.owner else _NO_OWNER].append(pod)
        if len(found) > _MOST_OWNERS:
            return {_NO_OWNER: pods}
    return dict(found)


def buffer_rows(plan: Plan, buffers: Iterable[BufferState]) -> Iterator[Row]:
    samples: dict[str, Pod] = {}
    held: Counter[str] = Counter()
    coming: Counter[str] = Counter()
    for placement in plan.scale_up.placements:
        if key := _buffer_key(placement.demand):
            samples[key] = placement.demand.sample
            for node, count in placement.nodes.items():
                exists = plan.health.node_classes.get(node) not in (None, NodeClass.NOT_STARTED)
                (held if exists else coming)[key] += count
    refused: dict[str, tuple[str, tuple[Refusal, ...]]] = {}
    for share, reason, refusals, _ in _fates(plan):
        if key := _buffer_key(share.demand):
            samples[key] = share.demand.sample
            if reason in UNHELPED:
                refused[key] = reason, refusals
    for buffer in sorted(buffers, key=lambda each: each.key):
        key = buffer.key
        reason, refusals = refused.get(key, ("", ()))
        cells = {
            "name": key,
            "follows": shown(buffer.follows),
            "requests": amounts(samples[key].shape.requests) if key in samples else "",
            "replicas": buffer.replicas,
            "held": held[key],
            "coming": coming[key],
            "trouble": shown(buffer.trouble),
            "reason": reason,
            **_refusals(refusals),
        }
        yield row(cells, *_words(refusals))


def _buffer_key(demand: Demand) -> str:
    source = demand.source
    return f"{source.namespace}/{source.name}" if source and demand.origin is Origin.BUFFER else ""


def _refusals(refusals: tuple[Refusal, ...]) -> dict[str, Any]:
    listed = [
        {
            "text": shown(refusal_text(each)),
            "detail": shown(refusal_detail(each)),
            "groups": each.groups[:_MOST_GROUPS_NAMED],
            "more": max(len(each.groups) - _MOST_GROUPS_NAMED, 0),
        }
        for each in refusals[:_MOST_REFUSALS]
    ]
    return {"refusals": listed, "more_refusals": len(refusals) - len(listed)}


def _words(refusals: tuple[Refusal, ...]) -> set[str]:
    return {refusal_text(each) for each in refusals}
