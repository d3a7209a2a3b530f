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

    # A nominee counts on its own node only, and the pod must fit both with it and without it, since it may
    # never arrive.
    rivals: dict[str, list[Pod]] = {}
    for nominee in nominees:
        if _must_yield(pod, nominee, cluster.columns.minor):
            rivals.setdefault(nominee.nominated_node, []).append(nominee)

    def refused_with_rivals(among: Iterable[str]) -> dict[str, Cause]:
        verdicts = (cluster.recheck(pod, cluster.row_of[name], rivals[name]) for name in among)
        return {name: cause for each in verdicts for name, cause in _refusals(cluster, each).items()}

    refused = _refusals(cluster, cluster.check(pod, rows, explain=True))
    if any(cause.reason is RefusalReason.UNMODELLED for cause in refused.values()):
        # A fault on one node stops the pod everywhere, but not if the scheduler never gets to its devices.
        crowded = refused_with_rivals(rivals.keys() & names)
        passed_over = np.isin(rows, [cluster.row_of[name] for name in crowded])
        refused = (
            _refusals(cluster, cluster.check(pod, rows, explain=True, passed_over=passed_over)) | crowded
        )
    refused |= refused_with_rivals((rivals.keys() & names) - refused.keys())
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
