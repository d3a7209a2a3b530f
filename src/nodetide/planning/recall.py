"""Calling off the removal of an empty node that waiting pods fit on, which is better than buying another."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from nodetide.fit.arrays import as_rows
from nodetide.model.groups import InstanceState
from nodetide.model.memory import Memory
from nodetide.model.plan import Placement, Reprieve
from nodetide.model.reasons import KeepCase, KeepReason, Kept
from nodetide.model.requests import RequestStage
from nodetide.planning.leftovers import Leftovers, count_as_untainted, is_vacant
from nodetide.planning.scale_up.work_budgets import author_of
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey
from nodetide.planning.wanted import Want


def offer_leaving_nodes(
    snapshot: Snapshot, survey: Survey, leftovers: Leftovers, wants: Collection[Want], memory: Memory
) -> list[str]:
    """Call it inside a trial. Returns the leaving nodes that a pod fits on. They count as untainted."""
    # An answer to a request is final, so it may not rest on a removal that has yet to be called off.
    if not wants or any(request.stage is RequestStage.DUE for request in snapshot.requests):
        return []
    finishing = {removal.node.name for removal in leftovers.finish}
    cluster, names = snapshot.cluster, []
    for name, member in survey.members.items():
        group, instance = member.group, member.instance
        if instance.state is InstanceState.DELETING:
            can_stay = instance.recallable and not group.frozen and group.target < group.max_size
        else:
            can_stay = name in snapshot.removing or name in finishing
        node = snapshot.nodes[name]
        if can_stay and not node.deleting and survey.readiness.is_ready(node) and is_vacant(node, snapshot):
            names.append(name)
    if not names:
        return []
    with cluster.trial():
        for name in names:
            count_as_untainted(snapshot.nodes[name], snapshot)
        rows, useful = as_rows([cluster.row_of[name] for name in names]), set()
        for want in wants:
            if author_of(want.demand) not in memory.too_costly:
                useful.update(cluster.check(want.demand.sample, rows).fits.nonzero()[0].tolist())
            if len(useful) == len(names):
                break
    offered = sorted(names[index] for index in useful)
    for name in offered:
        count_as_untainted(snapshot.nodes[name], snapshot)
    return offered


def recall(
    snapshot: Snapshot,
    survey: Survey,
    leftovers: Leftovers,
    offered: Collection[str],
    placements: Iterable[Placement],
) -> tuple[Leftovers, dict[str, Kept]]:
    """Keep the offered nodes that got pods. Returns the new leftovers, and why removals under way end."""
    if not (offered or leftovers.reprieves):
        return leftovers, {}
    needed_by = {name: each.demand for each in placements for name in each.nodes}
    reprieves, regretted, cluster = list(leftovers.reprieves), {}, snapshot.cluster
    for name in offered:
        node, member, row = snapshot.nodes[name], survey.members[name], cluster.row_of[name]
        if name not in needed_by:
            cluster.overlay(row, node, cluster.columns.csi_nodes[row])
        elif name in snapshot.removing:
            regretted[name] = Kept(
                KeepReason.NO_PLACE, KeepCase.PENDING_POD_FITS, (needed_by[name].sample.key,)
            )
        else:
            reprieves.append(Reprieve(member.group.id, member.instance, node))
    finish = [removal for removal in leftovers.finish if removal.node.name not in needed_by]
    reprieves = [
        replace(each, needed=True) if each.node and each.node.name in needed_by else each
        for each in reprieves
    ]
    return Leftovers(finish, reprieves), regretted
