"""A node must match the pod's node selector and required node affinity."""

from functools import partial

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import ANY_NODE


class NodeAffinity(Rule):
    reads_node_only = True

    def concerns(self, pod: Pod) -> bool:
        return pod.shape.node_selector != ANY_NODE

    def check(self, pod: Pod, verdict: Verdict) -> None:
        selector = pod.shape.node_selector
        verdict.refuse(
            ~masks.selected(self.columns, selector, verdict.rows),
            RefusalReason.NODE_AFFINITY,
            partial(masks.explain_mismatch, self.columns, selector),
        )
