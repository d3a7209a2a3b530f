"""What the management cluster holds, as the provider makes it out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from nodetide.doctor.connection import CheckedCluster, Listed
from nodetide.doctor.findings import Kubectl, Results, Unchecked, fault
from nodetide.doctor.provider import Fix, may_be_empty
from nodetide.kube.decode.wire import Identity, Wire
from nodetide.kube.errors import ApiError, NotFound
from nodetide.kube.resources import Resource
from nodetide.model.groups import GroupListing, NodeGroup, ObjectRef
from nodetide.model.node import Node
from nodetide.model.quantity import CPU, MEMORY, format_amount
from nodetide.providers.clusterapi.annotations import blamed_key
from nodetide.providers.clusterapi.decoding import (
    all_annotations,
    decode_infrastructure,
    decode_machine,
    decode_scalable,
)
from nodetide.providers.clusterapi.informers import not_served
from nodetide.providers.clusterapi.listing import Lister, Objects, infrastructure_of
from nodetide.providers.clusterapi.management import why_absent
from nodetide.providers.clusterapi.matching import NodeIndex, Ownership
from nodetide.providers.clusterapi.names import CAPACITY, MACHINE, SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.next_machine import paused_sets
from nodetide.providers.clusterapi.objects import (
    PENDING,
    Cluster,
    Infrastructure,
    InfrastructureRef,
    Machine,
    Scalable,
)
from nodetide.providers.clusterapi.reader import ListResult, ListTarget, ManagementReader
from nodetide.providers.clusterapi.settings import ClusterApiSettings

_CLUSTER = "Cluster"
_TOPOLOGY = "topology.cluster.x-k8s.io/"


@dataclass(frozen=True, slots=True)
class AnnotatedScalable:
    """Discovery may match this object. It comes with the places where a key could have strayed."""

    scalable: Scalable
    annotations: Mapping[str, str]
    template_annotations: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class ScaledGroup:
    scalable: Scalable
    group: NodeGroup
    infrastructure: Infrastructure
    template_kind: Resource | None = None
    template_gap: str = ""
    kubectl: Kubectl = field(default_factory=Kubectl)

    def check_template(self, real: Sequence[Node]) -> Results:
        group, ref, kind = self.group, self.scalable.ref, self.template_kind
        if self.infrastructure.error:
            fix = "create or correct the template, or refer to another"
            look = (
                self.kubectl("-n", ref.namespace, "get", str(kind)) if kind else self.kubectl.on("edit", ref)
            )
            yield fault("BadTemplate", group.id, self.infrastructure.error, fix, look)
        if group.declared or not may_be_empty(group):
            return
        if self.template_gap:
            yield Unchecked(self.template_gap)
        elif not blamed_key(group.undeclared):  # Otherwise it is among the group's bad values.
            capacity = real[0].capacity if real else {}
            sizes = {
                name: format_amount(name, capacity[name]) if name in capacity else name.upper()
                for name in (CPU, MEMORY)
                if CAPACITY + name in group.undeclared
            }
            start = "only its present nodes let it grow" if real else "it cannot grow from zero"
            message = f"{start}: {group.undeclared.rpartition(': annotate')[0] or group.undeclared}"
            yield fault("NoCapacity", group.id, message, "state a node's size", self._annotate(sizes))

    def declare(self, part: Literal["labels", "taints", "csi-driver"], entries: list[str]) -> str:
        stated = self.scalable.annotations.get(CAPACITY + part, "")
        return self._annotate({part: ",".join(filter(None, (stated, *entries)))})

    def declare_devices(self, driver: str, count: int) -> str:
        return self._annotate({"dra-driver": driver, "gpu-count": str(count)})

    def declare_resource(self, name: str, count: int) -> Fix:
        if self.scalable.annotations.get(CAPACITY + "gpu-type"):
            return "add it to status.capacity of the infrastructure template, or keep the minimum at 1", ""
        return "declare it", self._annotate({"gpu-type": name, "gpu-count": str(count)})

    def correct_declaration(self) -> Fix:
        fix = "correct its capacity annotations, or its infrastructure template"
        return fix, self.kubectl.on("edit", self.scalable.ref)

    def _annotate(self, capacity: Mapping[str, str]) -> str:
        return self.kubectl.annotate(
            self.scalable.ref, {CAPACITY + key: text for key, text in capacity.items()}
        )


class _Worker(Wire):
    name: str = ""
    replicas: int | None = None


class _Workers(Wire):
    machine_deployments: list[_Worker] = []
    machine_pools: list[_Worker] = []


class _Topology(Wire):
    workers: _Workers = msgspec.field(default_factory=_Workers)


class _ClusterSpec(Wire):
    paused: bool = False
    topology: _Topology = msgspec.field(default_factory=_Topology)


class ClusterObject(Wire):
    api_version: str
    metadata: Identity
    spec: _ClusterSpec = msgspec.field(default_factory=_ClusterSpec)

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.api_version, _CLUSTER, self.metadata.namespace, self.metadata.name)

    def fixes_size_of(self, group: Scalable) -> bool:
        workers = self.spec.topology.workers
        entries = {"deployment-name": workers.machine_deployments, "pool-name": workers.machine_pools}
        return any(
            each.replicas is not None and group.labels.get(_TOPOLOGY + label) == each.name
            for label, listed in entries.items()
            for each in listed
        )


@dataclass(slots=True)
class ManagementState:
    settings: ClusterApiSettings
    kubectl: Kubectl = field(default_factory=Kubectl)
    absence: str = ""
    """It says why Cluster API cannot be used."""
    gaps: list[str] = field(default_factory=list)
    machine_gaps: list[str] = field(default_factory=list)
    kinds: dict[str, Resource] = field(default_factory=dict)
    candidates: list[Scalable] = field(default_factory=list)
    matched: list[AnnotatedScalable] = field(default_factory=list)
    """Some discovery spec matches these, and they are not another workload cluster's."""
    foreign: dict[Cluster, tuple[str, list[str]]] = field(default_factory=dict)
    """Each has the evidence, and the ids of the groups that were matched."""
    ours: set[Cluster] = field(default_factory=set)
    clusters: dict[str, ClusterObject] = field(default_factory=dict)
    """It is empty where they may not be read, as with the autoscaler's own role."""
    listing: GroupListing = field(default_factory=GroupListing)
    groups: list[ScaledGroup] = field(default_factory=list)


