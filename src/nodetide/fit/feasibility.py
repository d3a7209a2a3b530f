"""The scheduler's answer for one unbound pod, judged alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nodetide.fit.cluster import Cluster
from nodetide.fit.verdict import Verdict
from nodetide.model import versions
from nodetide.model.pod import Pod, Stage
from nodetide.model.reasons import Cause, RefusalReason


@dataclass(frozen=True, slots=True)
class Feasibility:
    fits: list[str]
    refused: dict[str, Cause]
    """Every other node, with the first reason against it."""


def judge(cluster: Cluster, pod: Pod, nominees: Iterable[Pod] = ()) -> Feasibility:
    """`nominees` are the unbound pods that have been promised a node."""
    rows = np.flatnonzero(cluster.columns.present_mask())
    names = [cluster.columns.names[row] for row in rows.tolist()]
    if pod.stage is Stage.GATED:
        return Feasibility([], dict.fromkeys(names, Cause(RefusalReason.GATED)))
    if pod.gone_by is not None:
        return Feasibility([], dict.fromkeys(names, Cause(RefusalReason.TERMINATING)))

    refused = _refusals(cluster, cluster.check(pod, rows, explain=True))
    # A nominee counts on its own node only, and the pod must fit both with it and without it, since it may
    # never arrive.
    rivals: dict[str, list[Pod]] = {}
    for nominee in nominees:
        if _must_yield(pod, nominee, cluster.columns.minor):
            rivals.setdefault(nominee.nominated_node, []).append(nominee)
    for name in (rivals.keys() & names) - refused.keys():
        refused |= _refusals(cluster, cluster.recheck(pod, cluster.row_of[name], rivals[name]))
    return Feasibility(sorted(name for name in names if name not in refused), refused)


def _must_yield(pod: Pod, nominee: Pod, minor: int) -> bool:
    """A scheduler knows only of the nominees in its own queue, which holds no terminating pod."""
    return (
        nominee is not pod
        and nominee.shape.priority >= pod.shape.priority
        and nominee.shape.scheduler == pod.shape.scheduler
        and (nominee.stage is not Stage.GATED or minor >= versions.NOMINATES_GATED_PODS)
        and nominee.gone_by is None
    )


def _refusals(cluster: Cluster, verdict: Verdict) -> dict[str, Cause]:
    refused: dict[str, Cause] = {}
    for rejection in verdict.rejections or ():
        for row in verdict.rows[rejection.refused].tolist():
            refused.setdefault(cluster.columns.names[row], rejection.cause)
    return refused
