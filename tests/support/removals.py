"""Arranging removals, and reading what was done in them."""

from nodetide.kube import resources as kinds
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import AUTOSCALER
from nodetide.sandbox.simulation.kubelets import STAY_TERMINATING
from tests.support.waiting import eventually

HARD_TAINT = "ToBeDeletedByClusterAutoscaler"
SOFT_TAINT = "DeletionCandidateOfClusterAutoscaler"
PREFIX = "cluster-autoscaler.kubernetes.io/"
MOVABLE = {f"{PREFIX}safe-to-evict": "true"}
SLOW_TO_STOP = {**MOVABLE, STAY_TERMINATING: ""}
KEEP_NODE = {f"{PREFIX}scale-down-disabled": "true"}
NEVER_DUE = "--scale-down-unneeded-time=1h"


async def add_nodes(cluster, group, count=1, **options):
    await cluster.add_group(group, replicas=count, node_labels={"group": group}, **options)
    return sorted(await cluster.nodes(group))


async def add_refuge(cluster):
    """A node of no group, with room for the pods that are evicted."""
    await cluster.create(manifests.node("refuge"))


async def add_pod(cluster, name, node, annotations=MOVABLE, **template):
    """Its manifest names the node, yet it can be evicted and would fit elsewhere."""
    await cluster.create(
        manifests.pod(name, node_name=node, annotations=annotations, labels={"app": name}, **template)
    )
    await cluster.wait_for_running(name, 1)


async def annotate(cluster, path, annotations):
    await cluster.api.patch(path, {"metadata": {"annotations": annotations}})


async def annotate_node(cluster, node, annotations):
    await annotate(cluster, kinds.NODES.path(name=node), annotations)


async def let_stop(cluster, pod):
    await annotate(cluster, kinds.PODS.path("default", pod), {STAY_TERMINATING: None})


async def set_taints(cluster, node, *taints):
    spec = {"taints": [manifests.taint(text) for text in taints]}
    await cluster.api.patch(kinds.NODES.path(name=node), {"spec": spec})


async def is_cordoned(cluster, node):
    return (await cluster.api.get(kinds.NODES.path(name=node)))["spec"].get("unschedulable", False)


async def called_off(cluster, node):
    """Wait for that, and for its taint to go. Returns the reason that its Event gives."""
    events = await eventually(lambda: cluster.events("ScaleDownFailed", about=node))

    async def untainted():
        return HARD_TAINT not in await cluster.taints(node)

    await eventually(untainted)
    return events[0]["message"]


def writes(cluster, resource, subresource=""):
    """The autoscaler's accepted ones, from the audit log."""
    return [
        entry
        for entry in cluster.plane.audit.entries()
        if (entry.user, entry.resource, entry.subresource) == (AUTOSCALER, resource, subresource)
        and entry.is_write
        and entry.status < 300
    ]


def graces(cluster):
    """The grace period of each accepted eviction, by pod, in order."""
    evictions = writes(cluster, "pods", "eviction")
    return {entry.name: entry.body["deleteOptions"]["gracePeriodSeconds"] for entry in evictions}


def gone(cluster):
    return sorted(removal.name for removal in cluster.removals)
