"""What a group's next node will be, learned from its real nodes.

A group's declaration is a promise. A new node gets a grace period to keep it, during which the node
counts as what was promised, so its pods wait for it and nothing is bought twice. After that the node
is the truth, and teaches the lesson that takes the declaration's place.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.devices import template_slices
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
from nodetide.model.pod import Pod
from nodetide.model.settings import TemplateSettings
from nodetide.model.taints import CORDON_TAINT, HARD_TAINT, Taint, first_untolerated
from nodetide.planning import daemons, lessons, promises
from nodetide.planning.clock import Clock
from nodetide.planning.lessons import Definition
from nodetide.planning.readiness import Readiness
from nodetide.planning.snapshot import Snapshot

LABEL_GRACE = 120.0
"""For labels and taints to come and go. Devices and drivers get the whole start-up time."""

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
        # What was learned holds for as long as an edit does not reach new nodes.
        kept = self._memory.lessons.get(group.id) if group.withheld else None
        definition = Definition(kept.definition if kept else group.definition, self._declared(group))
        lesson = self._recall(group.id, definition, current)
        promise = definition.expects(lesson)
        starting = [
            node
            for node in nodes
            if self._is_starting(node, None if node.name in outdated else promise, startup_time)
        ]

        teachers = self._teachers(current, lesson)
        if teachers:
            shown = self._shown_by(teachers, lesson, promise, definition.declared)
            lesson = lessons.taught(lesson, shown, teachers[-1].created, definition, self._clock.now)
        elif lesson:
            lesson = lessons.orphaned(lesson, self._clock.now)

        expected = definition.expects(lesson)
        newcomer = next((node for node in reversed(starting) if node.name not in outdated), None)
        if expected and newcomer and not (teachers and teachers[-1].created > newcomer.created):
            # What does not fit the node that has come must not seem to fit the next one.
            expected = promises.once_started(self._copy(newcomer), expected)
            if lesson is None or (lesson.tentative and not definition.supersedes(lesson)):
                lesson = replace(definition.lesson(expected, newcomer.created), tentative=True)
        if lesson:
            self._memory.lessons[group.id] = lesson

        # With nothing better, any node of the group will do, and is not remembered.
        source = expected or (self._copy(nodes[-1]) if nodes else None)
        template = source and self._finish(source, lesson, teachers[-1] if teachers else None)
        return Study(
            template,
            {node.name: template and promises.once_started(self._look(node), template) for node in starting},
            [node.name for node in current if self._never_started(node)],
            promises.mismatches(expected, definition.declared) if expected and definition.declared else [],
        )

    def _recall(self, group_id: str, definition: Definition, nodes: list[Node]) -> Lesson | None:
        lesson = self._memory.lessons.pop(group_id, None)
        lesson = lesson and lessons.under_definition(lesson, definition, nodes, self._memory.decided_at)
        return lesson and lessons.aged(lesson, self._settings.lesson_lifetime, self._clock)

    # Starting

    def _is_starting(self, node: Node, promise: NodeTemplate | None, startup_time: float) -> bool:
        if self._clock.passed(node.created + startup_time):
            return False
        if node.uid not in self._had_settled and node.taint(HARD_TAINT):
            return False  # If it is spared, its grace period goes on.
        starting = node.uid not in self._had_settled and self._has_more_to_show(node, promise)
        (self._memory.starting if starting else self._memory.settled).add(node.uid)
        return starting

    def _has_more_to_show(self, node: Node, promise: NodeTemplate | None) -> bool:
        if not self._readiness.has_started(node):
            return True
        if promise is None:
            return False
        gaps = promises.gaps_of(self._look(node), promise)
        if gaps.devices or gaps.pools or (gaps.drivers and self._settings.volume_limits):
            return True
        # A cordon that was there before the first decision is taken for someone's.
        closed = gaps.extra_taints or (node.cordoned and self._memory.decided_at > 0)
        unlike = gaps.labels or gaps.taints or (closed and not self._was_open_before(node))
        return bool(unlike) and not self._clock.passed(max(node.created, node.ready_since) + LABEL_GRACE)

    def _was_open_before(self, node: Node) -> bool:
        """Some nodes join tainted or cordoned. One that runs a pod it would now refuse was closed later."""
        taints = (*node.taints, Taint(CORDON_TAINT)) if node.cordoned else node.taints
        return any(
            first_untolerated(taints, pod.shape.tolerations)
            for pod in self._residents(node)
            if not (pod.policy.daemon or pod.policy.mirror)
        )

    def _never_started(self, node: Node) -> bool:
        if node.uid not in self._were_starting or node.uid in self._memory.starting or node.taint(HARD_TAINT):
            return False
        return not self._readiness.has_started(node) or (node.cordoned and not self._was_open_before(node))

    # Learning

    def _teachers(self, nodes: list[Node], lesson: Lesson | None) -> list[Node]:
        able = [node for node in nodes if self._can_teach(node) and lessons.may_teach(node, lesson)]
        # Whatever cordons a node tends to taint and label it too.
        in_service = [node for node in able if not node.cordoned]
        return in_service or ([] if lesson and not lesson.tentative else able)

    def _can_teach(self, node: Node) -> bool:
        if node.uid in self._memory.starting or (node.taints and node.taint(HARD_TAINT)):
            return False
        if self._readiness.lacks_gpu(node):
            # A node that never got its GPU broke a promise, whereas one that lost it is only unwell.
            return node.ready and self._never_started(node)
        return self._readiness.has_started(node)

    def _shown_by(
        self,
        teachers: list[Node],
        old: Lesson | None,
        promise: NodeTemplate | None,
        declared: NodeTemplate | None,
    ) -> NodeTemplate:
        """The newest teacher, without what has only befallen it."""
        newest = teachers[-1]
        shown = self._copy(newest)
        if newest.uid in self._were_starting and not (newest.cordoned or self._was_open_before(newest)):
            return shown
        # It was not seen to be born with its taints, so they may be someone's mark on this one node.
        known = {taint for each in (promise, declared) if each for taint in each.node.taints}
        alone_is_enough = old is None or newest.created > old.node_created
        witnesses = teachers[-2:] if (len(teachers) > 1 or alone_is_enough) and not newest.cordoned else []
        taints = tuple(
            taint
            for taint in shown.node.taints
            if taint in known or (witnesses and all(taint in node.taints for node in witnesses))
        )
        shown = replace(shown, node=replace(shown.node, taints=taints))
        if old and not old.tentative and newest.created == old.node_created:
            others = [self._look(node) for node in teachers[-2:-1]] + ([declared] if declared else [])
            return promises.with_devices_back(shown, old.template, others)
        return shown

    # Reading nodes and declarations

    def _look(self, node: Node) -> NodeTemplate:
        """The node as it is, without its passing taints and its pods."""
        cluster = self._snapshot.cluster
        csi_node = cluster.columns.csi_nodes[cluster.row_of[node.name]]
        return NodeTemplate(replace(node, taints=self._readiness.lasting_taints(node)), (), csi_node)

    def _copy(self, node: Node) -> NodeTemplate:
        """All that holds for the node's successors too."""
        own_names = (node.name, node.labels.get(HOSTNAME))
        labels = {key: OWN_NAME if value in own_names else value for key, value in node.labels.items()}
        look = self._look(node)
        return NodeTemplate(
            Node(
                "template",
                FrozenMap(labels),
                node.allocatable,
                node.capacity,
                look.node.taints,
                slices=template_slices(node.slices),
            ),
            daemons.system_pods(self._residents(node), node.name),
            look.csi_node,
        )

    def _residents(self, node: Node) -> list[Pod]:
        cluster = self._snapshot.cluster
        return list(cluster.columns.residents[cluster.row_of[node.name]])

    def _declared(self, group: NodeGroup) -> NodeTemplate | None:
        if group.declared is None:
            return None
        node = replace(group.declared.node, taints=self._readiness.lasting_taints(group.declared.node))
        return replace(group.declared, node=node)

    def _finish(self, template: NodeTemplate, lesson: Lesson | None, teacher: Node | None) -> NodeTemplate:
        if lesson is None or lesson.tentative:
            labels = template.node.labels
            beta = {old: labels[new] for new, old in _BETA_LABELS.items() if new in labels}
            template = replace(template, node=replace(template.node, labels=FrozenMap(beta | labels)))
        if not self._settings.volume_limits:
            template = replace(template, csi_node=None)
        complete = Kind.DAEMON_SET in self._snapshot.denied or (
            teacher is not None
            and lesson is not None
            and lesson.orphaned_at is None
            and not self._settings.force_daemon_sets
            and self._clock.passed(max(teacher.created, teacher.ready_since) + _DAEMON_GRACE)
        )
        return daemons.furnish(template, self._snapshot.controllers[Kind.DAEMON_SET], complete=complete)
