"""The local copy of the management cluster."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import structlog

from nodetide.kube.client import ApiClient
from nodetide.kube.discovery import DiscoveredVersion, Discovery
from nodetide.kube.errors import ApiError, Forbidden
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.resources import Resource
from nodetide.model.errors import UserError, quoted
from nodetide.providers.clusterapi.decoding import decode_machine, decode_scalable
from nodetide.providers.clusterapi.informers import ManagementInformer
from nodetide.providers.clusterapi.infrastructure import InfrastructureCache
from nodetide.providers.clusterapi.listing import Objects
from nodetide.providers.clusterapi.names import MACHINE, MACHINE_API, SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.next_machine import paused_sets
from nodetide.providers.clusterapi.objects import Encoded, Machine, RemovalMark, Scalable
from nodetide.providers.clusterapi.scale import ScaleWriter
from nodetide.providers.clusterapi.settings import ClusterApiSettings

log = structlog.get_logger()
T = TypeVar("T")

_TEMPLATE_WAIT = 10.0


class Management:
    def __init__(
        self, client: ApiClient, settings: ClusterApiSettings, on_change: Callable[[], None]
    ) -> None:
        self.keys = Keys(settings.group)
        self.bare_removals: dict[str, RemovalMark] = {}
        """A machine without an object cannot carry its mark, so that is kept here, by provider id."""
        self.pools_ignoring_marks: set[str] = set()
        self.written: dict[str, int] = {}
        """By group id, the last count that this process wrote."""
        self.scale = ScaleWriter(client)
        self.fenced: dict[str, str] = {}
        """The resource version that our last write gave a group. No write on its way can have read it."""
        self.unfenced: dict[str, str] = {}
        """The resource version at which a group could not be fenced. Any later one is as good as a fence."""
        self._client = client
        self._settings = settings
        self._on_change = on_change
        self._discovery = Discovery(client)
        self._review = asyncio.Event()
        self._listed = asyncio.Event()
        self._templates_read = asyncio.Event()
        self._infrastructure = InfrastructureCache(
            client, self._discovery, settings.namespaces == ("",), self._review.set
        )
        self._machines = {
            namespace: self._informer(
                MACHINE, namespace, partial(decode_machine, keys=self.keys), self._machine_changed
            )
            for namespace in settings.namespaces
        }
        self._scalables = {
            (kind, namespace): self._informer(
                kind, namespace, partial(decode_scalable, keys=self.keys), self._scalable_changed
            )
            for kind in SCALABLE_KINDS
            for namespace in settings.namespaces
        }
        self._informers: list[ManagementInformer[Any]] = [*self._machines.values(), *self._scalables.values()]

    async def run(self) -> None:
        await self._wait_for_cluster_api()
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())
            while True:
                await self._review.wait()
                self._review.clear()
                groups = self._groups()
                self._forget_all_but({each.id for each in groups})
                self._infrastructure.follow([*groups, *paused_sets(groups, self._all_scalables())], tasks)
                if self._infrastructure.refresh():
                    self._on_change()
                if not self.stale():
                    self._listed.set()
                    if all(reading.known for reading in self._infrastructure.readings.values()):
                        self._templates_read.set()

    def _forget_all_but(self, group_ids: set[str]) -> None:
        for table in (self.written, self.fenced, self.unfenced):
            for gone in table.keys() - group_ids:
                del table[gone]

    async def synced(self) -> None:
        await self._listed.wait()
        # One slow kind must not hold up every group.
        await wait_at_most(_TEMPLATE_WAIT, self._templates_read.wait())
        self._templates_read.set()

    def stale(self) -> list[str]:
        """A refusal is left out: it holds only the groups concerned."""
        return [str(informer) for informer in self._informers if not (informer.current or informer.refused)]

    async def confirm(self) -> bool:
        if self.stale():
            return False
        return all(await asyncio.gather(*(each.confirm() for each in self._informers if each.current)))

    def objects(self) -> Objects:
        scalables = [
            scalable
            for informer in self._scalables.values()
            for scalable in informer.items.values()
            # Sets that are no longer kept current would mislead about their deployment.
            if not (scalable.deployment and informer.refused)
        ]
        return Objects(
            scalables=scalables,
            machines=[machine for informer in self._machines.values() for machine in informer.items.values()],
            infrastructure=self._infrastructure.for_groups(scalables),
            unreadable={
                (informer.source.kind, informer.namespace): informer.fault
                for informer in self._informers
                if _missed(informer)
            },
            bare_removals=self.bare_removals,
            pools_ignoring_marks=self.pools_ignoring_marks,
            written=self.written,
        )

    def resource(self, kind: str, namespace: str) -> Resource | None:
        """None where it is not watched, not served or not permitted."""
        scope = self._scope(namespace)
        informer = self._machines.get(scope) if kind == MACHINE else self._scalables.get((kind, scope))
        return informer.resource if informer and informer.located and not informer.refused else None

    def saw(self, item: Machine | Scalable, version: str) -> None:
        """Take in an object that was read or written live."""
        if isinstance(item, Machine):
            self._machines[self._scope(item.namespace)].store.advance(item.id, item, version)
        else:
            store = self._scalables[item.ref.kind, self._scope(item.ref.namespace)].store
            store.advance(f"{item.ref.namespace}/{item.ref.name}", item, version)

    def mark_bare(self, provider_id: str, removal: RemovalMark | None) -> None:
        listed = {listed_id for scalable in self._all_scalables() for listed_id in scalable.provider_ids}
        kept = listed - {provider_id}
        self.bare_removals = {key: value for key, value in self.bare_removals.items() if key in kept}
        if removal:
            self.bare_removals[provider_id] = removal
        self._on_change()

    def has_marks(self, namespace: str) -> bool:
        """Whether any machine there has a mark of ours that Cluster API has not acted on."""
        machines = self._machines[self._scope(namespace)].items.values()
        return bool(self.bare_removals) or any(
            machine.removal and not machine.deleting and machine.namespace == namespace
            for machine in machines
        )

    def discovers(self, group: Scalable) -> bool:
        return not group.deployment and self._settings.matches(group)

    def _groups(self) -> list[Scalable]:
        annotated = (each for each in self._all_scalables() if self.keys.max_size in each.annotations)
        return list(filter(self.discovers, annotated))

    def _all_scalables(self) -> list[Scalable]:
        return [each for informer in self._scalables.values() for each in informer.items.values()]

    def _scope(self, namespace: str) -> str:
        return "" if "" in self._machines else namespace

    def _covers(self, namespace: str, cluster_name: str) -> bool:
        return any(spec.covers(namespace, cluster_name) for spec in self._settings.effective_specs)

    def _machine_changed(self, machine: Machine) -> None:
        if not machine.cluster_name or self._covers(machine.namespace, machine.cluster_name):
            self._on_change()

    def _scalable_changed(self, scalable: Scalable) -> None:
        if self.discovers(scalable) or (scalable.deployment and self._covers(*scalable.cluster)):
            self._review.set()
            self._on_change()

    def _state_changed(self) -> None:
        for informer in self._informers:
            (informer.source.wanted.set if _missed(informer) else informer.source.wanted.clear)()
        self._review.set()
        self._on_change()

    def _informer(
        self, kind: str, namespace: str, decode: Callable[[Encoded], T], on_change: Callable[[T], None]
    ) -> ManagementInformer[T]:
        source = DiscoveredVersion(self._discovery, self._settings.group, self._settings.version, kind)
        return ManagementInformer(self._client, source, namespace, decode, on_change, self._state_changed)

    async def _wait_for_cluster_api(self) -> None:
        pause = RetryPause()
        while True:
            try:
                return await self.require_cluster_api()
            except ApiError as error:
                log.warning("cannot reach the management cluster; retrying", error=str(error))
                await asyncio.sleep(pause.take())

    async def require_cluster_api(self) -> None:
        """Raises UserError if it is not installed, and ApiError if that cannot be told."""
        if absence := await why_absent(self._discovery, self._settings):
            raise UserError(absence)


async def why_absent(discovery: Discovery, settings: ClusterApiSettings) -> str:
    """Why Cluster API cannot be used there, with the fix, or an empty string. Raises ApiError."""
    group, version = settings.group, settings.version
    versions = await discovery.versions(group)
    if await discovery.resolve(group, MACHINE, version):
        return ""
    if versions and version and version not in versions:
        return (
            f"CAPI_VERSION is {quoted(version)}, but the management cluster serves {group} only at "
            f"{', '.join(versions)}: unset it or name one of those"
        )
    if group == MACHINE_API:
        return f"the cluster serves no Machines in API group {group}: enable OpenShift's Machine API"
    return (
        f"the management cluster serves no Machines in API group {quoted(group)}: install Cluster API, "
        "point --cloud-config at the cluster that has it, or correct CAPI_GROUP"
    )


def _missed(informer: ManagementInformer[Any]) -> bool:
    """A cluster may well lack a scalable kind, but not Machines or a permission."""
    return informer.refused and (informer.source.kind == MACHINE or isinstance(informer.error, Forbidden))
