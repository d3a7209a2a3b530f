"""From Cluster API's objects and the workload cluster's Nodes to node groups, without I/O."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from nodetide.model.errors import quoted
from nodetide.model.frozen import Value
from nodetide.model.groups import (
    GroupListing,
    GroupProblem,
    Hold,
    HoldKind,
    Instance,
    InstanceState,
    NodeGroup,
)
from nodetide.model.node import Node
from nodetide.providers.clusterapi.annotations import read_bounds, read_options, read_price
from nodetide.providers.clusterapi.hints import fruitless
from nodetide.providers.clusterapi.matching import AMBIGUOUS, NodeIndex, Ownership
from nodetide.providers.clusterapi.members import Members, gather
from nodetide.providers.clusterapi.names import (
    FIELD_MANAGER,
    GPU_LABEL,
    GROUP_KEYS,
    MACHINE,
    MACHINE_POOL,
    Keys,
)
from nodetide.providers.clusterapi.next_machine import source_of, stall_of
from nodetide.providers.clusterapi.objects import (
    PENDING,
    Infrastructure,
    InfrastructureRef,
    Machine,
    RemovalMark,
    Scalable,
)
from nodetide.providers.clusterapi.settings import ClusterApiSettings
from nodetide.providers.clusterapi.template import Declaration, declare

_TIES = attrgetter("name", "provider_id", "annotations")


@dataclass(frozen=True, slots=True)
class Objects:
    """What is known of the management cluster."""

    scalables: Sequence[Scalable] = ()
    machines: Sequence[Machine] = ()
    infrastructure: Mapping[InfrastructureRef, Infrastructure] = field(default_factory=dict)
    """A reference that is not here points at an object that does not exist."""
    unreadable: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """Why, by kind and namespace. The empty namespace stands for all."""
    bare_removals: Mapping[str, RemovalMark] = field(default_factory=dict)
    pools_ignoring_marks: Collection[str] = ()
    """The ids of pools that lost another machine than the one we marked."""
    written: Mapping[str, int] = field(default_factory=dict)
    """By group id, the last count that this process wrote."""


class _Facts(Value, frozen=True):
    """All that one group's entry is made from."""

    members: Members
    node_names: tuple[str | None, ...]
    infrastructure: Infrastructure
    imposed: Hold | None
    ignores_marks: bool
    lowered_by: str
    seen_with_node: frozenset[str]
    """The UIDs of its Machines whose Nodes are known to have reached the cache, now or earlier."""
    inherited: frozenset[str]
    """The UIDs of those that have had a nodeRef and no Node ever since the group's first listing."""


_Entry = tuple[NodeGroup | None, tuple[GroupProblem, ...]]


def victim_choice(members: Members, ignores_marks: bool, settings: ClusterApiSettings) -> Hold | None:
    if settings.shrink_machineless_pools or not (ignores_marks or members.machineless):
        return None
    cause = "lost another machine than the one marked" if ignores_marks else "has no Machine objects"
    return Hold(
        HoldKind.NO_VICTIM_CHOICE,
        f"the pool {cause}, so the machine to remove cannot be chosen; "
        "--clusterapi-shrink-machineless-pools lowers its replicas anyway",
    )


def _have_same_ties(before: Sequence[Node], after: Sequence[Node]) -> bool:
    """Nodes change all the time, but seldom in what ties them to their Machines."""
    return len(before) == len(after) and all(
        _TIES(old) == _TIES(new) for old, new in zip(before, after, strict=True) if old is not new
    )


