"""From a pod's spec to its PodShape. Siblings cost one lookup, and share the result."""

import sys
from collections.abc import Iterable
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.disks import PodVolume
from nodetide.kube.decode.requests import Container, Holdings, PodRequests, Requirements
from nodetide.kube.decode.wire import NULL, LabelSelector, NodeSelectorTerms, Quantities, Wire
from nodetide.model.devices import ClaimUse
from nodetide.model.node import BIND_MOUNT_OPTIONS, RESTART_ALL_CONTAINERS, USER_NAMESPACE_ON_HOST_NETWORK
from nodetide.model.pod import (
    ANY_ADDRESS,
    DEFAULT_SCHEDULER,
    AffinityTerm,
    HostPort,
    PodQuery,
    PodShape,
    Spread,
)
from nodetide.model.selectors import ANY_NODE, NOTHING, Labels, Operator, Requirement, Selector, equalities

T = TypeVar("T")

_BUILT_IN_PRIORITIES = {"system-node-critical": 2_000_001_000, "system-cluster-critical": 2_000_000_000}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Required(Wire):
    terms: Raw = msgspec.field(default=NULL, name=_REQUIRED)


class Affinity(Wire):
    node_affinity: Required | None = None
    pod_affinity: Required | None = None
    pod_anti_affinity: Required | None = None


class PodClaim(Wire):
    """An entry of `spec.resourceClaims`, or of `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Wire):
    """Raw fields are parsed only for the first pod of a shape."""

    node_name: str = ""
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Raw = NULL
    overhead: Raw = NULL
    node_selector: Raw = NULL
    affinity: Affinity | None = None
    tolerations: Raw = NULL
    topology_spread_constraints: Raw = NULL
    host_network: bool = False
    host_users: bool | None = None
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduler_name: str = ""
    scheduling_gates: list[Raw] | None = None
    resource_claims: list[PodClaim] | None = None
    workload_ref: Raw = NULL
    scheduling_group: Raw = NULL
    volumes: list[PodVolume] | None = None
    termination_grace_period_seconds: int | None = None


class Setting(Wire):
    """What a shape depends on outside the spec."""

    namespace: str
    has_volumes: bool
    held: Holdings | None = None
    admitted: bool = True
    """False for a template or manifest, to which the API server has not yet applied label keys."""


class _Term(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class SpreadConstraint(Wire):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: list[str] | None = None

    @property
    def is_required(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"

    def decoded(self, namespace: str, labels: Labels) -> Spread:
        selector = wire.label_selector(self.label_selector)
        return Spread(
            PodQuery(_narrow(selector, self.match_label_keys, Operator.IN, labels), (namespace,)),
            self.topology_key,
            self.max_skew,
            self.min_domains or 1,
            honours_affinity=self.node_affinity_policy != "Ignore",
            honours_taints=self.node_taints_policy == "Honor",
        )


_shapes: WeakValueDictionary[bytes, PodShape] = WeakValueDictionary()
_fingerprint = msgspec.msgpack.Encoder().encode


def shape_of(spec: PodSpec, setting: Setting, labels: Labels) -> PodShape:
    """Raises ValueError, of which msgspec's errors are a kind."""
    anonymous = msgspec.structs.replace(spec, node_name="", volumes=None, scheduling_gates=None)
    key = _fingerprint((msgspec.structs.astuple(anonymous), msgspec.structs.astuple(setting)))
    if b"atchLabelKeys" in key:
        key += _fingerprint(labels)
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = _build(spec, setting, labels)
    return shape


