"""The usual planner, asked so that what is never carried out does not stand in the way of the rest."""

import dataclasses
import sys
from contextlib import nullcontext

from msgspec.structs import replace

from nodetide.model.groups import GroupListing
from nodetide.model.memory import Cooldowns, Memory
from nodetide.model.plan import Plan, ScaleDown
from nodetide.model.settings import Settings
from nodetide.planning import outcomes
from nodetide.planning.planner import Stopwatch, plan
from nodetide.planning.snapshot import Snapshot


class Rehearsal:
    """The memory holds only what really happened: a resize by someone else starts a cool-down, ours none."""

    def __init__(self) -> None:
        self._targets: dict[str, int] = {}

    def plan(
        self,
        snapshot: Snapshot,
        memory: Memory,
        settings: Settings,
        now: float,
        *,
        earlier: ScaleDown | None = None,
        timed: Stopwatch = nullcontext,
        **unused: object,
    ) -> Plan:
        """The seed is not passed on, or a tie between groups would be broken anew in every loop.

        Nor is the checkpoint, as no pod waits on a dry run.
        """
        memory, settings = self._with_real_resizes(memory, snapshot.listing, now), _without_queue(settings)
        decided = plan(snapshot, memory, settings, now, earlier=earlier, timed=timed)
        if earlier:
            # A look repeats the verdicts on kept nodes alone, expecting the removals to have begun.
            due = earlier.removals if not (decided.stale or decided.health.fault) else ()
            removals = tuple(each for each in due if each.node.name in snapshot.nodes)
            return replace(decided, scale_down=replace(decided.scale_down, removals=removals))
        if not (decided.scale_up.resizes and settings.scale_down.enabled):
            return decided
        # A scale-up holds removals back, and this one may stay outstanding for ever.
        listing = snapshot.listing
        snapshot.listing = _unable_to_grow(listing)
        try:
            still = plan(snapshot, memory, settings, now)
        finally:
            snapshot.listing = listing
        still.memory.too_costly = decided.memory.too_costly  # Without growth, those demands may be cheap.
        return replace(decided, scale_down=still.scale_down, memory=still.memory)

    def _with_real_resizes(self, memory: Memory, listing: GroupListing, now: float) -> Memory:
        memory = memory.copy()
        before, self._targets = self._targets, {group.id: group.target for group in listing.groups}
        for key, target in self._targets.items():
            if target > before.get(key, target):
                outcomes.grew(memory, key, now)
            elif target < before.get(key, target):
                memory.cooldowns[key] = replace(memory.cooldowns.get(key, Cooldowns()), deleted_at=now)
        return memory


def _without_queue(settings: Settings) -> Settings:
    """No removal ever ends, so the limits on parallel ones would hide all but the first few."""
    scale_down = dataclasses.replace(
        settings.scale_down,
        max_parallel_removals=sys.maxsize if settings.scale_down.max_parallel_removals else 0,
        max_parallel_drains=sys.maxsize if settings.scale_down.max_parallel_drains else 0,
    )
    return dataclasses.replace(settings, scale_down=scale_down)


def _unable_to_grow(listing: GroupListing) -> GroupListing:
    groups = (
        replace(group, min_size=min(group.min_size, group.target), max_size=group.target)
        for group in listing.groups
    )
    return replace(listing, groups=tuple(groups))
