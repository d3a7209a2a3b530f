"""What `doctor` can tell of any polled cloud. The cloud words its own problems and their fixes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from nodetide.doctor.connection import CheckedCluster, Listed
from nodetide.doctor.findings import Check, Results, Unchecked, fault, note
from nodetide.doctor.provider import Fix, ProviderReport, may_be_empty
from nodetide.doctor.workload import Setup
from nodetide.kube.decode.readers import ANNOTATED_NODES
from nodetide.kube.resources import NODES
from nodetide.model.errors import UserError
from nodetide.model.groups import GroupKeys, InstanceState, NodeGroup
from nodetide.model.node import Node
from nodetide.providers.optional import reads_annotations
from nodetide.providers.polled.cloud import Cloud, Group, Misconfigured, Problem, Unreadable
from nodetide.providers.polled.listing import Membership
from nodetide.providers.protocol import ProviderError


@dataclass(frozen=True, slots=True)
class _CheckedGroup:
    group: NodeGroup
    keys: GroupKeys
    template_gap: str = ""

    def check_template(self, real: Sequence[Node]) -> Results:
        if may_be_empty(self.group) and not self.group.declared:
            message = f"it cannot grow from zero until a node has been seen: {self.group.undeclared}"
            fix = f"describe its nodes in {self.keys.labels}, or keep its minimum at 1"
            yield (note if real else fault)("NoCapacity", self.group.id, message, fix)

    def declare(self, part: str, entries: list[str]) -> str:
        return ""

    def declare_devices(self, driver: str, count: int) -> str:
        return ""

    def declare_resource(self, name: str, count: int) -> Fix:
        return f"declare {count} of it in {self.keys.labels}", ""

    def correct_declaration(self) -> Fix:
        return f"correct {self.keys.labels}", ""


async def diagnose(
    name: str,
    open_cloud: Callable[[], AbstractAsyncContextManager[Cloud]],
    keys: GroupKeys,
    setup: Setup,
    management: CheckedCluster | str,
    nodes: Listed[Node],
) -> ProviderReport:
    try:
        async with open_cloud() as cloud:
            if reads_annotations(cloud) and not (nodes.gap or isinstance(management, str)):
                nodes = await management.read(NODES, ANNOTATED_NODES.decode)
            inventory = await cloud.read_all(nodes.items)
    except (ProviderError, UserError) as error:
        cause, fix = (error.cause, error.fix) if isinstance(error, Misconfigured) else (str(error), "")
        failure = fault("CannotRead", name, cause, fix or "check --cloud-config, and that the cloud answers")
        gap = "the node groups could not be read"
        unchecked: dict[Check, Results] = {
            each: iter([Unchecked(gap)]) for each in (Check.DISCOVERY, Check.GROUPS)
        }
        return ProviderReport(gaps=[gap], checks={Check.CONNECTION: iter([failure]), **unchecked})
    groups = Membership().groups((each for each in inventory.groups if isinstance(each, Group)), nodes.items)
    nothing = [] if inventory.groups else [Problem("no node group was found", keys.membership)]
    return ProviderReport(
        inventory.gpu_label,
        [_CheckedGroup(each, keys) for each in groups],
        machine_gaps=[nodes.gap] if nodes.gap else [],
        checks={
            Check.DISCOVERY: _findings(name, (*inventory.problems, *nothing)),
            Check.GROUPS: _check_groups(inventory.groups, [] if nodes.gap else groups),
        },
    )


def _check_groups(read: Iterable[Group | Unreadable], groups: Iterable[NodeGroup]) -> Results:
    for each in read:
        yield from _findings(each.id, [each.problem] if isinstance(each, Unreadable) else each.problems)
    for group in groups:
        running = [each for each in group.instances if each.state is InstanceState.RUNNING]
        if running and not any(each.node_name for each in running):
            message = f"none of its {len(running)} running machines has a Node here"
            fix = "check that the group is this cluster's, and that its Nodes' providerID is the machine's id"
            yield note("NoNodes", group.id, message, fix)


def _findings(subject: str, problems: Iterable[Problem]) -> Results:
    for each in problems:
        yield (fault if each.is_fault else note)("CloudProblem", subject, each.message, each.fix)
