"""Node groups from Cluster API objects that were read once, or written in files."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from nodetide.kube.files import FileObject
from nodetide.kube.files.snapshots import Gap
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import GroupListing
from nodetide.model.node import Node
from nodetide.offline.inventory import Layers
from nodetide.providers.clusterapi.decoding import decode_infrastructure, decode_machine, decode_scalable
from nodetide.providers.clusterapi.listing import Lister, Objects
from nodetide.providers.clusterapi.names import MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET, SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.objects import Infrastructure, InfrastructureRef, Machine, Scalable
from nodetide.providers.clusterapi.settings import ClusterApiSettings

MOST_REPLICAS = 100_000
"""Each is planned as a node. The largest supported cluster has 5,000."""


def list_groups(
    layers: Layers, gaps: list[Gap], nodes: Mapping[str, Node], settings: ClusterApiSettings
) -> GroupListing:
    """Raises UserError."""
    keys = Keys(settings.group)

    def ours(kind: str) -> list[FileObject]:
        everything = layers.every(kind)
        for group in sorted({found.reader.resource.group for found in everything} - {"", settings.group}):
            layers.warn(f"{kind} objects of {group} are passed over; set CAPI_GROUP={group} to use them")
        return [found for found in everything if found.reader.resource.group in ("", settings.group)]

    machines = [_decoded(found, decode_machine, keys) for found in ours(MACHINE)]
    scalables = [_scalable(layers, found, keys) for kind in SCALABLE_KINDS for found in ours(kind)]
    if not (machines or layers.knows_all(MACHINE)):
        machines = list(_machines_named_by(nodes, scalables, keys))
    unreadable = {(gap.kind, gap.namespace): gap.cause for gap in gaps}
    refs = (each.template.infrastructure for each in scalables)
    infrastructure = {
        ref: reading
        for ref in refs
        if isinstance(ref, InfrastructureRef) and (reading := _infrastructure(layers, ref, unreadable))
    }
    own_gaps = {key: cause for key, cause in unreadable.items() if key[0] in (MACHINE, *SCALABLE_KINDS)}
    listing = Lister(settings).listing(Objects(scalables, machines, infrastructure, own_gaps), nodes)
    if (
        nodes
        and not machines
        and not layers.knows_all(MACHINE)
        and any(each.target for each in listing.groups)
    ):
        layers.warn(
            "the input has no Machine, so no node belongs to a group, and each group's replicas count "
            "as nodes on their way; add `kubectl get machinesets,machines -A -o json`"
        )
    return listing


def _machines_named_by(nodes: Mapping[str, Node], scalables: list[Scalable], keys: Keys) -> Iterator[Machine]:
    """For files without Machines. Cluster API annotates each node with its Machine and that one's owner."""
    known = {(each.ref.namespace, each.ref.kind, each.ref.name) for each in scalables}
    for node in nodes.values():
        said = node.annotations
        namespace, name = said.get(keys.cluster_namespace, "default"), said.get(keys.machine, node.name)
        owner = said.get(keys.owner_kind, MACHINE_SET), said.get(keys.owner_name, "")
        # A MachineDeployment names its sets after itself.
        deployment = node.labels.get(keys.deployment_name) or owner[1].rpartition("-")[0]
        if (namespace, *owner) not in known:
            owner = MACHINE_DEPLOYMENT, deployment
        if (namespace, *owner) in known:
            yield Machine(
                f"{namespace}/{name}",
                namespace,
                name,
                cluster_name=said.get(keys.cluster_name, ""),
                owner=owner,
                provider_id=node.provider_id,
                node_ref=node.name,
                had_node=True,
            )


def _decoded(found: FileObject, decode: Any, keys: Keys) -> Any:
    def strictly(raw: Raw) -> Any:
        item = decode(raw, keys)
        if item.unreadable and not found.served:
            raise ValueError(item.unreadable)
        return item

    return found.read(strictly)


def _scalable(layers: Layers, found: FileObject, keys: Keys) -> Scalable:
    """A manifest for a group that exists changes what it states, and leaves the group's state alone."""
    read = partial(_decoded, decode=decode_scalable, keys=keys)
    new: Scalable = read(found)
    if not 0 <= (new.replicas or 0) <= MOST_REPLICAS:
        with found.blamed():
            raise ValueError(f"spec.replicas must be from 0 to {MOST_REPLICAS}")
    new = replace(new, ref=replace(new.ref, kind=found.kind))  # The items of a typed list may state none.
    beneath = None if found.served else layers.beneath(found)
    if beneath is None:
        return new
    old: Scalable = read(beneath)
    # The server's defaults are in the old fingerprint, and not in the new one.
    unchanged = (new.template.build, new.template.taints) == (old.template.build, old.template.taints)
    unchanged &= new.template.labels.items() <= old.template.labels.items()
    return replace(
        old,
        labels=FrozenMap(old.labels | new.labels),
        annotations=FrozenMap(sorted((old.annotations | new.annotations).items())),
        replicas=old.replicas if new.replicas is None else new.replicas,
        template=old.template if unchanged or not new.template.build else new.template,
    )


def _infrastructure(
    layers: Layers, ref: InfrastructureRef, unreadable: Mapping[tuple[str, str], str]
) -> Infrastructure | None:
    found = layers.get(ref.kind, f"{ref.namespace}/{ref.name}")
    if found and found.reader.resource.group == ref.group:
        reading = found.read(decode_infrastructure)
        beneath = None if found.served or reading != Infrastructure() else layers.beneath(found)
        return beneath.read(decode_infrastructure) if beneath else reading
    cause = unreadable.get((ref.kind, ref.namespace)) or unreadable.get((ref.kind, ""))
    return Infrastructure(error=cause) if cause else None
