"""How much more, or less, the cluster may hold: by the flags, and by CapacityQuotas."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import Node
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.quotas import NODES, Quota, QuotaUse
from nodetide.model.selectors import Labels, matches
from nodetide.model.settings import GIB, LimitSettings

UNKNOWN_NODE = Node("")
"""It stands for the next node of a group that has no template, and counts as one node without labels."""
CLUSTER_WIDE = ""
"""The flags' limits go by this in place of a quota's id."""

Usage = dict[tuple[str, str], int]
"""Amounts by quota id and resource. The flags limit NODES, CPU, memory, and GPUs by type."""


class CountedNodes(NamedTuple):
    node: Node
    once_started: Node
    """A node that is starting may show its labels and capacity late, and must count meanwhile."""
    template: Node | None
    """It tells how many GPUs a node will have whose driver has not started."""
    arriving: int = 0
    """It is 0 for one node that exists."""


def size_of(node: Node, gpu_label: str, template: Node | None = None) -> dict[str, int]:
    """Returns what the node counts for against the flags' limits."""
    if _is_virtual(node):
        return {NODES: 1}
    size = {NODES: 1, CPU: node.capacity.get(CPU, 0), MEMORY: node.capacity.get(MEMORY, 0)}
    if gpu_type := node.labels.get(gpu_label):
        equipped = node if node.gpu_resource or template is None else template
        size[gpu_type] = equipped.capacity.get(equipped.gpu_resource, 0)
    return size


def is_plain(node: Node, gpu_label: str) -> bool:
    """Tells whether it counts for its CPU and memory, and nothing else."""
    return gpu_label not in node.labels and not _is_virtual(node)


def usage_of(node: Node, gpu_label: str, quotas: Sequence[Quota] = ()) -> Usage:
    """Returns what the node takes from the flags' limits, and from each quota that selects it."""
    usage = {(CLUSTER_WIDE, name): amount for name, amount in size_of(node, gpu_label).items()}
    if quotas and not _is_virtual(node):
        amounts = _all_resources(node, gpu_label)
        for quota in quotas:
            if matches(quota.selector, node.labels):
                usage |= {(quota.id, name): amounts.get(name, 0) for name in quota.limits}
    return usage


@dataclass(slots=True)
class Headroom:
    """What is left before a limit is crossed."""

    left: Usage

    @classmethod
    def for_growth(
        cls,
        settings: LimitSettings,
        plain: Collection[Node],
        others: Iterable[CountedNodes],
        gpu_label: str,
        quotas: Iterable[QuotaUse],
    ) -> Self:
        """Most nodes are `plain`, and those are summed in bulk."""
        most = {CPU: settings.cores.maximum * 1000, MEMORY: settings.memory_gib.maximum * GIB}
        most |= {gpu_type: bounds.maximum for gpu_type, bounds in settings.gpus.items()}
        if settings.max_nodes:
            most[NODES] = settings.max_nodes
        used = Counter({name: sum(node.capacity.get(name, 0) for node in plain) for name in (CPU, MEMORY)})
        used[NODES] = len(plain)
        for each in others:
            _add(used, size_of(each.once_started, gpu_label, each.template), each.arriving or 1)
        left = {(CLUSTER_WIDE, name): limit - used[name] for name, limit in most.items()}
        for use in quotas:
            for name, limit in use.quota.limits.items():
                left[use.quota.id, name] = limit - use.used[name] - use.arriving[name]
        return cls(left)

    @classmethod
    def for_shrinking(cls, settings: LimitSettings, nodes: Iterable[Node], gpu_label: str) -> Self:
        least = {CPU: settings.cores.minimum * 1000, MEMORY: settings.memory_gib.minimum * GIB}
        least |= {gpu_type: bounds.minimum for gpu_type, bounds in settings.gpus.items()}
        used: Counter[str] = Counter()
        for node in nodes if any(least.values()) else ():
            _add(used, size_of(node, gpu_label), 1)
        return cls({(CLUSTER_WIDE, name): used[name] - limit for name, limit in least.items() if limit})

    def allows(self, usage: Usage, most: int) -> int:
        """Returns how many such nodes fit, up to `most`."""
        left = self.left
        for key, amount in usage.items():
            if amount and key in left:
                most = min(most, left[key] // amount)
        return max(most, 0)

    def exceeded_by(self, usage: Usage) -> dict[str, list[str]]:
        """Returns the resources by quota id."""
        exceeded: dict[str, list[str]] = {}
        for key, amount in usage.items():
            if key in self.left and amount > max(self.left[key], 0):
                exceeded.setdefault(key[0], []).append(key[1])
        return exceeded

    def spend(self, usage: Usage, times: int = 1) -> None:
        for key, amount in usage.items():
            if key in self.left:
                self.left[key] -= amount * times


def quota_use(quotas: Sequence[Quota], nodes: Iterable[CountedNodes], gpu_label: str) -> tuple[QuotaUse, ...]:
    """Nodes that no selector tells apart are summed first, so that many quotas cost little more than one."""
    if not quotas:
        return ()
    keys = sorted({requirement.key for quota in quotas for requirement in quota.selector})
    sums: dict[tuple[bool, Labels, Labels], Counter[str]] = defaultdict(Counter)

    def visible(node: Node) -> Labels:
        return FrozenMap({key: node.labels[key] for key in keys if key in node.labels})

    for each in nodes:
        if not _is_virtual(each.node):
            total = sums[bool(each.arriving), visible(each.node), visible(each.once_started)]
            _add(total, _all_resources(each.once_started, gpu_label, each.template), each.arriving or 1)

    def under(quota: Quota, *, arriving: bool) -> FrozenMap[str, int]:
        selected = [
            total
            for (is_arriving, *labels), total in sums.items()
            if is_arriving == arriving and any(matches(quota.selector, each) for each in labels)
        ]
        return FrozenMap({name: sum(total[name] for total in selected) for name in quota.limits})

    return tuple(QuotaUse(each, under(each, arriving=False), under(each, arriving=True)) for each in quotas)


def _is_virtual(node: Node) -> bool:
    return node.labels.get("type") == "virtual-kubelet"


def _all_resources(node: Node, gpu_label: str, template: Node | None = None) -> dict[str, int]:
    """A quota may limit any resource."""
    return {**(template.capacity if template else {}), **node.capacity, **size_of(node, gpu_label, template)}


def _add(total: Counter[str], amounts: Mapping[str, int], times: int) -> None:
    for name, amount in amounts.items():
        total[name] += amount * times
