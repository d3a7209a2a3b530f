"""Listing a resource once, for a command that does not go on to watch it."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from nodetide.kube.client import ApiClient, Params
from nodetide.kube.errors import Unreachable
from nodetide.kube.resources import Resource
from nodetide.kube.watch import PAGE_SIZE

_PAGE_TIMEOUT = 60.0


class _Position(msgspec.Struct):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


async def pages(
    client: ApiClient, resource: Resource, namespace: str = "", params: Params | None = None
) -> AsyncIterator[list[msgspec.Raw]]:
    """Raises ApiError. An item keeps its whole page in memory until it is copied."""

    async def fetch(token: str) -> _Page:
        query = {**(params or {}), "limit": str(PAGE_SIZE), **({"continue": token} if token else {})}
        body = await client.request(
            "GET", resource.path(namespace), params=query, timeout=_PAGE_TIMEOUT, attempts=2
        )
        try:
            return msgspec.json.decode(body, type=_Page)
        except msgspec.DecodeError as error:
            raise Unreachable(f"the reply is not a Kubernetes list: {error}") from error

    page = await fetch("")
    while token := page.metadata.next_page:
        following = asyncio.create_task(fetch(token))
        try:
            await asyncio.sleep(0)  # The server encodes the next page while this one is used.
            yield page.items or []
            page = await following
        finally:
            following.cancel()
    yield page.items or []