def _build(spec: PodSpec, setting: Setting, labels: Labels) -> PodShape:
    affinity = spec.affinity or Affinity()
    tolerations = _parse(spec.tolerations, list[wire.Toleration], "tolerations") or []
    constraints = _parse(
        spec.topology_spread_constraints, list[SpreadConstraint], "topologySpreadConstraints"
    )
    by_label = equalities(_parse(spec.node_selector, dict[str, str], "nodeSelector") or {})
    terms = _parse((affinity.node_affinity or Required()).terms, NodeSelectorTerms, "nodeAffinity")
    requests = PodRequests(
        spec.containers or [],
        spec.init_containers or [],
        _parse(spec.resources, Requirements, "resources"),
        _parse(spec.overhead, Quantities, "overhead"),
        setting.held or Holdings(),
    )
    held = requests.by_container()
    summed = requests.by_sum() if setting.held else held
    return PodShape(
        namespace=sys.intern(setting.namespace),
        requests=held,
        node_selector=tuple(by_label + term for term in (wire.node_selector(terms) if terms else ANY_NODE)),
        tolerations=tuple(each.decoded() for each in tolerations),
        host_ports=tuple(_host_ports(spec)),
        affinity=_terms(affinity.pod_affinity, "podAffinity", setting, labels),
        anti_affinity=_terms(affinity.pod_anti_affinity, "podAntiAffinity", setting, labels),
        spread=tuple(
            each.decoded(setting.namespace, labels) for each in constraints or () if each.is_required
        ),
        states_spread=bool(constraints),
        has_volumes=setting.has_volumes,
        priority=_BUILT_IN_PRIORITIES.get(spec.priority_class_name, 0)
        if spec.priority is None
        else spec.priority,
        scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
        unmodelled=_unmodelled(spec, tolerations),
        device_claims=tuple(_claim_use(each, setting.namespace) for each in spec.resource_claims or ()),
        preempts=spec.preemption_policy != "Never",
        features=frozenset(_features(spec)),
        summed_requests=None if summed == held else summed,
    )


def _features(spec: PodSpec) -> Iterable[str]:
    if spec.host_network and spec.host_users is False:
        yield USER_NAMESPACE_ON_HOST_NETWORK
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules or ()):
            yield RESTART_ALL_CONTAINERS
        if any(mount.bind_mount_options for mount in container.volume_mounts or ()):
            yield BIND_MOUNT_OPTIONS


def _claim_use(entry: PodClaim, namespace: str) -> ClaimUse:
    if entry.resource_claim_name:
        return ClaimUse(claim=f"{namespace}/{entry.resource_claim_name}")
    if entry.resource_claim_template_name:
        return ClaimUse(template=f"{namespace}/{entry.resource_claim_template_name}")
    raise ValueError(f"resourceClaims: {entry.name!r} needs resourceClaimName or resourceClaimTemplateName")


def _parse(raw: Raw, kind: type[T], field: str) -> T | None:
    if raw == NULL:
        return None
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{field}: {error}") from error


def _host_ports(spec: PodSpec) -> Iterable[HostPort]:
    sidecars = [container for container in spec.init_containers or () if container.is_sidecar]
    for container in sidecars + (spec.containers or []):
        for port in container.ports or ():
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)


def _terms(
    required: Required | None, field: str, setting: Setting, labels: Labels
) -> tuple[AffinityTerm, ...]:
    terms = []
    for term in _parse((required or Required()).terms, list[_Term], field) or ():
        selector = wire.label_selector(term.label_selector)
        if not setting.admitted:
            selector = _narrow(selector, term.match_label_keys, Operator.IN, labels)
            selector = _narrow(selector, term.mismatch_label_keys, Operator.NOT_IN, labels)
        if term.namespace_selector is None:
            query = PodQuery(selector, term.namespaces or (setting.namespace,))
        else:
            query = PodQuery(selector, term.namespaces or (), wire.label_selector(term.namespace_selector))
        terms.append(AffinityTerm(query, term.topology_key))
    return tuple(terms)


def _narrow(selector: Selector, keys: list[str] | None, operator: Operator, labels: Labels) -> Selector:
    if selector == NOTHING:
        return selector
    own = tuple(Requirement(key, operator, (labels[key],)) for key in keys or () if key in labels)
    return tuple(dict.fromkeys(selector + own))


def _unmodelled(spec: PodSpec, tolerations: list[wire.Toleration]) -> str:
    if spec.workload_ref != NULL or spec.scheduling_group != NULL:
        return "it is scheduled as part of a gang"
    for toleration in tolerations:
        if toleration.operator not in ("", "Equal", "Exists"):
            return f"it has a toleration with operator {toleration.operator}"
    return ""