class Lister:
    """A new one's first listing depends on its arguments alone.

    Later listings reuse the groups that have not changed, and recall which Cluster is ours.
    """

    def __init__(self, settings: ClusterApiSettings) -> None:
        self.ownership = Ownership()
        self._settings = settings
        self._keys = Keys(settings.group)
        self._entries: dict[str, tuple[_Facts, _Entry]] = {}
        self._not_awaited: frozenset[str] = frozenset()
        self._latest: GroupListing | None = None
        self._inputs: object = None
        self._nodes: list[Node] = []
        self._due = 0.0
        self._declarations: dict[str, tuple[object, Declaration]] = {}
        """By group id, each with what it was made from."""

    def listing(self, objects: Objects, nodes: Mapping[str, Node], now: float = 0.0) -> GroupListing:
        inputs, seen = [copy.copy(getattr(objects, name)) for name in Objects.__slots__], list(nodes.values())
        is_same = inputs == self._inputs and _have_same_ties(self._nodes, seen)
        if self._latest is None or self._not_awaited or now >= self._due or not is_same:
            self._latest = self._list(objects, nodes, now)
            self._inputs, self._due = inputs, self.ownership.next_verdict(now)
        self._nodes = seen
        return self._latest

    def _list(self, objects: Objects, nodes: Mapping[str, Node], now: float) -> GroupListing:
        specs = self._settings.effective_specs
        everything = gather(objects.scalables, objects.machines, self._keys, objects.bare_removals)
        chosen = [members for members in everything if self._settings.matches(members.group)]
        index = NodeIndex(nodes, self._keys)
        found = [[index.find(machine) for machine in members.machines] for members in chosen]
        claims = Counter(name for names in found for name in names)
        foreign = self._foreign(chosen, objects, index, now)

        earlier, self._entries = self._entries, {}
        for members, names in zip(chosen, found, strict=True):
            group = members.group
            known = earlier.get(group.id)
            seen = (known[0].seen_with_node if known else frozenset()) | self._not_awaited
            matched = zip(members.machines, names, strict=True)
            facts = _Facts(
                members,
                tuple(AMBIGUOUS if name and claims[name] > 1 else name for name in names),
                infrastructure_of(source_of(members)[0], objects),
                _blind(group, objects) or foreign.get(group.id),
                group.id in objects.pools_ignoring_marks,
                _lowered_by(group, objects),
                frozenset(each.uid for each, name in matched if each.uid and (name or each.uid in seen)),
                _inherited(members, names, known[0] if known else None),
            )
            self._entries[group.id] = known if known and known[0] == facts else (facts, self._entry(facts))

        self._not_awaited = frozenset()
        for gone in self._declarations.keys() - self._entries.keys():
            del self._declarations[gone]
        entries = [entry for _, entry in self._entries.values()]
        candidates = [members.group for members in everything]
        general = (*objects.unreadable.values(), *(fruitless(spec, candidates, self._keys) for spec in specs))
        return GroupListing(
            groups=tuple(group for group, _ in entries if group),
            problems=(
                *(GroupProblem("", message) for message in dict.fromkeys(general) if message),
                *(problem for _, problems in entries for problem in problems),
            ),
            gpu_label=GPU_LABEL,
            keys=GROUP_KEYS,
        )

    def missing_nodes(self) -> frozenset[str]:
        """The UIDs of Machines that had a nodeRef when their group was first listed, and no Node since.

        Later ones are left out. If their Nodes join another cluster, each would be replaced at once, in turn.
        """
        return frozenset(
            uid
            for facts, (group, _) in self._entries.values()
            if group and not group.frozen
            for uid in facts.inherited - facts.seen_with_node
        )

    def stop_awaiting(self, uids: frozenset[str]) -> None:
        """The cache of Nodes has caught up since `missing_nodes` gave these. A Node not in it has gone."""
        self._not_awaited |= uids

    def _foreign(
        self, chosen: list[Members], objects: Objects, index: NodeIndex, now: float
    ) -> dict[str, Hold]:
        named = [spec for spec in self._settings.specs if spec.cluster_name]
        doubtful = [
            members.group for members in chosen if not any(spec.matches(members.group) for spec in named)
        ]
        if not doubtful:
            return {}
        bare = [machine for members in chosen for machine in members.machines if machine.bare]
        sightings = ((machine, index.find(machine)) for machine in (*objects.machines, *bare))
        verdicts = self.ownership.foreign(
            (group.cluster for group in doubtful), sightings, index.clusters, now
        )
        return {
            group.id: Hold(
                HoldKind.FOREIGN,
                f"it is left alone, as Cluster {group.cluster_name!r} seems to be another workload cluster: "
                f"{verdicts[group.cluster]}; add clusterName= to --node-group-auto-discovery",
            )
            for group in doubtful
            if group.cluster in verdicts
        }

    def _declaration(self, group_id: str, source: Scalable, infrastructure: Infrastructure) -> Declaration:
        known = self._declarations.get(group_id)
        if known is None or known[0] != (source, infrastructure):
            declared = declare(source, infrastructure, self._settings.default_arch)
            known = self._declarations[group_id] = (source, infrastructure), declared
        return known[1]

    def _entry(self, facts: _Facts) -> _Entry:
        members, group = facts.members, facts.members.group

        def problems(*messages: str) -> tuple[GroupProblem, ...]:
            return tuple(GroupProblem(group.id, message, group.ref) for message in dict.fromkeys(messages))

        try:
            bounds = read_bounds(group.annotations, self._keys)
        except ValueError as error:
            return None, problems(f"not scaled: {error}")
        if bounds is None:
            return None, ()
        if group.unreadable:
            return None, problems(f"not scaled, as it does not parse: {group.unreadable}")

        options, complaints = read_options(group.annotations, self._keys)
        source, withheld = source_of(members)
        declaration = self._declaration(group.id, source, facts.infrastructure)
        price, about_price = read_price(group.annotations)
        complaints += (*declaration.complaints, *about_price)
        if withheld:
            complaints.append(withheld)
        elif not members.replicas and facts.infrastructure != PENDING and declaration.undeclared:
            complaints = [text for text in complaints if text not in declaration.undeclared]
            complaints.append(declaration.undeclared)
        complaints += [
            f"{machine.id} cannot be matched to exactly one Node, so neither is removed: "
            "look for a provider id that is used twice"
            for machine, name in zip(members.machines, facts.node_names, strict=True)
            if name == AMBIGUOUS and not machine.deleting
        ]
        complaints += members.obstacles()
        hold = (
            facts.imposed
            or members.halt()
            or members.rollout()
            or victim_choice(members, facts.ignores_marks, self._settings)
            or members.unsettled()
        )
        leaving = members.leaving()
        node_group = NodeGroup(
            group.id,
            *bounds,
            target=members.replicas,
            instances=tuple(
                _instance(machine, name, machine.id in leaving, members.outdated(machine), facts)
                for machine, name in zip(members.machines, facts.node_names, strict=True)
            ),
            declared=declaration.template,
            undeclared=declaration.undeclared and (withheld or declaration.undeclared),
            definition=declaration.definition,
            options=options,
            hold=hold,
            stall=stall_of(members),
            lowered_by=facts.lowered_by,
            withheld=withheld,
            price=price,
        )
        if hold and hold.kind is HoldKind.FOREIGN:
            # It is not ours to criticise, nor to attach Events to.
            return node_group, (GroupProblem(group.id, hold.detail),)
        return node_group, problems(*complaints)


