"""How many unlike pods each scale-up packs together."""

from prometheus_client import CollectorRegistry, Histogram

from nodetide.model.plan import Plan
from nodetide.model.quantity import CPU
from nodetide.report.gauges import PREFIX

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class Heterogeneity:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._histogram = Histogram(
            f"{PREFIX}binpacking_heterogeneity",
            "Sets of like pods that were planned onto a group's new nodes, for each scale-up.",
            ["instance_type", "cpu_count", "namespace_count"],
            buckets=[2**step for step in range(6)],
            registry=registry,
        )

    def observe(self, plan: Plan, group_id: str) -> None:
        namespaces = {
            id(placement.demand): placement.demand.sample.namespace  # Hashing a demand walks its pods.
            for placement in plan.scale_up.placements
            if any(node.group_id == group_id for node in placement.upcoming)
        }
        health = plan.health.groups.get(group_id)
        if not (namespaces and health and health.template):
            return
        node = health.template.node
        millicores = node.capacity.get(CPU, 0)
        cores = f"{millicores}m" if millicores % 1000 else str(millicores // 1000)
        count = len(set(namespaces.values()))
        spread = str(count) if count <= 5 else "6-10" if count <= 10 else "11+"
        self._histogram.labels(node.labels.get(_INSTANCE_TYPE, ""), cores, spread).observe(len(namespaces))
