"""What a decision has made of each demand so far."""

from collections import Counter
from collections.abc import Sequence

from nodetide.model.demand import Share
from nodetide.model.memory import PlacementHints
from nodetide.model.plan import Placement, Waiting
from nodetide.model.reasons import RefusalReason, WaitReason
from nodetide.planning.queue import QueuedDemand
from nodetide.planning.scale_up.expanders import ExternalExpander
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.simulation import Packing, Simulation

_NEVER_TRIGGERS = (WaitReason.PROVISIONING_REQUEST, WaitReason.BOOKED_ROOM_TAKEN)


class Results:
    def __init__(self, simulation: Simulation) -> None:
        self.triggers: list[Share] = []
        self.waiting: list[Waiting] = []
        self.placements: list[Placement] = []
        self.hints: PlacementHints = {}
        self.exhausted: frozenset[str] = frozenset()
        self._simulation = simulation
        self._reasons = dict.fromkeys(
            (*simulation.existing, *simulation.leaving), WaitReason.FITS_EXISTING_NODE
        )
        self._reasons |= dict.fromkeys(simulation.arriving, WaitReason.NODE_ARRIVING)

    def accept(self, orchestrator: Orchestrator, demands: Sequence[QueuedDemand], packing: Packing) -> None:
        """Commits the packing of these demands."""
        simulation, hints = self._simulation, orchestrator.hints_of(packing)
        self._account_for(demands, packing, orchestrator.expander.external)
        self.exhausted |= packing.exhausted()
        simulation.commit(packing)
        if simulation.arriving or simulation.upcoming:
            self.hints |= hints
        self.placements += (
            Placement(batch.queued.demand, {simulation.node_at(row): pods for row, pods in placed.items()})
            for batch, placed in packing.pods.placed
        )

    def refusals(self, packing: Packing) -> Refusals:
        simulation = self._simulation
        simulation.show(packing)
        return Refusals(simulation.cluster, simulation.state.health, simulation.options, packing.nodes)

    def _account_for(
        self, demands: Sequence[QueuedDemand], packing: Packing, external: ExternalExpander | None
    ) -> None:
        counts: dict[QueuedDemand, Counter[WaitReason | None]] = {queued: Counter() for queued in demands}
        for batch, placed in packing.pods.placed:
            on_new = WaitReason.NODE_ARRIVING if batch.queued.no_scale_up in _NEVER_TRIGGERS else None
            for row, pods in placed.items():
                counts[batch.queued][self._reasons.get(row, on_new)] += pods
        deferred = {batch.queued for batch in packing.deferred}
        refusals = self.refusals(packing)

        for queued in demands:
            demand, start = queued.demand, 0
            for reason in (WaitReason.FITS_EXISTING_NODE, WaitReason.NODE_ARRIVING, None):
                if count := counts[queued][reason]:
                    share, start = Share(demand, start, count), start + count
                    self.waiting += [Waiting(share, reason)] if reason else []
                    self.triggers += [] if reason else [share]
            if start < demand.count:
                rest = Share(demand, start, demand.count - start)
                why = queued.no_scale_up or (WaitReason.NEXT_DECISION if queued in deferred else None)
                why = why or (external.why_withheld(demand) if external else None)
                self.waiting.append(
                    Waiting(rest, why, until=queued.until) if why else _refused(rest, refusals)
                )


def _refused(share: Share, refusals: Refusals) -> Waiting:
    found = refusals.of(share.demand.sample)
    at_ceiling = any(refusal.cause.reason is RefusalReason.MAX_NODES_TOTAL for refusal in found)
    return Waiting(share, WaitReason.MAX_NODES_TOTAL if at_ceiling else WaitReason.NO_GROUP_HELPS, found)
