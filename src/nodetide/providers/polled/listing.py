"""From a cloud's groups and the cluster's Nodes to the groups that a decision reads."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from nodetide.model.errors import quoted
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import (
    GroupProblem,
    Hold,
    HoldKind,
    Instance,
    InstanceState,
    NodeGroup,
    Stall,
)
from nodetide.model.node import HOSTNAME, KUBE_PROXY, OWN_NAME, Node, NodeTemplate
from nodetide.model.quantity import CPU, MEMORY, PODS, parse_resources
from nodetide.model.taints import parse_taint
from nodetide.providers.polled.cloud import Group, Machine, MachineState, Problem, Template

_DEFAULT_PODS = "110"

_Declaration = tuple[NodeTemplate | None, str, str]
"""The template or why there is none, and the definition's fingerprint."""


@dataclass(slots=True)
class Membership:
    """A cloud does not know whether a machine ever had a Node, so this remembers it."""

    _registered: dict[str, set[str]] = field(default_factory=dict)
    """By group, the machines that must never be removed as unregistered."""
    _ids_match: bool = False
    _declarations: dict[str, tuple[bytes, _Declaration]] = field(default_factory=dict)
    """By group, each with the template that it was made from."""

    def groups(self, groups: Iterable[Group], nodes: Mapping[str, Node]) -> list[NodeGroup]:
        by_id = {instance_id(node): node for node in nodes.values()}
        earlier, self._declarations = self._declarations, {}
        listed = [
            _node_group(each, self._instances(each, nodes, by_id), self._declaration(each, earlier))
            for each in groups
        ]
        self._registered = {
            group.id: {each.id for each in group.instances if each.state is InstanceState.RUNNING}
            for group in listed
        }
        return listed

    def _declaration(self, group: Group, earlier: Mapping[str, tuple[bytes, _Declaration]]) -> _Declaration:
        if not group.template:
            return None, group.no_template, ""
        text, known = msgspec.json.encode(group.template, order="sorted"), earlier.get(group.id)
        self._declarations[group.id] = known if known and known[0] == text else (text, _declare(text))
        return self._declarations[group.id][1]

    def _instances(
        self, group: Group, nodes: Mapping[str, Node], by_id: Mapping[str, Node]
    ) -> list[Instance]:
        matched = {each.id: by_id[each.id].name for each in group.machines if each.id in by_id}
        if any(each.id in matched and each.state is not MachineState.LEAVING for each in group.machines):
            self._ids_match = True
        # Where ids are known to match, a Node without a machine has only outlasted it.
        claimed = () if self._ids_match else sorted(set(group.nodes) - set(matched.values()))
        others = [nodes[name] for name in claimed if name in nodes]
        registered = self._registered.get(group.id)
        if registered is None:
            # With no Node at all, the group may well serve another cluster.
            running = {each.id for each in group.machines if each.state is MachineState.RUNNING}
            registered = set() if matched else running
        # Where ids and Nodes do not match, any machine without a Node may be one that has one.
        machines = [each for each in group.machines if each.id in matched or not others]
        return [
            *(_instance(each, matched.get(each.id, ""), each.id in registered) for each in machines),
            *(Instance(instance_id(node), node_name=node.name) for node in others),
        ]


def instance_id(node: Node) -> str:
    return node.provider_id or node.name


def problems_of(group_id: str, problems: Iterable[Problem]) -> list[GroupProblem]:
    return [GroupProblem(group_id, f"{each.message}; {each.fix}") for each in problems]


def _instance(machine: Machine, node_name: str, registered: bool) -> Instance:
    if machine.state is MachineState.LEAVING:
        state = InstanceState.DELETING
    elif node_name or registered:
        state = InstanceState.RUNNING
    else:
        state = InstanceState.FAILED if machine.state is MachineState.FAILED else InstanceState.CREATING
    return Instance(machine.id, state, node_name, None, machine.error_code, machine.error, machine.outdated)


def _node_group(group: Group, instances: list[Instance], declaration: _Declaration) -> NodeGroup:
    declared, undeclared, definition = declaration
    hold = None
    if group.frozen or group.cannot_shrink:
        kind = HoldKind.PAUSED if group.frozen else HoldKind.NO_VICTIM_CHOICE
        hold = Hold(kind, group.frozen or group.cannot_shrink)
    return NodeGroup(
        group.id,
        group.min_size,
        group.max_size,
        group.target,
        tuple(instances),
        declared,
        undeclared,
        definition,
        group.options,
        hold,
        Stall(group.cannot_grow) if group.cannot_grow else None,
        price=group.hourly_price,
        quoted_price=group.quoted_price,
    )


def _declare(text: bytes) -> _Declaration:
    template = msgspec.json.decode(text, type=Template)
    try:
        capacity = parse_resources({PODS: _DEFAULT_PODS} | template.capacity)
        allocatable = FrozenMap(capacity | parse_resources(template.allocatable))
        taints = tuple(map(parse_taint, template.taints))
    except ValueError as error:
        return None, f"its template cannot be read: {quoted(str(error))}", ""
    if missing := [name for name in (CPU, MEMORY) if allocatable.get(name, 0) <= 0]:
        return None, f"its template states no {' or '.join(missing)}", ""
    node = Node("template", FrozenMap(template.labels | {HOSTNAME: OWN_NAME}), allocatable, capacity, taints)
    return NodeTemplate(node, (KUBE_PROXY,)), "", hashlib.sha256(text).hexdigest()[:16]
