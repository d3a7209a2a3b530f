"""A pod must share each term's domain with a pod that matches all of its affinity terms."""

import numpy as np

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason


class PodAffinity(Rule):
    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.affinity)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        queries = tuple(term.pods for term in pod.shape.affinity)
        keys = [term.topology_key for term in pod.shape.affinity]
        present = self.columns.present_mask()
        found = self.pod_index.find(queries, terminating=True)
        unseen = found.unseen_on(verdict.rows, present)
        labelled = np.ones(len(verdict.rows), np.bool_)
        accompanied = labelled.copy()
        anywhere = False
        for key in keys:
            column = self.columns.label(key)
            codes, totals = column.values[verdict.rows], found.by_domain(column, present)
            labelled &= codes != 0
            accompanied &= totals[codes] + unseen > 0
            anywhere = anywhere or bool(totals.any())
        # The first of several pods that only want each other may go anywhere.
        if not anywhere and all(
            self.pod_index.selects(query, pod.namespace, pod.labels) for query in queries
        ):
            accompanied[:] = verdict.one_at_a_time = True
        verdict.refuse(
            ~(labelled & accompanied),
            RefusalReason.POD_AFFINITY,
            lambda _: f"needs a matching pod in the same {' and '.join(keys)}",
        )
