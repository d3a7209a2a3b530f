"""The latest decision as JSON, for /snapshotz."""

from typing import Any

import msgspec

from nodetide.model.health import GroupHealth
from nodetide.model.node import Node
from nodetide.model.plan import Plan, Waiting
from nodetide.model.reasons import Kept
from nodetide.report.reasons import blocker_text, kept_text, refusal_detail, refusal_text

FORMAT_VERSION = 1


def snapshot_json(plan: Plan) -> bytes:
    removals = {removal.node.name: removal.kind for removal in plan.scale_down.removals}
    nodes = [
        {
            **_node(node),
            "group": plan.health.group_of_node.get(name),
            "state": plan.health.node_classes.get(name),
            "kept": _kept(kept) if (kept := plan.scale_down.kept.get(name)) else None,
            "removal": removals.get(name),
        }
        for name, node in plan.nodes.items()
    ]
    return msgspec.json.encode(
        {
            "version": FORMAT_VERSION,
            "time": plan.time,
            "fault": plan.health.fault,
            "stale": plan.stale,
            "problems": plan.problems,
            "nodes": nodes,
            "groups": [_group(health) for health in plan.health.groups.values()],
            "resizes": plan.scale_up.resizes,
            "triggers": [pod.key for share in plan.scale_up.triggers for pod in share.pods],
            "waiting": [_waiting(waiting) for waiting in plan.scale_up.waiting],
        }
    )


def _node(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "labels": node.labels,
        "taints": [str(taint) for taint in node.taints],
        "allocatable": node.allocatable,
    }


def _kept(kept: Kept) -> dict[str, Any]:
    blocker = kept.blocker
    return {
        "reason": kept.reason,
        "detail": kept_text(kept),
        "utilization": kept.utilization,
        "blocker": blocker
        and {"pod_key": blocker.pod_key, "rule": blocker.rule, "detail": blocker_text(blocker)},
        "unneeded_since": kept.unneeded_since,
        "until": kept.until,
    }


def _group(health: GroupHealth) -> dict[str, Any]:
    group, template = health.group, health.template
    return {
        "id": group.id,
        "min_size": group.min_size,
        "max_size": group.max_size,
        "target": group.target,
        "arriving": health.arriving,
        "healthy": health.healthy,
        "backoff": health.backoff,
        "hold": group.hold.detail if group.hold else None,
        "template": {**_node(template.node), "pods": [pod.key for pod in template.pods]}
        if template
        else None,
    }


def _waiting(waiting: Waiting) -> dict[str, Any]:
    return {
        "pods": [pod.key for pod in waiting.share.pods],
        "count": waiting.share.count,
        "requests": waiting.share.demand.sample.shape.requests,
        "reason": waiting.reason,
        "refusals": [
            {"text": refusal_text(each), "groups": each.groups, "detail": refusal_detail(each)}
            for each in waiting.refusals
        ],
    }
