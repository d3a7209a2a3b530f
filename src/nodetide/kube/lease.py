"""Leader election on the Lease that client-go's elector uses, so that either can stand by for the other.

No two clocks are compared. A leader acts for `renew_deadline` from just before it sent its last accepted
renewal. A standby waits the longer `leaseDurationSeconds` from just after it last saw the Lease change.
"""

import asyncio
import contextlib
import math
import random
import socket
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.resources import LEASES

log = structlog.get_logger()

_RELEASE_TIMEOUT = 3.0


@dataclass(frozen=True, slots=True)
class ElectionSettings:
    enabled: bool = True
    namespace: str = "kube-system"
    name: str = "cluster-autoscaler"
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0


class LeadershipLost(Exception):
    """Another process may be acting by now, so this one must write nothing more."""


def _uptime() -> float:
    """Monotonic, and on Linux it also runs while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Leadership:
    """One term of office: `acquire`, `hold`, `release`. Give it a client that `check` does not guard."""

    def __init__(
        self, client: ApiClient, settings: ElectionSettings, clock: Callable[[], float] = _uptime
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client.unthrottled()
        self._settings = settings
        self._clock = clock
        self._key = f"{settings.namespace}/{settings.name}"
        self._path = LEASES.path(settings.namespace, settings.name)
        self._written: Json | None = None
        self._has_claimed = False
        self._deadline = -math.inf
        self._loss = "it has not been acquired"
        self._seen: Json = {}
        self._seen_free_at = -math.inf
        self._last_failure = ""
        self._released = asyncio.Event()

    def check(self) -> None:
        """Raise LeadershipLost unless it is certain that nobody else leads."""
        if self._settings.enabled and self._clock() >= self._deadline:
            raise LeadershipLost(f"not holding the Lease {self._key}: {self._loss}")

    async def acquire(self) -> None:
        """Return once this process leads. Outlasts every failure."""
        while self._settings.enabled:
            try:
                async with asyncio.timeout(self._settings.renew_deadline):
                    sent = await self._campaign()
                if sent is not None and self._clock() < sent + self._settings.renew_deadline:
                    self._extend(sent)
                    log.info("leading", lease=self._key, identity=self.identity)
                    return
            except Conflict:
                pass  # Another candidate was quicker.
            except (ApiError, TimeoutError) as error:
                self._note_failure("cannot acquire the Lease; retrying", error)
            pause = self._settings.retry_period * random.uniform(0.75, 0.95)
            until_free = self._seen_free_at - self._clock()
            await asyncio.sleep(until_free if 0 < until_free < pause else pause)

    async def hold(self) -> None:
        """Renew until the Lease is lost, and then raise LeadershipLost. Returns only after `release`."""
        if not self._settings.enabled:
            await self._released.wait()
        pause = self._settings.retry_period
        while not await self._released_within(min(pause, self._deadline - self._clock())):
            self.check()
            try:
                # Half, so that a connection that has gone silent leaves time to try another.
                async with asyncio.timeout(
                    min(self._settings.renew_deadline / 2, self._deadline - self._clock())
                ):
                    await self._renew()
                pause = self._settings.retry_period
            except (ApiError, TimeoutError) as error:
                self._note_failure("cannot renew the Lease; retrying", error)
                pause = self._settings.retry_period / 4

    async def release(self) -> None:
        """Stop leading, and let a standby take over at once. Never raises."""
        self._resign("it was released")
        self._released.set()
        if not self._has_claimed:
            return
        try:
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                while not await self._vacate():
                    pass
        except (ApiError, TimeoutError) as error:
            self._note_failure("cannot release the Lease; it will expire", error)

    async def _campaign(self) -> float | None:
        """When the claim that succeeded was sent, or None while another process holds the Lease."""
        lease = await self._read()
        spec = lease.get("spec", {}) if lease else self._seen  # A deleted Lease's holder may still be acting.
        holder = spec.get("holderIdentity")
        taken = holder and holder != self.identity
        if spec != self._seen:
            if taken and holder != self._seen.get("holderIdentity"):
                log.info("standing by", lease=self._key, leader=holder)
            self._seen = spec
            self._seen_free_at = self._clock() + spec.get(
                "leaseDurationSeconds", self._settings.lease_duration
            )
        if taken and self._clock() < self._seen_free_at:
            self._last_failure = ""
            return None
        return await self._claim(lease)

    async def _renew(self) -> None:
        try:
            sent = await self._claim(self._written)
        except (Conflict, NotFound):
            lease = await self._read()
            if lease and _holder(lease) != self.identity:
                self._resign(f"it has passed to {_holder(lease) or 'nobody'}")
                return
            if self._clock() >= self._deadline:
                return
            sent = await self._claim(lease)
        if self._clock() < self._deadline:  # Once `check` has failed, it fails for good.
            self._extend(sent)

    async def _claim(self, lease: Json | None) -> float:
        """Write this process in as the holder, and return when that write was sent."""
        sent, now = self._clock(), _timestamp()
        spec = (lease or {}).get("spec", {})
        claim: Json = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._settings.lease_duration),
            "renewTime": now,
        }
        if spec.get("holderIdentity") != self.identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + bool(lease)}
        self._has_claimed = True
        if lease:
            self._written = await self._client.update(self._path, {**lease, "spec": spec | claim})
        else:
            body = {"metadata": {"name": self._settings.name}, "spec": claim}
            self._written = await self._client.create(LEASES.path(self._settings.namespace), body)
        return sent

    async def _vacate(self) -> bool:
        """False if a renewal that was still under way got in between."""
        lease = await self._read()
        if lease and _holder(lease) == self.identity:
            vacancy = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _timestamp()}
            try:
                await self._client.update(self._path, {**lease, "spec": lease["spec"] | vacancy})
            except Conflict:
                return False
            log.info("Lease released", lease=self._key)
        return True

    async def _read(self) -> Json | None:
        try:
            return await self._client.get(self._path)
        except NotFound:
            return None

    async def _released_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(max(seconds, 0)):
                await self._released.wait()
        return self._released.is_set()

    def _extend(self, sent: float) -> None:
        self._deadline = sent + self._settings.renew_deadline
        self._loss = f"it was not renewed within {self._settings.renew_deadline:g} s"
        self._last_failure = ""

    def _resign(self, reason: str) -> None:
        self._deadline, self._loss = -math.inf, reason

    def _note_failure(self, message: str, error: Exception) -> None:
        cause = str(error) or "timed out"
        if cause != self._last_failure:
            log.warning(message, lease=self._key, error=cause)
        self._last_failure = cause


def _holder(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity", ""))


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
