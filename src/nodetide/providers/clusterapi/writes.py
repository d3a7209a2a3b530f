"""Changing one group: look at it live, take one step, and look again until it is done."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from nodetide.kube.errors import ApiError, Conflict, TooManyRequests
from nodetide.kube.pacing import RetryPause
from nodetide.providers.clusterapi.annotations import read_bounds
from nodetide.providers.clusterapi.listing import victim_choice
from nodetide.providers.clusterapi.live import LiveGroup
from nodetide.providers.clusterapi.management import Management
from nodetide.providers.clusterapi.members import Members
from nodetide.providers.clusterapi.names import MACHINE_POOL
from nodetide.providers.clusterapi.objects import Machine, Scalable
from nodetide.providers.clusterapi.removal import (
    Done,
    Lower,
    Mark,
    Refuse,
    Unmark,
    Wait,
    next_step,
    next_step_to_unmark,
)
from nodetide.providers.clusterapi.settings import ClusterApiSettings
from nodetide.providers.protocol import Outdated, ProviderError, Unavailable

_FAILURES = 3
_STEPS = 5
_QUICK_RETRIES = 5
_REHEARSALS = 3
_RAISE_WAIT = 5.0
_WEBHOOK_DOWN = "failed calling webhook"


class Change:
    """One call's worth of writes to one group. `lock` is free while it waits for others."""

    def __init__(
        self,
        live: LiveGroup,
        management: Management,
        settings: ClusterApiSettings,
        lock: asyncio.Lock,
        patience: float,
    ) -> None:
        self._live = live
        self._management = management
        self._settings = settings
        self._lock = lock
        self._patience = patience
        self._started = time.monotonic()
        self._conflicts = 0
        self._unanswered = False
        self._marked: set[str] = set()

    async def resize(self, current: int, target: int) -> None:
        async def attempt() -> Wait | None:
            group = await self._live.read()
            machines_matter = target < current or self._management.has_marks(group.ref.namespace)
            members = await self._live.members(group) if machines_matter else Members(group)
            if self._unanswered and members.replicas == target:
                return None
            if objection := self._objection_to_resize(members, current, target):
                raise self._refusal(objection)
            # A raise now would cancel the removal, and keep a drained node in place of a new one.
            if members.leaving() and self._waited() < min(_RAISE_WAIT, self._patience / 2):
                return Wait("a removal is under way")
            await self._scale(group, target)
            return None

        await self._persist(attempt)

    async def rehearse(self, target: int) -> None:
        async def scale() -> None:
            await self._live.rehearse_scale(await self._live.read(), target)

        await self._rehearse(scale)

    async def rehearse_removal(self, machine_id: str) -> None:
        replicas = 0

        async def lower() -> None:
            nonlocal replicas
            group = await self._live.read()
            replicas = max((group.replicas or 0) - 1, self._bounds(group)[0])
            await self._live.rehearse_scale(group, replicas)

        await self._rehearse(lower)
        await self._rehearse(lambda: self._live.rehearse_mark(machine_id, replicas))

    async def look(self) -> Members:
        seen: list[Members] = []

        async def attempt() -> None:
            seen.append(await self._live.members(await self._live.read()))

        await self._persist(attempt)
        return seen[0]

    async def remove(self, ids: frozenset[str], below_minimum: bool, veto: Callable[[Machine], str]) -> None:
        """`veto` gives the reason, if any, why a Machine that was asked for must stay after all."""
        denial = ""

        async def attempt() -> Wait | None:
            nonlocal denial
            for _ in range(_STEPS):
                members = await self._live.members(await self._live.read())
                await self._require_members(members, ids)
                minimum, _, objection = self._bounds(members.group)
                objection = denial or objection or self._objection_to_removal(members, ids, veto)
                step = next_step(members, ids, 0 if below_minimum else minimum, objection)
                if isinstance(step, Done | Wait):
                    return step if isinstance(step, Wait) else None
                if isinstance(step, Refuse):
                    await self._unmark(members, step.machines)
                    raise self._refusal(step.reason, failed=bool(denial) or step.lowered)
                try:
                    await self._take(members, step)
                except ApiError as error:
                    if _may_pass(error):
                        raise
                    denial = str(error)
                if isinstance(step, Lower) and not denial:
                    return None
            return Wait("its Machines keep changing")

        await self._persist(attempt)

    async def restore(self, machine_id: str) -> None:
        """Put the count back for a marked Machine, unless Cluster API deletes it within moments."""

        async def attempt() -> Wait | None:
            members = await self._live.members(await self._live.read())
            marked = any(each.id == machine_id and each.removal for each in members.live)
            current = members.replicas
            if self._unanswered or not marked or len(members.live) <= current or members.rollout():
                return None
            if objection := self._objection_to_resize(members, current, current + 1):
                raise self._refusal(objection)
            # A controller that is at work may already have chosen the Machine.
            if self._waited() < min(_RAISE_WAIT, self._patience / 2):
                return Wait("a removal is under way")
            await self._scale(members.group, current + 1)
            return None

        await self._persist(attempt)

    async def unmark(self, machine_id: str) -> bool:
        stays = True

        async def attempt() -> Wait | None:
            nonlocal stays
            members = await self._live.members(await self._live.read())
            step = next_step_to_unmark(members, machine_id)
            if isinstance(step, Unmark):
                await self._unmark(members, step.machines)
            elif isinstance(step, Done):
                await self._fence_unmarked(next(each for each in members.live if each.id == machine_id))
            stays = not isinstance(step, Refuse)
            return step if isinstance(step, Wait) else None

        await self._persist(attempt)
        return stays

    async def _fence_unmarked(self, machine: Machine) -> None:
        try:
            await self._live.fence_machine(machine)
        except ApiError as error:
            # What keeps the fence out has kept the mark out too, and the node is needed meanwhile.
            if _WEBHOOK_DOWN not in str(error):
                raise

    async def _rehearse(self, write: Callable[[], Awaitable[None]]) -> None:
        """A conflict comes after authorisation, so one that keeps coming is taken for consent."""

        async def attempt() -> None:
            for _ in range(_REHEARSALS):
                with contextlib.suppress(Conflict):
                    await write()
                    return

        await self._persist(attempt)

    async def _persist(self, attempt: Callable[[], Awaitable[Wait | None]]) -> None:
        """Failures are counted, not timed: a write that got no reply always earns another look."""
        pause = RetryPause(first=0.05, longest=2.0)
        failures = 0
        while True:
            try:
                async with self._lock:
                    wait = await attempt()
                if wait is None:
                    return
            except Conflict as error:
                wait = Wait(str(error))
            except ApiError as error:
                failures += 1
                if failures == _FAILURES or not _may_pass(error):
                    failure = Unavailable if _may_pass(error) else ProviderError
                    raise failure(f"{self._live.id}: {error}") from error
                wait = None
            if wait and self._waited() > self._patience:
                raise ProviderError(f"{self._live.id}: gave up waiting: {wait.reason}")
            await asyncio.sleep(pause.take())

    async def _take(self, members: Members, step: Mark | Unmark | Lower) -> None:
        match step:
            case Mark(machines, replicas):
                await self._live.mark(machines, replicas)
                self._marked.update(machine.id for machine in machines)
            case Unmark(machines):
                await self._unmark(members, machines)
            case Lower(replicas):
                # Whoever made an earlier mark may have a write on its way that takes it back.
                for machine in members.live:
                    if machine.removal and machine.id not in self._marked:
                        await self._live.fence_machine(machine)
                await self._scale(members.group, replicas)

    async def _unmark(self, members: Members, machines: list[Machine]) -> None:
        if members.group.ref.kind == MACHINE_POOL and any(map(members.overtaken, machines)):
            # Honouring the mark is up to the infrastructure provider, and this one seems not to.
            self._management.pools_ignoring_marks.add(members.group.id)
        if machines:
            await self._live.unmark(members.group, machines)

    async def _scale(self, group: Scalable, replicas: int) -> None:
        """A conflict calls for a fresh look at everything, unless the status moves too fast for that."""
        for retries_left in reversed(range(_QUICK_RETRIES)):
            try:
                await self._live.scale(group, replicas)
                return
            except Conflict:
                self._conflicts += 1
                if self._conflicts < 3 or not retries_left or await self._live.read() != group:
                    raise
            except ApiError as error:
                self._unanswered |= error.may_have_applied
                raise

    async def _require_members(self, members: Members, ids: frozenset[str]) -> None:
        for absent in sorted(ids - {machine.id for machine in members.machines}):
            if await self._live.has_machine(absent):
                raise ProviderError(f"{self._live.id}: Machine {absent} is not one of its members")

    def _bounds(self, group: Scalable) -> tuple[int, int, str]:
        """The minimum and maximum, or why it is not a group of ours any more."""
        try:
            bounds = read_bounds(group.annotations, self._management.keys)
        except ValueError as error:
            return 0, 0, str(error)
        if bounds is None or group.unreadable or not self._management.discovers(group):
            return 0, 0, "it is no longer a node group"
        return *bounds, ""

    def _objection_to_resize(self, members: Members, current: int, target: int) -> str:
        minimum, maximum, objection = self._bounds(members.group)
        if members.replicas != current:
            return f"its target is now {members.replicas}, not {current}"
        if hold := members.halt() or (members.rollout() if target < current else None):
            return hold.detail
        if objection:
            return objection
        if target > max(current, maximum):
            return f"{target} would be above its maximum of {maximum}"
        if target < min(current, minimum):
            return f"{target} would be below its minimum of {minimum}"
        if target < min(current, machines := len(members.live) + members.strays):
            return f"lowering it to {target} would cost one of its {machines} machines"
        return ""

    def _objection_to_removal(
        self, members: Members, ids: frozenset[str], veto: Callable[[Machine], str]
    ) -> str:
        asked = tuple(machine for machine in members.live if machine.id in ids)
        ignores_marks = members.group.id in self._management.pools_ignoring_marks
        for machine in asked:
            if hold := victim_choice(Members(members.group, (machine,)), ignores_marks, self._settings):
                return hold.detail
        return next(filter(None, map(veto, asked)), "")

    def _refusal(self, reason: str, failed: bool = False) -> ProviderError:
        """Outdated promises that nothing was changed, which an unanswered write leaves open."""
        return (ProviderError if failed or self._unanswered else Outdated)(f"{self._live.id}: {reason}")

    def _waited(self) -> float:
        return time.monotonic() - self._started


def _may_pass(error: ApiError) -> bool:
    return error.may_have_applied or isinstance(error, Conflict | TooManyRequests)
