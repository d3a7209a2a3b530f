"""What a group's next node will be, in one pass: what it declares, what its nodes show, and both merged.

The newest node that has started is believed over the declaration. What was learned from it outlasts that
node, and the group's return to zero, until the group's definition changes. One exception keeps a single
faulty machine from stranding a group: where an earlier node did better, the group is tried again later.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import NodeGroup
from nodetide.model.kinds import Kind
from nodetide.model.memory import LearnedTemplate
from nodetide.model.node import (
    BETA_INSTANCE_TYPE,
    BETA_REGION,
    BETA_ZONE,
    INSTANCE_TYPE,
    REGION,
    ZONE,
    Node,
    NodeTemplate,
)
from nodetide.planning.clock import Clock
from nodetide.planning.state import daemons, template_diff
from nodetide.planning.state.observation import NodeObserver, Observation

RETRY_AFTER = 3600.0
"""How long after a node that may have been faulty has gone its group is tried again."""

_DAEMON_GRACE = 60.0
_BETA_LABELS = {INSTANCE_TYPE: BETA_INSTANCE_TYPE, ZONE: BETA_ZONE, REGION: BETA_REGION}


@dataclass(frozen=True, slots=True)
class GroupTemplate:
    template: NodeTemplate | None
    learned: LearnedTemplate | None
    observed: Observation
    starting: dict[str, NodeTemplate | None]
    """Each node within its grace period should turn out as this."""
    mismatches: list[str]
    """The group's nodes differ from its declaration in these ways."""


@dataclass(frozen=True, slots=True)
class _Definition:
    fingerprint: str
    """It is empty while it cannot be told."""
    declared: NodeTemplate | None

    def supersedes(self, learned: LearnedTemplate) -> bool:
        return bool(self.fingerprint) and learned.definition not in ("", self.fingerprint)

    def learn(self, template: NodeTemplate, node_created: float) -> LearnedTemplate:
        return LearnedTemplate(template, self.fingerprint, node_created, declared=self.declared)

    def expects(self, learned: LearnedTemplate | None) -> NodeTemplate | None:
        if learned is None:
            return self.declared
        if self.supersedes(learned) and learned.declared and self.declared:
            return template_diff.amended(learned.template, learned.declared, self.declared)
        return learned.template


def template_of(
    group: NodeGroup, nodes: list[Node], startup_time: float, observer: NodeObserver
) -> GroupTemplate:
    """`nodes` are the group's, without those that are being deleted."""
    memory, clock = observer.memory, observer.clock
    nodes = sorted(
        (node for node in nodes if not node.unreadable), key=lambda node: (node.created, node.name)
    )
    outdated = {each.node_name for each in group.instances if each.outdated}

    learned = memory.learned_templates.get(group.id)
    definition = _declared(group, learned, observer)
    if learned:
        current = [node.created for node in nodes if node.name not in outdated]
        learned = _under_definition(learned, definition, current, memory.decided_at)
    learned = learned and _aged(learned, observer.settings.learned_lifetime, clock)

    observed = observer.observe(
        nodes,
        outdated,
        expected=definition.expects(learned),
        declared=definition.declared,
        learned=learned,
        startup_time=startup_time,
    )

    learned, merged = _merged(definition, learned, observed, clock.now)
    # With nothing better, any node of the group will do, and is not remembered.
    template = merged or (observer.as_template(nodes[-1]) if nodes else None)
    template = template and _completed(template, learned, observed.source, observer)
    starting = {
        node.name: template and template_diff.once_started(observer.as_it_is(node), template)
        for node in observed.starting
    }
    mismatches = (
        template_diff.mismatches(merged, definition.declared) if merged and definition.declared else []
    )
    return GroupTemplate(template, learned, observed, starting, mismatches)


def _declared(group: NodeGroup, learned: LearnedTemplate | None, observer: NodeObserver) -> _Definition:
    if declared := group.declared:
        taints = observer.readiness.lasting_taints(declared.node)
        declared = replace(declared, node=replace(declared.node, taints=taints))
    # What was learned holds for as long as an edit does not reach new nodes.
    return _Definition(learned.definition if learned and group.withheld else group.definition, declared)


