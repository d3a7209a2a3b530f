"""Single reads and conditional writes of one group, past the caches. Failures are ApiErrors.

Only upstream's verbs are used: a group is read by a list of one, as `get` on it is not granted.
"""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from nodetide.kube.client import DRY_RUN, ApiClient, Json, Params
from nodetide.kube.codec import version_of
from nodetide.kube.errors import ApiError, Conflict, Forbidden, NotFound, TooManyRequests, Unreachable
from nodetide.kube.resources import Resource
from nodetide.providers.clusterapi.decoding import decode_machine, decode_scalable
from nodetide.providers.clusterapi.management import Management
from nodetide.providers.clusterapi.members import Members, gather
from nodetide.providers.clusterapi.names import FENCE, MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET, REMOVAL, Keys
from nodetide.providers.clusterapi.objects import Encoded, Machine, RemovalMark, Scalable
from nodetide.providers.protocol import Outdated, ProviderError

T = TypeVar("T", Machine, Scalable)

_MACHINE_ATTEMPTS = 5
_PARALLEL_MARKS = 10
_BLAMES_DRY_RUN = re.compile(r"\b(support|allow|permit|accept)s? dry[- ]?runs?\b", re.IGNORECASE)


class _List(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class LiveGroup:
    """Each write to `/scale` holds only if the group is still as last read."""

    def __init__(self, client: ApiClient, management: Management, group_id: str) -> None:
        self.id = group_id
        self._client = client
        self._management = management
        self._keys = management.keys
        self._kind, _, key = group_id.partition("/")
        self._namespace, _, self._name = key.partition("/")
        self._version = ""
        self._raw = msgspec.Raw()

    async def read(self) -> Scalable:
        found = await self._fetch(self._kind, {"fieldSelector": f"metadata.name={self._name}"})
        if not found:
            raise Outdated(f"{self.id}: it no longer exists")
        self._raw = found[0]
        group, self._version = decode_scalable(self._raw, self._keys), version_of(self._raw)
        self._management.saw(group, self._version)
        return group

    async def members(self, group: Scalable) -> Members:
        """Read after the group, so that an unchanged group had this count all along."""
        sets = []
        if self._kind == MACHINE_DEPLOYMENT and self._management.resource(MACHINE_SET, self._namespace):
            sets = await self._list(MACHINE_SET, decode_scalable, {})
        selector = ",".join(f"{key}={value}" for key, value in group.selector.items())
        machines = await self._list(MACHINE, decode_machine, {"labelSelector": selector})
        for machine, version in machines:
            self._management.saw(machine, version)
        everything = gather(
            [group, *(owned for owned, _ in sets)],
            [machine for machine, _ in machines],
            self._keys,
            self._management.bare_removals,
        )
        members = next((members for members in everything if members.group is group), None)
        if members is None:
            raise Outdated(f"{self.id}: a MachineDeployment has adopted it")
        return members

    async def has_machine(self, machine_id: str) -> bool:
        """Whether such a Machine exists and is not being deleted, in whichever group."""
        raw = await self._get_machine(machine_id)
        return raw is not None and not decode_machine(raw, self._keys).deleting

    async def scale(self, group: Scalable, replicas: int) -> None:
        self._management.unfenced.pop(self.id, None)
        self._management.fenced.pop(self.id, None)
        written = self._management.written
        # Before the write, since its echo may come before its reply, or without one.
        written[self.id] = min(written.get(self.id, 0), replicas)
        before, self._version = self._version, await self._write_scale(replicas, {})
        if self._version != before:
            self._management.fenced[self.id] = self._version
        self._management.written[self.id] = replicas
        self._management.saw(replace(group, replicas=replicas), self._version)

    async def rehearse_scale(self, group: Scalable, replicas: int) -> None:
        if (current := group.replicas) is None:  # No write of its count could be a no-op.
            return

        async def write(params: Params, *, changed: bool) -> None:
            await self._write_scale(replicas if changed else current, params)

        await rehearse(write)

    async def rehearse_mark(self, machine_id: str, replicas: int) -> None:
        if not (raw := await self._get_machine(machine_id)):
            return
        machine, removal = decode_machine(raw, self._keys), RemovalMark(1, replicas)
        path = self._resource(MACHINE).path(machine.namespace, machine.name)

        async def write(params: Params, *, changed: bool) -> None:
            body = msgspec.json.decode(raw)
            if changed:
                body = _annotated(body, machine, removal, self._keys)
            reply = await self._client.request("PUT", path, params=params, body=body)
            if changed:
                _require_written(decode_machine(reply, self._keys), removal)

        await rehearse(write)

    async def mark(self, machines: Iterable[Machine], replicas: int) -> None:
        await self._annotate_all(machines, RemovalMark(1, replicas))

    async def unmark(self, group: Scalable, machines: Iterable[Machine]) -> None:
        await self._fence(group)
        await self._annotate_all(machines, None)

    async def fence_machine(self, machine: Machine) -> None:
        """Move its resource version, so that no write of its mark that is still on its way can land.

        The annotation that does it is taken off again. Conflict means that the Machine needs a new look.
        """
        if machine.bare:
            return
        path = self._resource(MACHINE).path(machine.namespace, machine.name)
        # Where a Machine is gone or may not be written, no mark can land either.
        with contextlib.suppress(NotFound, Forbidden):
            raw = await self._client.request("GET", path)
            if decode_machine(raw, self._keys) != machine:
                raise Conflict(f"Machine {machine.id} keeps changing", 409)
            body = msgspec.json.decode(raw)
            if FENCE not in (annotations := body["metadata"].setdefault("annotations", {})):
                annotations[FENCE] = ""
                body = await self._client.update(path, body)
            if body["metadata"].get("annotations", {}).pop(FENCE, None) is not None:
                await self._client.update(path, body)

    async def _fence(self, group: Scalable) -> None:
        """Make sure that no lowering still on its way, ours or a former leader's, can land."""
        unfenced, resource = self._management.unfenced, self._resource(self._kind)
        if group.replicas is None or unfenced.pop(self.id, self._version) != self._version:
            return
        if self._management.fenced.get(self.id) == self._version:
            return
        fence = self._management.scale.fence(resource, msgspec.json.decode(self._raw), group.replicas)
        if version := await fence:
            self._management.fenced[self.id] = version
        else:
            unfenced[self.id] = self._version
            raise ProviderError(
                f"{self.id}: the mark stays until the group changes, as an earlier write may still lower "
                f"the count; grant patch on {resource.plural}/scale, or update on {resource.plural}"
            )

    async def _write_scale(self, replicas: int, params: Params) -> str:
        metadata = {"name": self._name, "namespace": self._namespace, "resourceVersion": self._version}
        return await self._management.scale.write(self._resource(self._kind), metadata, replicas, params)

    async def _annotate_all(self, machines: Iterable[Machine], removal: RemovalMark | None) -> None:
        turns = asyncio.Semaphore(_PARALLEL_MARKS)

        async def annotate(machine: Machine) -> None:
            async with turns:
                await self._annotate(machine, removal)

        # All are awaited, so that none is still writing when the caller looks again.
        for outcome in await asyncio.gather(*map(annotate, machines), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _annotate(self, machine: Machine, removal: RemovalMark | None) -> None:
        if machine.bare:
            self._management.mark_bare(machine.provider_id, removal)
            return
        path = self._resource(MACHINE).path(machine.namespace, machine.name)
        for _ in range(_MACHINE_ATTEMPTS):
            try:
                raw = await self._client.request("GET", path)
                if decode_machine(raw, self._keys) != machine:
                    break
                body = _annotated(msgspec.json.decode(raw), machine, removal, self._keys)
                reply = await self._client.request("PUT", path, body=body)
            except Conflict:
                continue
            except NotFound:
                break
            written = decode_machine(reply, self._keys)
            self._management.saw(written, version_of(reply))
            _require_written(written, removal)
            return
        raise Conflict(f"Machine {machine.id} keeps changing", 409)

    async def _get_machine(self, machine_id: str) -> bytes | None:
        namespace, _, name = machine_id.partition("/")
        if not name or "/" in name or ":" in namespace:  # A provider id.
            return None
        try:
            return await self._client.request("GET", self._resource(MACHINE).path(namespace, name))
        except NotFound:
            return None

    async def _list(
        self, kind: str, decode: Callable[[Encoded, Keys], T], params: Params
    ) -> list[tuple[T, str]]:
        return [(decode(raw, self._keys), version_of(raw)) for raw in await self._fetch(kind, params)]

    async def _fetch(self, kind: str, params: Params) -> list[msgspec.Raw]:
        body = await self._client.request("GET", self._resource(kind).path(self._namespace), params=params)
        try:
            return msgspec.json.decode(body, type=_List).items or []
        except msgspec.DecodeError as error:
            raise Unreachable(f"the list of {kind}s is not valid JSON: {error}") from error

    def _resource(self, kind: str) -> Resource:
        if resource := self._management.resource(kind, self._namespace):
            return resource
        raise ProviderError(f"{self.id}: {kind}s in its namespace cannot be read")


def _require_written(written: Machine, removal: RemovalMark | None) -> None:
    if (written.removal is None) != (removal is None):
        raise Forbidden(f"admission undid the change to the annotations of Machine {written.id}")


def _annotated(body: Json, machine: Machine, removal: RemovalMark | None, keys: Keys) -> Json:
    """The UID and resource version in `body` are the write's preconditions."""
    annotations = body["metadata"].setdefault("annotations", {})
    if machine.removal and annotations.get(keys.delete_machine, "") == machine.removal.mark:
        del annotations[keys.delete_machine]
    annotations.pop(REMOVAL, None)
    if removal:
        if not keys.is_marked(annotations):
            removal = replace(removal, mark=datetime.now(UTC).isoformat(timespec="seconds"))
            annotations[keys.delete_machine] = removal.mark
        annotations[REMOVAL] = msgspec.json.encode(removal).decode()
    return body


class Write(Protocol):
    def __call__(self, params: Params, *, changed: bool) -> Awaitable[None]:
        """Send the write, on condition that the object is as last read. Unless `changed`, it is a no-op."""


async def rehearse(write: Write) -> None:
    """Raise the ApiError that the write would meet.

    A refused dry run proves little, as admission may refuse every dry run. Two no-ops tell the cases apart:
    they pass through authorisation and admission, and leave the object's content as it is.
    """
    refusal = await _refusal(write(DRY_RUN, changed=True))
    if refusal is None or _BLAMES_DRY_RUN.search(str(refusal)):
        return
    if await _refusal(write(DRY_RUN, changed=False)) is None:
        raise refusal
    await write({}, changed=False)


async def _refusal(request: Awaitable[None]) -> ApiError | None:
    try:
        await request
    except (Conflict, TooManyRequests, Unreachable):
        raise
    except ApiError as error:
        return error
    return None
