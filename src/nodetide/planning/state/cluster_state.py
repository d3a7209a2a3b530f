"""The state of every node and group, before anything is decided."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from nodetide.model.groups import GroupOptions, GroupProblem, NodeGroup, UpcomingNode
from nodetide.model.health import GroupHealth, Health, NodeClass, NodeCounts
from nodetide.model.memory import Backoff, Memory
from nodetide.model.node import NodeTemplate
from nodetide.model.plan import Incident, Repairs
from nodetide.model.prices import Prices
from nodetide.model.quotas import QuotaUse
from nodetide.model.settings import HealthSettings, Settings
from nodetide.planning import outcomes
from nodetide.planning.clock import Clock
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state import limits
from nodetide.planning.state.census import Census, GroupMember, GroupSettings, class_of
from nodetide.planning.state.observation import NodeObserver
from nodetide.planning.state.prices import faults_of, group_prices
from nodetide.planning.state.provisioning import Progress, ProvisioningCheck, timed_out
from nodetide.planning.state.readiness import Readiness
from nodetide.planning.state.templates import GroupTemplate, template_of

T = TypeVar("T")

_FORGET_UNLISTED_AFTER = 3600.0
_MOST_UNLISTINGS = 16
"""Groups that vanish together count once, so an outage of discovery loses none, and churn piles up none."""
_MOST_UPCOMING = 100_000
"""No group counts for more, so that a mistyped replica count cannot exhaust the memory."""


@dataclass(frozen=True)
class ClusterState:
    snapshot: Snapshot
    settings: Settings
    clock: Clock
    readiness: Readiness
    health: Health
    members: dict[str, GroupMember]
    """The key is a node's name."""
    starting: dict[str, NodeTemplate | None]
    """Each node that is starting should turn out as this. Pods do not wait for one that has None."""
    repairs: Repairs
    incidents: tuple[Incident, ...]
    problems: tuple[GroupProblem, ...]

    @cached_property
    def prices(self) -> Prices:
        return group_prices(self.health.groups, self.snapshot.price_list, self.snapshot.listing.rates)

    @cached_property
    def quotas(self) -> tuple[QuotaUse, ...]:
        return limits.quota_use(self.snapshot.quotas, self._counted_nodes(), self.snapshot.listing.gpu_label)

    def headroom(self) -> limits.Headroom:
        gpu_label = self.snapshot.listing.gpu_label
        plain = {
            name: node
            for name, node in self.snapshot.nodes.items()
            if name not in self.starting and limits.is_plain(node, gpu_label)
        }
        others = self._counted_nodes(without=plain)
        return limits.Headroom.for_growth(
            self.settings.limits, plain.values(), others, gpu_label, self.quotas
        )

    def add_upcoming_nodes(self, planned: Mapping[str, int]) -> dict[UpcomingNode, int]:
        """Adds rows for the arriving nodes, and for so many `planned` ones by group. Call it in a trial."""
        rows: dict[UpcomingNode, int] = {}
        for group_id, each in sorted(self.health.groups.items()):
            count = min(each.arriving + planned.get(group_id, 0), _MOST_UPCOMING)
            if each.template and count:
                added = self.add_nodes(group_id, each.template, count)
                rows |= {UpcomingNode(group_id, ordinal): row for ordinal, row in enumerate(added)}
        return rows

    def add_nodes(self, group_id: str, template: NodeTemplate, count: int) -> range:
        cluster = self.snapshot.cluster
        first = len(cluster.columns)  # Only the host name is made from it, and that must be unique.
        return cluster.add_nodes(template, [f"{group_id}-new-{first + n}" for n in range(count)])

    def _counted_nodes(self, without: Collection[str] = ()) -> Iterator[limits.CountedNodes]:
        health = self.health
        for name, node in self.snapshot.nodes.items():
            if name in without:
                continue
            group, expected = health.groups.get(health.group_of_node.get(name, "")), self.starting.get(name)
            template = group.template.node if group and group.template else None
            yield limits.CountedNodes(node, expected.node if expected else node, template)
        for each in health.groups.values():
            if each.arriving:
                node = each.template.node if each.template else limits.UNKNOWN_NODE
                yield limits.CountedNodes(node, node, None, each.arriving)


@dataclass(frozen=True, slots=True)
class _GroupState:
    health: GroupHealth
    members: dict[str, GroupMember]
    classes: dict[str, NodeClass]
    template: GroupTemplate
    progress: Progress
    backoff: Backoff | None
    """This one is remembered, whether or not it lasts."""


