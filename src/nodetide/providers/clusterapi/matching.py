"""Which Node is which Machine, and which Cluster is the one that we serve."""

import math
from collections.abc import Iterable, Mapping

from nodetide.model.node import Node
from nodetide.providers.clusterapi.names import Keys
from nodetide.providers.clusterapi.objects import Cluster, Machine

AMBIGUOUS = ""
"""In place of a node's name: there is one, but which cannot be told. Both it and the Machine stay."""

NODE_CACHE_GRACE = 30.0


class NodeIndex:
    def __init__(self, nodes: Mapping[str, Node], keys: Keys) -> None:
        self._nodes = nodes
        self._keys = keys
        self._by_provider_id: dict[str, str] = {}
        self._by_machine: dict[tuple[str, str], str] = {}
        self.clusters: set[Cluster] = set()
        """Those that the Nodes say they belong to."""
        for name, node in nodes.items():
            if provider_id := node.provider_id:
                self._by_provider_id[provider_id] = AMBIGUOUS if provider_id in self._by_provider_id else name
            if annotations := node.annotations:
                namespace = annotations.get(keys.cluster_namespace, "")
                if machine := annotations.get(keys.machine):
                    stated, _, machine = machine.rpartition("/")  # OpenShift writes `namespace/name`.
                    key = stated or namespace, machine
                    self._by_machine[key] = AMBIGUOUS if key in self._by_machine else name
                if cluster_name := annotations.get(keys.cluster_name):
                    self.clusters.add((namespace, cluster_name))

    def find(self, machine: Machine) -> str | None:
        """The name of its Node, AMBIGUOUS, or None."""
        name = self._by_provider_id.get(machine.provider_id)
        if name is None:
            name = self._find_by_name(machine)
        if name:
            cluster_name = self._nodes[name].annotations.get(self._keys.cluster_name)
            if cluster_name and machine.cluster_name not in ("", cluster_name):
                return AMBIGUOUS
        return name

    def _find_by_name(self, machine: Machine) -> str | None:
        """Names repeat across clusters and over time, so they count only where ids have no say.

        OpenShift also links by address, and the two ids may then be spelt differently.
        """
        annotated = self._by_machine.get((machine.namespace, machine.name))
        if self._keys.of_machine_api and annotated and annotated == machine.node_ref:
            return annotated
        for name in (machine.node_ref, annotated):
            if name and (node := self._nodes.get(name)) and not (node.provider_id and machine.provider_id):
                return name
        return None


class Ownership:
    """Tells our workload cluster from others, and remembers the evidence from one listing to the next."""

    def __init__(self) -> None:
        self._ours: set[Cluster] = set()
        self._foreign_from: dict[Cluster, float] = {}

    def foreign(
        self,
        clusters: Iterable[Cluster],
        sightings: Iterable[tuple[Machine, str | None]],
        named_by_nodes: set[Cluster],
        now: float,
    ) -> dict[Cluster, str]:
        """Those of `clusters` that are not ours, each with the evidence."""
        with_nodes = set()
        for machine, node_name in sightings:
            if node_name:
                self._ours.add((machine.namespace, machine.cluster_name))
            elif machine.had_node and not machine.deleting:
                with_nodes.add((machine.namespace, machine.cluster_name))
        our_names = sorted({name for _, name in self._ours | named_by_nodes if name})

        earlier, self._foreign_from = self._foreign_from, {}
        verdicts = {}
        for cluster in set(clusters) - self._ours - named_by_nodes:
            # A node that appeared while we watched may not have reached our Node cache yet.
            due = (
                min(earlier.get(cluster, now), now + NODE_CACHE_GRACE) if cluster in with_nodes else math.inf
            )
            self._foreign_from[cluster] = due
            if due <= now:
                verdicts[cluster] = "its machines have nodes, and none of them is in this cluster"
            elif our_names and cluster[1] not in our_names:
                verdicts[cluster] = f"the nodes here belong to Cluster {our_names[0]!r}"
        return verdicts

    def next_verdict(self, now: float) -> float:
        """When a grace period next runs out. Infinite if none is running."""
        return min((due for due in self._foreign_from.values() if due > now), default=math.inf)
