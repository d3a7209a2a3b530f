"""Pods and pod templates."""

import contextlib
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.requests import ContainerStatus, Holdings, Requirements
from nodetide.kube.decode.shapes import PodClaim, PodSpec, Setting, shape_of
from nodetide.kube.decode.wire import NULL, Identity, OwnerReference, Quantities, Wire
from nodetide.model.disruption import DO_NOT_DISRUPT
from nodetide.model.duration import parse_duration
from nodetide.model.frozen import FrozenMap, Memo
from nodetide.model.pod import (
    RELEASED,
    REPLACE_BEFORE_EVICT,
    EvictionPolicy,
    Owner,
    Pod,
    PodShape,
    SafeToEvict,
    Stage,
)
from nodetide.model.quantity import PODS
from nodetide.model.selectors import Labels

_PREFIX = "cluster-autoscaler.kubernetes.io/"
_SAFE_TO_EVICT = {
    "true": SafeToEvict.YES,
    "false": SafeToEvict.NO,
    "on-completion": SafeToEvict.ON_COMPLETION,
}
_DEFAULT_GRACE = 30
_STUCK_AFTER_GRACE = 30


class _Annotations(msgspec.Struct, frozen=True, gc=False):
    safe_to_evict: str = msgspec.field(default="", name=_PREFIX + "safe-to-evict")
    disposable_volumes: str = msgspec.field(default="", name=_PREFIX + "safe-to-evict-local-volumes")
    evict_daemon: str | None = msgspec.field(default=None, name=_PREFIX + "enable-ds-eviction")
    daemon: str = msgspec.field(default="", name=_PREFIX + "daemonset-pod")
    scale_up_delay: str = msgspec.field(default="", name=_PREFIX + "pod-scale-up-delay")
    request: str = msgspec.field(default="", name="autoscaling.x-k8s.io/consume-provisioning-request")
    legacy_request: str = msgspec.field(default="", name=_PREFIX + "consume-provisioning-request")
    mirror: str | None = msgspec.field(default=None, name="kubernetes.io/config.mirror")
    do_not_disrupt: str = msgspec.field(default="", name=DO_NOT_DISRUPT)
    replace_first: str = msgspec.field(default="", name=REPLACE_BEFORE_EVICT)
    released: str = msgspec.field(default="", name=RELEASED)


class _Metadata(Identity):
    labels: Raw = NULL
    annotations: _Annotations | None = None
    owner_references: list[OwnerReference] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class _Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""


class _ExtendedClaim(Wire):
    resource_claim_name: str = ""


class PodStatus(Wire):
    phase: str = ""
    conditions: list[_Condition] | None = None
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None
    resource_claim_statuses: list[PodClaim] | None = None
    extended_resource_claim_status: _ExtendedClaim | None = None

    def condition(self, kind: str) -> _Condition:
        for condition in self.conditions or ():
            if condition.type == kind:
                return condition
        return _ABSENT

    @property
    def is_resize_infeasible(self) -> bool:
        return self.condition("PodResizePending").reason == "Infeasible"

    def stage(self, *, is_bound: bool, is_gated: bool) -> Stage:
        if self.phase in ("Succeeded", "Failed"):
            return Stage.FINISHED
        if is_bound:
            if self.phase == "Pending":
                return Stage.STARTING
            # Only a pod that says it is not ready may slip past its disruption budget.
            return Stage.READY if self.condition("Ready").status in ("True", "") else Stage.RUNNING
        if is_gated:
            return Stage.GATED
        scheduled = self.condition("PodScheduled")
        refused = scheduled.status == "False" and scheduled.reason == "Unschedulable"
        return Stage.UNSCHEDULABLE if refused else Stage.UNTRIED


class PodObject(Wire):
    """A pod, or a template for one."""

    metadata: _Metadata | None = None
    spec: PodSpec | None = None
    status: PodStatus | None = None


class _Whereabouts(Wire):
    node_name: str = ""


class _Outline(Wire):
    metadata: Identity
    spec: _Whereabouts | None = None


ANNOTATIONS = _Annotations.__struct_encode_fields__
"""No other annotation of a pod is read."""

_ABSENT = _Condition()
_NO_ANNOTATIONS = _Annotations()
_read = msgspec.json.Decoder(PodObject).decode
_labels: WeakValueDictionary[bytes, Labels] = WeakValueDictionary()
_owners: WeakValueDictionary[tuple[str, ...], Owner] = WeakValueDictionary()


def decode_pod(raw: Raw) -> Pod:
    return _pod(_read(raw))


def unreadable_pod(raw: Raw, cause: str) -> Pod:
    """A stand-in that keeps its node, and fills it, since what it takes is unknown."""
    outline = msgspec.json.decode(raw, type=_Outline)
    node_name = outline.spec.node_name if outline.spec else ""
    shape = PodShape(
        outline.metadata.namespace or "default",
        FrozenMap({PODS: 2**31}),
        unmodelled=f"it could not be read: {cause}",
    )
    stage = Stage.READY if node_name else Stage.UNSCHEDULABLE
    return Pod(outline.metadata.name, shape, uid=outline.metadata.uid, node_name=node_name, stage=stage)


def pod_from_template(template: PodObject, namespace: str, owner: Owner) -> Pod:
    """The pod that `owner` would create next, under the owner's name."""
    metadata = template.metadata or _Metadata()
    reference = OwnerReference(f"{owner.api_group}/", owner.kind, owner.name, owner.uid, controller=True)
    fresh = _Metadata(owner.name, namespace, "", metadata.labels, metadata.annotations, [reference])
    return _pod(PodObject(fresh, template.spec))


