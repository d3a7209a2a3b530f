"""The latest decision as JSON, for /snapshotz."""

from typing import Any

import msgspec

from nodetide.model.health import GroupHealth
from nodetide.model.node import Node
from nodetide.model.plan import Plan, Waiting

FORMAT_VERSION = 1


def snapshot_json(plan: Plan) -> bytes:
    removals = {removal.node.name: removal.kind for removal in plan.scale_down.removals}
    nodes = [
        {
            **_node(node),
            "group": plan.health.group_of_node.get(name),
            "state": plan.health.node_classes.get(name),
            "kept": plan.scale_down.kept.get(name),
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
        "refusals": waiting.refusals,
    }
