"""What is remembered of a group's real nodes, and when it stops being believed.

The newest node that has started teaches the lesson. It outlasts that node, and the group's return to
zero, until the group's definition changes. One exception keeps a single faulty machine from stranding
a group: where an earlier node did better, the group gets another try after a while.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.memory import Lesson
from nodetide.model.node import Node, NodeTemplate
from nodetide.planning import promises
from nodetide.planning.clock import Clock

RETRIAL = 3600.0
"""How long after a node that may have been faulty has gone."""


@dataclass(frozen=True, slots=True)
class Definition:
    """A group's, as it stands."""

    fingerprint: str
    """Empty while it cannot be told."""
    declared: NodeTemplate | None

    def supersedes(self, lesson: Lesson) -> bool:
        return bool(self.fingerprint) and lesson.definition not in ("", self.fingerprint)

    def lesson(self, template: NodeTemplate, node_created: float) -> Lesson:
        return Lesson(template, self.fingerprint, node_created, declared=self.declared)

    def expects(self, lesson: Lesson | None) -> NodeTemplate | None:
        if lesson is None:
            return self.declared
        if self.supersedes(lesson) and lesson.declared and self.declared:
            return promises.amended(lesson.template, lesson.declared, self.declared)
        return lesson.template


def under_definition(
    lesson: Lesson, definition: Definition, nodes: list[Node], last_look: float
) -> Lesson | None:
    """A lesson of an earlier definition lasts only as long as that definition's nodes."""
    if not definition.supersedes(lesson):
        if definition.fingerprint and not lesson.definition:
            return replace(lesson, definition=definition.fingerprint, declared=definition.declared)
        return lesson
    if lesson.superseded_until < lesson.node_created:
        seen = [node.created for node in nodes if node.created <= last_look]
        lesson = replace(lesson, superseded_until=max([lesson.node_created, *seen]))
    return lesson if any(node.created <= lesson.superseded_until for node in nodes) else None


def aged(lesson: Lesson, lifetime: float, clock: Clock) -> Lesson | None:
    if lesson.orphaned_at is None:
        return lesson
    if clock.passed(lesson.orphaned_at + lifetime):
        return None
    if lesson.earlier and clock.passed(lesson.orphaned_at + RETRIAL):
        return replace(lesson, template=lesson.earlier, earlier=None, shortfalls=(), tentative=True)
    return lesson


def may_teach(node: Node, lesson: Lesson | None) -> bool:
    """Once a node of the present definition has taught, those of earlier ones have nothing to add."""
    return lesson is None or not node.created <= lesson.superseded_until < lesson.node_created


def taught(
    old: Lesson | None, shown: NodeTemplate, created: float, definition: Definition, now: float
) -> Lesson:
    """The lesson, given what the newest started node shows and when that node was created."""
    if old is None:
        return definition.lesson(shown, created)
    if definition.supersedes(old) and created > old.superseded_until:
        return replace(definition.lesson(shown, created), superseded_until=old.superseded_until)
    if created < old.node_created and not old.tentative:
        # A later node fell short of this one and has gone. It stays the truth until this one changes.
        shortfalls = tuple(promises.shortfalls(old.template, shown))
        if shortfalls and old.shortfalls in ((), shortfalls):
            return replace(orphaned(old, now), shortfalls=shortfalls)
    best = old.earlier or (None if old.tentative else old.template)
    earlier = best if best and promises.gaps_of(shown, best).may_be_a_fault else None
    return Lesson(
        shown, old.definition, created, old.declared, superseded_until=old.superseded_until, earlier=earlier
    )


def orphaned(lesson: Lesson, now: float) -> Lesson:
    return replace(lesson, orphaned_at=now) if lesson.orphaned_at is None else lesson
