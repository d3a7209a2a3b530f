"""Chooses when to decide next."""

import asyncio
import math
from collections.abc import Callable

from nodetide.control.settings import LoopSettings
from nodetide.kube.pacing import loop_time, wait_at_most
from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod, Stage
from nodetide.model.workloads import Controller
from nodetide.planning.snapshot import Snapshot

WallClock = Callable[[], float]
"""It returns Unix seconds. Durations are measured with `loop_time` instead."""

LONGEST_WAIT = 2.0
"""More pods are awaited for at most this long, counted from the first."""

_QUIET_AFTER_ONE = 0.15
_QUIET_AFTER_MANY = 0.4
_FLOOD = 100
"""So many pods are worth a decision of their own, even if more should follow."""
_POLL = 0.02
"""A burst is checked this often, and this much quiet ends a flood of which no pod is missing."""
_LARGE_CLUSTER = 2000
"""From this many nodes a decision takes as long as a lone pod would be waited on, so it begins at once."""
_SHORTEST_SCAN = 0.05
_MOST_YIELDS = 3
_MOST_HURRIED_SCANS = 10
_CREATE_AT_ONCE = (Kind.REPLICA_SET, Kind.REPLICATION_CONTROLLER, Kind.JOB)


class ScanYielded(Exception):
    """A scan was dropped, because pods turned pending while it was judging nodes."""


class Burst:
    """The pods that have turned pending since the last decision, and whether more are to be expected."""

    def __init__(self) -> None:
        self._first_at = math.inf
        self._last_at = -math.inf
        self._samples: dict[str, Pod] = {}
        self.size = 0

    def add(self, pod: Pod, now: float, *, just_arrived: bool) -> None:
        self.size += 1
        if just_arrived:
            self._last_at = now
        self._first_at = min(self._first_at, now)
        if now < self._first_at + LONGEST_WAIT:  # A standby never decides, and would keep them all.
            self._samples[_family(pod)] = pod

    def wait_left(self, snapshot: Snapshot, now: float) -> float:
        """Return how long to wait before asking again, or 0 once the burst is over."""
        patience = self._first_at + LONGEST_WAIT - now
        if not self._samples or patience <= 0:
            return 0.0
        if (quiet_at := self._last_at + self._quiet_needed(snapshot, now)) > now:
            return min(quiet_at - now, patience)
        return min(_POLL, patience) if self._siblings_to_come(snapshot) else 0.0

    def _quiet_needed(self, snapshot: Snapshot, now: float) -> float:
        if self.size == 1:
            return _QUIET_AFTER_ONE if len(snapshot.nodes) < _LARGE_CLUSTER else 0.0
        if self.size < _FLOOD:
            return _QUIET_AFTER_MANY
        return _POLL if now < self._last_at + _POLL or self._is_whole(snapshot) else _QUIET_AFTER_ONE

    def _is_whole(self, snapshot: Snapshot) -> bool:
        """A burst is whole if controllers tell its size and the scheduler has been through all of it."""
        owners = map(snapshot.controller_of, self._samples.values())
        controllers = (each for kind in _CREATE_AT_ONCE for each in snapshot.controllers[kind].values())
        return (
            all(owner and owner.kind in _CREATE_AT_ONCE for owner in owners)
            and not any(_is_creating(each, snapshot) for each in controllers)
            and not any(pod.stage is Stage.UNTRIED for pod in snapshot.unbound.values())
        )

    def _siblings_to_come(self, snapshot: Snapshot) -> bool:
        owners = map(snapshot.controller_of, self._samples.values())
        return any(owner and _is_creating(owner, snapshot) for owner in owners) or any(
            pod.stage is Stage.UNTRIED and pod.gone_by is None and _family(pod) in self._samples
            for pod in snapshot.unbound.values()
        )


def _is_creating(controller: Controller, snapshot: Snapshot) -> bool:
    missing = (controller.replicas or 0) - snapshot.pods_by_owner[controller.uid]
    return controller.kind in _CREATE_AT_ONCE and missing > 0


def _family(pod: Pod) -> str:
    return pod.owner.uid if pod.owner else f"{pod.namespace}/{pod.shape.scheduler}"


class Pacer:
    """A scan decides everything. Between scans, a change to pods calls for a quick scale-up pass."""

    def __init__(self, settings: LoopSettings, clock: Callable[[], float] = loop_time) -> None:
        self._settings = settings
        self._clock = clock
        self._burst = Burst()
        self._scan_at = -math.inf
        self._scale_up_at = math.inf
        self._wake = asyncio.Event()
        self._scan_needed = True
        self._may_yield = False
        self._yields = 0
        self._hurried_scans = 0
        self._scale_up_first = False

    def pod_turned_pending(self, pod: Pod, *, just_arrived: bool) -> None:
        self._burst.add(pod, self._clock(), just_arrived=just_arrived)
        self.scale_up_within(0)

    def scale_up_within(self, seconds: float, *, needed: bool = False) -> None:
        """A `needed` pass, for which an action is waiting, is made even if frequent loops are off."""
        if needed or self._settings.frequent:
            self._scale_up_at = min(self._scale_up_at, self._clock() + seconds)
            self._wake.set()

    def scan_within(self, seconds: float, *, needed: bool = False) -> None:
        if needed or self._settings.frequent:
            self._scan_at = min(self._scan_at, self._clock() + seconds)
            self._scan_needed |= needed
            self._wake.set()

    def checkpoint(self) -> None:
        """The planner's thread calls this, since a large scan takes longer than a pod should wait."""
        if self._may_yield and self._burst.size:
            raise ScanYielded

    def is_awaited(self) -> bool:
        """Tells whether to skip the search for savings, because pods have turned pending meanwhile.

        Where they never stop coming, a scan now and then takes its time all the same.
        """
        may_hurry = self._settings.frequent and self._hurried_scans < _MOST_HURRIED_SCANS
        return may_hurry and bool(self._burst.size)

    def scan_ended(self, *, yielded: bool) -> None:
        """A scan that yielded begins again after a scale-up pass."""
        self._yields = self._yields + 1 if yielded else 0
        if yielded:
            self._scan_at, self._scale_up_first = self._clock(), True
        else:
            self._hurried_scans = self._hurried_scans + 1 if self.is_awaited() else 0

    async def next_pass(self, snapshot: Snapshot, *, removing: bool = False) -> bool:
        """Wait until it is time to decide, and return whether that is to be a scan.

        While `removing` no scan is put off, since only a scan revalidates a removal.
        """
        while (wait := min(self._scan_at, self._scale_up_at) - self._clock()) > 0:
            self._wake.clear()
            await wait_at_most(wait, self._wake.wait())
        while wait := self._burst.wait_left(snapshot, self._clock()):  # noqa: ASYNC110 (it waits for silence)
            await asyncio.sleep(min(wait, _POLL))
        pods_wait, self._burst, self._scale_up_at = bool(self._burst.size), Burst(), math.inf
        scale_up_first, self._scale_up_first = self._scale_up_first, False
        if scale_up_first or self._clock() < self._scan_at:
            return False
        can_wait = not (self._scan_needed or removing)
        self._may_yield = self._settings.frequent and can_wait and self._yields < _MOST_YIELDS
        if pods_wait and self._may_yield:  # The scan gives way before it has begun.
            self._yields += 1
            return False
        self._scan_needed = False
        self._scan_at = self._clock() + max(self._settings.scan_interval, _SHORTEST_SCAN)
        return True
