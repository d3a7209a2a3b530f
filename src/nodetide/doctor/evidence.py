"""What the workload cluster holds. Only the kinds that some check looks at are read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer, PodTemplate, read_template
from nodetide.capacity.buffers.workloads import BUILT_IN
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.quotas.objects import QuotaObject
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.capacity.requests.objects import RequestObject
from nodetide.doctor.kubectl import Kubectl
from nodetide.doctor.reading import Listed, Lookout, metadata_of
from nodetide.doctor.setup import Setup
from nodetide.kube import resources
from nodetide.kube.decode.priorities import CONFIG_MAP, decode_priorities
from nodetide.kube.decode.readers import READERS
from nodetide.kube.errors import ApiError, NotFound
from nodetide.kube.resources import UNFINISHED, Resource
from nodetide.model.groups import Priorities
from nodetide.model.kinds import Kind

T = TypeVar("T")

_READ = (Kind.NODE, Kind.POD, Kind.CSI_NODE, Kind.DEVICE_CLASS, Kind.DEVICE_SLICE)
_ANNOTATED = (Kind.NODE, Kind.POD)


@dataclass(frozen=True, slots=True)
class Shape:
    """Where a buffer takes its pods' shape from."""

    resource: Resource | None
    """None where the kind is not served."""
    exists: bool | None
    """None where that cannot be told."""


@dataclass(slots=True)
class Evidence:
    kubectl: Kubectl = field(default_factory=Kubectl)
    lists: dict[Kind, Listed[Any]] = field(default_factory=dict)
    annotations: dict[tuple[Kind, str, str], list[str]] = field(default_factory=dict)
    """The nodes or pods that have each key and value, of those that may be meant for an autoscaler."""
    priorities: Listed[Priorities] = field(default_factory=Listed)
    buffers: Listed[Buffer] = field(default_factory=Listed)
    shapes: dict[str, Shape] = field(default_factory=dict)
    """By buffer."""
    quotas: Listed[QuotaObject] = field(default_factory=Listed)
    requests: Listed[RequestObject] = field(default_factory=Listed)
    pod_templates: Listed[PodTemplate] = field(default_factory=Listed)
    """Read only where there are requests."""
    has_namespace: bool = True
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a kind that is not served where it is read: the versions at which it is."""

    @classmethod
    def lacking(cls, why: str) -> "Evidence":
        lists: dict[Kind, Listed[Any]] = {kind: Listed(gap=why) for kind in _READ}
        return cls(
            lists=lists,
            priorities=Listed(gap=why),
            buffers=Listed(gap=why),
            quotas=Listed(gap=why),
            requests=Listed(gap=why),
        )

    @property
    def uses_devices(self) -> bool:
        """Whether anything that could be read shows dynamic resource allocation in use."""
        published = self.lists[Kind.DEVICE_CLASS].items or self.lists[Kind.DEVICE_SLICE].items
        return bool(published) or any(pod.shape.device_claims for pod in self.lists[Kind.POD].items.values())


async def read_evidence(lookout: Lookout, setup: Setup) -> Evidence:
    evidence = Evidence(lookout.site.kubectl)
    for kind in _READ:
        decode = _noting_annotations(kind, evidence) if kind in _ANNOTATED else READERS[kind].decode
        params = UNFINISHED if kind is Kind.POD else None
        evidence.lists[kind] = await lookout.read(READERS[kind].resource, decode, params=params)
    if setup.uses_priorities:
        only = {"fieldSelector": f"metadata.name={CONFIG_MAP}"}
        home = (setup.namespace,)
        evidence.priorities = await lookout.read(resources.CONFIG_MAPS, decode_priorities, home, only)
    evidence.has_namespace = await _exists(lookout, resources.NAMESPACES, "", setup.namespace) is not False

    aside, limits, requests = lookout.aside(), setup.settings.limits, setup.settings.requests
    evidence.buffers = await _custom(lookout if setup.uses_buffers else aside, evidence, (BUFFERS,), Buffer)
    for key, buffer in evidence.buffers.items.items() if setup.buffers.controller else ():
        if buffer.is_ours and (shape := await _shape(lookout, buffer)):
            evidence.shapes[key] = shape
    evidence.quotas = await _custom(lookout if limits.quotas else aside, evidence, QUOTAS, QuotaObject)
    evidence.requests = await _custom(
        lookout if requests.enabled else aside, evidence, REQUESTS, RequestObject
    )
    if requests.enabled and evidence.requests.items:
        evidence.pod_templates = await lookout.read(POD_TEMPLATES, read_template)
    await _note_versions(lookout, evidence, (resources.DEVICE_CLASSES,), evidence.lists[Kind.DEVICE_CLASS])
    return evidence


async def _custom(
    lookout: Lookout, evidence: Evidence, usable: tuple[Resource, ...], shape: type[T]
) -> Listed[T]:
    """At the first version that is served."""
    for resource in usable:
        listed = await lookout.read(resource, msgspec.json.Decoder(shape).decode)
        if listed.served:
            break
    await _note_versions(lookout, evidence, usable, listed)
    return listed


def _noting_annotations(kind: Kind, evidence: Evidence) -> Callable[[Raw], Any]:
    def decode(raw: Raw) -> Any:
        metadata = metadata_of(raw)
        for key, value in (metadata.annotations or {}).items():
            if "scal" in key or "evict" in key:
                name = metadata.key if READERS[kind].namespaced else metadata.name
                evidence.annotations.setdefault((kind, key, value), []).append(name)
        return READERS[kind].decode(raw)

    return decode


async def _note_versions(
    lookout: Lookout, evidence: Evidence, usable: tuple[Resource, ...], listed: Listed[Any]
) -> None:
    """RBAC answers before routing does, so a refused list does not show that its kind is served."""
    if listed.served and not listed.gap:
        return
    group, kind = usable[0].group, usable[0].kind
    with suppress(ApiError):
        discovery = lookout.site.discovery
        versions = [
            each for each in await discovery.versions(group) if await discovery.resolve(group, kind, each)
        ]
        if not any(resource.api_version.rpartition("/")[2] in versions for resource in usable):
            evidence.versions[kind] = tuple(versions)
            listed.served, listed.gap = False, ""


async def _shape(lookout: Lookout, buffer: Buffer) -> Shape | None:
    namespace, target, named = (
        buffer.metadata.namespace,
        buffer.spec.scalable_ref,
        buffer.spec.pod_template_ref,
    )
    if target is None:
        return (
            Shape(POD_TEMPLATES, await _exists(lookout, POD_TEMPLATES, namespace, named.name))
            if named
            else None
        )
    resource = BUILT_IN.get((target.group, target.kind)) or await lookout.resolve(target.group, target.kind)
    if isinstance(resource, Resource):
        return Shape(resource, await _exists(lookout, resource, namespace, target.name))
    return None if resource else Shape(None, False)


async def _exists(lookout: Lookout, resource: Resource, namespace: str, name: str) -> bool | None:
    """By a list, since the autoscaler's own role has no `get` on most kinds."""
    if not name or any(each in name for each in "/%,=\\"):
        return False
    try:
        only = {"fieldSelector": f"metadata.name={name}"}
        return bool((await lookout.site.client.get(resource.path(namespace), only)).get("items"))
    except NotFound:
        return False
    except ApiError:
        return None
