"""A pod that needs a rule which is not modelled fits nowhere."""

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import Cause, RefusalReason


class Unmodelled(Rule):
    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.unmodelled)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        verdict.refuse(True, Cause(RefusalReason.UNMODELLED, message=pod.shape.unmodelled))
