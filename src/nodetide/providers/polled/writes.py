"""The writes whose effect the cloud has not shown yet, kept where a new leader finds them.

A write is recorded before it is sent. Until a read shows it, or it can no longer apply, its group looks as
if it had applied and takes no other write. So none is made twice, however its reply or its sender ended.
"""

import asyncio
from collections.abc import Callable

import msgspec
import structlog
from msgspec.structs import replace

from nodetide.providers.optional import Journal
from nodetide.providers.polled.cloud import Group, Machine, MachineState

log = structlog.get_logger()

VERSION = 1
_LEAVES_WITHIN = 1800.0


class Write(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    group: str
    before: int
    target: int
    until: float
    """It is forgotten at this Unix time."""
    machines: tuple[str, ...] = ()
    """These are being deleted."""
    applied: bool = False
    """The target has fallen, and only the machines have yet to be shown as leaving."""
    gone: bool = False
    """The cloud no longer lists them, though their Nodes may remain."""

    def left_to_show(self, group: Group, now: float) -> "Write | None":
        live = {each.id for each in group.machines if each.state is not MachineState.LEAVING}
        if not self.machines:
            moved = group.target > self.before if self.target > self.before else group.target < self.before
            return None if moved else self
        gone = live.isdisjoint(self.machines)
        if not self.applied and group.target > (self.before - 1 if gone else self.target):
            return self
        if (gone and not group.nodes) or (self.gone and not gone):  # Some clouds use an id again.
            return None
        return replace(
            self, applied=True, gone=gone, until=self.until if self.applied else now + _LEAVES_WITHIN
        )

    def applied_to(self, group: Group) -> Group:
        """A deleted machine stays listed as leaving, since the cloud may go on claiming its Node."""
        machines = {each.id: each for each in group.machines}
        machines |= {each: Machine(each, MachineState.LEAVING) for each in self.machines}
        target = group.target if self.applied else self.target
        return replace(group, target=target, machines=tuple(machines.values()))


class _Stored(msgspec.Struct):
    version: int
    writes: list[Write] = []


class OpenWrites:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.journal: Journal | None = None
        self._clock = clock
        self._writes: list[Write] = []
        self._saved: list[Write] | None = None
        """It is None until the journal has been read, which only a leader does."""
        self._saving = asyncio.Lock()

    @property
    def groups(self) -> set[str]:
        return {each.group for each in self._writes if not each.applied}

    def applied_to(self, group: Group) -> Group:
        for each in self._writes:
            group = each.applied_to(group) if each.group == group.id else group
        return group

    def observe(self, group: Group) -> None:
        """Takes a read that began after the group's latest write had ended."""
        now = self._clock()
        left = (each.left_to_show(group, now) if each.group == group.id else each for each in self._writes)
        self._writes = [each for each in left if each and (now < each.until or each.group != group.id)]

    def forget_all_but(self, group_ids: set[str]) -> None:
        now = self._clock()
        self._writes = [each for each in self._writes if each.group in group_ids or now < each.until]

    async def begin(self, write: Write) -> None:
        """Raises ProviderError, and then the write must not be sent."""
        self._writes.append(write)
        try:
            await self.save()
        except BaseException:
            self.drop(write)
            raise

    def drop(self, write: Write) -> None:
        self._writes = [each for each in self._writes if each != write]

    async def load(self) -> None:
        """Raises ProviderError."""
        async with self._saving:
            if self._saved is None:
                self._saved = _decoded(await self.journal.read() if self.journal else "", self._clock())
                self._writes += self._saved

    async def save(self) -> None:
        """Writes that begin together share one save. Raises ProviderError."""
        async with self._saving:
            if self.journal and self._saved not in (None, writes := list(self._writes)):
                await self.journal.write(msgspec.json.encode(_Stored(VERSION, writes)).decode())
                self._saved = writes


def _decoded(text: str, now: float) -> list[Write]:
    try:
        stored = msgspec.json.decode(text, type=_Stored) if text else _Stored(VERSION)
        if stored.version != VERSION:
            raise ValueError(f"it has version {stored.version}, and this release reads version {VERSION}")
    except ValueError as error:
        log.warning("the record of open writes cannot be read, and is passed over", error=str(error))
        return []
    return [each for each in stored.writes if now < each.until < now + 86_400]
