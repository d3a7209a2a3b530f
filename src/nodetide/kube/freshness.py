"""Telling whether a watched copy holds every change, by comparing it with a consistent list.

A watch is served from the API server's cache, which can lag behind etcd while the watch looks healthy.
"""

from collections.abc import Iterable

import msgspec

from nodetide.kube.client import JSON, ApiClient, Params
from nodetide.kube.errors import Unreachable

_METADATA_ONLY = {"Accept": f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"}


class Metadata(msgspec.Struct, rename="camel"):
    """The fields that identify an object, or a page of a list."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Header(msgspec.Struct):
    metadata: Metadata


class _Page(msgspec.Struct):
    metadata: Metadata
    items: list[Header] | None = None


def ordinal(version: str) -> int:
    """Resource versions that come from etcd are its revisions, so they can be compared."""
    return int(version) if version.isdecimal() else 0


class ConsistentList:
    """The keys and versions that etcd held when the first page was read.

    The list's own version counts writes of every kind, so the watch of a quiet kind reaches it only by a
    bookmark. Not every server sends one in time. The whole list then decides.
    """

    def __init__(self, client: ApiClient, path: str, params: Params, page_size: int) -> None:
        self.is_whole = False
        self._client = client
        self._path = path
        self._params = {**params, "limit": str(page_size)}
        self._next_page = ""
        self._version = 0
        self._newest = 0
        self._keys: set[str] = set()

    async def read_page(self, timeout: float) -> None:
        """Raises ApiError."""
        params = {**self._params, **({"continue": self._next_page} if self._next_page else {})}
        body = await self._client.request(
            "GET", self._path, params=params, headers=_METADATA_ONLY, timeout=timeout, attempts=2
        )
        try:
            page = msgspec.json.decode(body, type=_Page)
        except msgspec.DecodeError as error:
            raise Unreachable(f"the reply is not a Kubernetes list: {error}") from error
        self._version = self._version or ordinal(page.metadata.resource_version)
        for item in page.items or ():
            self._keys.add(item.metadata.key)
            self._newest = max(self._newest, ordinal(item.metadata.resource_version))
        self._next_page = page.metadata.next_page
        self.is_whole = not self._next_page

    def is_reached(self, version: str, keys: Iterable[str]) -> bool:
        """Whether a copy that was watched up to `version`, and has these keys, lacks none of its changes."""
        if ordinal(version) >= self._version:
            return True
        # A missed write shows as a newer object, and a missed deletion as a key too many.
        return self.is_whole and ordinal(version) >= self._newest and self._keys.issuperset(keys)
