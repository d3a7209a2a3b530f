"""Lists a resource a page at a time."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Any

from msgspec import DecodeError, Raw

from nodetide.kube.client import ApiClient, Params
from nodetide.kube.codec import Codec, JsonCodec, Page
from nodetide.kube.errors import Unreachable
from nodetide.kube.resources import Resource

PAGE_SIZE = 1000
LIST_TIMEOUT = 60.0


@dataclass(frozen=True, slots=True)
class Pager:
    """Every method raises ApiError. An item keeps its whole page in memory until it is copied."""

    client: ApiClient
    path: str
    params: Params
    codec: Codec[Any]
    size: int
    attempts: int

    async def page(self, token: str, timeout: float = LIST_TIMEOUT, accept: str = "") -> Page:
        params = {**self.params, "limit": str(self.size), **({"continue": token} if token else {})}
        headers = {"Accept": accept or self.codec.media_type}
        body = await self.client.request(
            "GET", self.path, params=params, headers=headers, timeout=timeout, attempts=self.attempts
        )
        return self._decode(body)

    async def pages(self, *, from_cache: bool = False) -> AsyncGenerator[Page, None]:
        """The last page has the list's version. `from_cache` reads the server's cache and spares etcd."""
        if from_cache:  # A cache ignores the limit, so its items are handed on while they still arrive.
            params = {**self.params, "limit": str(self.size), "resourceVersion": "0"}
            splitter = self.codec.list_splitter()
            async with self.client.stream(self.path, params, LIST_TIMEOUT, self.codec.media_type) as chunks:
                async for chunk in chunks:
                    yield Page(splitter.feed(chunk))
                    await asyncio.sleep(0)
            page = self._decode(splitter.rest())
        else:
            page = await self.page("")
        while page.next_token:
            following = asyncio.create_task(self.page(page.next_token))
            try:
                await asyncio.sleep(0)  # The server encodes the next page while this one is used.
                yield page
                page = await following
            finally:
                following.cancel()
        yield page

    def _decode(self, body: bytes) -> Page:
        try:
            return self.codec.page(body)
        except DecodeError as error:
            raise Unreachable(f"the reply is not a Kubernetes list: {error}") from error


async def pages(
    client: ApiClient, resource: Resource, namespace: str = "", params: Params | None = None
) -> AsyncIterator[list[Raw]]:
    """List once as JSON, for a command that does not go on to watch."""
    pager = Pager(client, resource.path(namespace), params or {}, JsonCodec(bytes), PAGE_SIZE, attempts=2)
    async for page in pager.pages():
        yield page.items
