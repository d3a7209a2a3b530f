"""A row for each node: how full it is, and what is to become of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from enum import StrEnum

from nodetide.model.health import NodeClass
from nodetide.model.node import Node
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.reasons import KeepReason, Kept
from nodetide.report.page.rows import Row, row, shown
from nodetide.report.reasons import kept_text


class NodeStatus(StrEnum):
    """These are in the order in which they deserve attention."""

    LEAVING = "leaving"
    UNNEEDED = "unneeded"
    BLOCKED = "blocked"
    UNREADY = "unready"
    STARTING = "starting"
    STAYING = "staying"


_RANKS = {status: rank for rank, status in enumerate(NodeStatus)}
_BY_CLASS = {
    NodeClass.UNREADY: NodeStatus.UNREADY,
    NodeClass.NOT_STARTED: NodeStatus.STARTING,
    NodeClass.BEING_DELETED: NodeStatus.LEAVING,
}


def node_rows(plan: Plan, pods: Iterable[Pod]) -> list[Row]:
    verdicts = plan.scale_down.kept
    removals = {removal.node.name: removal for removal in plan.scale_down.removals}
    loads = {name: kept.utilization for name, kept in verdicts.items() if kept.utilization is not None}
    loads |= {name: removal.utilization for name, removal in removals.items()}
    loads |= _measured([node for name, node in plan.nodes.items() if name not in loads], pods)
    rows = []
    for name in plan.nodes:
        cells = {
            "name": name,
            "group": plan.health.group_of_node.get(name, ""),
            "load": round(100 * loads[name]),
        }
        status = _BY_CLASS.get(plan.health.node_classes.get(name, NodeClass.READY), NodeStatus.STAYING)
        if removal := removals.get(name):
            detail = f"it is {removal.kind}" + (
                f"; pods to move: {len(removal.pods)}" if removal.pods else ""
            )
            cells |= {"fate": NodeStatus.LEAVING, "reason": "Due", "detail": detail}
        elif kept := verdicts.get(name):
            reason = kept.rule_or_reason
            cells |= {"fate": _status(kept) or status, "reason": reason, "detail": shown(kept_text(kept))}
            cells |= {"until": kept.until} if kept.until else {}
        else:  # Between scans only growth is decided.
            cells |= {"fate": status, "reason": "AwaitingScan", "detail": ""}
        rows.append(row(cells, f"is:{cells['fate']}"))
    return sorted(rows, key=lambda each: (_RANKS[each.cells["fate"]], each.cells["load"], each.cells["name"]))


def _status(kept: Kept) -> NodeStatus | None:
    if kept.reason is KeepReason.BEING_DELETED:
        return NodeStatus.LEAVING
    if kept.unneeded_since is not None:
        return NodeStatus.UNNEEDED
    return NodeStatus.BLOCKED if kept.blocker else None


def _measured(nodes: Collection[Node], pods: Iterable[Pod]) -> dict[str, float]:
    """Measures the nodes that the planner did not, such as those of a group at its minimum."""
    kinds = {node.name: (node.gpu_resource,) if node.gpu_resource else (CPU, MEMORY) for node in nodes}
    requested: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods if kinds else ():
        for kind in kinds.get(pod.node_name, ()):
            requested[pod.node_name][kind] += pod.shape.requests.get(kind, 0)
    return {
        node.name: max(
            (
                amount / whole
                for kind, amount in requested[node.name].items()
                if (whole := node.allocatable.get(kind))
            ),
            default=0.0,
        )
        for node in nodes
    }
