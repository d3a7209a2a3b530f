"""A node must match the pod's node selector and node affinity, and what its scheduler adds."""

from functools import partial

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import ANY_NODE, NodeSelector


class NodeAffinity(Rule):
    plugin = "NodeAffinity"
    reads_node_only = True

    def concerns(self, pod: Pod) -> bool:
        return bool(self._selectors(pod))

    def check(self, pod: Pod, verdict: Verdict) -> None:
        for selector in self._selectors(pod):
            verdict.refuse(
                ~masks.selected(self.columns, selector, verdict.rows),
                RefusalReason.NODE_AFFINITY,
                partial(masks.explain_mismatch, self.columns, selector),
            )

    def _selectors(self, pod: Pod) -> list[NodeSelector]:
        profile = self.columns.profiles.get(pod.shape.scheduler)
        added = profile.added_affinity if profile else ANY_NODE
        return [each for each in (added, pod.shape.node_selector) if each != ANY_NODE]
