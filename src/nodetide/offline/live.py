"""Reading a cluster once, with nothing but GET requests."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NoReturn

import msgspec
from msgspec import Raw

from nodetide import saved_state
from nodetide.kube import resources
from nodetide.kube.client import ApiClient, Params
from nodetide.kube.connection import ConnectionSettings
from nodetide.kube.credentials import Clusters
from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.kube.decode.readers import READERS, Reader
from nodetide.kube.decode.wire import Identity, Wire
from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from nodetide.kube.files import FileObject
from nodetide.kube.files.snapshots import Gap, Header
from nodetide.kube.pages import pages
from nodetide.kube.resources import UNFINISHED
from nodetide.model.errors import UserError
from nodetide.model.kinds import Kind
from nodetide.offline.kinds import CLUSTER_READERS, OLDER_VERSIONS, UNDECODED
from nodetide.providers.clusterapi.decoding import decode_scalable
from nodetide.providers.clusterapi.informers import not_permitted, not_served
from nodetide.providers.clusterapi.management import why_absent
from nodetide.providers.clusterapi.names import MACHINE, SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.objects import InfrastructureRef
from nodetide.providers.clusterapi.settings import ClusterApiSettings
from nodetide.report.status import STATE_KEY

FIRST_REPLY_WITHIN = 5.0

_SOURCE = "the cluster"


@dataclass(frozen=True, slots=True)
class Clients:
    """Each raises rather than send a write."""

    workload: ApiClient
    management: ApiClient


@dataclass(frozen=True, slots=True)
class Scope:
    """Where the autoscaler's own objects are."""

    cluster_api: ClusterApiSettings
    status_name: str
    namespaces: tuple[str, ...]
    """Where to look for its ConfigMaps, in order. The empty one stands for all."""


@asynccontextmanager
async def connect(clusters: Clusters, settings: ConnectionSettings) -> AsyncIterator[Clients]:
    """Raises UserError within seconds if a server is unreachable, or refuses the credentials."""

    def refuse_write() -> NoReturn:
        raise AssertionError("this command only reads")

    async with AsyncExitStack() as stack:
        workload, management = [
            (await stack.enter_async_context(ApiClient(each, settings.rate_limit()))).guarded(refuse_write)
            for each in (clusters.workload, clusters.management)
        ]
        await _greet(workload, "the cluster")
        if clusters.management is not clusters.workload:
            await _greet(management, "the management cluster")
        yield Clients(workload, management)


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


class _ConfigMap(_Named):
    data: dict[str, str] = {}