async def read_state(
    settings: ClusterApiSettings, cluster: CheckedCluster, nodes: Listed[Node]
) -> ManagementState:
    state, keys = ManagementState(settings, cluster.kubectl), Keys(settings.group)
    try:
        state.absence = await why_absent(cluster.discovery, settings)
    except ApiError as error:
        state.gaps.append(cluster.failed(error, settings.group))
    if state.absence:
        state.gaps.append("Cluster API is not served")
    if state.gaps:
        return state

    reader, machines, annotated = ManagementReader(cluster, settings, tolerated=ApiError), [], []
    async for found in reader.objects():
        if found.kind == MACHINE:
            machines.append(decode_machine(found.raw, keys))
        else:
            annotated.append(AnnotatedScalable(decode_scalable(found.raw, keys), *all_annotations(found.raw)))
    for target, result in reader.results.items():
        if result.resource:
            state.kinds[target.kind] = result.resource
        if gap := _gap(cluster, target, result):
            (state.machine_gaps if target.kind == MACHINE and result.resource else state.gaps).append(gap)
    state.machine_gaps += filter(None, [nodes.gap])
    if state.machine_gaps:  # Without the nodes, every machine would look like another cluster's.
        machines = []
    scalables = [each.scalable for each in annotated]
    state.candidates = [each for each in scalables if not each.deployment]
    _match(state, annotated, machines, NodeIndex(nodes.items, keys))
    await _list_groups(state, cluster, scalables, machines, nodes.items)
    await _read_context(state, cluster.optional())
    return state


def _gap(cluster: CheckedCluster, target: ListTarget, result: ListResult) -> str:
    if result.error is None or isinstance(result.error, NotFound):
        return ""
    return cluster.failed(result.error, result.resource or target.group, target.namespace)


def _match(
    state: ManagementState, annotated: list[AnnotatedScalable], machines: list[Machine], index: NodeIndex
) -> None:
    """The loop believes a spec that names its Cluster. Here that name is put to the test too."""
    matched = [
        each for each in annotated if not each.scalable.deployment and state.settings.matches(each.scalable)
    ]
    sightings = [(machine, index.find(machine)) for machine in machines]
    verdicts = Ownership().foreign(
        (each.scalable.cluster for each in matched), sightings, index.clusters, 0.0
    )
    state.ours = index.clusters | {(each.namespace, each.cluster_name) for each, node in sightings if node}
    for each in matched:
        if (cluster := each.scalable.cluster) in verdicts:
            state.foreign.setdefault(cluster, (verdicts[cluster], []))[1].append(each.scalable.id)
        else:
            state.matched.append(each)


async def _list_groups(
    state: ManagementState,
    cluster: CheckedCluster,
    scalables: list[Scalable],
    machines: list[Machine],
    nodes: Mapping[str, Node],
) -> None:
    max_size = Keys(state.settings.group).max_size
    meant = [each.scalable for each in state.matched if max_size in each.scalable.annotations]
    sources = [*meant, *paused_sets(meant, scalables)]
    reader = ManagementReader(cluster, state.settings, tolerated=ApiError)
    templates = reader.templates(sources, all_namespaces=False)
    readings = {ref: decode_infrastructure(found.raw) async for ref, found in templates}
    outcomes: dict[str, tuple[Resource | None, str]] = {}
    for source in sources:
        if isinstance(ref := source.template.infrastructure, InfrastructureRef):
            result = reader.results[target := ListTarget(ref.group, ref.version, ref.kind, ref.namespace)]
            if gap := _gap(cluster, target, result):
                readings[ref] = PENDING
            elif not result.resource:
                readings[ref] = Infrastructure(error=not_served(ref.group, ref.version, ref.kind))
            outcomes[source.id] = result.resource, gap
    objects = Objects(scalables, machines, readings)
    state.listing = Lister(state.settings).listing(objects, nodes)
    listed = {group.id: group for group in state.listing.groups}
    for each in meant:
        if group := listed.get(each.id):
            kind, gap = outcomes.get(each.id, (None, ""))
            state.groups.append(
                ScaledGroup(each, group, infrastructure_of(each, objects), kind, gap, state.kubectl)
            )


async def _read_context(state: ManagementState, cluster: CheckedCluster) -> None:
    """The autoscaler reads none of this, so a refusal is of no account."""
    settings = state.settings
    reader = ManagementReader(cluster, settings, tolerated=ApiError)
    async for found in reader.objects([_CLUSTER]):
        with suppress(ValueError):
            state.clusters[found.key] = msgspec.json.decode(found.raw, type=ClusterObject)
    populated = {each.ref.namespace for each in state.candidates}
    if "" not in settings.namespaces and not populated.issuperset(settings.namespaces):
        # Other namespaces give a hint at the one that was meant.
        keys = Keys(settings.group)
        wider = [decode_scalable(found.raw, keys) async for found in reader.objects(SCALABLE_KINDS, [""])]
        state.candidates = [each for each in wider if not each.deployment] or state.candidates
