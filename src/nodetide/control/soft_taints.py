"""Steering new pods away from unneeded nodes."""

import time

import structlog

from nodetide.control.node_marks import NodeMarks
from nodetide.control.settings import SoftTaintSettings
from nodetide.kube.errors import ApiError, NotFound
from nodetide.model.node import Node
from nodetide.model.plan import Plan
from nodetide.model.reasons import KeepReason
from nodetide.model.taints import SOFT_TAINT

log = structlog.get_logger()


class SoftTaints:
    def __init__(self, marks: NodeMarks, settings: SoftTaintSettings) -> None:
        self._marks = marks
        self._settings = settings
        self._ours: set[str] = set()

    def changes(self, plan: Plan) -> list[tuple[Node, float | None]]:
        """Each node with the time to put in its taint, or None to take the taint off. Those come first."""
        enabled = self._settings.max_count > 0
        # A node that has left its group is still ours to clean. Other nodes may be another autoscaler's.
        self._ours = {
            name
            for name, node in plan.nodes.items()
            if node.taints
            and node.taint(SOFT_TAINT)
            and (name in plan.health.group_of_node or name in self._ours)
        }
        take_off: list[tuple[Node, float | None]] = []
        put_on: list[tuple[Node, float | None]] = []
        for name, kept in plan.scale_down.kept.items():
            wanted = enabled and kept.unneeded_since is not None
            if wanted != (name in self._ours) and kept.reason is not KeepReason.BEING_DELETED:
                (put_on if wanted else take_off).append(
                    (plan.nodes[name], kept.unneeded_since if wanted else None)
                )
        return (take_off + put_on)[: self._settings.max_count or None]

    async def apply(self, changes: list[tuple[Node, float | None]]) -> None:
        deadline = time.monotonic() + self._settings.max_time
        for node, since in changes:
            try:
                await (self._marks.welcome(node) if since is None else self._marks.discourage(node, since))
            except NotFound:
                continue
            except ApiError as error:
                log.warning("cannot update the soft taint", node=node.name, error=str(error))
            if time.monotonic() >= deadline:
                return
