"""A row for each workload whose pods wait for the same reason, and for each buffer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from nodetide.model.demand import BufferState, Demand, Origin, Share
from nodetide.model.health import NodeClass
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quantity import Resources
from nodetide.model.reasons import Refusal
from nodetide.report.page.rows import Row, amounts, row, shown
from nodetide.report.reasons import refusal_detail, refusal_text
from nodetide.report.view import Workload, WorkloadPods, by_workload
from nodetide.report.wording import UNHELPED

_PLANNED = "NodePlanned"
_MOST_OWNERS = 50
_MOST_REFUSALS = 6
_MOST_GROUPS_NAMED = 3


def _answers(plan: Plan) -> Iterator[tuple[Share, str, tuple[Refusal, ...], float | None]]:
    for share in plan.scale_up.triggers:
        yield share, _PLANNED, (), None
    for waiting in plan.scale_up.waiting:
        yield waiting.share, waiting.reason, waiting.refusals, waiting.until


def waiting_rows(plan: Plan) -> list[Row]:
    """Pods for which no node is coming are first, and then the most numerous."""
    found: dict[tuple[Workload, str, tuple[Refusal, ...], Resources], WorkloadPods] = {}
    for share, reason, refusals, until in _answers(plan):
        if share.demand.origin not in (Origin.BUFFER, Origin.REQUEST):
            for workload, pods, count in _summarized(share):
                key = workload, reason, refusals, share.demand.sample.shape.requests
                found.setdefault(key, WorkloadPods(until)).add(pods, count)
    rows, amounts_once, refusals_once = [], cache(amounts), cache(_refusals)
    for ((kind, namespace, owner), reason, refusals, requests), waiters in found.items():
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


def _summarized(share: Share) -> list[tuple[Workload, Sequence[Pod], int]]:
    """Bare pods share one row, and so do like pods of very many owners, as in a queue of Jobs."""
    unnamed, pods = Workload("Pod", share.demand.sample.namespace, ""), share.pods
    if len({pod.owner for pod in pods}) > _MOST_OWNERS or (pods and not any(pod.owner for pod in pods)):
        return [(unnamed, pods, len(pods))]
    return [(unnamed if each.kind == "Pod" else each, own, count) for each, own, count in by_workload(share)]


def buffer_rows(plan: Plan, buffers: Iterable[BufferState]) -> Iterator[Row]:
    samples: dict[str, Pod] = {}
    held: Counter[str] = Counter()
    coming: Counter[str] = Counter()
    for placement in plan.scale_up.placements:
        if key := _buffer_key(placement.demand):
            samples[key] = placement.demand.sample
            for node, count in placement.nodes.items():
                exists = isinstance(node, str) and plan.health.node_classes[node] is not NodeClass.NOT_STARTED
                (held if exists else coming)[key] += count
    refused: dict[str, tuple[str, tuple[Refusal, ...]]] = {}
    for share, reason, refusals, _ in _answers(plan):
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
