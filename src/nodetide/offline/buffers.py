"""The room that buffers ask for, worked out without writing their status or asking for a dry run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import Raw
from msgspec.structs import replace

from nodetide.capacity.buffers.injection import inject
from nodetide.capacity.buffers.newest_pods import NewestPods
from nodetide.capacity.buffers.objects import (
    BUFFERS,
    POD_TEMPLATES,
    Buffer,
    NotReady,
    PodTemplate,
    Target,
    read_template,
)
from nodetide.capacity.buffers.resource_quotas import RESOURCE_QUOTAS, ResourceQuota, RoomRequest, admit
from nodetide.capacity.buffers.sizing import wanted_count
from nodetide.capacity.buffers.status import READY
from nodetide.capacity.buffers.templates import placeholder
from nodetide.capacity.buffers.workloads import BUILT_IN, from_built_in
from nodetide.capacity.records import find
from nodetide.kube.client import Json
from nodetide.model.demand import Demand, Origin
from nodetide.model.frozen import FrozenMap
from nodetide.model.pod import Pod
from nodetide.model.selectors import Selector
from nodetide.model.settings import BufferSettings
from nodetide.model.storage import ClaimRef
from nodetide.offline.admission import validate
from nodetide.offline.definitions import define
from nodetide.offline.draft import Draft, is_alive
from nodetide.offline.workloads import controller_for

_LABELS_OF_ONE_POD = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


def _read_template(raw: Raw) -> PodTemplate:
    template = read_template(raw)
    validate(template.template)
    return template


@dataclass(frozen=True, slots=True)
class _Resolved:
    buffer: Buffer
    sample: Pod
    ask: RoomRequest


class BufferDemands:
    """`of_cluster` and `of_files` are the flags as they apply to the buffers of each."""

    def __init__(self, draft: Draft, of_cluster: BufferSettings, of_files: BufferSettings) -> None:
        self._draft = draft
        self._layers = layers = draft.layers
        self._of_cluster, self._of_files = of_cluster, of_files
        self._templates = {found.key: each for found, each in layers.each(POD_TEMPLATES.kind, _read_template)}

    @cached_property
    def _pods_by_namespace(self) -> dict[str, dict[str, Pod]]:
        pods: dict[str, dict[str, Pod]] = defaultdict(dict)
        for pod in filter(is_alive, self._draft.pods.values()):
            pods[pod.namespace][pod.name] = pod
        return pods

    def demands(self) -> tuple[Demand, ...]:
        """Raises UserError."""
        demands: list[Demand] = []
        resolved: dict[str, list[_Resolved]] = defaultdict(list)
        for found, buffer in self._layers.each(BUFFERS.kind):
            settings = self._of_cluster if found.served else self._of_files
            if buffer.metadata.deletion_timestamp:
                continue
            if not settings.injection:
                self._draft.warn("buffers hold no room without --capacity-buffer-pod-injection-enabled")
            elif settings.controller and buffer.is_ours and self._can_resolve(buffer):
                try:
                    resolved[buffer.metadata.namespace].append(self._resolve(buffer))
                except NotReady as error:
                    self._draft.warn(f"CapacityBuffer {found.key} holds no room: {error}")
            elif demand := inject(buffer, self._managed_template(buffer)).demand:
                demands.append(demand)
            elif not buffer.status.conditions:
                self._draft.warn(f"CapacityBuffer {found.key} holds no room until a controller sizes it")
        demands += self._within_quotas(resolved)
        return tuple(sorted(demands, key=lambda demand: demand.sample.key))

    def _within_quotas(self, resolved: dict[str, list[_Resolved]]) -> Iterator[Demand]:
        quotas: dict[str, list[ResourceQuota]] = defaultdict(list)
        for found, quota in self._layers.each(RESOURCE_QUOTAS.kind) if resolved else ():
            quotas[found.key.partition("/")[0]].append(quota)
        for namespace, buffers in resolved.items():
            buffers.sort(key=lambda each: each.buffer.seniority)
            admissions = admit([each.ask for each in buffers], quotas[namespace])
            for each, admission in zip(buffers, admissions, strict=True):
                if admission.limited_by:
                    self._draft.warn(
                        f"CapacityBuffer {each.buffer.metadata.key} is cut from {each.ask.count} pods to "
                        f"{admission.count} by ResourceQuota {', '.join(admission.limited_by)}"
                    )
                if admission.count:
                    yield Demand(each.sample, admission.count, Origin.BUFFER, source=each.buffer.reference)

    def _can_resolve(self, buffer: Buffer) -> bool:
        """A custom kind's size is behind its scale subresource, so for that the status must do."""
        target = buffer.spec.scalable_ref
        return target is None or (target.group, target.kind) in BUILT_IN

    def _managed_template(self, buffer: Buffer) -> PodTemplate | None:
        named = buffer.status.pod_template_ref
        return self._templates.get(f"{buffer.metadata.namespace}/{named.name}") if named else None

    def _resolve(self, buffer: Buffer) -> _Resolved:
        if target := buffer.spec.scalable_ref:
            template, sample, base = self._follow(buffer, target)
        else:
            template, base = self._named_template(buffer), None
            sample = placeholder(buffer, template)
        requests = sample.shape.requests
        return _Resolved(
            buffer, sample, RoomRequest(wanted_count(buffer.spec, requests, base), requests, template["spec"])
        )

    def _named_template(self, buffer: Buffer) -> Json:
        namespace, named = buffer.metadata.namespace, buffer.spec.pod_template_ref
        if named is None:
            raise NotReady("it has no shape; set podTemplateRef or scalableRef")
        key = f"{namespace}/{named.name}"
        found = self._layers.get(POD_TEMPLATES.kind, key)
        if found is None or key not in self._templates:
            raise NotReady(f'PodTemplate "{named.name}" was not found')
        admitted = self._admitted(buffer) if found.served else None
        return admitted or self._draft.admission.template(self._templates[key].template, namespace)

    def _admitted(self, buffer: Buffer) -> Json | None:
        """What a dry run made of its template, webhooks included, if that is of the present spec."""
        ready, managed = find(buffer.status.conditions, READY), self._managed_template(buffer)
        current = ready and ready.status == "True" and ready.observed_generation == buffer.metadata.generation
        return {"spec": {}, **managed.template} if current and managed else None

    def _follow(self, buffer: Buffer, target: Target) -> tuple[Json, Pod, int]:
        found = self._layers.get(target.kind, f"{buffer.metadata.namespace}/{target.name}")
        if found is None:
            raise NotReady(f"{target} was not found")
        definition = define(self._draft, found)
        workload = from_built_in(target.kind, definition.whole)
        template = (found.served and self._admitted(buffer)) or definition.template
        sample = placeholder(buffer, template)
        if not found.served and workload.selector:
            planned = controller_for(self._draft, definition).replicas or 0
            return template, self._like_newest(sample, workload.selector) or sample, planned
        if workload.selector and (copy := self._like_newest(sample, workload.selector)):
            return template, copy, workload.replicas
        return template, sample, workload.planned

    def _like_newest(self, sample: Pod, selector: Selector) -> Pod | None:
        """A copy of the workload's newest pod, without what belongs to that pod alone."""
        pods = NewestPods(self._pods_by_namespace[sample.namespace])
        newest = pods.follow(self, sample.namespace, selector, lambda: None)
        if newest is None:
            return None
        unshared = pods.unshared_claims(newest, selector)

        def is_own(claim: ClaimRef) -> bool:
            name = claim.key.partition("/")[2]
            return claim.ephemeral or name in unshared or f"-{newest.name}-" in f"-{name}-"

        volumes = tuple(each for each in newest.volumes if not (isinstance(each, ClaimRef) and is_own(each)))
        labels = FrozenMap(item for item in newest.labels.items() if item[0] not in _LABELS_OF_ONE_POD)
        shape = replace(newest.shape, has_volumes=bool(volumes))
        return replace(sample, shape=shape, labels=labels, volumes=volumes)