def infrastructure_of(group: Scalable, objects: Objects) -> Infrastructure:
    ref = group.template.infrastructure
    if isinstance(ref, str):
        return Infrastructure(error=ref)
    return objects.infrastructure.get(ref) or Infrastructure(
        error=f"spec.template.spec.infrastructureRef names {ref.kind} {ref.name!r}, which does not exist"
    )


def _lowered_by(group: Scalable, objects: Objects) -> str:
    if (group.replicas or 0) >= objects.written.get(group.id, 0):
        return ""
    if group.replicas_manager and not group.replicas_manager.startswith(FIELD_MANAGER):
        return f"the field manager {quoted(group.replicas_manager)}"
    return "another writer"


def _inherited(members: Members, names: list[str | None], earlier: _Facts | None) -> frozenset[str]:
    return frozenset(
        machine.uid
        for machine, name in zip(members.machines, names, strict=True)
        if name is None and machine.had_node and machine.uid and not machine.deleting
        if earlier is None or machine.uid in earlier.inherited
    )


def _blind(group: Scalable, objects: Objects) -> Hold | None:
    for kind in (group.ref.kind, MACHINE):
        for namespace in (group.ref.namespace, ""):
            if cause := objects.unreadable.get((kind, namespace)):
                return Hold(HoldKind.PAUSED, cause)
    return None


def _instance(
    machine: Machine, node_name: str | None, leaving: bool, outdated: bool, facts: _Facts
) -> Instance:
    error_code = ""
    if machine.deleting or leaving:
        state = InstanceState.DELETING
    elif machine.had_node or node_name is not None or machine.unreadable:
        state = InstanceState.RUNNING
    elif machine.terminal:
        state, error_code = InstanceState.FAILED, "ProvisioningFailed"
    else:
        state = InstanceState.CREATING
    return Instance(
        id=machine.id,
        state=state,
        node_name=node_name or "",
        created=machine.created,
        error_code=error_code,
        error="" if state is InstanceState.RUNNING else machine.failure,
        outdated=outdated,
        marked=machine.removal is not None and state is not InstanceState.DELETING,
        recallable=leaving and facts.members.group.ref.kind != MACHINE_POOL,
        lost=state is InstanceState.RUNNING
        and node_name is None
        and (bool(machine.failure) or machine.uid in facts.seen_with_node),
    )
