"""One decision, from start to finish."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from random import Random

from msgspec.structs import replace

from nodetide.model.demand import Share
from nodetide.model.memory import Memory
from nodetide.model.plan import Plan, Repairs, ScaleDown, ScaleUp, Step, Waiting
from nodetide.model.reasons import KeepReason, Kept, WaitReason
from nodetide.model.settings import Settings
from nodetide.planning.clock import Clock
from nodetide.planning.leftovers import find_leftovers
from nodetide.planning.quotas import quota_use
from nodetide.planning.recall import offer_leaving_nodes, recall
from nodetide.planning.scale_down.decision import ScaleDownPlanner
from nodetide.planning.scale_up.decision import plan_scale_up
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Wanted, gather

Stopwatch = Callable[[Step], AbstractContextManager[object]]


def never() -> None:
    """The checkpoint of a decision that runs to its end."""


def plan(
    snapshot: Snapshot,
    memory: Memory,
    settings: Settings,
    now: float,
    *,
    seed: int = 0,
    earlier: ScaleDown | None = None,
    timed: Stopwatch = nullcontext,
    checkpoint: Callable[[], None] = never,
) -> Plan:
    """Decide what to do. Neither the snapshot nor the memory is changed: the next memory is in the Plan.

    Given an `earlier` verdict on the nodes, it repeats that and removes none, which is much quicker.
    `checkpoint` is called as each node is judged, and may raise to drop the decision.
    """
    memory, clock = memory.copy(), Clock(now)
    snapshot.cluster.forget_unused()
    with snapshot.cluster.trial():
        with timed(Step.SURVEY):
            survey = Survey(snapshot, memory, settings, clock)
            quotas = quota_use(snapshot, survey)
        repairs = _repairs(survey, snapshot)
        discarded = [(each.group_id, instance.id) for each in repairs.discards for instance in each.instances]
        may_remove = settings.scale_down.enabled and not survey.health.fault
        leftovers = find_leftovers(snapshot, {machine for _, machine in discarded}, may_remove=may_remove)
        with timed(Step.GATHER):
            wanted = gather(snapshot, settings.pods, clock)

        if survey.health.fault:
            scale_up, regretted = _all_waiting(wanted), dict[str, Kept]()
        else:
            with timed(Step.SCALE_UP):
                leaving = offer_leaving_nodes(snapshot, survey, leftovers, wanted.wants, memory)
                scale_up = plan_scale_up(
                    snapshot, survey, quotas, wanted.wants, leaving, memory, settings, Random(seed)
                )
                leftovers, regretted = recall(snapshot, survey, leftovers, leaving, scale_up.placements)

        if not may_remove:
            scale_down = _all_kept(snapshot, memory, survey.health.fault)
        elif earlier:
            still_here = {name: kept for name, kept in earlier.kept.items() if name in snapshot.nodes}
            scale_down = replace(earlier, removals=(), kept=still_here)
        else:
            losses = Counter(group_id for group_id, _ in discarded)
            losses.update(removal.group_id for removal in leftovers.finish)
            with timed(Step.SCALE_DOWN):
                planner = ScaleDownPlanner(snapshot, survey, memory, settings, clock, checkpoint)
                scale_down = planner.plan(scale_up, losses)

    if regretted:
        scale_down = replace(scale_down, regretted=scale_down.regretted | regretted)
    if not snapshot.stale:
        repairs = replace(repairs, reprieves=tuple(leftovers.reprieves))
        finishing = {removal.node.name for removal in leftovers.finish}
        kept = (
            {name: kept for name, kept in scale_down.kept.items() if name not in finishing}
            if finishing
            else scale_down.kept
        )
        scale_down = replace(scale_down, removals=(*leftovers.finish, *scale_down.removals), kept=kept)
    snapshot.cluster.work.reset()
    memory.decided_at = now
    return Plan(
        now,
        survey.health,
        repairs,
        replace(scale_up, waiting=(*scale_up.waiting, *wanted.ignored)),
        scale_down,
        memory,
        dict(snapshot.nodes),
        tuple(survey.incidents),
        tuple(survey.problems),
        snapshot.stale,
        snapshot.listing.gpu_label,
        wanted.unschedulable,
        wanted.untried,
        clock.next_deadline,
        quotas,
        snapshot.requests,
    )


def _repairs(survey: Survey, snapshot: Snapshot) -> Repairs:
    if snapshot.stale:
        return Repairs()
    return Repairs(discards=tuple(survey.machines.discards), targets=tuple(survey.machines.targets))


def _all_waiting(wanted: Wanted) -> ScaleUp:
    shares = (Share(want.demand, 0, want.demand.count) for want in wanted.wants)
    return ScaleUp(waiting=tuple(Waiting(share, WaitReason.CLUSTER_UNHEALTHY) for share in shares))


def _all_kept(snapshot: Snapshot, memory: Memory, fault: str) -> ScaleDown:
    memory.unneeded_since = {}
    kept = (
        Kept(KeepReason.CLUSTER_UNHEALTHY, message=fault) if fault else Kept(KeepReason.SCALE_DOWN_DISABLED)
    )
    return ScaleDown(kept=dict.fromkeys(snapshot.nodes, kept))