def build_state(
    snapshot: Snapshot, memory: Memory, settings: Settings, clock: Clock
) -> tuple[ClusterState, Memory]:
    readiness = Readiness(settings.templates, snapshot.listing.gpu_label)
    observer = NodeObserver(snapshot, memory, settings.templates, readiness, clock)
    groups = {group.id: _group_state(group, settings, observer) for group in snapshot.listing.groups}
    members: dict[str, GroupMember] = {}
    classes: dict[str, NodeClass] = {}
    starting: dict[str, NodeTemplate | None] = {}
    group_of_node: dict[str, str] = {}
    for gone in snapshot.censuses.keys() - groups.keys():
        del snapshot.censuses[gone]
    for group_id, each in groups.items():
        members |= each.members
        group_of_node |= dict.fromkeys(each.members, group_id)
        classes |= each.classes
        starting |= each.template.starting | {late.node_name: None for late in each.progress.late}
    for name, node in snapshot.nodes.items() if len(classes) < len(snapshot.nodes) else ():
        if name not in classes:
            young = not (
                readiness.is_ready(node) or clock.passed(node.created + settings.health.startup_time)
            )
            classes[name] = NodeClass.BEING_DELETED if node.deleting else class_of(node, young, readiness)

    counts = _count(classes, snapshot, readiness)
    counts.unregistered = sum(each.health.counts.unregistered for each in groups.values())
    counts.long_unregistered = sum(each.health.counts.long_unregistered for each in groups.values())
    harmless = counts.unready and _harmless_unmanaged(classes, members, snapshot, settings.health, clock)
    health = Health(
        counts,
        _fault(counts, harmless, settings),
        {group_id: each.health for group_id, each in groups.items()},
        classes,
        group_of_node,
    )
    found = [each.progress for each in groups.values()]
    repairs = Repairs(
        discards=tuple(each.discard for each in found if each.discard and not snapshot.stale),
        targets=tuple(each.lowering for each in found if each.lowering and not snapshot.stale),
    )
    incidents = tuple(incident for each in found for incident in each.incidents)
    problems = snapshot.listing.problems + tuple(
        GroupProblem(group_id, text) for group_id, each in groups.items() for text in each.progress.problems
    )
    problems += tuple(GroupProblem("", text) for text in faults_of(snapshot.price_list, health.groups))
    state = ClusterState(
        snapshot, settings, clock, readiness, health, members, starting, repairs, incidents, problems
    )
    return state, _next_memory(memory, groups, settings.health, clock)


def _group_state(group: NodeGroup, settings: Settings, observer: NodeObserver) -> _GroupState:
    snapshot, memory, readiness, clock = (
        observer.snapshot,
        observer.memory,
        observer.readiness,
        observer.clock,
    )
    if (target := memory.resizing.get(group.id, 0)) > group.target:
        group = replace(group, target=target)
    own, census = _settings_of(group.options, settings), snapshot.censuses.get(group.id)
    if not (census and census.holds_for(group, own, snapshot.nodes, readiness)):
        census = snapshot.censuses[group.id] = Census(group, own, snapshot.nodes, readiness)
    template = template_of(group, census, own.startup_time, observer)
    starting = {name: class_of(snapshot.nodes[name], True, readiness) for name in template.starting}
    members, classes = census.members, census.classes | starting

    check = ProvisioningCheck(group, own.provision_time, memory, settings.health, clock)
    progress = check.run(template.starting, snapshot.listing.groups)
    if differences := "; ".join(template.mismatches):
        message = f"its nodes differ from what it declares, and count until that changes: {differences}"
        progress.problems.insert(0, message)
    if never_started := template.observed.never_started:
        progress.incidents.append(timed_out(group, len(never_started), own.startup_time))
    backoff = memory.backoff.get(group.id)
    for incident in progress.incidents:
        backoff = outcomes.next_backoff(backoff, incident.code, incident.message, clock.now, settings.health)
    lasting = (
        each for each in (backoff, memory.unreachable.get(group.id)) if each and not clock.passed(each.until)
    )

    counts = _count(classes, snapshot, readiness)
    counts.unregistered = len(progress.booting)
    counts.long_unregistered = len(progress.overdue) + len(progress.lost)
    missing = counts.unready + len(progress.failed) + progress.unmade_overdue
    healthy = not _too_many(missing, counts.registered - counts.being_deleted, settings.health)
    health = GroupHealth(
        group,
        counts,
        healthy,
        progress.arriving,
        next(lasting, None),
        template.template,
        progress.blocked,
        template.at_best,
        template.unseen,
        template.learning,
    )
    return _GroupState(health, members, classes, template, progress, backoff)