def _under_definition(
    learned: LearnedTemplate, definition: _Definition, nodes_created: list[float], last_decision: float
) -> LearnedTemplate | None:
    """What was learned under an earlier definition lasts only as long as that definition's nodes."""
    if not definition.supersedes(learned):
        if definition.fingerprint and not learned.definition:
            return replace(learned, definition=definition.fingerprint, declared=definition.declared)
        return learned
    if learned.superseded_until < learned.node_created:
        seen = [created for created in nodes_created if created <= last_decision]
        learned = replace(learned, superseded_until=max([learned.node_created, *seen]))
    return learned if any(created <= learned.superseded_until for created in nodes_created) else None


def _aged(learned: LearnedTemplate, lifetime: float, clock: Clock) -> LearnedTemplate | None:
    if learned.orphaned_at is None:
        return learned
    if clock.passed(learned.orphaned_at + lifetime):
        return None
    if learned.earlier and clock.passed(learned.orphaned_at + RETRY_AFTER):
        return replace(learned, template=learned.earlier, earlier=None, shortfalls=(), tentative=True)
    return learned


def _merged(
    definition: _Definition, learned: LearnedTemplate | None, observed: Observation, now: float
) -> tuple[LearnedTemplate | None, NodeTemplate | None]:
    """Returns what to remember, and the next node."""
    if observed.source and observed.template:
        learned = _updated(learned, observed.template, observed.source.created, definition, now)
    elif learned:
        learned = _orphaned(learned, now)
    merged = definition.expects(learned)
    if merged and observed.newcomer:
        # What does not fit the node that has come must not seem to fit the next one.
        merged = template_diff.once_started(observed.newcomer, merged)
        if learned is None or (learned.tentative and not definition.supersedes(learned)):
            learned = replace(definition.learn(merged, observed.newcomer_created), tentative=True)
    return learned, merged


def _updated(
    old: LearnedTemplate | None, shown: NodeTemplate, created: float, definition: _Definition, now: float
) -> LearnedTemplate:
    if old is None:
        return definition.learn(shown, created)
    if definition.supersedes(old) and created > old.superseded_until:
        return replace(definition.learn(shown, created), superseded_until=old.superseded_until)
    if created < old.node_created and not old.tentative:
        # A later node fell short of this one and has gone. It stays the truth until this one changes.
        shortfalls = tuple(template_diff.shortfalls(old.template, shown))
        if shortfalls and old.shortfalls in ((), shortfalls):
            return replace(_orphaned(old, now), shortfalls=shortfalls)
    best = old.earlier or (None if old.tentative else old.template)
    earlier = best if best and template_diff.gaps_of(shown, best).may_be_a_fault else None
    return LearnedTemplate(
        shown, old.definition, created, old.declared, superseded_until=old.superseded_until, earlier=earlier
    )


def _orphaned(learned: LearnedTemplate, now: float) -> LearnedTemplate:
    return replace(learned, orphaned_at=now) if learned.orphaned_at is None else learned


def _completed(
    template: NodeTemplate, learned: LearnedTemplate | None, source: Node | None, observer: NodeObserver
) -> NodeTemplate:
    """Adds what a kubelet and the DaemonSets will add."""
    snapshot, settings = observer.snapshot, observer.settings
    if learned is None or learned.tentative:
        labels = template.node.labels
        beta = {old: labels[new] for new, old in _BETA_LABELS.items() if new in labels}
        template = replace(template, node=replace(template.node, labels=FrozenMap(beta | labels)))
    if not settings.volume_limits:
        template = replace(template, csi_node=None)
    complete = Kind.DAEMON_SET in snapshot.denied or (
        source is not None
        and learned is not None
        and learned.orphaned_at is None
        and not settings.force_daemon_sets
        and observer.clock.passed(max(source.created, source.ready_since) + _DAEMON_GRACE)
    )
    return daemons.with_daemon_sets(template, snapshot.controllers[Kind.DAEMON_SET], complete=complete)
