"""Tells what has befallen one node from what holds for its group.

Damage is whatever a sound machine could lose or fail to get: a label, a device, a driver, part of its size.
A taint that is put on it is damage too.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import NodeTemplate
from nodetide.model.storage import CsiNode
from nodetide.planning.state.template_diff import KUBELET_LABELS, NOTABLE_SHARE, device_counts, with_slices_of

T = TypeVar("T")


def restored(real: NodeTemplate, *witnesses: NodeTemplate | None) -> NodeTemplate:
    """Returns the node with all that it lacks of any witness. Without damage it is equal to `real`."""
    return reduce(_restored, filter(None, witnesses), real)


def as_most_have_it(real: NodeTemplate, siblings: Sequence[NodeTemplate]) -> NodeTemplate:
    """Restores the node from those of its siblings that agree with most of the group."""
    repairs = [restored(real, each) for each in siblings]
    for repair in (each for each in repairs if each != real):
        if 2 * sum(restored(other, repair) == other for other in repairs) > len(siblings) + 1:
            real = restored(real, repair)
    return real


def promised(declared: NodeTemplate | None) -> NodeTemplate | None:
    """A declaration as a witness. Its CPU and memory include what the kubelet reserves, so they go."""
    if declared is None:
        return None
    node = declared.node
    devices = FrozenMap({name: amount for name, amount in node.capacity.items() if "/" in name})
    return replace(declared, node=replace(node, allocatable=devices, capacity=devices))


def with_taints_of(template: NodeTemplate, other: NodeTemplate) -> NodeTemplate:
    return replace(template, node=replace(template.node, taints=other.node.taints))


def _restored(real: NodeTemplate, witness: NodeTemplate) -> NodeTemplate:
    node, sound = real.node, witness.node
    if node == sound and real.csi_node == witness.csi_node:
        return real
    labels = {key: value for key, value in sound.labels.items() if key not in KUBELET_LABELS}
    smaller = _smaller(node.allocatable, sound.allocatable)
    has, had = device_counts(node), device_counts(sound)
    repaired = replace(
        node,
        labels=FrozenMap(labels | node.labels),
        allocatable=_taking(smaller, node.allocatable, sound.allocatable),
        capacity=_taking(smaller, node.capacity, sound.capacity),
        taints=tuple(taint for taint in node.taints if taint in sound.taints or not taint.repels),
        slices=with_slices_of(list(had - has), node.slices, sound.slices),
        features=node.features | sound.features,
        storage=_taking(_smaller(node.storage, sound.storage), node.storage, sound.storage),
    )
    drivers = real.csi_node
    if witness.csi_node and witness.csi_node.limits:
        drivers = drivers or CsiNode()
        drivers = replace(drivers, limits=FrozenMap(witness.csi_node.limits | drivers.limits))
    return NodeTemplate(repaired, real.pods, drivers)


def _smaller(real: Mapping[str, int], sound: Mapping[str, int]) -> list[str]:
    """Machines of one type differ a little in size, whereas devices are counted."""
    return [
        name
        for name, amount in sound.items()
        if real.get(name, 0) < (amount if "/" in name else NOTABLE_SHARE * amount)
    ]


def _taking(names: Iterable[str], real: Mapping[str, T], sound: Mapping[str, T]) -> FrozenMap[str, T]:
    return FrozenMap({**real, **{name: sound[name] for name in names if name in sound}})