def _settings_of(options: GroupOptions, settings: Settings) -> GroupSettings:
    down, health = settings.scale_down, settings.health
    flags = GroupSettings(
        down.utilization_threshold,
        down.gpu_utilization_threshold,
        down.unneeded_time,
        down.unready_time,
        health.provision_time,
        health.startup_time,
        down.ignore_daemon_utilization,
        down.windows,
        down.max_disrupted,
    )
    own = {name: value for name in GroupSettings.__slots__ if (value := getattr(options, name)) is not None}
    return dataclasses.replace(flags, **own) if own else flags


def _next_memory(
    memory: Memory, groups: Mapping[str, _GroupState], settings: HealthSettings, clock: Clock
) -> Memory:
    # A mistyped annotation takes a group out of the listing, so it is not forgotten at once.
    remembered = set(memory.cooldowns).union(
        memory.learned_templates,
        memory.backoff,
        memory.unreachable,
        memory.provisioning,
        memory.wasted_raises,
    )
    unlisted = {key: memory.unlisted_since.get(key, clock.now) for key in remembered - groups.keys()}
    latest = sorted(set(unlisted.values()))[-_MOST_UNLISTINGS:]
    forgotten = {
        key
        for key, since in unlisted.items()
        if since < latest[0] or clock.passed(since + _FORGET_UNLISTED_AFTER)
    }

    def updated(table: Mapping[str, T], changes: Mapping[str, T | None]) -> dict[str, T]:
        return {key: each for key, each in {**table, **changes}.items() if each and key not in forgotten}

    def recent(table: Mapping[str, Backoff]) -> dict[str, Backoff]:
        return {
            key: each
            for key, each in table.items()
            if not clock.passed(max(each.until, each.failed_at + settings.backoff_reset))
        }

    states = groups.values()
    return replace(
        memory,
        unlisted_since=unlisted,
        cooldowns=updated(memory.cooldowns, {}),
        unreachable=recent(updated(memory.unreachable, {})),
        backoff=recent(updated(memory.backoff, {key: each.backoff for key, each in groups.items()})),
        provisioning=updated(memory.provisioning, {key: each.progress.owed for key, each in groups.items()}),
        wasted_raises=updated(
            memory.wasted_raises, {key: each.progress.wasted for key, each in groups.items()}
        ),
        learned_templates=updated(
            memory.learned_templates, {key: each.template.learned for key, each in groups.items()}
        ),
        first_seen={key: seen for each in states for key, seen in each.progress.first_seen.items()},
        reported_failures={instance.id for each in states for instance in each.progress.given_up},
        starting={node.uid for each in states for node in each.template.observed.starting},
        settled={node.uid for each in states for node in each.template.observed.settled},
    )


def _count(classes: Mapping[str, NodeClass], snapshot: Snapshot, readiness: Readiness) -> NodeCounts:
    found = list(classes.values())
    tally = {each: found.count(each) for each in NodeClass}
    named = classes.items() if tally[NodeClass.UNREADY] else ()
    unready = (snapshot.nodes[name] for name, each in named if each is NodeClass.UNREADY)
    return NodeCounts(
        ready=tally[NodeClass.READY],
        not_started=tally[NodeClass.NOT_STARTED],
        unready=tally[NodeClass.UNREADY],
        resource_unready=sum(node.ready and readiness.lacks_gpu(node) for node in unready),
        suspended=tally[NodeClass.SUSPENDED],
        being_deleted=tally[NodeClass.BEING_DELETED],
    )


def _harmless_unmanaged(
    classes: Mapping[str, NodeClass],
    managed: Collection[str],
    snapshot: Snapshot,
    settings: HealthSettings,
    clock: Clock,
) -> int:
    """A node in no group tells of an outage only if it has just stopped reporting Ready."""
    unready = (name for name, found in classes.items() if found is NodeClass.UNREADY and name not in managed)
    return sum(
        node.ready or clock.passed(node.ready_since + settings.startup_time)
        for node in map(snapshot.nodes.__getitem__, unready)
    )


def _fault(counts: NodeCounts, left_out: int, settings: Settings) -> str:
    if not settings.scale_up.from_zero and not counts.ready:
        return "Cluster has no ready nodes." if counts.registered else "Cluster has no nodes."
    unhealthy = _too_many(counts.unready - left_out, counts.registered - left_out, settings.health)
    return "Cluster is unhealthy" if unhealthy else ""


def _too_many(unready: int, total: int, settings: HealthSettings) -> bool:
    return unready > settings.ok_unready_count and unready * 100 > settings.max_unready_percentage * total
