"""What the management cluster holds, as the provider makes it out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec import Raw

from nodetide.doctor.clusters import CLUSTER, Owner, decode_owner
from nodetide.doctor.kubectl import Kubectl
from nodetide.doctor.reading import Listed, Lookout, metadata_of
from nodetide.kube.decode.wire import Wire
from nodetide.kube.errors import ApiError
from nodetide.kube.resources import Resource
from nodetide.model.groups import GroupListing, NodeGroup
from nodetide.model.node import Node
from nodetide.providers.clusterapi.decoding import decode_infrastructure, decode_machine, decode_scalable
from nodetide.providers.clusterapi.informers import not_served
from nodetide.providers.clusterapi.listing import Lister, Objects, infrastructure_of
from nodetide.providers.clusterapi.management import why_absent
from nodetide.providers.clusterapi.matching import NodeIndex, Ownership
from nodetide.providers.clusterapi.names import MACHINE, SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.next_machine import paused_sets
from nodetide.providers.clusterapi.objects import (
    PENDING,
    Cluster,
    Infrastructure,
    InfrastructureRef,
    Machine,
    Scalable,
)
from nodetide.providers.clusterapi.settings import ClusterApiSettings


@dataclass(frozen=True, slots=True)
class Candidate:
    """An object that discovery may match, with the places where a key could have strayed."""

    scalable: Scalable
    annotations: Mapping[str, str]
    of_machines: Mapping[str, str]
    """The annotations of its machine template."""
    deleting: bool


@dataclass(frozen=True, slots=True)
class Member:
    """A candidate that is scaled."""

    scalable: Scalable
    group: NodeGroup
    infrastructure: Infrastructure
    """PENDING where it could not be read."""
    template_kind: Resource | None

    @property
    def may_be_empty(self) -> bool:
        return not (self.group.min_size and self.group.target)


@dataclass(slots=True)
class Fleet:
    kubectl: Kubectl = field(default_factory=Kubectl)
    absence: str = ""
    """Why Cluster API cannot be used."""
    gaps: list[str] = field(default_factory=list)
    """Why there may be more groups."""
    member_gaps: list[str] = field(default_factory=list)
    """Why the groups' machines and nodes are not known."""
    template_gaps: dict[InfrastructureRef, str] = field(default_factory=dict)
    kinds: dict[str, Resource] = field(default_factory=dict)
    candidates: list[Candidate] = field(default_factory=list)
    matched: list[Candidate] = field(default_factory=list)
    """By some discovery spec, and not another workload cluster's."""
    foreign: dict[Cluster, tuple[str, list[str]]] = field(default_factory=dict)
    """The evidence, and the ids of the groups that were matched."""
    ours: set[Cluster] = field(default_factory=set)
    clusters: dict[str, Owner] = field(default_factory=dict)
    """Empty where they may not be read, as with the autoscaler's own role."""
    listing: GroupListing = field(default_factory=GroupListing)
    members: list[Member] = field(default_factory=list)


async def read_fleet(lookout: Lookout, settings: ClusterApiSettings, nodes: Listed[Node]) -> Fleet:
    fleet, keys = Fleet(lookout.site.kubectl), Keys(settings.group)
    try:
        fleet.absence = await why_absent(lookout.site.discovery, settings)
    except ApiError as error:
        fleet.gaps.append(lookout.failed(f"the API group {settings.group}", error))
    if fleet.absence:
        fleet.gaps.append("Cluster API is not served")
    if fleet.gaps:
        return fleet

    for kind in (*SCALABLE_KINDS, MACHINE):
        resource = await lookout.resolve(settings.group, kind, settings.version)
        if isinstance(resource, str):
            fleet.gaps.append(resource)
        elif resource:
            fleet.kinds[kind] = resource
    everything = await _candidates(lookout, fleet, keys, settings.namespaces, fleet.gaps)
    fleet.candidates = [each for each in everything if not each.scalable.deployment]
    machines: Listed[Machine] = Listed()
    if MACHINE in fleet.kinds:
        decode = partial(decode_machine, keys=keys)
        machines = await lookout.read(fleet.kinds[MACHINE], decode, settings.namespaces)
    fleet.member_gaps = list(filter(None, (machines.gap, nodes.gap)))
    # Without the nodes, every machine would look like another cluster's.
    known = [] if fleet.member_gaps else list(machines.items.values())
    _match(fleet, settings, known, NodeIndex(nodes.items, keys))

    meant = [each.scalable for each in fleet.matched if keys.max_size in each.scalable.annotations]
    scalables = [each.scalable for each in everything]
    readings, kinds = await _templates(lookout, fleet, [*meant, *paused_sets(meant, scalables)])
    objects = Objects(scalables, known, readings)
    fleet.listing = Lister(settings).listing(objects, nodes.items)
    groups = {group.id: group for group in fleet.listing.groups}
    fleet.members = [
        Member(each, groups[each.id], infrastructure_of(each, objects), kinds.get(each.id))
        for each in meant
        if each.id in groups
    ]
    aside = lookout.aside()
    if isinstance(clusters := await aside.resolve(settings.group, CLUSTER, settings.version), Resource):
        fleet.clusters = (await aside.read(clusters, decode_owner, settings.namespaces)).items
    populated = {each.scalable.ref.namespace for each in fleet.candidates}
    if "" not in settings.namespaces and not populated.issuperset(settings.namespaces):
        # Only for a hint at the namespace that was meant, so a refusal is of no account.
        wider = await _candidates(aside, fleet, keys, ("",), [])
        fleet.candidates = [each for each in wider if not each.scalable.deployment] or fleet.candidates
    return fleet


