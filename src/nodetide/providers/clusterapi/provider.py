"""Cluster API behind the provider protocol, with all of its optional parts."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from weakref import WeakValueDictionary

from nodetide.kube.client import ApiClient
from nodetide.kube.errors import ApiError
from nodetide.model.groups import GroupListing, HoldKind, InstanceState, NodeGroup
from nodetide.model.node import Node
from nodetide.providers.clusterapi.events import WarningEvents
from nodetide.providers.clusterapi.listing import Lister
from nodetide.providers.clusterapi.live import LiveGroup
from nodetide.providers.clusterapi.management import Management
from nodetide.providers.clusterapi.matching import NodeIndex
from nodetide.providers.clusterapi.objects import Machine
from nodetide.providers.clusterapi.retraction import Retraction
from nodetide.providers.clusterapi.settings import ClusterApiSettings
from nodetide.providers.clusterapi.writes import Change
from nodetide.providers.protocol import Outdated

PATIENCE = 30.0
"""How long a write waits for other parties' changes to settle."""


class ClusterApiProvider:
    def __init__(self, client: ApiClient, settings: ClusterApiSettings, patience: float = PATIENCE) -> None:
        self._client = client
        self._settings = settings
        self._patience = patience
        self._on_change: Callable[[], None] = lambda: None
        self._management = Management(client, settings, lambda: self._on_change())
        self._lister = Lister(settings)
        self._events = WarningEvents(client)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._groups: dict[str, NodeGroup] = {}
        self._nodes: Mapping[str, Node] = {}
        self._reminder: asyncio.TimerHandle | None = None

    async def check(self) -> None:
        with contextlib.suppress(ApiError):  # `run` reports it, and tries again.
            await self._management.require_cluster_api()

    async def run(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        await self._management.run()

    async def synced(self) -> None:
        await self._management.synced()

    def stale(self) -> list[str]:
        return self._management.stale()

    async def confirm(self) -> bool:
        return await self._management.confirm()

    def listing(self, nodes: Mapping[str, Node] | None = None) -> GroupListing:
        now, self._nodes = time.monotonic(), self._nodes if nodes is None else nodes
        listing = self._lister.listing(self._management.objects(), self._nodes, now)
        self._groups = {group.id: group for group in listing.groups}
        if self._reminder:
            self._reminder.cancel()
        if (due := self._lister.ownership.next_verdict(now)) < math.inf:
            self._reminder = asyncio.get_running_loop().call_later(due - now, self._on_change)
        return listing

    async def find_lost(self, confirm_nodes: Callable[[], Awaitable[bool]]) -> None:
        if (missing := self._lister.missing_nodes()) and await confirm_nodes():
            self._lister.stop_awaiting(missing)
            self._on_change()

    async def resize(self, group_id: str, current: int, target: int) -> None:
        self._our_group(group_id)
        await self._change(group_id).resize(current, target)

    async def rehearse(self, group_id: str, target: int) -> None:
        self._our_group(group_id)
        await self._change(group_id).rehearse(target)

    async def rehearse_removal(self, group_id: str, instance_id: str) -> None:
        self._our_group(group_id)
        # It changes nothing, so no raise need queue behind it.
        await self._change(group_id, asyncio.Lock()).rehearse_removal(instance_id)

    async def retract(self, group_id: str, floor: int, count: int, older: Collection[str]) -> int:
        self._our_group(group_id)
        return await Retraction(lambda: self._change(group_id), self._has_node).run(floor, count, older)

    async def remove(
        self,
        group_id: str,
        instance_ids: Collection[str],
        *,
        below_minimum: bool = False,
        unregistered: bool = False,
        objection: Callable[[str], str] = lambda instance_id: "",
    ) -> None:
        instances = self._our_group(group_id).instances
        nodeless = (InstanceState.CREATING, InstanceState.FAILED)
        seen = {instance.id: instance for instance in instances}

        def veto(machine: Machine) -> str:
            instance = seen.get(machine.id)
            if instance is None or instance.created != machine.created:
                return f"{machine.id} is not the machine that was decided on"
            if (unregistered or instance.state in nodeless) and self._has_node(machine):
                return f"{machine.id} has gained a node"
            return objection(machine.id)

        await self._change(group_id).remove(frozenset(instance_ids), below_minimum, veto)

    async def unmark(self, group_id: str, instance_id: str, *, needed: bool = False) -> bool:
        if needed:
            self._our_group(group_id)
            await self._change(group_id).restore(instance_id)
        return await self._change(group_id).unmark(instance_id)

    async def warn(self, listing: GroupListing) -> None:
        await self._events.tell(listing.problems)

    def _our_group(self, group_id: str) -> NodeGroup:
        group = self._groups.get(group_id)
        if group is None:
            raise Outdated(f"{group_id}: it is not a node group")
        if group.hold and group.hold.kind is HoldKind.FOREIGN:
            raise Outdated(f"{group_id}: {group.hold.detail}")
        return group

    def _has_node(self, machine: Machine) -> bool:
        return machine.had_node or NodeIndex(self._nodes, self._management.keys).find(machine) is not None

    def _change(self, group_id: str, lock: asyncio.Lock | None = None) -> Change:
        live = LiveGroup(self._client, self._management, group_id)
        lock = lock or self._locks.setdefault(group_id, asyncio.Lock())
        return Change(live, self._management, self._settings, lock, self._patience)
