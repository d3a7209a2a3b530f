"""Quotas as the loop sees them: limits to plan with, and statuses to write."""

import asyncio
import time
from collections.abc import Callable, Iterable

import msgspec
import structlog

from nodetide.capacity.quotas.objects import QUOTAS, VERSIONS, QuotaObject, QuotaStatus, quota_of, status_of
from nodetide.capacity.records import NOT_SERVED, START_WITHIN
from nodetide.kube.client import ApiClient
from nodetide.kube.codec import JsonCodec
from nodetide.kube.discovery import KnownVersions
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.informer import Informer
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.model.quotas import UNREAD, InvalidQuota, Quota, QuotaUse

log = structlog.get_logger()

_REST = 0.5
"""Between rounds of writes, for another writer may disagree about a status."""


class Quotas:
    """Unless `enabled` it sends no request. Only `lead` writes, through a client that the Lease guards.

    `on_change` is called when `limits` has a new answer.
    """

    def __init__(self, client: ApiClient, on_change: Callable[[], None], *, enabled: bool) -> None:
        self._client = client
        self._enabled = enabled
        self._on_change = on_change
        codec = JsonCodec(msgspec.json.Decoder(QuotaObject).decode)
        self._informer = Informer(
            client, KnownVersions(VERSIONS), codec, self._quota_changed, self._state_changed
        )
        self._verdicts: dict[str, Quota | InvalidQuota] = {}
        self._use: dict[Quota, QuotaUse] = {}
        self._known = False
        self._news = asyncio.Event()
        self._complaints: dict[str, str] = {}

    async def watch(self) -> None:
        if self._enabled:
            await self._informer.run()

    async def synced(self) -> None:
        if self._enabled:
            await wait_at_most(START_WITHIN, self._informer.tried.wait())

    def limits(self) -> tuple[Quota, ...]:
        """While the watch is broken, those that were last seen."""
        if self._enabled and not self._informer.tried.is_set():
            return (UNREAD,)
        return tuple(each for _, each in sorted(self._verdicts.items()) if isinstance(each, Quota))

    def invalid(self) -> list[InvalidQuota]:
        return [each for _, each in sorted(self._verdicts.items()) if isinstance(each, InvalidQuota)]

    def counted(self, use: Iterable[QuotaUse]) -> None:
        """Tell it what the latest Plan found."""
        earlier, self._use = self._use, {each.quota: each for each in use}
        if self._use != earlier:
            self._news.set()

    async def lead(self) -> None:
        """Keep the statuses true until cancelled."""
        pause = RetryPause(first=2 * _REST, longest=60.0)
        while self._enabled:
            self._news.clear()
            written = [await self._publish(name) for name in list(self._verdicts)]
            if all(written):
                pause.reset()
            await asyncio.sleep(_REST)
            await wait_at_most(None if all(written) else pause.take(), self._news.wait())

    async def _publish(self, name: str) -> bool:
        """Returns False where it must be tried again unprompted."""
        found, verdict = self._informer.items.get(name), self._verdicts.get(name)
        facts = self._use.get(verdict) if isinstance(verdict, Quota) else verdict
        if found is None or facts is None:
            return True
        status = status_of(found, facts, time.time(), alpha=self._informer.resource != QUOTAS)
        try:
            if status != found.status:
                await self._write(found, status)
        except (Conflict, NotFound):
            pass  # The watch will bring what changed.
        except ApiError as error:
            if self._complaints.get(name) != str(error):
                log.warning(
                    "cannot write a quota's status; it holds regardless", quota=name, error=str(error)
                )
            self._complaints[name] = str(error)
            return False
        return True

    async def _write(self, found: QuotaObject, status: QuotaStatus) -> None:
        metadata, resource = found.metadata, self._informer.resource
        body = {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": metadata.name, "resourceVersion": metadata.resource_version},
            "status": {**msgspec.to_builtins(status), "observedGeneration": metadata.generation},
        }
        await self._client.update(resource.path("", metadata.name, "status"), body)

    def _quota_changed(self, name: str, old: QuotaObject | None, found: QuotaObject | None) -> None:
        earlier = self._verdicts.pop(name, None)
        if found:
            self._verdicts[name] = quota_of(found)
        else:
            self._complaints.pop(name, None)
        if (verdict := self._verdicts.get(name)) != earlier:
            if isinstance(verdict, InvalidQuota):
                log.warning("a quota is not valid, and limits nothing", quota=name, why=verdict.why)
            self._on_change()
        self._news.set()

    def _state_changed(self) -> None:
        if self._informer.absent:
            log.warning(NOT_SERVED.format(QUOTAS))
        if self._known != self._informer.tried.is_set():
            self._known = not self._known
            if self._informer.denied:
                log.warning("no CapacityQuota holds; grant list and watch on capacityquotas")
            self._on_change()