async def _candidates(
    lookout: Lookout, fleet: Fleet, keys: Keys, namespaces: tuple[str, ...], gaps: list[str]
) -> list[Candidate]:
    found: list[Candidate] = []
    for kind in SCALABLE_KINDS:
        if kind in fleet.kinds:
            listed = await lookout.read(fleet.kinds[kind], partial(_candidate, keys=keys), namespaces)
            found += listed.items.values()
            gaps += filter(None, [listed.gap])
    return found


class _Notes(Wire):
    annotations: dict[str, str] | None = None


class _Template(Wire):
    metadata: _Notes = msgspec.field(default_factory=_Notes)


class _Spec(Wire):
    template: _Template = msgspec.field(default_factory=_Template)


class _Templated(Wire):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def _candidate(raw: Raw, keys: Keys) -> Candidate:
    of_machines = None
    with suppress(msgspec.ValidationError):  # The provider reports a spec that does not parse.
        of_machines = msgspec.json.decode(raw, type=_Templated).spec.template.metadata.annotations
    metadata = metadata_of(raw)
    return Candidate(
        decode_scalable(raw, keys),
        metadata.annotations or {},
        of_machines or {},
        metadata.deletion_timestamp is not None,
    )


def _match(fleet: Fleet, settings: ClusterApiSettings, machines: list[Machine], index: NodeIndex) -> None:
    """The loop believes a spec that names its Cluster. Here that name is put to the test too."""
    matched = [
        each
        for each in fleet.candidates
        if any(
            spec.matches(*each.scalable.cluster, each.scalable.labels) for spec in settings.effective_specs
        )
    ]
    sightings = [(machine, index.find(machine)) for machine in machines]
    verdicts = Ownership().foreign(
        (each.scalable.cluster for each in matched), sightings, index.clusters, 0.0
    )
    fleet.ours = index.clusters | {(each.namespace, each.cluster_name) for each, node in sightings if node}
    for each in matched:
        if each.scalable.cluster in verdicts:
            cluster = each.scalable.cluster
            fleet.foreign.setdefault(cluster, (verdicts[cluster], []))[1].append(each.scalable.id)
        else:
            fleet.matched.append(each)


async def _templates(
    lookout: Lookout, fleet: Fleet, groups: list[Scalable]
) -> tuple[dict[InfrastructureRef, Infrastructure], dict[str, Resource]]:
    """The readings, and the kind of each group's template."""
    readings: dict[InfrastructureRef, Infrastructure] = {}
    kinds: dict[str, Resource] = {}
    lists: dict[tuple[Resource, str], Listed[Infrastructure]] = {}
    for group in groups:
        if not isinstance(ref := group.template.infrastructure, InfrastructureRef):
            continue
        resource = await lookout.resolve(ref.group, ref.kind, ref.version)
        if resource is None:
            readings[ref] = Infrastructure(error=not_served(ref.group, ref.version, ref.kind))
        elif isinstance(resource, str):
            readings[ref], fleet.template_gaps[ref] = PENDING, resource
        else:
            kinds[group.id], source = resource, (resource, ref.namespace)
            if source not in lists:
                lists[source] = await lookout.read(resource, decode_infrastructure, (ref.namespace,))
            if gap := lists[source].gap:
                readings[ref], fleet.template_gaps[ref] = PENDING, gap
            elif reading := lists[source].items.get(f"{ref.namespace}/{ref.name}"):
                readings[ref] = reading
    return readings, kinds
