"""The room that the DaemonSets of files would take on the nodes that exist."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from nodetide.kube.decode.workloads import decode_daemon_set
from nodetide.model.kinds import Kind
from nodetide.model.node import Node
from nodetide.model.pod import Pod, Stage
from nodetide.model.quantity import PODS
from nodetide.model.selectors import NODE_NAME, matches
from nodetide.model.taints import first_untolerated
from nodetide.offline.definitions import ExistingPods, define, replaces_its_pods
from nodetide.offline.draft import Draft, is_alive
from nodetide.offline.inventory import encoded

_TOLERATED_ANYWAY = "node.kubernetes.io/"


def expand_daemon_sets(draft: Draft) -> None:
    """A pod is put even on a full node, since new nodes are modelled on old ones. Raises UserError."""
    written = draft.layers.written(Kind.DAEMON_SET)
    if not written:
        return
    index, added = ExistingPods(draft), {}
    for found in written:
        definition = define(draft, found)
        with found.blamed():
            admitted = {**definition.whole, "spec": {"template": definition.template}}
            controller = decode_daemon_set(encoded(admitted))
        draft.objects[Kind.DAEMON_SET][found.key] = replace(controller, uid=definition.owner.uid)
        pods = index.of(definition)
        if replaces_its_pods(draft, definition, pods):
            draft.warn(f"DaemonSet {found.key} changes, so its {len(pods)} pods count as replaced")
            for pod in pods:
                draft.pods.pop(pod.key, None)
        elif pods:
            continue
        sample = replace(definition.sample, stage=Stage.READY, volumes=())
        added[found.key] = [
            replace(sample, name=f"{sample.name}-{name}", node_name=name)
            for name, node in draft.objects[Kind.NODE].items()
            if _runs_on(sample, node)
        ]
        draft.pods.update((pod.key, pod) for pod in added[found.key])
    _warn_of_full_nodes(draft, added)


def _runs_on(pod: Pod, node: Node) -> bool:
    labels = {**node.labels, NODE_NAME: node.name}
    taints = [taint for taint in node.taints if not taint.key.startswith(_TOLERATED_ANYWAY)]
    selected = any(matches(term, labels) for term in pod.shape.node_selector)
    return selected and first_untolerated(taints, pod.shape.tolerations) is None


def _warn_of_full_nodes(draft: Draft, added: dict[str, list[Pod]]) -> None:
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in filter(is_alive, draft.pods.values() if added else ()):
        used[pod.node_name].update({**pod.shape.requests, PODS: 1})
    nodes = draft.objects[Kind.NODE]
    for key, pods in added.items():
        full = sorted(
            pod.node_name
            for pod in pods
            if any(
                used[pod.node_name][name] > nodes[pod.node_name].allocatable.get(name, 0)
                for name in (*pod.shape.requests, PODS)
            )
        )
        if full:
            draft.warn(
                f"DaemonSet {key} has no room on {len(full)} of {len(pods)} nodes, such as {full[0]}; "
                "a new node does not help there, so its pod waits or preempts others"
            )
