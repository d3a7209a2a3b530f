"""From one buffer's spec to its managed template and the count that it asks for."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import msgspec

from nodetide.capacity.buffers.cache import BufferCache
from nodetide.capacity.buffers.dry_run import DryRun, is_verdict
from nodetide.capacity.buffers.newest_pods import NewestPods, likeness
from nodetide.capacity.buffers.objects import BUFFERS, Buffer, NotReady, PodTemplate, Target
from nodetide.capacity.buffers.resource_quotas import RoomRequest
from nodetide.capacity.buffers.sizing import wanted_count
from nodetide.capacity.buffers.status import Resolution
from nodetide.capacity.buffers.targets import Targets, is_one_segment
from nodetide.capacity.buffers.templates import placeholder, sibling_of, template_of
from nodetide.capacity.buffers.writers import BufferWriter
from nodetide.kube.client import Json
from nodetide.kube.decode.wire import OwnerReference, controller_of
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.informer import Informer
from nodetide.kube.resources import PODS
from nodetide.model.pod import Pod
from nodetide.model.selectors import Selector

SHAPE_LASTS = 300.0
"""LimitRanges and webhooks are not watched, so a shape is made afresh this often."""

_SHAPE_OF = "nodetide.io/shape-of"


@dataclass(frozen=True, slots=True)
class _Shape:
    origin: object
    template: Json
    expires_at: float


class Resolver:
    """`notify` is called when the followed workload or its pods change. `close` ends that."""

    def __init__(
        self,
        cache: BufferCache,
        writer: BufferWriter,
        dry_run: DryRun,
        targets: Targets,
        pods: NewestPods,
        namespace: str,
        notify: Callable[[], None],
    ) -> None:
        self.informer: Informer[str] | None = None
        """It watches the followed kind."""
        self._cache = cache
        self._writer = writer
        self._dry_run = dry_run
        self._targets = targets
        self._pods = pods
        self._namespace = namespace
        self._notify = notify
        self._shape: _Shape | None = None
        self._written: tuple[Json, str] | None = None

    def shape_lasts(self) -> float:
        """For how many more seconds. With no shape in use, as long as a new one would."""
        left = self._shape.expires_at - time.monotonic() if self._shape else 0
        return left if left > 0 else SHAPE_LASTS

    def close(self) -> None:
        self.informer = None
        self._targets.unfollow(self)
        self._pods.unfollow(self, self._namespace)

    async def resolve(self, buffer: Buffer) -> Resolution:
        """Raises NotReady if there is no shape, or an ApiError that may pass."""
        spec = buffer.spec
        if spec.scalable_ref:
            shape, base = await self._shape_of_target(buffer, spec.scalable_ref)
        else:
            self.close()
            shape, base = await self._shape_of_template(buffer), None
        managed = await self._store(buffer, shape)
        try:
            requests = placeholder(buffer, managed.template).shape.requests
            count = wanted_count(spec, requests, base)
        except NotReady as error:
            return Resolution(managed, fault=str(error))
        return Resolution(managed, RoomRequest(count, requests, managed.template["spec"]))

    async def _shape_of_template(self, buffer: Buffer) -> Json:
        named = buffer.spec.pod_template_ref
        if named is None:
            raise NotReady("it has no shape; set podTemplateRef or scalableRef")
        found = await self._template(named.name)
        if found is None:
            raise NotReady(f'PodTemplate "{named.name}" was not found')
        return await self._admitted(buffer, found.template)

    async def _shape_of_target(self, buffer: Buffer, target: Target) -> tuple[Json, int]:
        if (resource := await self._targets.resource_of(target)) is None:
            self.close()
            raise NotReady(f"the cluster has no kind {target.full_kind}; check apiGroup and kind", retry=True)
        key = f"{self._namespace}/{target.name}"
        self.informer = self._targets.follow(self, resource, key, self._notify)
        workload = await self._targets.workload(self._namespace, target, resource)
        if not workload.selector:
            self._pods.unfollow(self, self._namespace)
        elif pod := self._pods.follow(self, self._namespace, workload.selector, self._notify):
            return await self._copy(pod, workload.selector), workload.replicas
        if workload.template is not None:
            return await self._admitted(buffer, workload.template), workload.planned
        if (workload.selector or not workload.replicas) and (known := await self._last_shape(buffer)):
            return known, workload.replicas
        if not workload.selector:
            raise NotReady(
                f"{target} gives no pod selector; its CRD needs a labelSelectorPath that its status fills in",
                retry=True,
            )
        raise NotReady(f"{target} has no pod yet to take the shape from")

    async def _copy(self, pod: Pod, selector: Selector) -> Json:
        origin: Hashable = likeness(pod)
        if known := self._known_shape(origin):
            return known
        whole = await self._targets.read(self._namespace, PODS, pod.name)
        if whole is None:
            raise Conflict(f"pod {pod.key} was deleted while it was being read")
        return self._remember(origin, sibling_of(whole, self._pods.unshared_claims(pod, selector)))

    async def _admitted(self, buffer: Buffer, source: Json) -> Json:
        origin = buffer.metadata.generation, source
        return self._known_shape(origin) or self._remember(
            origin, await self._dry_run.resolve(self._namespace, source)
        )

    def _known_shape(self, origin: object) -> Json | None:
        shape = self._shape
        fresh = shape and shape.origin == origin and time.monotonic() < shape.expires_at
        return shape.template if shape and fresh else None

    def _remember(self, origin: object, template: Json) -> Json:
        self._shape = _Shape(origin, template, time.monotonic() + SHAPE_LASTS)
        return template

    async def _last_shape(self, buffer: Buffer) -> Json | None:
        """The managed template outlasts both the workload's pods and this process."""
        managed = await self._template(buffer.managed_template_name, live=True)
        if managed is None or not _is_owned(managed, buffer):
            return None
        same_source = managed.metadata.annotations.get(_SHAPE_OF) in (None, _source_of(buffer))
        return template_of(managed.template) if same_source else None

    async def _store(self, buffer: Buffer, shape: Json) -> PodTemplate:
        name = buffer.managed_template_name
        managed = self._cache.templates.items.get(f"{self._namespace}/{name}")
        if not (managed and self._holds(managed, buffer, shape)):
            managed = await self._template(name, live=True)  # The cache may not show the last write yet.
        if managed and self._holds(managed, buffer, shape):
            return managed
        if managed and not _is_owned(managed, buffer):
            raise NotReady(
                f'PodTemplate "{name}" does not belong to this buffer; delete it or rename the buffer'
            )
        body = _managed_template(buffer, shape, managed)
        try:
            managed = await self._writer.put_template(self._namespace, body, managed)
        except ApiError as error:
            if is_verdict(error) and not isinstance(error, NotFound):
                raise NotReady(f'PodTemplate "{name}" cannot be written: {error}', retry=True) from error
            raise
        self._written = shape, managed.metadata.resource_version
        return managed

    def _holds(self, managed: PodTemplate, buffer: Buffer, shape: Json) -> bool:
        metadata, owner = managed.metadata, controller_of(managed.metadata.owner_references)
        # The server may store something else than it was sent, and would do so again.
        alike = self._written == (shape, metadata.resource_version) or template_of(managed.template) == shape
        ours = owner is not None and owner.uid == buffer.metadata.uid
        return alike and ours and metadata.annotations.get(_SHAPE_OF) == _source_of(buffer)

    async def _template(self, name: str, *, live: bool = False) -> PodTemplate | None:
        """Absence from the cache proves nothing: a template and its buffer often arrive together."""
        if not live and (cached := self._cache.templates.items.get(f"{self._namespace}/{name}")):
            return cached
        return await self._writer.get_template(self._namespace, name) if is_one_segment(name) else None


def _source_of(buffer: Buffer) -> str:
    target, named = buffer.spec.scalable_ref, buffer.spec.pod_template_ref
    return f"{target.full_kind}/{target.name}" if target else f"PodTemplate/{named and named.name}"


def _is_owned(template: PodTemplate, buffer: Buffer) -> bool:
    """By name, so that a buffer that was deleted and made again need not wait for garbage collection."""
    owner = controller_of(template.metadata.owner_references)
    return owner is not None and (owner.kind, owner.name) == (BUFFERS.kind, buffer.metadata.name)


def _managed_template(buffer: Buffer, shape: Json, old: PodTemplate | None) -> Json:
    own = buffer.metadata
    owner = OwnerReference(BUFFERS.api_version, BUFFERS.kind, own.name, own.uid, controller=True)
    metadata = {
        "name": buffer.managed_template_name,
        "resourceVersion": old.metadata.resource_version if old else "",
        "labels": old.metadata.labels if old else {},
        "annotations": {**(old.metadata.annotations if old else {}), _SHAPE_OF: _source_of(buffer)},
        "ownerReferences": [msgspec.to_builtins(owner)],
    }
    return {"metadata": metadata, "template": shape}
