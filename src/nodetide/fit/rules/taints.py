"""A pod must tolerate each NoSchedule and NoExecute taint of its node."""

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.taints import first_untolerated


class Taints(Rule):
    reads_node_only = True

    def concerns(self, pod: Pod) -> bool:
        return len(self.columns.taints.meanings) > 1

    def check(self, pod: Pod, verdict: Verdict) -> None:
        refused = ~masks.tolerated(self.columns, pod.shape.tolerations, verdict.rows)
        if verdict.causes is None:
            verdict.refuse(refused, "")
            return
        codes = self.columns.taints.values[verdict.rows]
        for code in sorted(set(codes[refused].tolist())):
            if taint := first_untolerated(self.columns.taints.meanings[code], pod.shape.tolerations):
                verdict.refuse(codes == code, f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")
