"""The scheduler's answer for one unbound pod, judged alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nodetide.fit.arrays import Rows, as_rows
from nodetide.fit.cluster import Cluster
from nodetide.model.pod import Pod, Stage


@dataclass(frozen=True, slots=True)
class Feasibility:
    fits: list[str]
    refused: dict[str, str]
    """Every other node, with the first reason against it."""


def judge(cluster: Cluster, pod: Pod, nominees: Iterable[Pod] = ()) -> Feasibility:
    """`nominees` are the unbound pods that have been promised a node."""
    rows = np.flatnonzero(cluster.columns.present_mask())
    names = [cluster.columns.names[row] for row in rows.tolist()]
    if pod.stage is Stage.GATED:
        return Feasibility([], dict.fromkeys(names, "pod has scheduling gates"))
    if pod.gone_by is not None:
        return Feasibility([], dict.fromkeys(names, "pod is being deleted"))

    refused = _refusals(cluster, pod, rows)
    # A nominee of equal or higher priority counts on its own node only, and the pod must fit both with
    # it and without it, since it may never arrive.
    rivals: dict[str, list[Pod]] = {}
    for nominee in nominees:
        if nominee is not pod and nominee.shape.priority >= pod.shape.priority:
            rivals.setdefault(nominee.nominated_node, []).append(nominee)
    for name in rivals.keys() & set(names) - refused.keys():
        row = cluster.row_of[name]
        with cluster.trial():
            for nominee in rivals[name]:
                cluster.place(nominee, row, reserve=False)
            refused |= _refusals(cluster, pod, as_rows([row]))
    return Feasibility(sorted(name for name in names if name not in refused), refused)


def _refusals(cluster: Cluster, pod: Pod, rows: Rows) -> dict[str, str]:
    refused: dict[str, str] = {}
    for cause in cluster.check(pod, rows, explain=True).causes or ():
        for row in rows[cause.refused].tolist():
            refused.setdefault(cluster.columns.names[row], cause.text)
    return refused
