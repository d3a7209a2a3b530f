"""Whether Cluster API is served, what the autoscaler needs of it, and whether discovery finds our groups."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from nodetide.doctor.connection import CheckedCluster, Listed
from nodetide.doctor.findings import Check, Results, Unchecked, fault, note
from nodetide.doctor.needs import FOLLOW, Permission, merge_needs
from nodetide.doctor.provider import ProviderReport, may_be_empty
from nodetide.doctor.workload import Setup
from nodetide.kube.resources import EVENTS, Resource
from nodetide.model.errors import first_few
from nodetide.model.node import Node
from nodetide.providers.clusterapi.doctor.groups import check_groups
from nodetide.providers.clusterapi.doctor.state import ManagementState, read_state
from nodetide.providers.clusterapi.hints import fruitless
from nodetide.providers.clusterapi.names import (
    GPU_LABEL,
    MACHINE,
    MACHINE_API,
    MACHINE_DEPLOYMENT,
    MACHINE_SET,
    SCALABLE_KINDS,
    Keys,
)
from nodetide.providers.clusterapi.objects import Cluster
from nodetide.providers.clusterapi.settings import ClusterApiSettings, DiscoverySpec
from nodetide.providers.clusterapi.template import states_its_size

_FLAG = "--node-group-auto-discovery"


async def diagnose(
    settings: ClusterApiSettings, setup: Setup, management: CheckedCluster | str, nodes: Listed[Node]
) -> ProviderReport:
    if isinstance(management, str):
        state = ManagementState(settings, gaps=[management])
    else:
        state = await read_state(settings, management, nodes)
    checks = {
        Check.APIS: _check_apis(state),
        Check.DISCOVERY: _check_discovery(state),
        Check.GROUPS: check_groups(setup, state),
    }
    permissions = management_needs(state, dry_run=setup.dry_run)
    return ProviderReport(GPU_LABEL, state.groups, state.gaps, state.machine_gaps, permissions, checks)


def management_needs(state: ManagementState, *, dry_run: bool) -> list[Permission]:
    """Tests hold these to the chart and to a real run."""
    scopes, needs = state.settings.namespaces, []
    for resource in state.kinds.values():
        without = "no group is scaled" if resource.kind == MACHINE else f"no {resource.kind} is seen"
        needs += [Permission(resource, FOLLOW, without, namespace=each) for each in scopes]
    for each in state.groups:
        if each.template_kind:
            optional = states_its_size(each.scalable) or not may_be_empty(each.group)
            without = "only annotations describe a new node" if optional else "a group cannot grow from zero"
            scope = "" if "" in scopes else each.scalable.ref.namespace
            needs.append(Permission(each.template_kind, FOLLOW, without, namespace=scope, optional=optional))
    # A write goes to the group's namespace, however wide discovery is.
    scaled = [(each.scalable.ref.kind, each.scalable.ref.namespace) for each in state.groups]
    if not scaled and MACHINE_DEPLOYMENT in state.kinds:  # One run then finds all that a first group needs.
        scaled = [(MACHINE_DEPLOYMENT, each) for each in scopes]
    for kind, namespace in () if dry_run else scaled:
        needs += _to_write(state.kinds[kind], state.kinds.get(MACHINE), namespace)
    return merge_needs(needs)


def _to_write(groups: Resource, machines: Resource | None, namespace: str) -> Iterator[Permission]:
    patch = Permission(groups, ("patch",), f"no {groups.kind} is resized", "scale", namespace)
    stuck = "a removal that is called off at its last step keeps its node tainted"
    yield replace(patch, instead=replace(patch, verbs=("update",)))
    yield replace(
        patch, without=stuck, optional=True, instead=Permission(groups, ("update",), "", "", namespace)
    )
    if machines:
        yield Permission(machines, ("get", "update"), "no machine is removed", namespace=namespace)
    yield Permission(EVENTS, ("create",), "groups get no Events", namespace=namespace, optional=True)


def _check_apis(state: ManagementState) -> Results:
    group = state.settings.group
    if state.absence:
        message, _, fix = state.absence.rpartition(": ")
        yield fault("NotServed", group, message, fix, state.kubectl("api-resources", f"--api-group={group}"))
    elif not state.kinds:
        yield from map(Unchecked, state.gaps)
    elif not state.gaps:
        for kind in (MACHINE_SET,) if group == MACHINE_API else (MACHINE_DEPLOYMENT, MACHINE_SET):
            if kind not in state.kinds:
                fix = "install all of Cluster API's CRDs at one version, and check CAPI_VERSION"
                yield note("NotServed", group, f"the management cluster serves Machines, but no {kind}", fix)


def _check_discovery(state: ManagementState) -> Results:
    yield from map(Unchecked, (*state.gaps, *state.machine_gaps))
    settings, keys = state.settings, Keys(state.settings.group)
    kinds = ",".join(str(state.kinds[kind]) for kind in SCALABLE_KINDS if kind in state.kinds)
    for spec in () if state.gaps else settings.effective_specs:
        if message := fruitless(spec, state.candidates, keys):
            fix = "compare the spec with the objects that exist, and with their labels"
            yield fault(
                "MatchesNothing", _FLAG, message, fix, state.kubectl("get", kinds, "-A", "--show-labels")
            )

    for cluster, (evidence, groups) in sorted(state.foreign.items()):
        named = any(spec.cluster_name and spec.covers(*cluster) for spec in settings.specs)
        effect = "would be scaled for this cluster's pods" if named else "is left alone"
        yield fault(
            "ForeignCluster",
            f"Cluster/{'/'.join(cluster)}",
            f"discovery matches {first_few(groups)}, which {effect}; "
            f"that seems to be another workload cluster, as {evidence}",
            f"name this cluster, as in {_narrowed(settings, state.ours)}, or check which cluster is read",
        )
    maxima = {each.annotations.get(keys.max_size) for each in state.matched} - {None}
    if maxima == {"0"} and not state.gaps:
        yield note(
            "NoGroups", _FLAG, "every match has a maximum of 0, so nothing is scaled", "raise a maximum"
        )
    clusters = sorted({each.scalable.cluster for each in state.groups})
    if len(clusters) > 1:
        yield note(
            "SeveralClusters",
            _FLAG,
            f"the groups belong to the Clusters {first_few(['/'.join(each) for each in clusters])}, "
            "and all are taken for this one",
            f"name this cluster, as in {_narrowed(settings, state.ours)}",
        )


def _narrowed(settings: ClusterApiSettings, ours: set[Cluster]) -> str:
    namespace, name = max(ours) if len({name for _, name in ours}) == 1 else ("NAMESPACE", "NAME")
    spec = settings.specs[0] if len(settings.specs) == 1 else DiscoverySpec()
    return shlex.quote(f"{_FLAG}={replace(spec, namespace=namespace, cluster_name=name)}")
