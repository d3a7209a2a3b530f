"""A connection that reads a cluster once, with nothing but GET requests."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NoReturn

import msgspec
from msgspec import Raw

from nodetide.kube.access import ConnectionSettings, Credentials
from nodetide.kube.client import ApiClient, Params
from nodetide.kube.decode.readers import Reader
from nodetide.kube.decode.wire import Identity, Wire
from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import ApiError, Unauthorized, Unreachable
from nodetide.kube.files import FileObject
from nodetide.kube.pages import pages
from nodetide.kube.resources import Resource
from nodetide.model.errors import UserError

FIRST_REPLY_WITHIN = 5.0

Progress = Callable[[str], None]


class FailFast:
    """Once the server has not answered, later requests fail at once. Each would wait out its own time."""

    def __init__(self, error: Unreachable | None = None) -> None:
        self.error = error

    @contextmanager
    def request(self) -> Iterator[None]:
        if self.error:
            raise self.error
        try:
            yield
        except Unreachable as error:
            self.error = error
            raise


class ClusterReader:
    """Its methods raise ApiError."""

    def __init__(self, client: ApiClient, progress: Progress) -> None:
        self.client = client
        self.discovery = Discovery(client)
        self._progress = progress
        self._fail_fast = FailFast()

    def try_again(self) -> None:
        """Forget that the server did not answer."""
        self._fail_fast = FailFast()

    async def resolve(self, group: str, kind: str, version: str = "") -> Resource | None:
        with self._fail_fast.request():
            return await self.discovery.resolve(group, kind, version)

    async def objects(
        self, resource: Resource, namespace: str = "", params: Params | None = None
    ) -> AsyncIterator[Raw]:
        count = 0
        self._progress(f"Reading {resource}")
        with self._fail_fast.request():
            async for page in pages(self.client, resource, namespace, params):
                for raw in page:
                    yield raw
                count += len(page)
                self._progress(f"Reading {resource}: {count:,}")


@asynccontextmanager
async def connect(
    credentials: Credentials, settings: ConnectionSettings, name: str = "the cluster"
) -> AsyncIterator[ApiClient]:
    """Raises UserError within seconds if the server is unreachable, or refuses the credentials."""

    def refuse_write() -> NoReturn:
        raise AssertionError("this command only reads")

    async with ApiClient(credentials, settings.rate_limit()) as client:
        await _greet(client, name)
        yield client.guarded(refuse_write)


async def _greet(client: ApiClient, name: str) -> None:
    try:
        reply = await client.request("GET", "/version", timeout=FIRST_REPLY_WITHIN, attempts=1)
    except Unauthorized as error:
        raise UserError(f"cannot log in to {name}: {error}; check the kubeconfig and the context") from error
    except Unreachable as error:
        raise UserError(f"cannot reach {name}: {error}") from error
    except ApiError:
        return  # It answers, and the lists will tell the rest.
    if not reply.lstrip().startswith(b"{"):
        raise UserError(f"cannot reach {name}: what answers is not an API server; check the kubeconfig")


class _Named(Wire):
    metadata: Identity


_read_name = msgspec.json.Decoder(_Named).decode


def served_object(reader: Reader, raw: Raw) -> FileObject:
    name = _read_name(raw).metadata
    key = name.key if reader.namespaced else name.name
    return FileObject("the cluster", reader.resource.kind, key, raw, reader, name.uid, served=True)
