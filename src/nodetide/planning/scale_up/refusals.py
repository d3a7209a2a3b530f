"""Why no group can help a pod."""

from collections.abc import Sequence

from nodetide.fit.cluster import Cluster
from nodetide.model.duration import format_duration
from nodetide.model.health import GroupHealth, Health
from nodetide.model.plan import Plan
from nodetide.model.pod import Pod
from nodetide.model.quotas import NODES, UNREAD
from nodetide.model.reasons import Cause, ExceededQuota, Refusal, RefusalReason
from nodetide.planning.scale_up.supply import ExpansionOption, PlannedNodes, expansion_options, rows_of
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.state.limits import CLUSTER_WIDE

_NOT_READY = Cause(RefusalReason.GROUP_NOT_READY)
_MOST_DETAILS = 5000

_Obstacle = tuple[Cause, str]


class Refusals:
    """A reason that growing would not cure is given before one that only stops the group from growing."""

    def __init__(
        self, cluster: Cluster, health: Health, options: Sequence[ExpansionOption], nodes: PlannedNodes | None
    ) -> None:
        self._cluster = cluster
        self._options = options
        self._rows = rows_of(options)
        self._nodes = nodes
        self._unknown = [_undeclared(each) for each in health.groups.values() if each.template is None]
        self._obstacles: dict[ExpansionOption, _Obstacle] = {}
        self._details_left = _MOST_DETAILS

    def of(self, pod: Pod) -> tuple[Refusal, ...]:
        """Wording the numbers takes time, so only the first few thousand refusals carry them."""
        verdict = self._cluster.check(pod, self._rows, explain=True)
        found: dict[tuple[Cause, str, bool], list[str]] = {}
        for rejection in verdict.rejections or ():
            options = [self._options[index] for index in rejection.refused.nonzero()[0].tolist()]
            describe = rejection.detail if self._details_left >= len(options) else None
            self._details_left -= len(options) if describe else 0
            for option in options:
                withheld = option.group.withheld
                detail = withheld or (describe(option.template_row) if describe else "")
                found.setdefault((rejection.cause, detail, bool(withheld)), []).append(option.id)
        for index in verdict.fits.nonzero()[0].tolist():
            option = self._options[index]
            if option not in self._obstacles:
                self._obstacles[option] = self._obstacle(option)
            found.setdefault((*self._obstacles[option], False), []).append(option.id)
        known = (Refusal(cause, tuple(ids), detail, paused) for (cause, detail, paused), ids in found.items())
        return (*known, *self._unknown)

    def _obstacle(self, option: ExpansionOption) -> _Obstacle:
        nodes = self._nodes
        if own := _own_obstacle(option.health, nodes.size_of(option) if nodes else option.group.target):
            return own
        exceeded = nodes.headroom.exceeded_by(option.usage) if nodes else {}
        if NODES in exceeded.get(CLUSTER_WIDE, ()):
            return Cause(RefusalReason.MAX_NODES_TOTAL), ""
        if UNREAD.id in exceeded:
            return _NOT_READY, "the CapacityQuotas have not been read yet"
        quotas = tuple(ExceededQuota(quota_id, tuple(resources)) for quota_id, resources in exceeded.items())
        return Cause(RefusalReason.QUOTA if quotas else RefusalReason.DECISION_FULL, quotas=quotas), ""


def refusals_alone(snapshot: Snapshot, plan: Plan, pod: Pod) -> tuple[Refusal, ...]:
    """Judges the pod as if no other were pending, and the cluster had no limits."""
    with snapshot.cluster.trial():
        options = expansion_options(snapshot, plan.health, plan.prices)
        return Refusals(snapshot.cluster, plan.health, options, None).of(pod)


def obstacle_to(health: GroupHealth) -> Refusal | None:
    """Returns why a group can grow for no pod at all."""
    if own := _own_obstacle(health, health.group.target):
        return Refusal(own[0], (health.group.id,), own[1])
    return _undeclared(health) if health.template is None else None


def _own_obstacle(health: GroupHealth, size: int) -> _Obstacle | None:
    group, counts = health.group, health.counts
    if group.hold and group.frozen:
        return _NOT_READY, group.hold.detail
    if health.blocked or not health.healthy:
        return (
            _NOT_READY,
            health.blocked or f"{counts.unready} of its {counts.registered} nodes are not ready",
        )
    if backoff := health.backoff:
        return Cause(RefusalReason.BACKOFF), f"for {format_duration(backoff.duration)}: {backoff.message}"
    if size >= group.max_size:
        return Cause(RefusalReason.MAX_GROUP_SIZE), f"the maximum is {group.max_size}"
    return None


def _undeclared(health: GroupHealth) -> Refusal:
    return Refusal(_NOT_READY, (health.group.id,), health.group.undeclared)
