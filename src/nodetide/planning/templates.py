"""What a group's next node will be, learned from its real nodes.

A group's declaration is a promise. A new node gets a grace period to keep it, during which the node
counts as what was promised, so its pods wait for it and nothing is bought twice. After that the node
is the truth: the newest one teaches the template, and the lesson outlasts the group's return to zero
until the group's definition changes.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import NodeGroup
from nodetide.model.kinds import Kind
from nodetide.model.memory import Lesson, Memory
from nodetide.model.node import (
    BETA_INSTANCE_TYPE,
    BETA_REGION,
    BETA_ZONE,
    HOSTNAME,
    INSTANCE_TYPE,
    OWN_NAME,
    REGION,
    ZONE,
    Node,
    NodeTemplate,
)
from nodetide.model.settings import TemplateSettings
from nodetide.model.storage import CsiNode
from nodetide.model.taints import HARD_TAINT
from nodetide.planning import daemons, promises
from nodetide.planning.clock import Clock
from nodetide.planning.readiness import Readiness
from nodetide.planning.snapshot import Snapshot

LABEL_GRACE = 120.0
"""For labels to appear and undeclared taints to go. Devices and drivers get the whole start-up time."""

_DAEMON_GRACE = 60.0
_BETA_LABELS = {INSTANCE_TYPE: BETA_INSTANCE_TYPE, ZONE: BETA_ZONE, REGION: BETA_REGION}


@dataclass(slots=True)
class Study:
    template: NodeTemplate | None
    starting: dict[str, NodeTemplate | None]
    """The nodes within their grace period, each as it should turn out."""
    never_started: list[str]
    """The nodes whose start-up time has just run out."""
    broken_promises: list[str]


class Templates:
    """Studies each group once, and writes what it learns to `memory`."""

    def __init__(
        self,
        snapshot: Snapshot,
        memory: Memory,
        settings: TemplateSettings,
        readiness: Readiness,
        clock: Clock,
    ) -> None:
        self._snapshot = snapshot
        self._memory = memory
        self._settings = settings
        self._readiness = readiness
        self._clock = clock
        self._were_starting, memory.starting = memory.starting, set()
        self._had_settled, memory.settled = memory.settled, set()

    def study(self, group: NodeGroup, nodes: list[Node], outdated: set[str], startup_time: float) -> Study:
        """`nodes` are the group's, without those being deleted."""
        nodes = sorted(
            (node for node in nodes if not node.unreadable), key=lambda node: (node.created, node.name)
        )
        current = [node for node in nodes if node.name not in outdated]
        declared = self._declared(group)
        lesson = self._memory.lessons.pop(group.id, None)
        if lesson and not self._still_holds(lesson, group, current):
            lesson = None
        promise = lesson.template if lesson else declared

        starting = [node for node in current if self._is_starting(node, promise, startup_time)]
        teachers = [node for node in current if self._can_teach(node)]
        if teachers:
            lesson = self._learn(group, teachers, lesson, promise)
        elif lesson and lesson.orphaned_at is None:
            lesson = replace(lesson, orphaned_at=self._clock.now)
        if starting and promise and not (teachers and teachers[-1].created > starting[-1].created):
            lesson = lesson or Lesson(promise, group.definition, starting[-1].created)
            lesson = replace(lesson, template=promises.with_real_size(lesson.template, starting[-1]))
        if lesson:
            self._memory.lessons[group.id] = lesson

        # With nothing better, any node of the group will do, and is not remembered.
        source = lesson.template if lesson else declared or (self._copy(nodes[-1]) if nodes else None)
        template = source and self._finish(source, teachers[-1] if teachers else None)
        return Study(
            template,
            {
                node.name: template and promises.as_promised(node, self._csi_node(node), template)
                for node in starting
            },
            [node.name for node in current if self._never_started(node)],
            promises.broken_promises(declared, lesson.template) if declared and lesson else [],
        )

    def _still_holds(self, lesson: Lesson, group: NodeGroup, nodes: list[Node]) -> bool:
        if group.definition and lesson.definition not in ("", group.definition):
            return any(node.created <= lesson.node_created for node in nodes)
        expiry = None if lesson.orphaned_at is None else lesson.orphaned_at + self._settings.lesson_lifetime
        return expiry is None or not self._clock.passed(expiry)

    def _is_starting(self, node: Node, promise: NodeTemplate | None, startup_time: float) -> bool:
        if self._clock.passed(node.created + startup_time):
            return False
        starting = node.uid not in self._had_settled and self._has_more_to_show(node, promise)
        (self._memory.starting if starting else self._memory.settled).add(node.uid)
        return starting

    def _has_more_to_show(self, node: Node, promise: NodeTemplate | None) -> bool:
        if not self._readiness.is_ready(node) or self._readiness.is_uninitialized(node):
            return True
        if promise is None:
            return False
        gaps = promises.gaps_of(node, self._readiness.lasting_taints(node), self._csi_node(node), promise)
        if gaps.devices or (gaps.drivers and self._settings.volume_limits):
            return True
        # Some nodes join cordoned. One that was there before the first decision was cordoned by someone.
        joined_cordoned = node.cordoned and self._memory.decided_at > 0 and not node.taint(HARD_TAINT)
        unlike = gaps.labels or gaps.taints or joined_cordoned
        return bool(unlike) and not self._clock.passed(max(node.created, node.ready_since) + LABEL_GRACE)

    def _never_started(self, node: Node) -> bool:
        out_of_time = node.uid in self._were_starting and node.uid not in self._memory.starting
        return out_of_time and not self._readiness.is_ready(node)

    def _can_teach(self, node: Node) -> bool:
        if node.uid in self._memory.starting or (node.taints and node.taint(HARD_TAINT)):
            return False
        if self._readiness.lacks_gpu(node):
            # A node that never got its GPU broke a promise, whereas one that lost it is only unwell.
            return node.ready and self._never_started(node)
        return self._readiness.is_ready(node)

    def _learn(
        self, group: NodeGroup, teachers: list[Node], old: Lesson | None, promise: NodeTemplate | None
    ) -> Lesson:
        newest = teachers[-1]
        shown = self._copy(newest)
        if newest.uid not in self._were_starting:
            # It was not seen to be born with its taints, so they may be someone's mark on this one node.
            witnesses = teachers[-2:] if len(teachers) > 1 or old is None else []
            taints = tuple(
                taint
                for taint in shown.node.taints
                if (promise and taint in promise.node.taints)
                or (witnesses and all(taint in node.taints for node in witnesses))
            )
            shown = replace(shown, node=replace(shown.node, taints=taints))
        if old is None or newest.created > old.node_created:
            return Lesson(shown, group.definition, newest.created)
        if newest.created < old.node_created:
            # A later node fell short of this one and has gone. It stays the truth until this one changes.
            shortfalls = tuple(promises.broken_promises(shown, old.template))
            if shortfalls and old.shortfalls in ((), shortfalls):
                return replace(old, shortfalls=shortfalls, orphaned_at=None)
        return Lesson(shown, old.definition or group.definition, newest.created)

    def _copy(self, node: Node) -> NodeTemplate:
        own_names = (node.name, node.labels.get(HOSTNAME))
        labels = {key: OWN_NAME if value in own_names else value for key, value in node.labels.items()}
        cluster = self._snapshot.cluster
        return NodeTemplate(
            Node(
                "template",
                FrozenMap(labels),
                node.allocatable,
                node.capacity,
                self._readiness.lasting_taints(node),
            ),
            daemons.system_pods(cluster.columns.residents[cluster.row_of[node.name]], node.name),
            self._csi_node(node),
        )

    def _declared(self, group: NodeGroup) -> NodeTemplate | None:
        if group.declared is None:
            return None
        node = group.declared.node
        return replace(group.declared, node=replace(node, taints=self._readiness.lasting_taints(node)))

    def _finish(self, template: NodeTemplate, teacher: Node | None) -> NodeTemplate:
        if teacher is None:
            labels = template.node.labels
            beta = {old: labels[new] for new, old in _BETA_LABELS.items() if new in labels}
            template = replace(template, node=replace(template.node, labels=FrozenMap(beta | labels)))
        if not self._settings.volume_limits:
            template = replace(template, csi_node=None)
        complete = Kind.DAEMON_SET in self._snapshot.denied or (
            teacher is not None
            and not self._settings.force_daemon_sets
            and self._clock.passed(max(teacher.created, teacher.ready_since) + _DAEMON_GRACE)
        )
        return daemons.furnish(template, self._snapshot.controllers[Kind.DAEMON_SET], complete=complete)

    def _csi_node(self, node: Node) -> CsiNode | None:
        cluster = self._snapshot.cluster
        return cluster.columns.csi_nodes[cluster.row_of[node.name]]