class Reading:
    """Hands each object to `take` as its page arrives, and keeps none."""

    def __init__(
        self,
        clients: Clients,
        scope: Scope,
        take: Callable[[FileObject], None],
        progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._clients = clients
        self._scope = scope
        self._take = take
        self._progress = progress
        self._discovery = Discovery(clients.management)
        self._header = Header(
            datetime.now(UTC),
            cluster_api_group=scope.cluster_api.group,
            discovery=[str(spec) for spec in scope.cluster_api.specs],
        )

    async def run(self) -> Header:
        """Raises UserError."""
        try:
            homes = await self._saved_state()
            # What refers comes before what is referred to, so that a newcomer does not look like an orphan.
            await self._management()
            await self._workload(READERS[Kind.POD], UNFINISHED)
            for reader in (*READERS.values(), *CLUSTER_READERS):
                if reader.resource.kind not in (Kind.POD, Kind.PRIORITIES):
                    await self._workload(reader)
            if raw := await self._config_map(CONFIG_MAP, homes):
                self._take(_found(READERS[Kind.PRIORITIES], raw))
        except ApiError as error:
            raise UserError(f"cannot read the cluster: {error}") from error
        return self._header

    async def _workload(self, reader: Reader, params: Params | None = None) -> None:
        kind = reader.resource.kind
        try:
            async for found in self._list(self._clients.workload, reader, "", params):
                self._take(found)
        except (Forbidden, NotFound) as error:
            if kind in (Kind.NODE, Kind.POD):
                raise UserError(f"cannot list {reader.resource}, which a plan needs: {error}") from error
            if isinstance(error, Forbidden):
                self._header.denied.append(kind)
            elif older := OLDER_VERSIONS.get(reader.resource):
                await self._workload(replace(reader, resource=older))

    async def _management(self) -> None:
        settings = self._scope.cluster_api
        if absence := await why_absent(self._discovery, settings):
            self._header.warnings.append(absence)
            return
        keys = Keys(settings.group)
        wanted: dict[tuple[str, str, str, str], set[str]] = {}
        for namespace in settings.namespaces:
            for kind in (*SCALABLE_KINDS, MACHINE):
                async for found in self._custom(settings.group, settings.version, kind, namespace):
                    self._take(found)
                    if kind != MACHINE:
                        group = decode_scalable(found.raw, keys)
                        ref = group.template.infrastructure
                        if isinstance(ref, InfrastructureRef):  # A paused deployment grows by an old set.
                            source = ref.group, ref.version, ref.kind, namespace
                            wanted.setdefault(source, set()).add(f"{ref.namespace}/{ref.name}")
        for source, names in sorted(wanted.items()):
            async for found in self._custom(*source):
                if found.key in names:
                    self._take(found)

    async def _custom(self, group: str, version: str, kind: str, namespace: str) -> AsyncIterator[FileObject]:
        name = f"{kind}.{group}"
        try:
            if resource := await self._discovery.resolve(group, kind, version):
                name = str(resource)
                async for found in self._list(
                    self._clients.management, Reader(resource, True, UNDECODED), namespace
                ):
                    yield found
            elif kind not in SCALABLE_KINDS:
                self._header.gaps.append(Gap(kind, namespace, not_served(group, version, kind)))
        except Forbidden:
            cause = not_permitted(f"{name} in namespace {namespace}" if namespace else name)
            self._header.gaps.append(Gap(kind, namespace, cause))

    async def _list(
        self, client: ApiClient, reader: Reader, namespace: str, params: Params | None = None
    ) -> AsyncIterator[FileObject]:
        count = 0
        self._progress(f"Reading {reader.resource}")
        async for page in pages(client, reader.resource, namespace, params):
            for raw in page:
                yield _found(reader, raw)
            count += len(page)
            self._progress(f"Reading {reader.resource}: {count:,}")

    async def _saved_state(self) -> list[str]:
        """Returns the namespaces that may be the autoscaler's."""
        raw = await self._config_map(self._scope.status_name, self._scope.namespaces)
        if text := raw and msgspec.json.decode(raw, type=_ConfigMap).data.get(STATE_KEY):
            try:
                memory, _ = saved_state.unpack(text)
            except (ValueError, RecursionError) as error:
                self._header.warnings.append(f"the autoscaler's saved state cannot be read: {error}")
            else:  # Packed again, it holds only the fields that are known.
                self._header.saved_state = saved_state.envelope(saved_state.pack(memory), memory.decided_at)
        return [_read_name(raw).metadata.namespace] if raw else list(filter(None, self._scope.namespaces))

    async def _config_map(self, name: str, namespaces: Sequence[str]) -> Raw | None:
        """The loop gets one of its two by name and lists the other, so either permission will do."""
        client, only = self._clients.workload, {"fieldSelector": f"metadata.name={name}"}
        permitted = False
        for namespace in namespaces if name else ():
            with suppress(Forbidden):
                if namespace:
                    try:
                        return Raw(await client.request("GET", resources.CONFIG_MAPS.path(namespace, name)))
                    except NotFound:
                        permitted = True
                        continue
            with suppress(Forbidden):
                found = [
                    raw
                    async for page in pages(client, resources.CONFIG_MAPS, namespace, only)
                    for raw in page
                ]
                permitted = True
                if len(found) == 1:
                    return found[0]
        if name and name != CONFIG_MAP and not permitted:
            self._header.warnings.append(
                f"no permission to get the ConfigMap {name}, so the autoscaler's timers, backoff "
                "and learned templates are not known"
            )
        return None


_read_name = msgspec.json.Decoder(_Named).decode


def _found(reader: Reader, raw: Raw) -> FileObject:
    name = _read_name(raw).metadata
    key = name.key if reader.namespaced else name.name
    return FileObject(_SOURCE, reader.resource.kind, key, raw, reader, name.uid, served=True)
