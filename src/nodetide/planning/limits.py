"""How much more, or less, the cluster may hold: by the flags, and by CapacityQuotas."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from nodetide.model.node import Node
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.quotas import NODES, UNREAD, Quota, QuotaUse
from nodetide.model.selectors import matches
from nodetide.model.settings import GIB, LimitSettings

Cost = dict[str, int]
"""What one node counts for: NODES, CPU, memory, and GPUs by type. A quota's keys follow its id."""

_AFTER_ID = " "


def is_virtual(node: Node) -> bool:
    return node.labels.get("type") == "virtual-kubelet"


def cost_of(node: Node, gpu_label: str, template: Node | None = None) -> Cost:
    """`template` tells how many GPUs a node will have whose driver has not started."""
    if is_virtual(node):
        return {NODES: 1}
    cost = {NODES: 1, CPU: node.capacity.get(CPU, 0), MEMORY: node.capacity.get(MEMORY, 0)}
    if gpu_type := node.labels.get(gpu_label):
        equipped = node if node.gpu_resource or template is None else template
        cost[gpu_type] = equipped.capacity.get(equipped.gpu_resource, 0)
    return cost


def full_cost_of(node: Node, gpu_label: str, template: Node | None = None) -> Cost:
    """With every other resource too, since a quota may limit any."""
    return {**(template.capacity if template else {}), **node.capacity, **cost_of(node, gpu_label, template)}


def charge_of(node: Node, gpu_label: str, quotas: Sequence[Quota]) -> Cost:
    """What a new node takes from the cluster-wide limits, and from each quota that selects it."""
    charge = cost_of(node, gpu_label)
    if quotas and not is_virtual(node):
        amounts = full_cost_of(node, gpu_label)
        for quota in quotas:
            if matches(quota.selector, node.labels):
                charge |= {_key(quota, name): amounts.get(name, 0) for name in quota.limits}
    return charge


def by_quota(keys: Iterable[str]) -> dict[str, list[str]]:
    """The resources that the keys of a Cost stand for, by quota id. The cluster-wide limits have none."""
    found: dict[str, list[str]] = {}
    for key in keys:
        quota_id, _, resource = key.rpartition(_AFTER_ID)
        found.setdefault(quota_id, []).append(resource)
    return found


@dataclass(slots=True)
class Margin:
    """What is left before a limit is crossed, by the keys of a Cost."""

    left: dict[str, int]

    @classmethod
    def for_growth(
        cls, settings: LimitSettings, costs: Iterable[Cost], quotas: Iterable[QuotaUse] = ()
    ) -> Self:
        most = {CPU: settings.cores.maximum * 1000, MEMORY: settings.memory_gib.maximum * GIB}
        most |= {gpu_type: bounds.maximum for gpu_type, bounds in settings.gpus.items()}
        if settings.max_nodes:
            most[NODES] = settings.max_nodes
        used = _total(costs)
        left = {key: limit - used[key] for key, limit in most.items()}
        for use in quotas:
            for name, limit in use.quota.limits.items():
                left[_key(use.quota, name)] = limit - use.used[name] - use.arriving[name]
        return cls(left)

    @classmethod
    def for_shrinking(cls, settings: LimitSettings, costs: Iterable[Cost]) -> Self:
        least = {CPU: settings.cores.minimum * 1000, MEMORY: settings.memory_gib.minimum * GIB}
        least |= {gpu_type: bounds.minimum for gpu_type, bounds in settings.gpus.items()}
        least = {key: limit for key, limit in least.items() if limit}
        used = _total(costs if least else ())
        return cls({key: used[key] - limit for key, limit in least.items()})

    def exceeded_by(self, cost: Mapping[str, int]) -> list[str]:
        left = self.left
        return [key for key, amount in cost.items() if key in left and amount > max(left[key], 0)]

    def spend(self, cost: Mapping[str, int], times: int = 1) -> None:
        for key, amount in cost.items():
            if key in self.left:
                self.left[key] -= amount * times

    def copy(self) -> Self:
        return type(self)(dict(self.left))


def is_unread(quota_id: str) -> bool:
    return quota_id == UNREAD.id


def _key(quota: Quota, resource: str) -> str:
    return f"{quota.id}{_AFTER_ID}{resource}"


def _total(costs: Iterable[Cost]) -> Counter[str]:
    total: Counter[str] = Counter()
    for cost in costs:
        for key, amount in cost.items():
            total[key] += amount
    return total
