"""Keeps buffers, pod templates and ResourceQuotas as their informers show them."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
import structlog

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer, PodTemplate, read_template
from nodetide.capacity.buffers.resource_quotas import RESOURCE_QUOTAS, ResourceQuota, decode_quota
from nodetide.kube.client import ApiClient
from nodetide.kube.codec import JsonCodec
from nodetide.kube.errors import Forbidden
from nodetide.kube.informer import Informer
from nodetide.kube.store import OnChange

log = structlog.get_logger()

_read_buffer = msgspec.json.Decoder(Buffer).decode


class BufferCache:
    def __init__(
        self,
        client: ApiClient,
        on_buffer: OnChange[Buffer],
        on_template: OnChange[PodTemplate],
        on_quota: OnChange[ResourceQuota],
        on_state: Callable[[], None],
        *,
        with_quotas: bool,
    ) -> None:
        changed = self._state_changed
        self.buffers = Informer(client, BUFFERS, JsonCodec(_unless_deleted), on_buffer, changed)
        self.templates = Informer(client, POD_TEMPLATES, JsonCodec(read_template), on_template, changed)
        self.quotas = Informer(client, RESOURCE_QUOTAS, JsonCodec(decode_quota), on_quota, changed)
        self._informers: list[Informer[Any]] = [self.buffers, self.templates]
        self._informers += [self.quotas] if with_quotas else []
        self._on_state = on_state
        self._warnings: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for each in self._informers:
                tasks.create_task(each.run())

    async def synced(self) -> None:
        """Return once each kind has been listed, or refused, or is not served."""
        for each in self._informers:
            await each.tried.wait()

    def guarding_room(self) -> list[Informer[Any]]:
        """Without these informers it is unknown what room must be kept."""
        needed = [self.buffers, self.templates] if self.buffers.items else [self.buffers]
        return [each for each in self._informers if each in needed or not each.tried.is_set()]

    def template_of(self, buffer: Buffer) -> PodTemplate | None:
        """Return the template that its status names."""
        named = buffer.status.pod_template_ref
        return self.templates.items.get(f"{buffer.metadata.namespace}/{named.name}") if named else None

    def _state_changed(self) -> None:
        warnings = set()
        if self.buffers.absent:
            warnings.add(f"{BUFFERS} are not served at v1beta1; install the CRD, which needs no restart")
        if isinstance(self.quotas.error, Forbidden):
            warnings.add("buffers do not follow ResourceQuotas; grant list and watch on resourcequotas")
        for warning in warnings - self._warnings:
            log.warning(warning)
        self._warnings = warnings
        self._on_state()


def _unless_deleted(raw: msgspec.Raw) -> Buffer | None:
    """A deletion in the foreground waits for the managed template, which must not be made again."""
    buffer = _read_buffer(raw)
    return None if buffer.metadata.deletion_timestamp else buffer