def _pod(pod: PodObject) -> Pod:
    metadata, spec, status = pod.metadata or _Metadata(), pod.spec or PodSpec(), pod.status or PodStatus()
    namespace = metadata.namespace or "default"
    labels = _shared_labels(metadata.labels)
    annotations, controller = (
        metadata.annotations or _NO_ANNOTATIONS,
        wire.controller_of(metadata.owner_references),
    )
    released_from = (
        None if controller or not annotations.released else _former_set(metadata, annotations.released)
    )
    owner = _shared_owner(controller or released_from)
    policy = _policy_of(annotations, spec, owner)
    if released_from or annotations.do_not_disrupt:
        until = _protected_until(annotations.do_not_disrupt, status)
        policy = msgspec.structs.replace(policy, protected_until=until, released=bool(released_from))
    if spec.node_name and spec.affinity and owner and owner.kind == "DaemonSet":
        spec.affinity.node_affinity = None  # It names the node, which would make one shape per pod.
    mounted = (volume.scheduled_as(namespace, metadata.name) for volume in spec.volumes or ())
    volumes = tuple(filter(None, mounted))
    setting = Setting(namespace, bool(volumes), admitted=bool(metadata.uid))
    if spec.node_name:
        setting.held = Holdings(
            (status.container_statuses or []) + (status.init_container_statuses or []),
            status.resources,
            status.allocated_resources,
            status.is_resize_infeasible,
        )
    extended = status.extended_resource_claim_status
    deleted = metadata.deletion_timestamp
    return Pod(
        metadata.name,
        shape_of(spec, setting, labels),
        labels,
        metadata.uid,
        sys.intern(spec.node_name),
        status.stage(is_bound=bool(spec.node_name), is_gated=bool(spec.scheduling_gates)),
        owner,
        policy,
        wire.seconds(metadata.creation_timestamp),
        wire.seconds(deleted) + policy.grace_seconds + _STUCK_AFTER_GRACE if deleted else None,
        "" if spec.node_name else status.nominated_node_name,
        volumes,
        generated_claims(
            (each.name for each in spec.resource_claims or ()),
            {each.name: each.resource_claim_name for each in status.resource_claim_statuses},
            namespace,
        )
        if status.resource_claim_statuses
        else (),
        f"{namespace}/{extended.resource_claim_name}" if extended else "",
    )


def _former_set(metadata: _Metadata, template_hash: str) -> OwnerReference | None:
    sets = (each for each in metadata.owner_references or () if each.kind == "ReplicaSet")
    return next((each for each in sets if each.name.endswith(f"-{template_hash}")), None)


def _protected_until(annotation: str, status: PodStatus) -> float:
    """A duration counts from when the pod started."""
    try:
        seconds = math.inf if wire.is_true(annotation) else parse_duration(annotation)
    except ValueError:
        return 0.0
    return seconds + (wire.seconds(status.start_time) or math.inf) if seconds > 0 else 0.0


def generated_claims(
    entries: Iterable[str], claims: Mapping[str, str | None], namespace: str
) -> tuple[str | None, ...]:
    """The spec has the `entries`, and the status names the `claims` that were made for them."""
    return tuple((claim := claims.get(entry, "")) and f"{namespace}/{claim}" for entry in entries)


def _shared_labels(raw: Raw) -> Labels:
    key = bytes(raw)
    labels = _labels.get(key)
    if labels is None:
        try:
            labels = _labels[key] = wire.labels_of(msgspec.json.decode(key, type=dict[str, str] | None))
        except msgspec.ValidationError as error:
            raise ValueError(f"metadata.labels: {error}") from error
    return labels


def _shared_owner(reference: OwnerReference | None) -> Owner | None:
    if reference is None:
        return None
    key = (reference.api_version, reference.kind, reference.name, reference.uid)
    owner = _owners.get(key)
    if owner is None:
        owner = _owners[key] = Owner(reference.api_version.rpartition("/")[0], *key[1:])
    return owner


def _policy_of(annotations: _Annotations, spec: PodSpec, owner: Owner | None) -> EvictionPolicy:
    local = tuple([volume.name for volume in spec.volumes or () if volume.is_local])
    grace = spec.termination_grace_period_seconds
    in_daemon_set = owner is not None and owner.kind == "DaemonSet"
    return _policies[annotations, local, _DEFAULT_GRACE if grace is None else grace, in_daemon_set]


def _build_policy(facts: tuple[_Annotations, tuple[str, ...], int, bool]) -> EvictionPolicy:
    annotations, local_volumes, grace_seconds, in_daemon_set = facts
    disposable = annotations.disposable_volumes.split(",")
    delay = 0.0
    with contextlib.suppress(ValueError):
        delay = parse_duration(annotations.scale_up_delay)
    return EvictionPolicy(
        safe_to_evict=_SAFE_TO_EVICT.get(annotations.safe_to_evict, SafeToEvict.UNSTATED),
        mirror=annotations.mirror is not None,
        daemon=in_daemon_set or annotations.daemon == "true",
        evict_daemon=None if annotations.evict_daemon is None else annotations.evict_daemon == "true",
        local_volume=next((name for name in local_volumes if name not in disposable), ""),
        grace_seconds=grace_seconds,
        scale_up_delay=delay,
        provisioning_request=annotations.request or annotations.legacy_request,
        replace_first=wire.is_true(annotations.replace_first),
    )


_policies = Memo(_build_policy, size=2000)
