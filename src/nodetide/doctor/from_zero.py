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

from nodetide.doctor.findings import Results, Unchecked, fault, note
from nodetide.doctor.provider import CheckedGroup, ProviderReport, may_be_empty
from nodetide.doctor.workload import Setup, WorkloadState
from nodetide.model.errors import first_few
from nodetide.model.groups import InstanceState
from nodetide.model.kinds import Kind
from nodetide.model.node import HOSTNAME, NodeTemplate
from nodetide.model.quantity import GPU_RESOURCES
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state.readiness import Readiness
from nodetide.planning.state.template_diff import device_counts, gaps_of, mismatches

T = TypeVar("T")

_SYSTEM_DOMAINS = (".kubernetes.io", ".k8s.io", ".x-k8s.io")
_OPERATORS_DOMAINS = (".node-role.kubernetes.io", ".node-restriction.kubernetes.io")


@dataclass(frozen=True, slots=True)
class _Asked:
    """The pods that can start a scale-up ask this of a node."""

    labels: set[str]
    resources: set[str]


def check_from_zero(setup: Setup, provider: ProviderReport, state: WorkloadState) -> Results:
    yield from map(Unchecked, (*provider.gaps, *provider.machine_gaps))
    nodes = _started_nodes(setup, state, provider.gpu_label)
    pods = state.lists[Kind.POD].items.values()
    shapes = {pod.shape for pod in pods if not (pod.policy.daemon or pod.policy.mirror)}
    asked = _Asked(
        {
            each.key
            for shape in shapes
            for term in shape.node_selector
            for each in term
            if not each.accepts(None)
        },
        {name for shape in shapes for name in shape.requests},
    )
    for checked in provider.groups:
        group = checked.group
        current = (
            each for each in group.instances if each.state is InstanceState.RUNNING and not each.outdated
        )
        real = [nodes[each.node_name] for each in current if each.node_name in nodes]
        yield from checked.check_template([each.node for each in real])
        if may_be_empty(group) and group.declared and real:
            yield from _taints(checked, group.declared, real)
            yield from _labels(checked, group.declared, real, asked)
            yield from _drivers(checked, group.declared, real)
            if not checked.template_gap:  # What could not be read may well declare these.
                yield from _resources(checked, group.declared, real, asked)
                yield from _differences(checked, group.declared, real)


def _started_nodes(setup: Setup, state: WorkloadState, gpu_label: str) -> dict[str, NodeTemplate]:
    snapshot, readiness = Snapshot(setup.settings.pods), Readiness(setup.settings.templates, gpu_label)
    for kind in (Kind.NODE, Kind.DEVICE_SLICE):
        for key, item in state.lists[kind].items.items():
            if item is not None:
                snapshot.put(kind, key, item)
    drivers = state.lists[Kind.CSI_NODE].items if setup.settings.templates.volume_limits else {}
    return {
        name: NodeTemplate(replace(node, taints=readiness.lasting_taints(node)), (), drivers.get(name))
        for name, node in snapshot.nodes.items()
        if readiness.has_started(node) and not node.cordoned
    }


def _labels(
    checked: CheckedGroup, declared: NodeTemplate, real: list[NodeTemplate], asked: _Asked
) -> Results:
    own_names = {name for each in real for name in (each.node.name, each.node.labels.get(HOSTNAME))}
    shared = _common(
        [(key, each.node.labels[key]) for key in gaps_of(declared, each).labels] for each in real
    )
    lacking = {key: value for key, value in sorted(shared) if value not in own_names}
    selected = [f"{key}={value}" for key, value in lacking.items() if key in asked.labels]
    others = [
        f"{key}={value}" for key, value in lacking.items() if key not in asked.labels and _is_chosen(key)
    ]
    if selected:
        message = f"pods select {first_few(selected)}, which its nodes have and it does not declare"
        command = checked.declare("labels", selected)
        yield fault("UndeclaredLabels", checked.group.id, message, "declare that", command)
    if others:
        message = f"its nodes have {first_few(others)}, which it does not declare; no pod selects that now"
        command = checked.declare("labels", selected + others)
        yield note("UndeclaredLabels", checked.group.id, message, "declare what pods will select", command)


def _is_chosen(label: str) -> bool:
    """Every node has labels from Kubernetes itself, which matter only once a pod selects them."""
    domain = "." + label.rpartition("/")[0]
    return domain.endswith(_OPERATORS_DOMAINS) or not domain.endswith(_SYSTEM_DOMAINS)


def _taints(checked: CheckedGroup, declared: NodeTemplate, real: list[NodeTemplate]) -> Results:
    if taints := sorted(map(str, _common(gaps_of(each, declared).extra_taints for each in real))):
        shown = first_few(taints)
        message = f"its nodes have the undeclared taint {shown}, so it would grow for pods that they repel"
        command = checked.declare("taints", taints)
        yield fault("UndeclaredTaints", checked.group.id, message, "declare that", command)


def _drivers(checked: CheckedGroup, declared: NodeTemplate, real: list[NodeTemplate]) -> Results:
    group, sample = checked.group, real[0]
    for driver in sorted(_common(gaps_of(declared, each).pools for each in real)):
        message = (
            f"its nodes publish devices of {driver}, which it does not declare, so no claim would grow it"
        )
        if declared.node.slices:
            fix = "only one driver can be declared, so keep the minimum at 1 if pods claim these"
            yield note("UndeclaredDevices", group.id, message, fix)
        else:
            command = checked.declare_devices(driver, device_counts(sample.node)[driver])
            yield fault("UndeclaredDevices", group.id, message, "declare them", command)
    limits = sample.csi_node.limits if sample.csi_node else {}
    lacking = sorted(_common(gaps_of(declared, each).drivers for each in real))
    if limited := [f"{driver}={limits[driver]}" for driver in lacking if limits[driver]]:
        message = f"its nodes limit attached volumes ({first_few(limited)}), which it does not declare"
        command = checked.declare("csi-driver", limited)
        yield note("UndeclaredVolumeLimits", group.id, message, "declare that", command)


def _resources(
    checked: CheckedGroup, declared: NodeTemplate, real: list[NodeTemplate], asked: _Asked
) -> Results:
    for name in sorted(_common(gaps_of(declared, each).devices for each in real)):
        if name not in asked.resources and name not in GPU_RESOURCES:
            continue
        message = (
            f"its nodes offer {name}, which it does not declare, so no pod that asks for it would grow it"
        )
        fix = checked.declare_resource(name, real[0].node.allocatable[name])
        yield fault("UndeclaredResource", checked.group.id, message, *fix)


def _differences(checked: CheckedGroup, declared: NodeTemplate, real: list[NodeTemplate]) -> Results:
    # A declaration states capacity, so what a kubelet reserves is no mistake in it.
    whole = [replace(each, node=replace(each.node, allocatable=each.node.capacity)) for each in real]
    repelling = {f"taint {taint} is not declared" for taint in real[0].node.taints}
    if differences := sorted(_common(mismatches(each, declared) for each in whole) - repelling):
        message = f"its nodes differ from what it declares: {'; '.join(differences)}"
        yield note("NodesDiffer", checked.group.id, message, *checked.correct_declaration())


def _common(lists: Iterable[Iterable[T]]) -> set[T]:
    """What only some nodes have is someone's mark on those."""
    return reduce(and_, map(set, lists))
