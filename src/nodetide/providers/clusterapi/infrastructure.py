"""Watching the infrastructure templates that groups refer to."""

import asyncio
from collections.abc import Callable, Iterable

from nodetide.kube.client import ApiClient
from nodetide.kube.discovery import DiscoveredVersion, Discovery
from nodetide.providers.clusterapi.decoding import decode_infrastructure
from nodetide.providers.clusterapi.informers import ManagementInformer
from nodetide.providers.clusterapi.objects import PENDING, Infrastructure, InfrastructureRef, Scalable
from nodetide.providers.clusterapi.template import states_its_size

_Source = tuple[str, str, str, str]
"""Group, version, kind and namespace."""


class InfrastructureCache:
    """One watch for each kind in use. A template keeps its last reading while its watch is down."""

    def __init__(
        self, client: ApiClient, discovery: Discovery, all_namespaces: bool, on_change: Callable[[], None]
    ) -> None:
        self.readings: dict[InfrastructureRef, Infrastructure] = {}
        """Without those that do not exist."""
        self._client = client
        self._discovery = discovery
        self._all_namespaces = all_namespaces
        self._on_change = on_change
        self._refs: set[InfrastructureRef] = set()
        self._read: set[InfrastructureRef] = set()
        self._informers: dict[_Source, tuple[ManagementInformer[Infrastructure], asyncio.Task[None]]] = {}

    def follow(self, groups: Iterable[Scalable], tasks: asyncio.TaskGroup) -> None:
        """Watch what these groups refer to, and nothing else."""
        self._refs = set()
        needed: dict[_Source, bool] = {}
        for group in groups:
            if isinstance(ref := group.template.infrastructure, InfrastructureRef):
                self._refs.add(ref)
                source = self._source(ref)
                needed[source] = needed.get(source, False) or not states_its_size(group)
        for source in self._informers.keys() - needed.keys():
            self._informers.pop(source)[1].cancel()
        for source, wanted in needed.items():
            if source not in self._informers:
                informer = self._new_informer(*source)
                self._informers[source] = informer, tasks.create_task(informer.run())
            informer = self._informers[source][0]
            (informer.source.wanted.set if wanted else informer.source.wanted.clear)()

    def refresh(self) -> bool:
        """Bring `readings` up to date, and say whether they changed."""
        self._read &= self._refs
        readings = {ref: reading for ref in self._refs if (reading := self._reading(ref))}
        changed, self.readings = readings != self.readings, readings
        return changed

    def for_groups(self, groups: Iterable[Scalable]) -> dict[InfrastructureRef, Infrastructure]:
        """`readings`, with the references that are too new to be followed yet."""
        refs = (group.template.infrastructure for group in groups)
        new = {ref: PENDING for ref in refs if isinstance(ref, InfrastructureRef) and ref not in self._refs}
        return self.readings | new

    def _reading(self, ref: InfrastructureRef) -> Infrastructure | None:
        informer = self._informers[self._source(ref)][0]
        if informer.current and not informer.absent:
            self._read.add(ref)
            return informer.items.get(f"{ref.namespace}/{ref.name}")
        if ref in self._read:
            return self.readings.get(ref)
        return Infrastructure(error=informer.fault, known=informer.refused)

    def _source(self, ref: InfrastructureRef) -> _Source:
        return ref.group, ref.version, ref.kind, "" if self._all_namespaces else ref.namespace

    def _new_informer(
        self, group: str, version: str, kind: str, namespace: str
    ) -> ManagementInformer[Infrastructure]:
        source, changed = DiscoveredVersion(self._discovery, group, version, kind), self._on_change
        return ManagementInformer(
            self._client, source, namespace, decode_infrastructure, lambda _: changed(), changed
        )
