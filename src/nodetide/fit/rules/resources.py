"""A node must have each requested resource free, and room for one more pod."""

from functools import partial

from nodetide.fit.arrays import PLENTY
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.frozen import Memo
from nodetide.model.pod import Pod, PodShape
from nodetide.model.quantity import PODS, format_amount
from nodetide.model.reasons import Cause, RefusalReason

# This rule runs in every check, so it builds each cause once.
_INSUFFICIENT: Memo[str, Cause] = Memo(partial(Cause, RefusalReason.INSUFFICIENT_RESOURCE))


class Resources(Rule):
    plugin = "NodeResourcesFit"

    def check(self, pod: Pod, verdict: Verdict) -> None:
        shape, free_for = pod.shape, self.columns.free_for
        verdict.limit(free_for(shape, PODS, verdict.rows), RefusalReason.TOO_MANY_PODS)
        extended, profile = self.devices.inventory.extended, self.columns.profiles.get(shape.scheduler)
        for name, amount in shape.requests.items():
            if profile and profile.ignores(name):
                continue
            room = free_for(shape, name, verdict.rows) // amount
            if name in extended:  # A node without a device plugin for it is judged by its devices.
                room[~self.columns.offering(name)[verdict.rows]] = PLENTY
            verdict.limit(room, _INSUFFICIENT[name], partial(self._shortfall, shape, name))

    def _shortfall(self, shape: PodShape, name: str, row: int) -> str:
        amount = shape.requests[name]
        free = format_amount(name, max(int(self.columns.free_for(shape, name, row)), 0))
        needs = f"needs {format_amount(name, amount)} {'CPU' if name == 'cpu' else name}"
        if self.columns.present.values[row]:
            return f"{needs}, the node has {free} free"
        return f"{needs}, a new node has {free} after DaemonSets"
