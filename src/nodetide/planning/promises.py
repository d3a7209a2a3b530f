"""How a real node compares with the template that it was bought for."""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import Node, NodeTemplate
from nodetide.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources, format_amount
from nodetide.model.storage import CsiNode
from nodetide.model.taints import Taint

_KNOWN_AT_ONCE = (CPU, MEMORY, PODS, EPHEMERAL_STORAGE)
_NOTABLE_SHORTFALL = 0.95


@dataclass(frozen=True, slots=True)
class Gaps:
    """What a node has yet to show, or to shed."""

    labels: list[str]
    taints: list[Taint]
    devices: list[str]
    drivers: list[str]


def gaps_of(
    node: Node, lasting_taints: tuple[Taint, ...], csi_node: CsiNode | None, promise: NodeTemplate
) -> Gaps:
    drivers = promise.csi_node.limits if promise.csi_node else ()
    return Gaps(
        [key for key in promise.node.labels if key not in node.labels],
        [taint for taint in lasting_taints if taint.repels and taint not in promise.node.taints],
        [name for name in promise.node.allocatable if "/" in name and name not in node.allocatable],
        [driver for driver in drivers if csi_node is None or driver not in csi_node.limits],
    )


def with_real_size(promise: NodeTemplate, node: Node) -> NodeTemplate:
    """A kubelet knows its size when it registers, so that much is believed at once."""

    def corrected(promised: Resources, real: Resources) -> Resources:
        return FrozenMap(promised | {name: real[name] for name in _KNOWN_AT_ONCE if name in real})

    allocatable = corrected(promise.node.allocatable, node.allocatable)
    capacity = corrected(promise.node.capacity, node.capacity)
    return replace(promise, node=replace(promise.node, allocatable=allocatable, capacity=capacity))


def as_promised(node: Node, csi_node: CsiNode | None, promise: NodeTemplate) -> NodeTemplate:
    """A starting node as it should be once it has started."""
    limits = {**(promise.csi_node or CsiNode()).limits, **(csi_node or CsiNode()).limits}
    started = replace(
        node,
        labels=FrozenMap(promise.node.labels | node.labels),
        allocatable=FrozenMap(promise.node.allocatable | node.allocatable),
        taints=promise.node.taints,
        cordoned=False,
    )
    drivers = csi_node or promise.csi_node
    return NodeTemplate(started, promise.pods, drivers and replace(drivers, limits=FrozenMap(limits)))


def broken_promises(declared: NodeTemplate, real: NodeTemplate) -> list[str]:
    gaps = gaps_of(real.node, real.node.taints, real.csi_node, declared)
    broken = [
        f"{name} is {format_amount(name, has)}, not {format_amount(name, promised)}"
        for name, promised in declared.node.allocatable.items()
        if 0 < (has := real.node.allocatable.get(name, 0)) < promised * _NOTABLE_SHORTFALL
    ]
    broken += [
        f"label {key} is {real.node.labels[key]}, not {value}"
        for key, value in declared.node.labels.items()
        if real.node.labels.get(key, value) != value and key != "kubernetes.io/hostname"
    ]
    broken += [f"label {key} is missing" for key in gaps.labels]
    broken += [f"taint {taint} is not declared" for taint in gaps.taints]
    broken += [f"{name} is missing" for name in gaps.devices]
    return broken + [f"CSI driver {driver} is missing" for driver in gaps.drivers]
