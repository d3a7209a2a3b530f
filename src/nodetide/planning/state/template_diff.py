"""How a real node compares with the template that it was added for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from nodetide.model.devices import Slice, pools_of
from nodetide.model.frozen import FrozenMap
from nodetide.model.node import HOSTNAME, Node, NodeTemplate
from nodetide.model.quantity import format_amount
from nodetide.model.storage import CsiNode
from nodetide.model.taints import Taint
from nodetide.planning.state import daemons

T = TypeVar("T")

NOTABLE_SHARE = 0.95
KUBELET_LABELS = (HOSTNAME, "kubernetes.io/arch", "kubernetes.io/os")
"""A node that registered without one of these will not get it later."""


@dataclass(frozen=True, slots=True)
class Gaps:
    """What a node has yet to show, or to shed."""

    labels: list[str]
    taints: list[Taint]
    extra_taints: list[Taint]
    devices: list[str]
    drivers: list[str]
    pools: list[str]
    """These device drivers have published fewer complete pools than expected."""
    storage: list[str]
    """It has yet to publish its capacity for these storage classes."""


def gaps_of(real: NodeTemplate, expected: NodeTemplate) -> Gaps:
    node, wanted = real.node, expected.node
    return Gaps(
        [key for key in wanted.labels if key not in node.labels and key not in KUBELET_LABELS],
        [taint for taint in wanted.taints if taint.repels and taint not in node.taints],
        [taint for taint in node.taints if taint.repels and taint not in wanted.taints],
        [name for name in wanted.allocatable if "/" in name and name not in node.allocatable],
        [driver for driver in _limits(expected) if driver not in _limits(real)],
        _unpublished(node, wanted),
        [name for name in wanted.storage if name not in node.storage],
    )


def once_started(real: NodeTemplate, expected: NodeTemplate) -> NodeTemplate:
    """What a starting node shows is believed at once, and the template fills in the rest."""
    node, wanted = real.node, expected.node
    started = replace(
        node,
        labels=FrozenMap(wanted.labels | node.labels),
        allocatable=FrozenMap(wanted.allocatable | node.allocatable),
        capacity=FrozenMap(wanted.capacity | node.capacity),
        taints=wanted.taints,
        cordoned=False,
        storage=FrozenMap(wanted.storage | node.storage),
        slices=with_slices_of(_unpublished(node, wanted), node.slices, wanted.slices),
    )
    drivers = real.csi_node or expected.csi_node
    return NodeTemplate(
        started,
        daemons.so_far(real.pods, expected.pods),
        drivers and replace(drivers, limits=FrozenMap({**_limits(expected), **_limits(real)})),
    )


def amended(real: NodeTemplate, before: NodeTemplate, after: NodeTemplate) -> NodeTemplate:
    """Applies the edit from `before` to `after` to a node that was made under the first."""
    node, old, new = real.node, before.node, after.node
    # An edit that only brings a number closer to the truth leaves the truth as it is.
    confirmed = {
        name: amount
        for name, amount in new.capacity.items()
        if NOTABLE_SHARE * amount <= node.capacity.get(name, 0) <= amount
    }
    stated = {**old.capacity, **confirmed}
    taints = [taint for taint in node.taints if taint not in old.taints or taint in new.taints]
    taints += [taint for taint in new.taints if taint not in old.taints and taint not in taints]
    has, declared, declares = device_counts(node), device_counts(old), device_counts(new)
    redeclared = [name for name in declared | declares if declares[name] not in (declared[name], has[name])]
    limits = _changed(_limits(real), _limits(before), _limits(after))
    return NodeTemplate(
        replace(
            node,
            labels=_changed(node.labels, old.labels, new.labels),
            allocatable=_changed(node.allocatable, stated, new.capacity),
            capacity=_changed(node.capacity, stated, new.capacity),
            taints=tuple(taints),
            slices=with_slices_of(redeclared, node.slices, new.slices),
        ),
        real.pods,
        replace(real.csi_node or CsiNode(), limits=limits) if limits or real.csi_node else None,
    )


def shortfalls(real: NodeTemplate, expected: NodeTemplate, share: float = 1.0) -> list[str]:
    """Returns each way in which a planned pod may find no room. An amount counts below `share`."""
    gaps = gaps_of(real, expected)
    found = [
        f"{name} is {format_amount(name, has)}, not {format_amount(name, wanted)}"
        for name, wanted in expected.node.allocatable.items()
        if 0 < (has := real.node.allocatable.get(name, 0)) < wanted * share
    ]
    found += [
        f"CSI driver {driver} attaches {limit} volumes, not {wanted or 'any number'}"
        for driver, wanted in _limits(expected).items()
        if (limit := _limits(real).get(driver)) is not None and (wanted is None or limit < wanted)
    ]
    found += [
        f"label {key} is {real.node.labels[key]}, not {value}"
        for key, value in expected.node.labels.items()
        if real.node.labels.get(key, value) != value and key != HOSTNAME
    ]
    published = device_counts(real.node)
    found += [
        f"device driver {driver} publishes {published[driver]} devices, not {count}"
        for driver, count in device_counts(expected.node).items()
        if published[driver] < count
    ]
    found += [f"label {key} is missing" for key in gaps.labels]
    found += [f"taint {taint} is not declared" for taint in gaps.extra_taints]
    found += [f"{name} is missing" for name in gaps.devices]
    return sorted(found + [f"CSI driver {driver} is missing" for driver in gaps.drivers])


def mismatches(real: NodeTemplate, declared: NodeTemplate) -> list[str]:
    """Returns the differences that are worth an operator's time."""
    absent = [f"taint {taint} is missing" for taint in gaps_of(real, declared).taints]
    return shortfalls(real, declared, NOTABLE_SHARE) + absent


def device_counts(node: Node) -> Counter[str]:
    """Counts the untainted ones by driver."""
    return Counter(pool.driver for pool in pools_of(node.slices) for each in pool.devices if not each.taints)


def _unpublished(node: Node, wanted: Node) -> list[str]:
    """A driver may publish an empty pool while it looks for its devices."""

    def filled(slices: tuple[Slice, ...]) -> Counter[str]:
        return Counter(pool.driver for pool in pools_of(slices) if pool.complete and pool.devices)

    return sorted(filled(wanted.slices) - filled(node.slices)) if wanted.slices else []


def with_slices_of(drivers: list[str], real: tuple[Slice, ...], wanted: Iterable[Slice]) -> tuple[Slice, ...]:
    """Returns the real slices, with the expected ones in place of those of some drivers."""
    kept = tuple(each for each in real if each.driver not in drivers)
    return kept + tuple(each for each in wanted if each.driver in drivers)


def _limits(template: NodeTemplate) -> Mapping[str, int | None]:
    return template.csi_node.limits if template.csi_node else {}


def _changed(real: Mapping[str, T], before: Mapping[str, T], after: Mapping[str, T]) -> FrozenMap[str, T]:
    kept = {key: value for key, value in real.items() if key in after or key not in before}
    return FrozenMap(
        kept | {key: value for key, value in after.items() if (key, value) not in before.items()}
    )
