"""Writes the controller's results to the API server, or under `--dry-run` no further than the cache."""

from typing import Protocol

import msgspec
from msgspec.structs import replace

from nodetide.capacity.buffers.cache import BufferCache
from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer, PodTemplate, read_template
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import Conflict, NotFound


class BufferWriter(Protocol):
    async def get_template(self, namespace: str, name: str) -> PodTemplate | None:
        """Read the template live, since the cache may lag."""

    async def put_template(self, namespace: str, body: Json, old: PodTemplate | None) -> PodTemplate:
        """Return the template as it was stored."""

    async def put_status(self, buffer: Buffer) -> str:
        """Return the resource version afterwards. Raises Conflict if the buffer has changed."""


class ServerWriter:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get_template(self, namespace: str, name: str) -> PodTemplate | None:
        try:
            return read_template(await self._client.request("GET", POD_TEMPLATES.path(namespace, name)))
        except NotFound:
            return None

    async def put_template(self, namespace: str, body: Json, old: PodTemplate | None) -> PodTemplate:
        method, name = ("PUT", old.metadata.name) if old else ("POST", "")
        path = POD_TEMPLATES.path(namespace, name)
        return read_template(await self._client.request(method, path, body=body))

    async def put_status(self, buffer: Buffer) -> str:
        metadata = buffer.metadata
        body = {
            "apiVersion": BUFFERS.api_version,
            "kind": BUFFERS.kind,
            "metadata": {"name": metadata.name, "resourceVersion": metadata.resource_version},
            "status": msgspec.to_builtins(buffer.status),
        }
        stored = await self._client.update(BUFFERS.path(metadata.namespace, metadata.name, "status"), body)
        return str(stored["metadata"]["resourceVersion"])


class LocalWriter:
    """What is put here hides what another controller writes for the same buffer, while that is ours."""

    def __init__(self, client: ApiClient, cache: BufferCache, *, controller: bool) -> None:
        self._read_template = ServerWriter(client).get_template
        self._cache = cache
        self._controller = controller
        self._buffers: dict[str, Buffer] = {}
        self._templates: dict[str, PodTemplate] = {}
        self._hidden: dict[str, PodTemplate | None] = {}
        cache.buffers.store.amend = self._amend_buffer
        cache.templates.store.amend = self._amend_template

    async def get_template(self, namespace: str, name: str) -> PodTemplate | None:
        return self._templates.get(f"{namespace}/{name}") or await self._read_template(namespace, name)

    async def put_template(self, namespace: str, body: Json, old: PodTemplate | None) -> PodTemplate:
        template = msgspec.convert(body, PodTemplate)
        generation = old.metadata.generation + 1 if old else 1
        metadata = replace(template.metadata, namespace=namespace, generation=generation)
        self._hidden.setdefault(metadata.key, old)
        template = self._templates[metadata.key] = replace(template, metadata=metadata)
        self._cache.templates.store.set(metadata.key, template)
        return template

    async def put_status(self, buffer: Buffer) -> str:
        metadata = buffer.metadata
        current = self._cache.buffers.items.get(metadata.key)
        if current is None or current.metadata != metadata:
            raise Conflict(f"buffer {metadata.key} has changed")
        if self._controller and buffer.is_ours:
            self._buffers[metadata.key] = buffer
            self._cache.buffers.store.set(metadata.key, buffer)
        return metadata.resource_version

    def _amend_template(self, key: str, template: PodTemplate | None) -> PodTemplate | None:
        if key in self._templates:
            self._hidden[key] = template
        return self._templates.get(key, template)

    def _amend_buffer(self, key: str, buffer: Buffer | None) -> Buffer | None:
        own = self._buffers.get(key)
        if own is None:
            return buffer
        if buffer and buffer.is_ours and buffer.metadata.uid == own.metadata.uid:
            return replace(buffer, status=own.status)
        del self._buffers[key]
        managed = f"{own.metadata.namespace}/{own.managed_template_name}"
        if self._templates.pop(managed, None):
            self._cache.templates.store.set(managed, self._hidden.pop(managed))
        return buffer
