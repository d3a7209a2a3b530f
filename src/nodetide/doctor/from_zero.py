"""Whether each group could come back from zero on its declaration alone.

The loop learns from real nodes and saves what it learned. That hides a poor declaration until the
saved state is lost, or the group's definition changes, while the group is empty.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import TypeVar

from msgspec.structs import replace

from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Results, Unchecked, fault, note, some
from nodetide.doctor.fleet import Fleet, Member
from nodetide.doctor.kubectl import Kubectl
from nodetide.doctor.setup import Setup
from nodetide.model.groups import InstanceState
from nodetide.model.kinds import Kind
from nodetide.model.node import HOSTNAME, NodeTemplate
from nodetide.model.quantity import CPU, GPU_RESOURCES, MEMORY, format_amount
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state.readiness import Readiness
from nodetide.planning.state.template_diff import device_counts, gaps_of, mismatches
from nodetide.providers.clusterapi.annotations import blamed_key
from nodetide.providers.clusterapi.names import CAPACITY, GPU_LABEL
from nodetide.providers.clusterapi.objects import InfrastructureRef

T = TypeVar("T")

_SYSTEM_DOMAINS = (".kubernetes.io", ".k8s.io", ".x-k8s.io")
_OPERATORS_DOMAINS = (".node-role.kubernetes.io", ".node-restriction.kubernetes.io")


@dataclass(frozen=True, slots=True)
class _Wishes:
    """What the pods that can start a scale-up ask of a node."""

    labels: set[str]
    resources: set[str]


def check_from_zero(setup: Setup, fleet: Fleet, evidence: Evidence) -> Results:
    yield from map(Unchecked, (*fleet.gaps, *fleet.member_gaps))
    nodes = _started_nodes(setup, evidence)
    pods = evidence.lists[Kind.POD].items.values()
    shapes = {pod.shape for pod in pods if not (pod.policy.daemon or pod.policy.mirror)}
    wishes = _Wishes(
        {
            each.key
            for shape in shapes
            for term in shape.node_selector
            for each in term
            if not each.accepts(None)
        },
        {name for shape in shapes for name in shape.requests},
    )
    for member in fleet.members:
        group, ref = member.group, member.scalable.template.infrastructure
        current = (
            each for each in group.instances if each.state is InstanceState.RUNNING and not each.outdated
        )
        real = [nodes[each.node_name] for each in current if each.node_name in nodes]
        if member.infrastructure.error:
            yield from _template(member, fleet.kubectl)
        if not member.may_be_empty:
            continue
        gap = fleet.template_gaps.get(ref) if isinstance(ref, InfrastructureRef) else None
        if group.declared is None:
            yield from [Unchecked(gap)] if gap else _no_capacity(member, real, fleet.kubectl)
        elif real:
            yield from _taints(member, group.declared, real, fleet.kubectl)
            yield from _labels(member, group.declared, real, wishes, fleet.kubectl)
            yield from _drivers(member, group.declared, real, fleet.kubectl)
            if not gap:  # The template may well declare these.
                yield from _resources(member, group.declared, real, wishes, fleet.kubectl)
                yield from _broken_promises(member, group.declared, real, fleet.kubectl)


def _started_nodes(setup: Setup, evidence: Evidence) -> dict[str, NodeTemplate]:
    snapshot, readiness = Snapshot(setup.settings.pods), Readiness(setup.settings.templates, GPU_LABEL)
    for kind in (Kind.NODE, Kind.DEVICE_SLICE):
        for key, item in evidence.lists[kind].items.items():
            if item is not None:
                snapshot.put(kind, key, item)
    drivers = evidence.lists[Kind.CSI_NODE].items if setup.settings.templates.volume_limits else {}
    return {
        name: NodeTemplate(replace(node, taints=readiness.lasting_taints(node)), (), drivers.get(name))
        for name, node in snapshot.nodes.items()
        if readiness.has_started(node) and not node.cordoned
    }


def _template(member: Member, kubectl: Kubectl) -> Results:
    group, kind = member.scalable, member.template_kind
    fix = "create or correct the template, or refer to another"
    look = kubectl("-n", group.ref.namespace, "get", str(kind)) if kind else kubectl.on("edit", group.ref)
    yield fault("BadTemplate", group.id, member.infrastructure.error, fix, look)


def _no_capacity(member: Member, real: list[NodeTemplate], kubectl: Kubectl) -> Results:
    group = member.group
    if blamed_key(group.undeclared):
        return  # It is among the group's bad values.
    capacity = real[0].node.capacity if real else {}
    sizes = {
        CAPACITY + name: format_amount(name, capacity[name]) if name in capacity else name.upper()
        for name in (CPU, MEMORY)
        if CAPACITY + name in group.undeclared
    }
    start = "only its present nodes let it grow" if real else "it cannot grow from zero"
    message = f"{start}: {group.undeclared.rpartition(': annotate')[0] or group.undeclared}"
    yield fault(
        "NoCapacity", group.id, message, "state a node's size", kubectl.annotate(member.scalable.ref, sizes)
    )


def _labels(
    member: Member, declared: NodeTemplate, real: list[NodeTemplate], wishes: _Wishes, kubectl: Kubectl
) -> Results:
    own_names = {name for each in real for name in (each.node.name, each.node.labels.get(HOSTNAME))}
    shared = _common(
        [(key, each.node.labels[key]) for key in gaps_of(declared, each).labels] for each in real
    )
    lacking = {key: value for key, value in sorted(shared) if value not in own_names}
    selected = [f"{key}={value}" for key, value in lacking.items() if key in wishes.labels]
    others = [
        f"{key}={value}" for key, value in lacking.items() if key not in wishes.labels and _is_chosen(key)
    ]
    if selected:
        message = f"pods select {some(selected)}, which its nodes have and it does not declare"
        command = _extend(member, "labels", selected, kubectl)
        yield fault("UndeclaredLabels", member.group.id, message, "declare that", command)
    if others:
        message = f"its nodes have {some(others)}, which it does not declare; no pod selects that now"
        command = _extend(member, "labels", selected + others, kubectl)
        yield note("UndeclaredLabels", member.group.id, message, "declare what pods will select", command)


def _is_chosen(label: str) -> bool:
    """Every node has labels from Kubernetes itself, which matter only once a pod selects them."""
    domain = "." + label.rpartition("/")[0]
    return domain.endswith(_OPERATORS_DOMAINS) or not domain.endswith(_SYSTEM_DOMAINS)


def _taints(member: Member, declared: NodeTemplate, real: list[NodeTemplate], kubectl: Kubectl) -> Results:
    if taints := sorted(map(str, _common(gaps_of(each, declared).extra_taints for each in real))):
        message = (
            f"its nodes have the undeclared taint {some(taints)}, so it would grow for pods that they repel"
        )
        command = _extend(member, "taints", taints, kubectl)
        yield fault("UndeclaredTaints", member.group.id, message, "declare that", command)


def _drivers(member: Member, declared: NodeTemplate, real: list[NodeTemplate], kubectl: Kubectl) -> Results:
    group, sample = member.scalable, real[0]
    for driver in sorted(_common(gaps_of(declared, each).pools for each in real)):
        message = (
            f"its nodes publish devices of {driver}, which it does not declare, so no claim would grow it"
        )
        stated = {"dra-driver": driver, "gpu-count": str(device_counts(sample.node)[driver])}
        command = kubectl.annotate(group.ref, {CAPACITY + name: value for name, value in stated.items()})
        if declared.node.slices:
            fix = "only one driver can be declared, so keep the minimum at 1 if pods claim these"
            yield note("UndeclaredDevices", group.id, message, fix)
        else:
            yield fault("UndeclaredDevices", group.id, message, "declare them", command)
    limits = sample.csi_node.limits if sample.csi_node else {}
    lacking = sorted(_common(gaps_of(declared, each).drivers for each in real))
    if limited := [f"{driver}={limits[driver]}" for driver in lacking if limits[driver]]:
        message = f"its nodes limit attached volumes ({some(limited)}), which it does not declare"
        command = _extend(member, "csi-driver", limited, kubectl)
        yield note("UndeclaredVolumeLimits", group.id, message, "declare that", command)


def _resources(
    member: Member, declared: NodeTemplate, real: list[NodeTemplate], wishes: _Wishes, kubectl: Kubectl
) -> Results:
    group = member.scalable
    for name in sorted(_common(gaps_of(declared, each).devices for each in real)):
        if name not in wishes.resources and name not in GPU_RESOURCES:
            continue
        message = (
            f"its nodes offer {name}, which it does not declare, so no pod that asks for it would grow it"
        )
        fix, command = (
            "add it to status.capacity of the infrastructure template, or keep the minimum at 1",
            "",
        )
        if not group.annotations.get(CAPACITY + "gpu-type"):
            count = str(real[0].node.allocatable[name])
            stated = {CAPACITY + "gpu-type": name, CAPACITY + "gpu-count": count}
            fix, command = "declare it", kubectl.annotate(group.ref, stated)
        yield fault("UndeclaredResource", group.id, message, fix, command)


def _broken_promises(
    member: Member, declared: NodeTemplate, real: list[NodeTemplate], kubectl: Kubectl
) -> Results:
    # A declaration states capacity, so what a kubelet reserves is no mistake in it.
    whole = [replace(each, node=replace(each.node, allocatable=each.node.capacity)) for each in real]
    repelling = {f"taint {taint} is not declared" for taint in real[0].node.taints}
    if differences := sorted(_common(mismatches(each, declared) for each in whole) - repelling):
        message = f"its nodes differ from what it declares: {'; '.join(differences)}"
        fix = "correct its capacity annotations, or its infrastructure template"
        yield note("NodesDiffer", member.group.id, message, fix, kubectl.on("edit", member.scalable.ref))


def _common(lists: Iterable[Iterable[T]]) -> set[T]:
    """What only some nodes have is someone's mark on those."""
    return reduce(and_, map(set, lists))


def _extend(member: Member, name: str, entries: list[str], kubectl: Kubectl) -> str:
    stated = member.scalable.annotations.get(CAPACITY + name, "")
    return kubectl.annotate(
        member.scalable.ref, {CAPACITY + name: ",".join(filter(None, (stated, *entries)))}
    )
