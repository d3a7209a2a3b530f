"""How much of each CapacityQuota is taken."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import Node
from nodetide.model.quantity import Resources
from nodetide.model.quotas import Quota, QuotaUse
from nodetide.model.selectors import matches
from nodetide.planning.limits import full_cost_of, is_virtual
from nodetide.planning.snapshot import Snapshot
from nodetide.planning.survey import Survey

UNKNOWN_NODE = Node("")
"""The next node of a group that has no template. It counts as one node, without labels."""


def quota_use(snapshot: Snapshot, survey: Survey) -> tuple[QuotaUse, ...]:
    quotas, gpu_label, health = snapshot.quotas, snapshot.listing.gpu_label, survey.health
    if not quotas:
        return ()
    used, arriving = _Tally(quotas, gpu_label), _Tally(quotas, gpu_label)
    for name, node in snapshot.nodes.items():
        group = health.groups.get(health.group_of_node.get(name, ""))
        template = group.template.node if group and group.template else None
        # A node that is starting may show its labels and capacity late, and must count meanwhile.
        promised = survey.starting.get(name)
        used.add(node, 1, template, promised.node if promised else node)
    for each in health.groups.values():
        if each.arriving:
            node = each.template.node if each.template else UNKNOWN_NODE
            arriving.add(node, each.arriving, None, node)
    return tuple(QuotaUse(quota, used.under(quota), arriving.under(quota)) for quota in quotas)


class _Tally:
    """Nodes that no selector tells apart are summed first, so that many quotas cost little more than one."""

    def __init__(self, quotas: Sequence[Quota], gpu_label: str) -> None:
        self._keys = sorted({requirement.key for quota in quotas for requirement in quota.selector})
        self._gpu_label = gpu_label
        self._sums: dict[tuple[FrozenMap[str, str], ...], Counter[str]] = defaultdict(Counter)

    def add(self, node: Node, count: int, template: Node | None, once_started: Node) -> None:
        if not is_virtual(node):
            total = self._sums[self._visible(node), self._visible(once_started)]
            for name, amount in full_cost_of(once_started, self._gpu_label, template).items():
                total[name] += amount * count

    def under(self, quota: Quota) -> Resources:
        selected = [total for labels, total in self._sums.items() if _selects_any(quota, labels)]
        return FrozenMap({name: sum(total[name] for total in selected) for name in quota.limits})

    def _visible(self, node: Node) -> FrozenMap[str, str]:
        return FrozenMap({key: node.labels[key] for key in self._keys if key in node.labels})


def _selects_any(quota: Quota, labels: Iterable[FrozenMap[str, str]]) -> bool:
    return any(matches(quota.selector, each) for each in labels)
