"""Buffers as the loop sees them: demands, and whether those can be believed."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

from nodetide.capacity.buffers.cache import BufferCache
from nodetide.capacity.buffers.dry_run import DryRun
from nodetide.capacity.buffers.injection import inject
from nodetide.capacity.buffers.newest_pods import NewestPods
from nodetide.capacity.buffers.objects import Buffer
from nodetide.capacity.buffers.reconciler import NewResolver, Reconciler
from nodetide.capacity.buffers.resolver import Resolver
from nodetide.capacity.buffers.status import state_of
from nodetide.capacity.buffers.targets import Targets
from nodetide.capacity.buffers.writers import BufferWriter, LocalWriter, ServerWriter
from nodetide.capacity.records import START_WITHIN
from nodetide.kube.client import ApiClient
from nodetide.kube.pacing import wait_at_most
from nodetide.model.demand import BufferState, Demand
from nodetide.model.plan import ScaleUp
from nodetide.model.pod import Pod
from nodetide.model.reasons import WaitReason
from nodetide.model.settings import BufferSettings

_RESOLVED_POLL = 0.05


class Buffers:
    """With both flags off it sends no request. Only `lead` writes, through a client that the Lease guards.

    `on_change` is called when `demands` or `stale` has a new answer, and at no other time.
    """

    def __init__(
        self,
        client: ApiClient,
        settings: BufferSettings,
        pods: Mapping[str, Pod],
        on_change: Callable[[], None],
    ) -> None:
        self._client = client
        self._settings = settings
        self._enabled = settings.controller or settings.injection
        self._on_change = on_change
        self._pods = NewestPods(pods)
        self._cache = BufferCache(
            client,
            self._buffer_changed,
            self._template_changed,
            self._quota_changed,
            self._state_changed,
            with_quotas=settings.controller,
        )
        self._writer: BufferWriter = (
            LocalWriter(client, self._cache, controller=settings.controller)
            if settings.local
            else ServerWriter(client)
        )
        self._demands: dict[str, Demand] = {}
        self._stale = self.stale()
        self._term: tuple[NewResolver, asyncio.TaskGroup] | None = None
        self._reconcilers: dict[str, dict[str, tuple[Reconciler, asyncio.Task[None]]]] = {}

    async def watch(self) -> None:
        """Keep the demands current until cancelled. A standby does too, so no room is lost at a handover."""
        if self._enabled:
            await self._cache.run()

    async def synced(self) -> None:
        if self._enabled:
            await wait_at_most(START_WITHIN, self._cache.synced())

    async def lead(self) -> None:
        """Reconcile until cancelled."""
        if not self._enabled:
            return
        await self._cache.synced()
        self._refresh_staleness()
        client = self._client
        dry_run = DryRun(client, enabled=self._settings.dry_run and not self._settings.local)
        async with asyncio.TaskGroup() as tasks:
            targets = Targets(client, tasks)
            self._term = partial(Resolver, self._cache, self._writer, dry_run, targets, self._pods), tasks
            try:
                for key, buffer in self._cache.buffers.items.items():
                    self._assign(key, buffer)
                await asyncio.Event().wait()
            finally:
                self._term = None

    async def resolved(self) -> None:
        """Return once `lead` has an answer for every buffer. Like `synced`, it gives up soon."""
        deadline = time.monotonic() + START_WITHIN
        while self._enabled and not self._are_settled() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_RESOLVED_POLL)

    @property
    def hold_room(self) -> bool:
        return bool(self._demands)

    def demands(self) -> tuple[Demand, ...]:
        return tuple(self._demands.values())

    def planned(self, scale_up: ScaleUp) -> None:
        """Let each buffer's status say whether it was too costly to plan."""
        refusals = {
            each.share.demand.source: each.refusals[0].cause.message
            for each in scale_up.waiting
            if each.reason is WaitReason.TOO_COSTLY
        }
        for reconciler in self._all_reconcilers():
            refusal = refusals.get(reconciler.buffer.reference, "") if refusals else ""
            if refusal != reconciler.refusal:
                reconciler.refusal = refusal
                reconciler.restate()

    def states(self) -> list[BufferState]:
        return [state_of(buffer) for buffer in self._cache.buffers.items.values()]

    def stale(self) -> tuple[str, ...]:
        """The caches that may be behind, or could never be read."""
        informers = self._cache.guarding_room() if self._settings.injection else ()
        return tuple(str(each.resource) for each in informers if not each.current)

    async def confirm(self) -> bool:
        """Whether the demands now reflect every buffer that was written before this call."""
        if not self._settings.injection:
            return True
        # A status that was written before the watches are confirmed is in the cache afterwards.
        settled = self._are_settled()
        alive = await asyncio.gather(*(each.confirm() for each in self._cache.guarding_room()))
        return settled and all(alive) and self._are_settled()

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._pods.pod_changed(old, new)

    def oldest_reconciliation(self, new: bool) -> float:
        """When the longest-waiting `new` buffer was created, or else the least recent reconcile. Or now."""
        controlled = [each for each in self._all_reconcilers() if each.controls]
        if new:
            waiting = (each.buffer for each in controlled if each.reconciled_at is None)
            times = [buffer.seniority[0] for buffer in waiting if not buffer.status.conditions]
        else:
            times = [each.reconciled_at for each in controlled if each.reconciled_at is not None]
        return min(times, default=time.time())

    def _are_settled(self) -> bool:
        return self._term is not None and all(each.is_settled for each in self._all_reconcilers())

    def _all_reconcilers(self) -> list[Reconciler]:
        return [each for namespace in self._reconcilers for each in self._reconcilers_in(namespace)]

    def _reconcilers_in(self, namespace: str) -> list[Reconciler]:
        return [reconciler for reconciler, _ in self._reconcilers.get(namespace, {}).values()]

    def _buffer_changed(self, key: str, old: Buffer | None, new: Buffer | None) -> None:
        self._refresh_demand(key, new)
        self._refresh_staleness()
        self._assign(key, new)

    def _template_changed(self, key: str, *_: object) -> None:
        namespace, name = key.split("/")
        for buffer in self._cache.buffers.store.within(namespace).values():
            if name in _templates_read_by(buffer):
                self._refresh_demand(buffer.metadata.key, buffer)
        for reconciler in self._reconcilers_in(namespace):
            if name in _templates_read_by(reconciler.buffer):
                reconciler.resolve_now()

    def _quota_changed(self, key: str, *_: object) -> None:
        for reconciler in self._reconcilers_in(key.partition("/")[0]):
            reconciler.quotas_changed()

    def _state_changed(self) -> None:
        self._refresh_staleness()
        for reconciler in self._all_reconcilers():
            reconciler.restate()

    def _refresh_staleness(self) -> None:
        earlier, self._stale = self._stale, self.stale()
        if self._stale != earlier:
            self._on_change()

    def _refresh_demand(self, key: str, buffer: Buffer | None) -> None:
        earlier, demand = self._demands.get(key), None
        if buffer and self._settings.injection:
            restored = self._settings.controller and buffer.is_ours
            demand = inject(buffer, self._cache.template_of(buffer), earlier, restored=restored).demand
        if demand == earlier:
            return
        if demand:
            self._demands[key] = demand
        else:
            del self._demands[key]
        self._on_change()

    def _assign(self, key: str, buffer: Buffer | None) -> None:
        """Start, inform or stop the buffer's reconciler."""
        if self._term is None:
            return
        new_resolver, tasks = self._term
        namespace, _, name = key.partition("/")
        running = self._reconcilers.setdefault(namespace, {})
        if name in running:
            reconciler, task = running[name]
            if buffer and buffer.metadata.uid == reconciler.buffer.metadata.uid:
                reconciler.buffer_changed(buffer)
                return
            task.cancel()
            del running[name]
            for neighbour in self._reconcilers_in(namespace):
                neighbour.restate()  # Its share of a quota is free.
        if buffer:
            neighbours = partial(self._reconcilers_in, namespace)
            reconciler = Reconciler(
                buffer, self._cache, self._writer, new_resolver, self._settings, neighbours
            )
            running[name] = reconciler, tasks.create_task(reconciler.run())
        elif not running:
            del self._reconcilers[namespace]


def _templates_read_by(buffer: Buffer) -> list[str]:
    references = (buffer.spec.pod_template_ref, buffer.status.pod_template_ref)
    return [buffer.managed_template_name, *(each.name for each in references if each)]
