"""How much more, or less, the cluster may hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from nodetide.model.node import Node
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.settings import GIB, LimitSettings

NODES = "nodes"

Cost = dict[str, int]
"""What one node counts for: NODES, CPU, memory, and GPUs by type."""


def cost_of(node: Node, gpu_label: str, template: Node | None = None) -> Cost:
    """`template` tells how many GPUs a node will have whose driver has not started."""
    if node.labels.get("type") == "virtual-kubelet":
        return {NODES: 1}
    cost = {NODES: 1, CPU: node.capacity.get(CPU, 0), MEMORY: node.capacity.get(MEMORY, 0)}
    if gpu_type := node.labels.get(gpu_label):
        equipped = node if node.gpu_resource or template is None else template
        cost[gpu_type] = equipped.capacity.get(equipped.gpu_resource, 0)
    return cost


@dataclass(slots=True)
class Margin:
    """What is left before a limit is crossed, by the keys of a Cost."""

    left: dict[str, int]

    @classmethod
    def for_growth(cls, settings: LimitSettings, costs: Iterable[Cost]) -> Self:
        most = {CPU: settings.cores.maximum * 1000, MEMORY: settings.memory_gib.maximum * GIB}
        most |= {gpu_type: bounds.maximum for gpu_type, bounds in settings.gpus.items()}
        if settings.max_nodes:
            most[NODES] = settings.max_nodes
        used = _total(costs)
        return cls({key: limit - used[key] for key, limit in most.items()})

    @classmethod
    def for_shrinking(cls, settings: LimitSettings, costs: Iterable[Cost]) -> Self:
        least = {CPU: settings.cores.minimum * 1000, MEMORY: settings.memory_gib.minimum * GIB}
        least |= {gpu_type: bounds.minimum for gpu_type, bounds in settings.gpus.items()}
        least = {key: limit for key, limit in least.items() if limit}
        used = _total(costs if least else ())
        return cls({key: used[key] - limit for key, limit in least.items()})

    def exceeded_by(self, cost: Cost) -> list[str]:
        return [key for key, left in self.left.items() if cost.get(key, 0) > max(left, 0)]

    def spend(self, cost: Cost) -> None:
        for key in self.left:
            self.left[key] -= cost.get(key, 0)

    def copy(self) -> Self:
        return type(self)(dict(self.left))


def _total(costs: Iterable[Cost]) -> Counter[str]:
    total: Counter[str] = Counter()
    for cost in costs:
        for key, amount in cost.items():
            total[key] += amount
    return total
