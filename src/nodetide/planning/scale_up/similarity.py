"""Which groups offer the same node, apart from where it is."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import BETA_REGION, BETA_ZONE, HOSTNAME, OWN_NAME, REGION, ZONE, NodeTemplate
from nodetide.model.quantity import EPHEMERAL_STORAGE, MEMORY, Resources, add_resources
from nodetide.model.settings import BalanceSettings
from nodetide.planning.state.template_diff import device_counts

_IGNORED_LABELS = {
    HOSTNAME,
    ZONE,
    REGION,
    BETA_ZONE,
    BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
}
# A kubelet adds these, so a group at zero would otherwise never resemble one that has a node.
_COPIES = {"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type"}


class _Size(NamedTuple):
    capacity: Resources
    allocatable: Resources
    free: Resources
    devices: FrozenMap[str, int]

    @classmethod
    def of(cls, template: NodeTemplate) -> Self:
        node, used = template.node, add_resources(pod.shape.requests for pod in template.pods)
        free = FrozenMap((name, amount - used.get(name, 0)) for name, amount in node.allocatable.items())
        return cls(node.capacity, node.allocatable, free, FrozenMap(device_counts(node)))

    def near(self, other: Self, settings: BalanceSettings) -> bool:
        return (
            self.devices == other.devices
            and _within(self.capacity, other.capacity, 0, settings.memory_ratio)
            and _within(self.allocatable, other.allocatable, settings.allocatable_ratio)
            and _within(self.free, other.free, settings.free_ratio)
        )


def _within(one: Resources, other: Resources, ratio: float, memory_ratio: float | None = None) -> bool:
    # Few groups declare their disk, so it is compared only where both tell it.
    names = (one.keys() | other.keys()) - ((one.keys() ^ other.keys()) & {EPHEMERAL_STORAGE})
    for name in names:
        smaller, larger = sorted((one.get(name, 0), other.get(name, 0)))
        if larger - smaller > abs(larger) * (
            memory_ratio if name == MEMORY and memory_ratio is not None else ratio
        ):
            return False
    return True


def similar_groups(templates: Mapping[str, NodeTemplate], settings: BalanceSettings) -> dict[str, list[str]]:
    """Returns, for each group, the groups like it, itself included."""
    similar = {group_id: [group_id] for group_id in templates}
    if not settings.enabled:
        return similar
    by_labels: dict[object, list[str]] = {}
    for group_id, template in templates.items():
        if (labels := _compared_labels(template, settings)) is not None:
            by_labels.setdefault(labels, []).append(group_id)
    for peers in by_labels.values():
        sizes = {group_id: _Size.of(templates[group_id]) for group_id in peers}
        distinct = set(sizes.values())
        alike = {
            size: {other for other in distinct if settings.labels or size.near(other, settings)}
            for size in distinct
        }
        for group_id, size in sizes.items():
            similar[group_id] = [peer for peer in peers if sizes[peer] in alike[size]]
    return similar


def _compared_labels(template: NodeTemplate, settings: BalanceSettings) -> object | None:
    labels = template.node.labels
    if settings.labels:
        values = tuple(labels.get(key) for key in settings.labels)
        return None if None in values else values
    ignored = _IGNORED_LABELS.union(_COPIES, settings.ignored_labels)
    return frozenset(
        (key, value) for key, value in labels.items() if key not in ignored and value != OWN_NAME
    )
