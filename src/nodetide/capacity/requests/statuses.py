"""Writing conditions, which count from the moment they are decided and not from when they are stored."""

import asyncio
import time
from dataclasses import dataclass

import msgspec
import structlog
from msgspec.structs import replace

from nodetide.capacity.records import Conditions, upsert, without
from nodetide.capacity.requests.objects import RequestObject, RequestObjectStatus
from nodetide.kube.client import ApiClient
from nodetide.kube.errors import ApiError, Conflict, Forbidden, NotFound
from nodetide.kube.informer import Informer
from nodetide.kube.pacing import RetryPause, wait_at_most

log = structlog.get_logger()

_ASK_TO_DELETE_AGAIN_AFTER = 3600.0


@dataclass(slots=True)
class _Unseen:
    """Conditions that the watch has not shown yet."""

    uid: str
    conditions: Conditions
    written_on: str | None = None
    """The resource version that a successful write replaced."""


class Statuses:
    def __init__(self, client: ApiClient, informer: Informer[RequestObject]) -> None:
        self._client = client
        self._informer = informer
        self._unseen: dict[str, _Unseen] = {}
        self._to_delete: dict[str, str] = {}
        """UIDs by key."""
        self._may_delete_at = 0.0
        self._news = asyncio.Event()
        self._complaint = ""

    def get(self, key: str) -> RequestObject | None:
        """The request as it will be once everything is written."""
        found, unseen = self._informer.items.get(key), self._unseen.get(key)
        if unseen is None:
            return found
        # A write holds only on the version that it read, so whatever follows that version includes it.
        if (
            found
            and found.metadata.uid == unseen.uid
            and unseen.written_on in (None, found.metadata.resource_version)
        ):
            return replace(
                found, status=RequestObjectStatus(_merged(found.status.conditions, unseen.conditions))
            )
        del self._unseen[key]
        return found

    def add(self, found: RequestObject, conditions: Conditions, now: float) -> None:
        """Each is stamped afresh even if its status stays, since the next try counts from that."""
        metadata, stamped = found.metadata, Conditions()
        for condition in conditions:
            stamped = upsert(stamped, condition, metadata.generation, now)
        earlier = self._unseen.get(metadata.key)
        self._unseen[metadata.key] = _Unseen(
            metadata.uid, _merged(earlier.conditions if earlier else (), stamped)
        )
        self._news.set()

    def delete(self, found: RequestObject) -> None:
        self._to_delete[found.metadata.key] = found.metadata.uid
        self._news.set()

    def forget(self, key: str) -> None:
        self._to_delete.pop(key, None)

    async def run(self) -> None:
        """Until cancelled. Answers go before deletions, of which there may be a backlog."""
        pause = RetryPause(first=0.1)
        while True:
            self._news.clear()
            if all([await self._write(key) for key in list(self._unseen)]):
                pause.reset()
                rest = await self._delete_one()
            else:
                rest = pause.take()
            await wait_at_most(rest, self._news.wait())

    async def _write(self, key: str) -> bool:
        """Returns False where it must be tried again. A patch leaves alone what others keep in the status."""
        found, unseen = self.get(key), self._unseen.get(key)
        if found is None or unseen is None or unseen.written_on is not None:
            return True
        metadata = found.metadata
        body = {
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": msgspec.to_builtins(found.status),
        }
        try:
            await self._client.patch(
                self._informer.resource.path(metadata.namespace, metadata.name, "status"), body
            )
        except (Conflict, NotFound):
            return False
        except ApiError as error:
            if self._complaint != type(error).__name__:
                log.warning("cannot write a request's status; retrying", request=key, error=str(error))
            self._complaint = type(error).__name__
            return False
        unseen.written_on, self._complaint = metadata.resource_version, ""
        return True

    async def _delete_one(self) -> float | None:
        """Returns how long to wait before the next, or None if there is none."""
        if not self._to_delete:
            return None
        if (wait := self._may_delete_at - time.monotonic()) > 0:
            return wait
        key, uid = next(iter(self._to_delete.items()))
        path = self._informer.resource.path(*key.split("/"))
        try:
            await self._client.delete(path, {"preconditions": {"uid": uid}})
        except (Conflict, NotFound):
            pass
        except ApiError as error:
            fix = "; grant delete on provisioningrequests" if isinstance(error, Forbidden) else ""
            log.warning(f"requests that ended a week ago are not deleted{fix}", error=str(error))
            self._may_delete_at = time.monotonic() + _ASK_TO_DELETE_AGAIN_AFTER
            return 0
        self._to_delete.pop(key, None)
        return 0


def _merged(conditions: Conditions, newer: Conditions) -> Conditions:
    return (*without(conditions, *(each.type for each in newer)), *newer)
