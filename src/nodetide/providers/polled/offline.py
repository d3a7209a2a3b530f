"""A polled cloud's groups in snapshots and files, as objects of the kind NodeGroup."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from nodetide.kube.client import Json
from nodetide.kube.decode.readers import ANNOTATED_NODES, Reader
from nodetide.kube.decode.wire import Identity, Wire
from nodetide.kube.files import FileObject
from nodetide.kube.files.snapshots import Header
from nodetide.kube.resources import NODES, Resource
from nodetide.model.errors import UserError
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import GroupKeys, GroupListing
from nodetide.model.node import Node
from nodetide.offline.inventory import Layers, encoded
from nodetide.offline.reader import ClusterReader, served_object
from nodetide.providers.polled.cloud import Cloud, Group, Unreadable
from nodetide.providers.polled.listing import Membership, problems_of
from nodetide.providers.protocol import ProviderError

_GROUPS = Resource("nodetide.io/v1", "nodegroups", "NodeGroup")


class _Object(Wire):
    metadata: Identity
    spec: Json
    gpu_label: str = ""
    rates: dict[str, float] = {}


def _decode(raw: Raw) -> tuple[Group, _Object]:
    found = msgspec.json.decode(raw, type=_Object)
    return msgspec.convert(found.spec | {"id": found.metadata.name}, Group), found


_READER = Reader(_GROUPS, False, _decode)


@dataclass
class OfflineCloud:
    open_cloud: Callable[[], AbstractAsyncContextManager[Cloud]]
    keys: GroupKeys

    group_kinds: Collection[str] = (_GROUPS.kind,)
    node_annotations: Collection[str] = ()

    def file_reader(self, api_version: str, kind: str, in_snapshot: bool) -> Reader | None:
        return _READER if (api_version, kind) == (_GROUPS.api_version, _GROUPS.kind) else None

    async def read(
        self, management: ClusterReader, header: Header, take: Callable[[FileObject], None]
    ) -> None:
        nodes = [ANNOTATED_NODES.read(raw) async for raw in management.objects(NODES)]
        try:
            async with self.open_cloud() as cloud:
                inventory = await cloud.read_all({node.name: node for node in nodes})
        except ProviderError as error:
            raise UserError(f"cannot read the node groups: {error}") from error
        header.warnings += (each.message for each in problems_of("", inventory.problems))
        for group in inventory.groups:
            if isinstance(group, Unreadable):
                header.warnings.append(f"{group.id}: {group.problem.message}; {group.problem.fix}")
                continue
            spec = {key: value for key, value in msgspec.to_builtins(group).items() if key != "id"}
            stored = {
                "metadata": {"name": group.id},
                "spec": spec,
                "gpuLabel": inventory.gpu_label,
                "rates": inventory.rates,
            }
            take(served_object(_READER, encoded(stored)))

    def redact(self, found: FileObject) -> Json:
        """`read` made the object from values that decisions use, so it holds nothing else."""
        return msgspec.json.decode(found.raw, type=Json)

    def list_groups(self, layers: Layers, header: Header | None, nodes: Mapping[str, Node]) -> GroupListing:
        found = [decoded for _, decoded in layers.each(_GROUPS.kind)]
        groups = [group for group, _ in found]
        return GroupListing(
            tuple(Membership().groups(groups, nodes)),
            tuple(problem for group in groups for problem in problems_of(group.id, group.problems)),
            next((each.gpu_label for _, each in found if each.gpu_label), ""),
            self.keys,
            FrozenMap(next((each.rates for _, each in found if each.rates), {})),
        )
