"""A pod must tolerate each NoSchedule and NoExecute taint of its node."""

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import Cause, RefusalReason
from nodetide.model.taints import Taint, first_untolerated


class Taints(Rule):
    plugin = "TaintToleration"
    reads_node_only = True

    def concerns(self, pod: Pod) -> bool:
        return len(self.columns.taints.meanings) > 1

    def check(self, pod: Pod, verdict: Verdict) -> None:
        refused = ~masks.tolerated(self.columns, pod.shape.tolerations, verdict.rows)
        if verdict.rejections is None:
            verdict.refuse(refused, RefusalReason.TAINT)
            return
        codes = self.columns.taints.values[verdict.rows]
        for code in sorted(set(codes[refused].tolist())):
            if taint := first_untolerated(self.columns.taints.meanings[code], pod.shape.tolerations):
                # The scheduler counts taints together that differ only in their effect.
                verdict.refuse(codes == code, Cause(RefusalReason.TAINT, taint=Taint(taint.key, taint.value)))
