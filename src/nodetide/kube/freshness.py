"""Tells whether a watched copy holds every change, by comparing it with a consistent list.

A watch is served from the API server's cache, which can lag behind etcd while the watch looks healthy.
"""

from collections.abc import Iterable

from msgspec import DecodeError

from nodetide.kube.client import JSON, ApiClient, Params
from nodetide.kube.codec import JsonCodec
from nodetide.kube.errors import Unreachable
from nodetide.kube.pages import Pager

_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"


def ordinal(version: str) -> int:
    """Resource versions that come from etcd are its revisions, so they can be compared."""
    return int(version) if version.isdecimal() else 0


class ConsistentList:
    """It has the keys and versions that etcd held when the first page was read.

    The list's own version counts writes of every kind, so the watch of a quiet kind reaches it only by a
    bookmark. Not every server sends one in time. The whole list then decides.
    """

    def __init__(self, client: ApiClient, path: str, params: Params, page_size: int) -> None:
        self.is_whole = False
        self._pager = Pager(client, path, params, JsonCodec(bytes), page_size, attempts=2)
        self._next_page = ""
        self._version = 0
        self._newest = 0
        self._keys: set[str] = set()

    async def read_page(self, timeout: float) -> None:
        """Raises ApiError."""
        page = await self._pager.page(self._next_page, timeout, _METADATA_ONLY)
        try:
            objects = list(map(self._pager.codec.metadata, page.items))
        except DecodeError as error:
            raise Unreachable(f"the reply is not a Kubernetes list: {error}") from error
        self._version = self._version or ordinal(page.resource_version)
        for metadata in objects:
            self._keys.add(metadata.key)
            self._newest = max(self._newest, ordinal(metadata.resource_version))
        self._next_page = page.next_token
        self.is_whole = not self._next_page

    def is_reached(self, version: str, keys: Iterable[str]) -> bool:
        """Tell whether a copy that was watched up to `version`, with these keys, has all its changes."""
        if ordinal(version) >= self._version:
            return True
        # A missed write shows as a newer object, and a missed deletion as a key too many.
        return self.is_whole and ordinal(version) >= self._newest and self._keys.issuperset(keys)
