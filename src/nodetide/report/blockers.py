"""An Event on each underused node that a pod has kept for as long as the node would have taken to go."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass

from nodetide.model.node import Node
from nodetide.model.plan import Plan
from nodetide.model.reasons import Blocker
from nodetide.report.events import THROTTLE_PERIOD, Event, EventSink, Lane, node_ref
from nodetide.report.reasons import blocker_text

REASON = "ScaleDownBlocked"
REPEAT_EVERY = 1800.0
"""The API server keeps an Event for an hour."""

PER_SECOND = 5
BURST = 100


@dataclass(slots=True)
class _Blockage:
    node: Node
    blocker: Blocker
    due: float
    told_at: float = -math.inf


class BlockerEvents:
    def __init__(self, events: EventSink, unneeded_time: float, clock: Callable[[], float]) -> None:
        self._events = events
        self._unneeded_time = unneeded_time
        self._clock = clock
        self._plan: Plan | None = None
        self._by_uid: dict[str, _Blockage] = {}
        self._paid_until = -math.inf

    def decided(self, plan: Plan) -> None:
        if plan.stale:  # The pod may be long gone.
            return
        now = self._clock()
        if plan is not self._plan:
            self._plan = plan
            self._follow(plan, now)
        self._paid_until = max(self._paid_until, now - BURST / PER_SECOND)
        allowed = round((now - self._paid_until) * PER_SECOND)
        due = (each for each in self._by_uid.values() if each.due <= now)
        for blockage in heapq.nsmallest(allowed, due, key=lambda each: each.due):
            if not self._events.record(_event(blockage), Lane.BLOCKED_NODES):
                return
            blockage.told_at, blockage.due = now, now + REPEAT_EVERY
            self._paid_until += 1 / PER_SECOND

    def _follow(self, plan: Plan, now: float) -> None:
        """Planning looks for a blocker only on a node that its group, state and use would let go."""
        before, self._by_uid = self._by_uid, {}
        for name, kept in plan.scale_down.kept.items():
            if not (blocker := kept.blocker):
                continue
            node = plan.nodes[name]
            blockage = before.get(node.uid) or _Blockage(node, blocker, now + self._lasting(plan, name))
            if blocker != blockage.blocker and blockage.told_at > -math.inf:
                blockage.due = blockage.told_at + THROTTLE_PERIOD
            blockage.blocker = blocker
            self._by_uid[node.uid] = blockage

    def _lasting(self, plan: Plan, name: str) -> float:
        health = plan.health.groups.get(plan.health.group_of_node.get(name, ""))
        own = health.group.options.unneeded_time if health else None
        return self._unneeded_time if own is None else own


def _event(blockage: _Blockage) -> Event:
    blocker = blockage.blocker
    message = f"node is underutilized, but pod {blocker.pod_key} keeps it ({blocker.rule}): "
    return Event(node_ref(blockage.node), REASON, message + blocker_text(blocker))
