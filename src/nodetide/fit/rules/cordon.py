"""A cordoned node takes only pods that tolerate being on one."""

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason
from nodetide.model.taints import CORDON_TAINT, Taint, first_untolerated

_CORDON = (Taint(CORDON_TAINT),)


class Cordon(Rule):
    plugin = "NodeUnschedulable"
    reads_node_only = True

    def check(self, pod: Pod, verdict: Verdict) -> None:
        if first_untolerated(_CORDON, pod.shape.tolerations):
            verdict.refuse(self.columns.cordoned.values[verdict.rows], RefusalReason.CORDONED)
