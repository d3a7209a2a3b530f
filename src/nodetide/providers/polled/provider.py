"""A Provider over any Cloud: it polls, reads before each write, and never makes a write twice."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from nodetide.kube.pacing import RetryPause, loop_time
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import GroupKeys, GroupListing, GroupProblem, InstanceState, NodeGroup
from nodetide.model.node import Node
from nodetide.providers import optional
from nodetide.providers.optional import Journal
from nodetide.providers.polled.cloud import Cloud, Group, Inventory, Machine, MachineState, Unreadable
from nodetide.providers.polled.listing import Membership, problems_of
from nodetide.providers.polled.writes import OpenWrites, Write
from nodetide.providers.protocol import Outdated, ProviderError, Unavailable

_BUSY_INTERVAL = 2.0
_BUSY_FOR = 120.0
"""A group is read often for this long after a write, while it still owes machines."""


class PolledProvider:
    def __init__(
        self,
        cloud: Cloud,
        keys: GroupKeys,
        before_write: Callable[[], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._cloud, self._keys, self._before_write, self._clock = cloud, keys, before_write, clock
        self.reads_annotations = optional.reads_annotations(cloud)
        self.collectors = partial(optional.collectors, cloud)
        self._writes = OpenWrites(clock)
        self._membership = Membership()
        self._inventory = Inventory()
        self._groups: dict[str, Group] = {}
        self._nodes: Mapping[str, Node] | None = None
        self._failure = "it has not been read yet"
        self._serial = itertools.count()
        self._read_at: dict[str, int] = {}
        """A read that began before this serial number is older than what is known of the group."""
        self._written_at: dict[str, float] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._synced = asyncio.Event()
        self._announced: object = None
        self._on_change: Callable[[], None] = lambda: None

    def keep_journal(self, journal: Journal) -> None:
        self._writes.journal = journal

    # Reading

    async def check(self) -> None:
        """A cloud that does not answer now may do so later."""

    async def run(self, on_change: Callable[[], None]) -> None:
        self._on_change, due, pause = on_change, 0.0, RetryPause(first=1.0, longest=30.0)
        while True:
            if loop_time() < due:
                await asyncio.gather(*map(self._read_quietly, self._busy_groups()))
            elif await self._read_all():
                due = loop_time() + self._cloud.poll_interval
                pause.reset()
            else:
                due = loop_time() + pause.take()
            self._synced.set()
            with suppress(ProviderError):
                await self._writes.save()
            await asyncio.sleep(min(_BUSY_INTERVAL, max(due - loop_time(), 0)))

    async def synced(self) -> None:
        await self._synced.wait()

    def stale(self) -> list[str]:
        return ["node groups"] if self._failure else []

    async def confirm(self) -> bool:
        try:
            await self._writes.load()
        except ProviderError:
            return False
        return await self._read_all()

    def listing(self, nodes: Mapping[str, Node] | None = None) -> GroupListing:
        self._nodes = self._nodes if nodes is None else nodes
        groups, inventory = self._shown(), self._inventory
        problems = problems_of("", inventory.problems)
        problems += [GroupProblem("", f"cannot read the node groups: {self._failure}")] * bool(self._failure)
        for each in inventory.groups:
            problems += problems_of(
                each.id, [each.problem] if isinstance(each, Unreadable) else each.problems
            )
        # Before the first Nodes are known, every machine would seem to lack one.
        membership = Membership() if self._nodes is None else self._membership
        listed = membership.groups(groups, self._nodes or {})
        return GroupListing(
            tuple(listed), tuple(problems), inventory.gpu_label, self._keys, FrozenMap(inventory.rates)
        )

    def _shown(self) -> list[Group]:
        return [self._writes.applied_to(each) for _, each in sorted(self._groups.items())]

    def _busy_groups(self) -> set[str]:
        self._written_at = {key: at for key, at in self._written_at.items() if loop_time() < at + _BUSY_FOR}
        recent = (self._groups[key] for key in self._written_at.keys() & self._groups.keys())
        return self._writes.groups | {each.id for each in recent if _live(each) != each.target}

    async def _read_all(self) -> bool:
        began = next(self._serial)
        try:
            self._inventory, self._failure = await self._cloud.read_all(dict(self._nodes or {})), ""
        except ProviderError as error:
            self._failure = str(error)
        else:
            found = {each.id: each for each in self._inventory.groups}
            for group_id in found.keys() | self._groups.keys():
                self._take(group_id, found.get(group_id), began)
            self._writes.forget_all_but(set(found))
            self._read_at = {key: at for key, at in self._read_at.items() if key in found or at > began}
        self._announce()
        return not self._failure

    async def _read(self, group_id: str) -> Group | None:
        began = next(self._serial)
        self._take(group_id, found := await self._cloud.read(group_id, dict(self._nodes or {})), began)
        self._announce()
        return found

    async def _read_quietly(self, group_id: str) -> None:
        with suppress(ProviderError):
            await self._read(group_id)

    def _take(self, group_id: str, found: Group | Unreadable | None, began: int) -> None:
        if began < self._read_at.get(group_id, -1):
            return
        self._read_at[group_id] = began
        if isinstance(found, Group):
            self._groups[group_id] = found
            self._writes.observe(found)
        elif found and group_id in self._groups:  # Its nodes stay its own, and are left alone.
            self._groups[group_id] = replace(self._groups[group_id], frozen=found.problem.message)
        else:
            self._groups.pop(group_id, None)

    def _announce(self) -> None:
        if (state := (self._shown(), self._inventory, self._failure)) != self._announced:
            self._announced = state
            self._on_change()

    # Writing

    async def resize(self, group_id: str, current: int, target: int) -> None:
        async with self._turns.setdefault(group_id, asyncio.Lock()):
            planned_on = self._groups.get(group_id)
            group, listed = await self._ready_for_a_write(group_id)
            if target > current and planned_on and planned_on.template != group.template:
                raise Outdated(f"{group_id}: its template has changed")
            if group.target != current:
                raise Outdated(f"{group_id}: its target is {group.target}, and no longer {current}")
            if target > current and (target > group.max_size or group.cannot_grow):
                raise Outdated(f"{group_id}: {group.cannot_grow or f'its maximum is {group.max_size}'}")
            present = max(
                _live(group), sum(each.state is not InstanceState.DELETING for each in listed.instances)
            )
            if target < min(current, present):
                raise Outdated(f"{group_id}: it has {present} machines, and the cloud would choose which go")
            if target != current:
                send = self._cloud.increase if target > current else self._cloud.decrease
                await self._write(group, target, (), partial(send, group, target))

    async def remove(
        self,
        group_id: str,
        instance_ids: Collection[str],
        *,
        below_minimum: bool = False,
        unregistered: bool = False,
        objection: Callable[[str], str] = lambda instance_id: "",
    ) -> None:
        def refuse_if_needed() -> None:
            for each in going:
                if why := objection(each.id):
                    raise Outdated(f"{group_id}: {why}")

        async with self._turns.setdefault(group_id, asyncio.Lock()):
            group, listed = await self._ready_for_a_write(group_id)
            live = (each for each in listed.instances if each.state is not InstanceState.DELETING)
            if not (going := [each for each in live if each.id in instance_ids]):
                return
            target = group.target - len(going)
            if group.cannot_shrink or target < (0 if below_minimum else group.min_size):
                raise Outdated(f"{group_id}: {group.cannot_shrink or 'it would fall below its minimum'}")
            if unregistered and (
                joined := [each.id for each in going if each.state is InstanceState.RUNNING]
            ):
                raise Outdated(f"{group_id}: {joined[0]} has gained a node")
            nodes, machines = self._nodes or {}, {each.id: each for each in group.machines}
            pairs = [(machines.get(each.id) or Machine(each.id), nodes.get(each.node_name)) for each in going]
            send = partial(self._cloud.delete, group, pairs)
            await self._write(group, target, tuple(each.id for each in going), send, refuse_if_needed)

    async def _ready_for_a_write(self, group_id: str) -> tuple[Group, NodeGroup]:
        await self._writes.load()
        if group_id not in self._groups or not (group := await self._read(group_id)):
            raise Outdated(f"{group_id}: it is not a node group")
        if group_id in self._writes.groups:
            raise Unavailable(f"{group_id}: an earlier change to it has not shown yet, and may still apply")
        if group.frozen:
            raise Outdated(f"{group_id}: {group.frozen}")
        (listed,) = (each for each in self.listing().groups if each.id == group_id)
        return self._writes.applied_to(group), listed

    async def _write(
        self,
        group: Group,
        target: int,
        machines: tuple[str, ...],
        send: Callable[[], Awaitable[None]],
        last_check: Callable[[], None] = lambda: None,
    ) -> None:
        last_check()
        write = Write(group.id, group.target, target, self._clock() + self._cloud.applies_within, machines)
        await self._writes.begin(write)
        try:
            last_check()
            self._before_write()
        except BaseException:
            self._writes.drop(write)
            raise
        self._written_at[group.id] = loop_time()
        try:
            await send()
        except ProviderError as error:
            await self._read_back(group.id)
            if not (isinstance(error, Unavailable) and error.may_apply):  # Nothing more will apply.
                self._writes.drop(write)
                self._announce()
                raise
            if group.id in self._writes.groups:
                raise
        else:
            await self._read_back(group.id)

    async def _read_back(self, group_id: str) -> None:
        self._read_at[group_id] = next(self._serial)
        await self._read_quietly(group_id)
        self._announce()


def _live(group: Group) -> int:
    return sum(each.state is not MachineState.LEAVING for each in group.machines)
