"""A node must have each requested resource free, and room for one more pod."""

from functools import partial

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.frozen import Memo
from nodetide.model.pod import Pod
from nodetide.model.quantity import PODS, format_amount
from nodetide.model.reasons import Cause, RefusalReason

# This rule runs in every check, so it builds each cause once.
_INSUFFICIENT: Memo[str, Cause] = Memo(partial(Cause, RefusalReason.INSUFFICIENT_RESOURCE))


class Resources(Rule):
    def check(self, pod: Pod, verdict: Verdict) -> None:
        slots = self.columns.resource(PODS)
        verdict.limit(self.columns.free[slots][verdict.rows], RefusalReason.TOO_MANY_PODS)
        for name, amount in pod.shape.requests.items():
            index = self.columns.resource(name)
            room = self.columns.free[index][verdict.rows] // amount
            verdict.limit(room, _INSUFFICIENT[name], partial(self._shortfall, name, amount))

    def _shortfall(self, name: str, amount: int, row: int) -> str:
        free = format_amount(name, max(int(self.columns.free[self.columns.resource(name), row]), 0))
        needs = f"needs {format_amount(name, amount)} {'CPU' if name == 'cpu' else name}"
        if self.columns.present.values[row]:
            return f"{needs}, the node has {free} free"
        return f"{needs}, a new node has {free} after DaemonSets"
