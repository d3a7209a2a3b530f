"""Throttles core/v1 Events, and sends them in the background, one at a time."""

import asyncio
import contextlib
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Generic, TypeVar

import structlog

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.lease import LeadershipLost
from nodetide.kube.pacing import RateLimit, RetryPause
from nodetide.kube.resources import EVENTS
from nodetide.model.demand import Share
from nodetide.model.frozen import Value
from nodetide.model.groups import ObjectRef
from nodetide.model.node import Node
from nodetide.model.pod import Pod
from nodetide.report.settings import ReportSettings
from nodetide.report.status import StatusWriter
from nodetide.report.text import printable, rfc3339, truncated

log = structlog.get_logger()

V = TypeVar("V")

COMPONENT = "cluster-autoscaler"
THROTTLE_PERIOD = 300.0
LANE_SIZE = 5000
_REPEATS_BURST = 25
_MOST_PER_SECOND = 50.0
# As many as can be sent in one throttle period or still be queued, so that none is forgotten early.
_REMEMBERED = 30_000
_STORED_FOR = 3600.0
"""By default the API server keeps an Event so long."""
_ATTEMPTS = 6


class Event(Value, frozen=True):
    subject: ObjectRef
    reason: str
    message: str
    warning: bool = False


def pod_ref(pod: Pod) -> ObjectRef:
    return ObjectRef("v1", "Pod", pod.namespace, pod.name, pod.uid)


def node_ref(node: Node) -> ObjectRef:
    return ObjectRef("v1", "Node", "", node.name, node.uid)


class Lane(IntEnum):
    """A flood of Events in one lane neither delays nor displaces those in an earlier one."""

    ACTIONS = 0
    SERVED_PODS = 1
    WAITING_PODS = 2
    BLOCKED_NODES = 3


class _Recent(OrderedDict[Hashable, V], Generic[V]):
    def put(self, key: Hashable, value: V, has_expired: Callable[[V], bool]) -> None:
        self[key] = value
        self.move_to_end(key)
        while self and (len(self) > _REMEMBERED or has_expired(next(iter(self.values())))):
            self.popitem(last=False)


class Throttle:
    """Allows each key a burst, and then one more in each period."""

    def __init__(self, burst: int) -> None:
        self._credit = (burst - 1) * THROTTLE_PERIOD
        self._next_turn: _Recent[float] = _Recent()

    def allows(self, key: Hashable, now: float) -> bool:
        earliest = now - self._credit
        turn = max(self._next_turn.get(key, earliest), earliest)
        if turn <= now:
            self._next_turn.put(key, turn + THROTTLE_PERIOD, lambda other: other <= earliest)
        return turn <= now


@dataclass(frozen=True, slots=True)
class _Series:
    """The stored Event that counts the repeats of one message."""

    name: str
    count: int
    written_at: float


class EventSink:
    def __init__(
        self, client: ApiClient, settings: ReportSettings, clock: Callable[[], float], status: StatusWriter
    ) -> None:
        # With a limit of their own, Events never use up the tokens that a resize or an eviction needs.
        self._client = client.unthrottled()
        rate = min(settings.event_qps, _MOST_PER_SECOND) if settings.event_qps > 0 else _MOST_PER_SECOND
        self._limit = RateLimit(rate, max(int(2 * rate), 1))
        self._status = status
        self._muted = settings.dry_run
        self._repeats = settings.repeat_events
        self._throttle = Throttle(_REPEATS_BURST if settings.repeat_events else 1)
        self._clock = clock
        self._lanes: list[deque[tuple[Event, float]]] = [deque() for _ in Lane]
        self._queued = asyncio.Event()
        self._sending = asyncio.Lock()
        self._series: _Recent[_Series] = _Recent()
        self._last_stamp = 0
        self._failures_logged = Throttle(1)

    def record(self, event: Event, lane: Lane = Lane.ACTIONS, *, by_message: bool = False) -> bool:
        """Returns False if the lane is full. The throttle does not count that, so offer it again later."""
        if self._muted or len(self._lanes[lane]) >= LANE_SIZE:
            return False
        subject = event.subject
        key: Hashable = subject, None if self._repeats else event.reason
        if by_message:  # The status ConfigMap's UID is known only once it is written.
            key = event.message if subject.kind == "ConfigMap" else event
        if self._throttle.allows(key, self._clock()):
            self._lanes[lane].append((event, time.time()))
            self._queued.set()
        return True

    def on_status(self, reason: str, message: str, *, warning: bool = False) -> None:
        if self._status.enabled:
            self.record(Event(self._status.subject, reason, message, warning), by_message=True)

    def on_buffer(self, share: Share, reason: str, message: str, lane: Lane) -> None:
        """Unlike a pod, a buffer is served again and again, so each new message is sent."""
        if buffer := share.demand.source:
            self.record(Event(buffer, reason, message), lane, by_message=True)

    async def run(self) -> None:
        while True:
            await self._queued.wait()
            self._queued.clear()
            await self.drain()

    async def drain(self) -> None:
        """Return once nothing is queued or being sent."""
        while True:
            async with self._sending:
                lane = next(filter(None, self._lanes), None)
                if lane is None:
                    return
                await self._deliver(*lane[0])
                lane.popleft()

    async def _deliver(self, event: Event, at: float) -> None:
        self._last_stamp = max(int(at * 1e9), self._last_stamp + 1)
        name = f"{event.subject.name[:230].rstrip('.-')}.{self._last_stamp:x}"
        pause = RetryPause()
        for attempts_left in reversed(range(_ATTEMPTS)):
            await self._limit.acquire()
            try:
                await self._write(event, name, at)
                return
            except LeadershipLost:
                return
            except ApiError as error:
                if not (attempts_left and error.may_have_applied):
                    if self._failures_logged.allows(error.status, self._clock()):
                        log.warning("cannot write Events", reason=event.reason, error=str(error))
                    return
            await asyncio.sleep(pause.take())

    async def _write(self, event: Event, name: str, at: float) -> None:
        namespace = event.subject.namespace or "default"
        earlier = self._series.get(event)
        series = _Series(name, earlier.count + 1 if earlier else 1, self._clock())
        if earlier:
            try:
                repeat = {"count": series.count, "lastTimestamp": rfc3339(at)}
                await self._client.patch(EVENTS.path(namespace, earlier.name), repeat)
                self._remember(event, replace(series, name=earlier.name))
                return
            except NotFound:
                pass  # It has expired, or been deleted.
        with contextlib.suppress(Conflict):  # An attempt whose reply was lost has created it.
            await self._client.create(EVENTS.path(namespace), _body(event, series, at))
        self._remember(event, series)

    def _remember(self, event: Event, series: _Series) -> None:
        self._series.put(event, series, lambda other: other.written_at + _STORED_FOR < series.written_at)


def _body(event: Event, series: _Series, at: float) -> Json:
    subject = event.subject
    return {
        "metadata": {"name": series.name},
        "involvedObject": {
            "apiVersion": subject.api_version,
            "kind": subject.kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": truncated(printable(event.message), 1024),
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "firstTimestamp": rfc3339(at),
        "lastTimestamp": rfc3339(at),
        "count": series.count,
    }
