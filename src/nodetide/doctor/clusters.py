"""What a Cluster object can do to its groups."""

from dataclasses import dataclass

import msgspec
from msgspec import Raw, field

from nodetide.kube.decode.wire import Identity, Wire
from nodetide.model.groups import ObjectRef
from nodetide.providers.clusterapi.objects import Scalable

CLUSTER = "Cluster"

_TOPOLOGY = "topology.cluster.x-k8s.io/"


@dataclass(frozen=True, slots=True)
class Owner:
    ref: ObjectRef
    paused: bool
    sized: frozenset[tuple[str, str]]
    """The label of each group whose replicas the topology states."""

    def fixes_size_of(self, group: Scalable) -> bool:
        return not self.sized.isdisjoint(group.labels.items())


class _Worker(Wire):
    name: str = ""
    replicas: int | None = None


class _Workers(Wire):
    machine_deployments: list[_Worker] = []
    machine_pools: list[_Worker] = []


class _Topology(Wire):
    workers: _Workers = field(default_factory=_Workers)


class _Spec(Wire):
    paused: bool = False
    topology: _Topology = field(default_factory=_Topology)


class _Cluster(Wire):
    api_version: str
    metadata: Identity
    spec: _Spec = field(default_factory=_Spec)


def decode_owner(raw: Raw) -> Owner:
    found = msgspec.json.decode(raw, type=_Cluster)
    workers = found.spec.topology.workers
    entries = {"deployment-name": workers.machine_deployments, "pool-name": workers.machine_pools}
    return Owner(
        ObjectRef(found.api_version, CLUSTER, found.metadata.namespace, found.metadata.name),
        found.spec.paused,
        frozenset(
            (_TOPOLOGY + label, each.name)
            for label, listed in entries.items()
            for each in listed
            if each.replicas is not None
        ),
    )
