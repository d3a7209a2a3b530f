"""What `plan`, `explain` and `snapshot` need of a provider."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from nodetide.kube.client import Json
from nodetide.kube.decode.readers import Reader
from nodetide.kube.files import FileObject
from nodetide.kube.files.snapshots import Header
from nodetide.model.groups import GroupListing
from nodetide.model.node import Node
from nodetide.offline.inventory import Layers
from nodetide.offline.reader import ClusterReader


class OfflineProvider(Protocol):
    """Its groups travel as objects of its own kinds, whether they come from a live read or from files."""

    group_kinds: Collection[str]
    """Files that hold one of these define node groups, and so need no cluster."""
    node_annotations: Collection[str]
    """A snapshot keeps these, as the provider reads them."""

    def file_reader(self, api_version: str, kind: str, in_snapshot: bool) -> Reader | None:
        """Return a reader if the kind is one of the provider's."""

    async def read(
        self, management: ClusterReader, header: Header, take: Callable[[FileObject], None]
    ) -> None:
        """Hand each object to `take`, and note in `header` what is left out. Raises ApiError."""

    def redact(self, found: FileObject) -> Json:
        """Cut one of its objects down to what a snapshot may hold."""

    def list_groups(self, layers: Layers, header: Header | None, nodes: Mapping[str, Node]) -> GroupListing:
        """Raises UserError."""
