"""Cluster API's own drain of a Node whose Machine is being deleted."""

from contextlib import suppress

from nodetide.kube.client import Json
from nodetide.kube.errors import NotFound, TooManyRequests
from nodetide.kube.resources import PODS
from nodetide.sandbox.manifests import manifest
from nodetide.sandbox.simulation.objects import (
    has_condition,
    is_deleting,
    is_tied_to_node,
    labels_of,
    name_of,
    namespace_of,
)
from nodetide.sandbox.simulation.reconciling import Cache

_DRAIN_LABEL = "cluster.x-k8s.io/drain"


async def drain(nodes: Cache, node: Json) -> bool:
    """Cordon the Node and evict its pods, within their budgets. Returns whether none is left to wait for."""
    await nodes.ensure(node, {"spec": {"unschedulable": True}})
    listed = await nodes.api.get(PODS.path(), {"fieldSelector": f"spec.nodeName={name_of(node)}"})
    # No kubelet will confirm that a pod of an unreachable Node has ended.
    is_unreachable = has_condition(node, "Ready", "Unknown")
    left = [
        pod
        for pod in listed["items"]
        if not is_tied_to_node(pod)
        and labels_of(pod).get(_DRAIN_LABEL) != "skip"
        and not (is_unreachable and is_deleting(pod))
    ]
    for pod in left:
        if not is_deleting(pod):
            eviction = manifest("policy/v1", "Eviction", name_of(pod), namespace_of(pod))
            with suppress(NotFound, TooManyRequests):
                path = PODS.path(namespace_of(pod), name_of(pod), "eviction")
                await nodes.api.request("POST", path, body=eviction, attempts=1)
    return not left
