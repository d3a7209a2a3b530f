"""What a decision has made of each want so far."""

from collections import Counter

from nodetide.model.demand import Share
from nodetide.model.plan import Placement, Waiting
from nodetide.model.reasons import RefusalReason, WaitReason
from nodetide.planning.scale_up.buying import Buyer
from nodetide.planning.scale_up.packing import Hints, Packing
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.scene import Bought, Scene
from nodetide.planning.wanted import Want

_NEVER_TRIGGERS = (WaitReason.PROVISIONING_REQUEST, WaitReason.BOOKED_ROOM_TAKEN)


class Fates:
    def __init__(self, scene: Scene) -> None:
        self.triggers: list[Share] = []
        self.waiting: list[Waiting] = []
        self.placements: list[Placement] = []
        self.hints: Hints = {}
        self.exhausted: frozenset[str] = frozenset()
        self._scene = scene
        self._where = dict.fromkeys((*scene.existing, *scene.leaving), WaitReason.FITS_EXISTING_NODE)
        self._where |= dict.fromkeys(scene.arriving, WaitReason.NODE_ARRIVING)

    def settle(self, buyer: Buyer, wants: list[Want], packing: Packing) -> Bought:
        """Make a packing final, and return the nodes that it adds."""
        scene, bought = self._scene, buyer.worth_buying(packing)
        self._sort_out(wants, packing)
        self.exhausted |= buyer.exhausted(packing)
        scene.take(bought)
        names = scene.cluster.columns.names
        if scene.arriving or scene.planned:
            self.hints |= packing.as_hints(names)
        self.placements += (
            Placement(batch.want.demand, {names[row]: pods for row, pods in seats.items()})
            for batch, seats in packing.seated
        )
        return bought

    def refusals(self, packing: Packing) -> Refusals:
        scene = self._scene
        return Refusals(scene.cluster, packing.cart, scene.offers, scene.groups)

    def _sort_out(self, wants: list[Want], packing: Packing) -> None:
        counts: dict[int, Counter[WaitReason | None]] = {want.key: Counter() for want in wants}
        for batch, seats in packing.seated:
            on_new = WaitReason.NODE_ARRIVING if batch.want.barred in _NEVER_TRIGGERS else None
            for row, pods in seats.items():
                counts[batch.want.key][self._where.get(row, on_new)] += pods
        deferred = {batch.want.key for batch in packing.deferred}
        refusals = self.refusals(packing)

        for want in wants:
            start = 0
            for reason in (WaitReason.FITS_EXISTING_NODE, WaitReason.NODE_ARRIVING, None):
                if count := counts[want.key][reason]:
                    share, start = Share(want.demand, start, count), start + count
                    self.waiting += [Waiting(share, reason)] if reason else []
                    self.triggers += [] if reason else [share]
            if start < want.demand.count:
                rest = Share(want.demand, start, want.demand.count - start)
                barred = want.barred or (WaitReason.NEXT_DECISION if want.key in deferred else None)
                self.waiting.append(
                    Waiting(rest, barred, until=want.until) if barred else _refused(rest, refusals)
                )


def _refused(share: Share, refusals: Refusals) -> Waiting:
    found = refusals.of(share.demand.sample)
    at_ceiling = any(refusal.cause.reason is RefusalReason.MAX_NODES_TOTAL for refusal in found)
    return Waiting(share, WaitReason.MAX_NODES_TOTAL if at_ceiling else WaitReason.NO_GROUP_HELPS, found)
