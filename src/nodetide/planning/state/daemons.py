"""The pods that every node of a group starts with."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import Node, NodeTemplate
from nodetide.model.pod import EvictionPolicy, Pod, PodShape
from nodetide.model.selectors import matches
from nodetide.model.taints import first_untolerated
from nodetide.model.workloads import Controller

_NODE_CRITICAL = 2_000_001_000
_OF_DAEMON_SET = EvictionPolicy(daemon=True)
_STATIC = EvictionPolicy(mirror=True)


def identity(pod: Pod) -> str:
    """It is the same for a DaemonSet's pods on every node."""
    return f"{pod.namespace}/{pod.owner.name if pod.owner and not pod.policy.mirror else pod.name}"


def system_pods(residents: Iterable[Pod], node_name: str) -> tuple[Pod, ...]:
    """Returns a node's mirror and DaemonSet pods, reduced to what holds for its successors too."""
    found = [
        Pod(
            pod.owner.name if pod.owner and not pod.policy.mirror else pod.name.removesuffix(f"-{node_name}"),
            PodShape(
                pod.namespace,
                pod.shape.requests,
                host_ports=pod.shape.host_ports,
                device_claims=tuple(use for use in pod.shape.device_claims if use.template),
            ),
            pod.labels,
            policy=_OF_DAEMON_SET if pod.owner and pod.owner.kind == "DaemonSet" else _STATIC,
        )
        for pod in residents
        if (pod.policy.daemon or pod.policy.mirror) and pod.gone_by is None and not pod.shape.unmodelled
    ]
    return tuple(sorted(found, key=identity))


def so_far(running: tuple[Pod, ...], expected: tuple[Pod, ...]) -> tuple[Pod, ...]:
    """Returns a starting node's system pods. Its mirror pods come together, and replace the expected ones."""
    mirrored = any(pod.policy.mirror for pod in running)
    awaited = [pod for pod in expected if not (mirrored and pod.policy.mirror)]
    return tuple(sorted({identity(pod): pod for pod in (*awaited, *running)}.values(), key=identity))


def with_daemon_sets(
    template: NodeTemplate, daemon_sets: Mapping[str, Controller], *, complete: bool
) -> NodeTemplate:
    """Brings a template's pods up to date with the DaemonSets.

    A `complete` template was just read from a node that has had time to start them all, so only a
    DaemonSet that can force its way on is added to it.
    """
    seen = {identity(pod): pod for pod in template.pods}
    pods = {key: pod for key, pod in seen.items() if complete or not pod.policy.daemon}
    for key, daemon_set in daemon_sets.items():
        pod = daemon_set.daemon
        if pod is None or (complete and key not in seen and pod.shape.priority < _NODE_CRITICAL):
            continue
        if _runs_on(pod, template.node):
            pods[key] = _at_least(pod, seen[key]) if key in seen else pod
    return replace(template, pods=tuple(pods.values()))


def _runs_on(pod: Pod, node: Node) -> bool:
    selected = any(matches(term, node.labels) for term in pod.shape.node_selector)
    return selected and first_untolerated(node.taints, pod.shape.tolerations) is None


def _at_least(declared: Pod, seen: Pod) -> Pod:
    """Admission may add to what a DaemonSet's template asks for."""
    asked = declared.shape.requests
    more = {name: amount for name, amount in seen.shape.requests.items() if amount > asked.get(name, 0)}
    return (
        replace(declared, shape=replace(declared.shape, requests=FrozenMap(asked | more)))
        if more
        else declared
    )
