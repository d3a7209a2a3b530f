"""The workload cluster as its watches show it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import structlog
from msgspec import Raw
from msgspec.structs import replace

from nodetide.kube.client import ApiClient
from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.kube.decode.readers import READERS
from nodetide.kube.errors import Forbidden, Stalled
from nodetide.kube.resources import UNFINISHED
from nodetide.kube.watch import IDLE_TIMEOUT, Watch, key_of
from nodetide.model.kinds import CONTROLLER_KINDS, Kind
from nodetide.model.node import Node
from nodetide.model.pod import Pod
from nodetide.model.settings import Settings
from nodetide.model.taints import SOFT_TAINT
from nodetide.model.workloads import Controller
from nodetide.planning.snapshot import Snapshot

log = structlog.get_logger()

OnChange = Callable[[Kind, Any, Any], None]
"""Called with the kind, the old value and the new one. Either value may be None."""

_ESSENTIAL = (Kind.NODE, Kind.POD)
_ESSENTIAL_IDLE_TIMEOUT = 8.0  # Every scale-up waits for these watches.
_TIDY_EVERY = 50_000


class _Cache:
    """One kind's objects. A change that a decision cannot see, such as a heartbeat, goes no further."""

    def __init__(self, kind: Kind, changed: Callable[[Kind, str, Any, Any], None]) -> None:
        self.items: dict[str, Any] = {}
        self._kind = kind
        self._reader = READERS[kind]
        self._changed = changed

    def put(self, raw: Raw) -> str:
        item = self._reader.read(
            raw,
            lambda cause: log.warning(
                "cannot read an object", kind=self._kind.value, name=key_of(raw), error=cause
            ),
        )
        key = item.key if isinstance(item, Pod) else key_of(raw)
        if item is None:
            self.discard(key)
        elif (old := self.items.get(key)) != item:
            self.items[key] = item
            self._changed(self._kind, key, old, item)
        return key

    def discard(self, key: str) -> None:
        if (old := self.items.pop(key, None)) is not None:
            self._changed(self._kind, key, old, None)

    def known_keys(self) -> Iterable[str]:
        return self.items.keys()


class ClusterView:
    def __init__(self, client: ApiClient, settings: Settings, namespace: str) -> None:
        self.snapshot = Snapshot(settings.pods)
        self.revision = 0
        """Rises whenever something changes that a decision could see."""
        self.soft_taints_revision = 0
        """Counted apart, since they follow decisions and sway none, and change in most loops."""
        self.on_change: OnChange = lambda kind, old, new: None
        self.on_stall: Callable[[], None] = lambda: None
        """It is called when a watch stalls or recovers, which may both happen between two scans."""
        self._stalled = 0
        self._queued: dict[tuple[Kind, str], Any] | None = None
        kinds = [
            kind
            for kind in READERS
            if kind is not Kind.PRIORITIES or "priority" in settings.scale_up.expanders
        ]
        self._caches = {kind: _Cache(kind, self._changed) for kind in kinds}
        params = {Kind.POD: UNFINISHED, Kind.PRIORITIES: {"fieldSelector": f"metadata.name={CONFIG_MAP}"}}
        self._watches = {
            kind: Watch(
                client,
                READERS[kind].resource,
                cache,
                namespace=namespace if kind is Kind.PRIORITIES else "",
                params=params.get(kind),
                on_state=self._state_changed,
                idle_timeout=_ESSENTIAL_IDLE_TIMEOUT if kind in _ESSENTIAL else IDLE_TIMEOUT,
                from_cache=kind is Kind.POD,
            )
            for kind, cache in self._caches.items()
        }
        # The Cluster Autoscaler's role may not read these, and without a device class they mean nothing.
        self._claim_templates = self._watches.pop(Kind.DEVICE_CLAIM_TEMPLATE)
        self._has_devices = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches.values():
                tasks.create_task(watch.run())
            await self._has_devices.wait()
            tasks.create_task(self._claim_templates.run())

    async def synced(self) -> None:
        """Nodes and pods must have been listed. Any other kind may have been refused instead."""
        for kind, watch in list(self._watches.items()):
            await watch.tried.wait()
            while kind in _ESSENTIAL and not watch.listed:
                watch.tried.clear()
                await watch.tried.wait()
        if self._has_devices.is_set():
            await self._claim_templates.tried.wait()

    async def confirm(self) -> bool:
        """Whether the view now holds every change made before this call."""
        watches = [watch for kind, watch in self._watches.items() if not self._is_denied(kind)]
        return all(await asyncio.gather(*(watch.confirm() for watch in watches)))

    def items(self, kind: Kind) -> Mapping[str, Any]:
        """Always current, and unlike the snapshot safe to read while a decision is being made."""
        return self._caches[kind].items

    def controller_of(self, pod: Pod) -> Controller | None:
        if pod.owner is None or pod.owner.kind not in CONTROLLER_KINDS:
            return None
        return self.items(Kind(pod.owner.kind)).get(f"{pod.namespace}/{pod.owner.name}")

    @contextmanager
    def frozen(self) -> Iterator[Snapshot]:
        """The snapshot, which does not change until the block ends. Updates queue meanwhile."""
        watches = self._watches.items()
        self.snapshot.denied = frozenset(filter(self._is_denied, self._watches))
        self.snapshot.stale = tuple(
            str(watch.resource)
            for kind, watch in watches
            if not watch.current and kind not in self.snapshot.denied
        )
        self._queued = {}
        try:
            yield self.snapshot
        finally:
            queued, self._queued = self._queued, None
            for (kind, key), item in queued.items():
                self.snapshot.put(kind, key, item)

    def _is_denied(self, kind: Kind) -> bool:
        return kind not in _ESSENTIAL and isinstance(self._watches[kind].error, Forbidden)

    def _state_changed(self) -> None:
        self.revision += 1
        stalled = sum(isinstance(watch.error, Stalled) for watch in self._watches.values())
        if stalled != self._stalled:
            self._stalled = stalled
            self.on_stall()

    def _changed(self, kind: Kind, key: str, old: Any, new: Any) -> None:
        if kind is Kind.NODE and old and new and _without_soft_taint(old) == _without_soft_taint(new):
            self.soft_taints_revision += 1
        else:
            self.revision += 1
        if kind is Kind.DEVICE_CLASS:
            self._watches[Kind.DEVICE_CLAIM_TEMPLATE] = self._claim_templates
            self._has_devices.set()
        if self._queued is not None:
            self._queued[kind, key] = new
        else:
            self.snapshot.put(kind, key, new)
            if self.revision % _TIDY_EVERY == 0:  # A standby makes no decision that would do it.
                self.snapshot.cluster.forget_unused()
        self.on_change(kind, old, new)


def _without_soft_taint(node: Node) -> Node:
    return replace(node, taints=tuple(taint for taint in node.taints if taint.key != SOFT_TAINT))
