"""A node must declare each feature that the pod's spec needs of its kubelet."""

import numpy as np

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason


class DeclaredFeatures(Rule):
    plugin = "NodeDeclaredFeatures"
    reads_node_only = True

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.features)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        needed, nodes = pod.shape.features, self.columns.nodes
        verdict.refuse(
            np.array([not needed <= nodes[row].features for row in verdict.rows.tolist()], np.bool_),
            RefusalReason.FEATURE_NOT_DECLARED,
            lambda row: f"needs {', '.join(sorted(needed - nodes[row].features))}",
        )
