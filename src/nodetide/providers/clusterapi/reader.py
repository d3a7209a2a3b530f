"""Reading the management cluster once, for `plan`, `snapshot` and `doctor`."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Raw

from nodetide.kube.decode.readers import Reader
from nodetide.kube.errors import ApiError
from nodetide.kube.files import FileObject
from nodetide.kube.resources import Resource
from nodetide.offline.reader import ClusterReader, served_object
from nodetide.providers.clusterapi.names import MACHINE, SCALABLE_KINDS
from nodetide.providers.clusterapi.objects import InfrastructureRef, Scalable
from nodetide.providers.clusterapi.settings import ClusterApiSettings


class ListTarget(NamedTuple):
    group: str
    version: str
    kind: str
    namespace: str


@dataclass(slots=True)
class ListResult:
    resource: Resource | None = None
    """It is None if the kind is not served, or if discovery failed."""
    error: ApiError | None = None


def undecoded(resource: Resource) -> Reader:
    """The real decoders need settings, which are known only once every file has been read."""
    return Reader(resource, True, Raw.copy)


class ManagementReader:
    """An error of the `tolerated` type ends only its own list, and is kept in `results`."""

    def __init__(
        self, cluster: ClusterReader, settings: ClusterApiSettings, tolerated: type[ApiError]
    ) -> None:
        self.results: dict[ListTarget, ListResult] = {}
        self._cluster = cluster
        self._settings = settings
        self._tolerated = tolerated

    async def objects(
        self, kinds: Sequence[str] = (*SCALABLE_KINDS, MACHINE), namespaces: Sequence[str] = ()
    ) -> AsyncIterator[FileObject]:
        """Without `namespaces`, it reads those that discovery names."""
        group, version = self._settings.group, self._settings.version
        for kind in kinds:
            for namespace in namespaces or self._settings.namespaces:
                async for found in self._list(ListTarget(group, version, kind, namespace)):
                    yield found

    async def templates(
        self, groups: Iterable[Scalable], *, all_namespaces: bool
    ) -> AsyncIterator[tuple[InfrastructureRef, FileObject]]:
        """Yield the infrastructure templates that these groups refer to."""
        wanted: dict[ListTarget, dict[str, InfrastructureRef]] = defaultdict(dict)
        for group in groups:
            if isinstance(ref := group.template.infrastructure, InfrastructureRef):
                target = ListTarget(ref.group, ref.version, ref.kind, "" if all_namespaces else ref.namespace)
                wanted[target][f"{ref.namespace}/{ref.name}"] = ref
        for target, refs in sorted(wanted.items()):
            async for found in self._list(target):
                if found.key in refs:
                    yield refs[found.key], found

    async def _list(self, target: ListTarget) -> AsyncIterator[FileObject]:
        result = self.results[target] = ListResult()
        try:
            result.resource = await self._cluster.resolve(target.group, target.kind, target.version)
            if result.resource:
                reader = undecoded(result.resource)
                async for raw in self._cluster.objects(result.resource, target.namespace):
                    yield served_object(reader, raw)
        except self._tolerated as error:
            result.error = error
