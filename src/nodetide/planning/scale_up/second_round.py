"""Pods that are still pending although the nodes that were bought for them have begun to arrive.

The scheduler fills those nodes in its own way, so some pods are left over. Which ones shows only when it has
finished. Under `cheapest` they wait for that, for a limited time, since nodes bought in drips cost more.
"""

from collections.abc import Sequence
from dataclasses import replace

from nodetide.model.demand import Origin
from nodetide.model.health import NodeClass
from nodetide.model.memory import Memory
from nodetide.model.plan import ScaleUp
from nodetide.model.reasons import WaitReason
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.state.cluster_state import ClusterState

LONGEST_WAIT = 30.0
_CLOCK_SKEW = 2.0
_HAS_ROOM = (WaitReason.FITS_EXISTING_NODE, WaitReason.NODE_ARRIVING)


def held_back(
    state: ClusterState, queue: Sequence[QueuedDemand], memory: Memory
) -> list[QueuedDemand] | None:
    """Returns the queue with the demands waiting that are older than the latest purchase, if any are to."""
    bought_at = max((each.added_at for each in memory.cooldowns.values()), default=0.0)
    if not (bought_at and queue and "cheapest" in state.settings.scale_up.expanders):
        return None
    started = [
        max(node.created, node.ready_since)
        for name, node in state.snapshot.nodes.items()
        if node.created > bought_at - _CLOCK_SKEW and state.health.node_classes[name] is NodeClass.READY
    ]

    def is_older(queued: QueuedDemand) -> bool:
        is_pending = queued.demand.origin is Origin.PENDING and not queued.no_scale_up
        return is_pending and all(pod.created <= bought_at for pod in queued.demand.pods)

    if not (started and min(started) < state.clock.now + _CLOCK_SKEW and any(map(is_older, queue))):
        return None
    if state.clock.passed(until := min(started) + LONGEST_WAIT):
        return None
    reason = WaitReason.NODES_FILLING
    return [replace(each, no_scale_up=reason, until=until) if is_older(each) else each for each in queue]


def is_still_filling(planned: ScaleUp, queue: Sequence[QueuedDemand]) -> bool:
    """Tells whether the scheduler has yet to bind some pods of the demands that are held back."""
    held = {id(each.demand) for each in queue if each.no_scale_up is WaitReason.NODES_FILLING}
    return any(each.reason in _HAS_ROOM and id(each.share.demand) in held for each in planned.waiting)
