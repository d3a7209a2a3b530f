"""Finds out at which version, and under which plural, an API server serves a kind."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeVar
from urllib.parse import quote

import msgspec

from nodetide.kube.client import ApiClient
from nodetide.kube.errors import ApiError, NotFound, Unreachable
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.resources import Resource

T = TypeVar("T")

EXPIRY = 600.0
_UNHURRIED_RETRY = 300.0


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct, rename="camel"):
    versions: list[_Version] = []
    preferred_version: _Version | None = None


class _Served(msgspec.Struct):
    name: str
    kind: str


class _GroupVersion(msgspec.Struct):
    resources: list[_Served] | None = None


class Discovery:
    """Answers, including "not served", are kept until they expire or are dropped.

    Nothing is refreshed until it is asked for again. A failure is an ApiError, and is not kept.
    The core group is the empty string.
    """

    def __init__(
        self, client: ApiClient, expiry: float = EXPIRY, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client = client
        self._expiry = expiry
        self._clock = clock
        self._replies: defaultdict[str, dict[str, tuple[float, bytes]]] = defaultdict(dict)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def versions(self, group: str) -> tuple[str, ...]:
        """The served versions, the preferred one first. Empty if the group is not served."""
        if not group:
            return ("v1",)
        reply = await self._read(group, "", _Group)
        preferred = [reply.preferred_version] if reply.preferred_version else []
        return tuple(dict.fromkeys(entry.version for entry in preferred + reply.versions))

    async def preferred_version(self, group: str) -> str | None:
        return next(iter(await self.versions(group)), None)

    async def resolve(self, group: str, kind: str, version: str = "") -> Resource | None:
        """The kind at `version`, or else at the most preferred version that serves it."""
        failure: ApiError | None = None
        for candidate in (version,) if version else await self.versions(group):
            try:
                reply = await self._read(group, candidate, _GroupVersion)
            except ApiError as error:
                failure = error
                continue
            for served in reply.resources or ():
                if served.kind == kind and "/" not in served.name:
                    return Resource(f"{group}/{candidate}" if group else candidate, served.name, kind)
        if failure:
            raise failure
        return None

    def drop(self, group: str) -> None:
        """Forget the group, as when a resolved resource answers NotFound."""
        self._replies.pop(group, None)

    async def _read(self, group: str, version: str, shape: type[T]) -> T:
        parts = ("apis" if group else "api", group, version)
        path = "/" + "/".join(quote(part, safe="") for part in parts if part)
        async with self._locks[group]:
            replies = self._replies[group]
            expires, body = replies.get(version, (float("-inf"), b""))
            if self._clock() >= expires:
                expires = self._clock() + self._expiry
                try:
                    body = await self._client.request("GET", path)
                except NotFound:
                    body = b"{}"
            try:
                reply = msgspec.json.decode(body, type=shape)
            except msgspec.DecodeError as error:
                raise Unreachable(f"the reply to {path} is not a discovery document: {error}") from error
            replies[version] = expires, body
            return reply


class Locator(Protocol):
    """Tells an informer at which version to ask for its kind."""

    resource: Resource
    """This is the last answer. Before the first one it only serves to name the kind."""

    async def locate(self, missed: Collection[Resource]) -> bool:
        """Update `resource`, or return False if the kind is not served. The `missed` answered NotFound."""

    async def pause(self) -> None:
        """Wait before the next try, since the kind is not served or may not be read."""


class KnownVersions:
    """Offers the versions that we can decode, in order of preference."""

    def __init__(self, versions: Sequence[Resource]) -> None:
        self.resource = versions[0]
        self._versions = versions
        self._pause = RetryPause(longest=5.0)

    async def locate(self, missed: Collection[Resource]) -> bool:
        untried = [each for each in self._versions if each not in missed]
        if missed:
            self.resource = (untried or self._versions)[0]
        return bool(untried)

    async def pause(self) -> None:
        await asyncio.sleep(self._pause.take())


class DiscoveredVersion:
    """Offers `version`, or else the one that the server prefers.

    A refused kind is tried again within seconds while `wanted` is set, and otherwise every few minutes,
    so that doing without it costs the server next to nothing.
    """

    def __init__(self, discovery: Discovery, group: str, version: str, kind: str) -> None:
        self.resource = Resource(f"{group}/{version}", kind, kind)
        self.group, self.version, self.kind = group, version, kind
        self.wanted = asyncio.Event()
        self._discovery = discovery
        self._served = True
        self._pause = RetryPause(first=0.5, longest=20.0)

    async def locate(self, missed: Collection[Resource]) -> bool:
        if missed or not self._served:
            self._discovery.drop(self.group)
        found = await self._discovery.resolve(self.group, self.kind, self.version)
        self.resource, self._served = found or self.resource, found is not None
        return self._served

    async def pause(self) -> None:
        await wait_at_most(_UNHURRIED_RETRY, self.wanted.wait())
        await asyncio.sleep(self._pause.take())
