"""The state of every node and group, before anything is decided."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nodetide.model.groups import GroupProblem, Instance, InstanceState, NodeGroup
from nodetide.model.health import GroupHealth, Health, NodeClass, NodeCounts
from nodetide.model.memory import Backoff, Memory
from nodetide.model.node import Node, NodeTemplate
from nodetide.model.plan import Incident
from nodetide.model.settings import HealthSettings, Settings
from nodetide.planning import outcomes
from nodetide.planning.clock import Clock
from nodetide.planning.machines import Machines, Members, timed_out
from nodetide.planning.options import Options, options_of
from nodetide.planning.readiness import Readiness
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.templates import Templates

_FORGET_UNLISTED_AFTER = 3600.0


@dataclass(slots=True)
class Member:
    group: NodeGroup
    instance: Instance
    options: Options


class Survey:
    """Building one updates `memory`: templates are learned, and failed groups go into backoff."""

    def __init__(self, snapshot: Snapshot, memory: Memory, settings: Settings, clock: Clock) -> None:
        self.members: dict[str, Member] = {}
        """By node name."""
        self.starting: dict[str, NodeTemplate | None] = {}
        self.readiness = Readiness(settings.templates, snapshot.listing.gpu_label)
        self.machines = Machines(snapshot.listing.groups, memory, settings.health, clock)
        self.problems: list[GroupProblem] = list(snapshot.listing.problems)
        self._snapshot = snapshot
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._templates = Templates(snapshot, memory, settings.templates, self.readiness, clock)
        self._classes: dict[str, NodeClass] = {}

        groups = {group.id: self._survey_group(group) for group in snapshot.listing.groups}
        for name, node in snapshot.nodes.items():
            if name not in self._classes:
                self._classes[name] = self._class_of_unmanaged(node)
        counts = self._count(list(snapshot.nodes.values()))
        counts.unregistered = sum(each.counts.unregistered for each in groups.values())
        counts.long_unregistered = sum(each.counts.long_unregistered for each in groups.values())
        group_of_node = {name: member.group.id for name, member in self.members.items()}
        self.health = Health(counts, self._fault(counts), groups, self._classes, group_of_node)
        self.problems += self.machines.problems
        self._forget_unlisted()

    @property
    def incidents(self) -> list[Incident]:
        return self.machines.incidents

    def _survey_group(self, group: NodeGroup) -> GroupHealth:
        if (target := self._memory.resizing.get(group.id, 0)) > group.target:
            group = replace(group, target=target)
        options, known = options_of(group, self._settings), self._snapshot.nodes
        instances = [each for each in group.instances if each.node_name in known]
        self.members.update((each.node_name, Member(group, each, options)) for each in instances)
        nodes = [known[each.node_name] for each in instances]
        leaving = {each.node_name for each in instances if each.state is InstanceState.DELETING}
        staying = [node for node in nodes if node.name not in leaving and not node.deleting]

        outdated = {each.node_name for each in instances if each.outdated}
        study = self._templates.study(group, staying, outdated, options.startup_time)
        self.starting |= study.starting
        self._classes.update((node.name, NodeClass.BEING_DELETED) for node in nodes)
        self._classes.update(
            (node.name, self._class_of(node, node.name in study.starting)) for node in staying
        )
        if study.broken_promises:
            differences = "; ".join(study.broken_promises)
            message = f"its nodes differ from what it declares, and count until that changes: {differences}"
            self.problems.append(GroupProblem(group.id, message))

        earlier = len(self.incidents)
        absent = self.machines.examine(group, study.starting, options.provision_time)
        self.starting.update((each.node_name, None) for each in absent.late)
        if study.never_started:
            self.incidents.append(timed_out(group, len(study.never_started), options.startup_time))
        for incident in self.incidents[earlier:]:
            outcomes.growth_failed(
                self._memory,
                group.id,
                incident.code,
                incident.message,
                self._clock.now,
                self._settings.health,
            )

        counts = self._count(nodes)
        counts.unregistered = len(absent.booting)
        counts.long_unregistered = len(absent.overdue) + len(absent.lost)
        healthy = _is_healthy(counts, absent, self._settings.health)
        return GroupHealth(
            group, counts, healthy, absent.arriving, self._backoff(group), study.template, absent.blocked
        )

    def _class_of(self, node: Node, starting: bool) -> NodeClass:
        if node.suspended:
            return NodeClass.SUSPENDED
        if starting:
            return NodeClass.NOT_STARTED
        return NodeClass.READY if self.readiness.is_ready(node) else NodeClass.UNREADY

    def _class_of_unmanaged(self, node: Node) -> NodeClass:
        if node.deleting:
            return NodeClass.BEING_DELETED
        startup_ends = node.created + self._settings.health.startup_time
        return self._class_of(
            node, not self.readiness.is_ready(node) and not self._clock.passed(startup_ends)
        )

    def _count(self, nodes: list[Node]) -> NodeCounts:
        classes = [self._classes[node.name] for node in nodes]
        unready = [node for node, found in zip(nodes, classes, strict=True) if found is NodeClass.UNREADY]
        return NodeCounts(
            ready=classes.count(NodeClass.READY),
            not_started=classes.count(NodeClass.NOT_STARTED),
            unready=len(unready),
            resource_unready=sum(node.ready and self.readiness.lacks_gpu(node) for node in unready),
            suspended=classes.count(NodeClass.SUSPENDED),
            being_deleted=classes.count(NodeClass.BEING_DELETED),
        )

    def _backoff(self, group: NodeGroup) -> Backoff | None:
        for table in (self._memory.backoff, self._memory.unreachable):
            if backoff := table.get(group.id):
                if not self._clock.passed(backoff.until):
                    return backoff
                if self._clock.passed(backoff.failed_at + self._settings.health.backoff_reset):
                    del table[group.id]
        return None

    def _fault(self, counts: NodeCounts) -> str:
        if not self._settings.scale_up.from_zero and not counts.ready:
            return "Cluster has no ready nodes." if counts.registered else "Cluster has no nodes."
        if _too_many(counts.unready, counts.registered, self._settings.health):
            return "Cluster is unhealthy"
        return ""

    def _forget_unlisted(self) -> None:
        """Not at once, since a group drops out of the listing while one of its annotations is mistyped."""
        memory, listed = self._memory, self.health.groups
        tables: tuple[dict[str, Any], ...] = (
            memory.lessons,
            memory.backoff,
            memory.unreachable,
            memory.cooldowns,
            memory.provisioning,
            memory.wasted_raises,
        )
        remembered = {group_id for table in tables for group_id in table}
        memory.unlisted_since = {
            group_id: memory.unlisted_since.get(group_id, self._clock.now)
            for group_id in remembered - listed.keys()
        }
        for group_id, since in memory.unlisted_since.items():
            if self._clock.passed(since + _FORGET_UNLISTED_AFTER):
                for table in tables:
                    table.pop(group_id, None)


def _is_healthy(counts: NodeCounts, absent: Members, settings: HealthSettings) -> bool:
    missing = counts.unready + len(absent.failed) + absent.unmade_overdue
    return not _too_many(missing, counts.registered - counts.being_deleted, settings)


def _too_many(unready: int, total: int, settings: HealthSettings) -> bool:
    return unready > settings.ok_unready_count and unready * 100 > settings.max_unready_percentage * total
