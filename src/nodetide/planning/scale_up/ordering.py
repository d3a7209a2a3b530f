"""The order in which demands are packed.

Higher priorities go first. Pods that keep apart come before others, since they fix how many nodes are
needed and leave gaps. Then large goes before small. A pod that follows another comes straight after it.

The tight order is for nodes that are already chosen: the choosiest pods first, whatever their priority.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodetide.fit.pod_index import PodIndex
from nodetide.model.node import HOSTNAME, NodeTemplate
from nodetide.model.pod import Pod, PodShape
from nodetide.model.selectors import ANY_NODE, SelectorIndex
from nodetide.planning.promises import device_counts
from nodetide.planning.wanted import Want

_MOST_TURNS = 200


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """A want, or one turn's part of it."""

    want: Want
    count: int
    key: int
    leader: Want | None = None
    """The pending pods that it has an affinity for."""
    escort: tuple[tuple[Pod, int], ...] = ()
    """The followers that will need room on its node, and how many of each."""

    @property
    def pod(self) -> Pod:
        return self.want.demand.sample

    @property
    def depends_on_others(self) -> bool:
        """Whether placing other pods can make a node eligible for it."""
        return bool(self.pod.shape.spread or self.pod.shape.affinity)


def has_rules_between_pods(shape: PodShape) -> bool:
    return bool(shape.spread or shape.affinity or shape.anti_affinity)


def wide_keys(shape: PodShape) -> set[str]:
    """The topologies, such as zones, over which the pods spread or keep apart."""
    return {rule.topology_key for rule in shape.spread + shape.anti_affinity} - {HOSTNAME}


def batches_in_order(
    wants: Iterable[Want], templates: Sequence[NodeTemplate], pod_index: PodIndex, *, tight: bool = False
) -> list[Batch]:
    largest: dict[str, int] = {}
    for template in templates:
        for name, amount in template.node.allocatable.items():
            largest[name] = max(largest.get(name, 0), amount)

    most_devices = max((device_counts(template.node).total() for template in templates), default=0)

    def rank(want: Want) -> tuple[object, ...]:
        pod = want.demand.sample
        shape = pod.shape
        size = sum(amount / largest[name] for name, amount in shape.requests.items() if name in largest)
        if shape.device_claims and most_devices:
            size += sum(use.spec.size for use in shape.device_claims if use.spec) / most_devices
        apart = any(rule.topology_key == HOSTNAME for rule in shape.anti_affinity + shape.spread)
        barred = want.barred is not None
        if tight:
            pinned = bool(pod.volumes or shape.device_claims) or shape.node_selector != ANY_NODE
            return barred, not has_rules_between_pods(shape), not pinned, -size, pod.created, pod.key
        return -shape.priority, barred, not apart, -size, pod.created, pod.key

    return _with_followers(sorted(wants, key=rank), pod_index)


def _with_followers(wants: list[Want], pod_index: PodIndex) -> list[Batch]:
    seekers: SelectorIndex[int] = SelectorIndex()
    for index, want in enumerate(wants):
        if terms := want.demand.sample.shape.affinity:
            seekers.add(index, terms[0].pods.selector)
    if not seekers:
        return [Batch(want, want.demand.count, want.key) for want in wants]

    leader_of: dict[int, int] = {}
    followers: dict[int, list[int]] = {}
    for index, want in enumerate(wants):
        pod = want.demand.sample
        for seeker in sorted(seekers.matching(pod.labels)):
            terms = wants[seeker].demand.sample.shape.affinity
            if seeker in leader_of or seeker == _root(index, leader_of):
                continue
            if all(pod_index.selects(term.pods, pod.namespace, pod.labels) for term in terms):
                leader_of[seeker] = index
                followers.setdefault(index, []).append(seeker)

    batches: list[Batch] = []
    for root in (index for index in range(len(wants)) if index not in leader_of):
        family = [root]
        for member in family:
            family += followers.get(member, ())
        batches += _in_turns(
            [(wants[each], wants[leader_of[each]] if each != root else None) for each in family]
        )
    return batches


def _root(index: int, leader_of: dict[int, int]) -> int:
    while index in leader_of:
        index = leader_of[index]
    return index


def _in_turns(family: list[tuple[Want, Want | None]]) -> Iterator[Batch]:
    """Followers that need their leader's node take turns with it, or leaders would fill whole nodes."""
    (root, _), *followers = family
    close = {want.key for want, _ in followers if _needs_the_same_node(want.demand.sample.shape)}
    turns = min(root.demand.count, _MOST_TURNS) if close else 1
    for turn in range(turns):
        parts = [(want, leader, _part(want.demand.count, turn, turns)) for want, leader in family]
        escort = tuple(
            (want.demand.sample, count)
            for want, leader, count in parts
            if count and leader is root and want.key in close
        )
        for want, leader, count in parts:
            if count:
                yield Batch(want, count, hash((want.key, turn)), leader, () if leader else escort)


def _needs_the_same_node(shape: PodShape) -> bool:
    return any(term.topology_key == HOSTNAME for term in shape.affinity)


def _part(count: int, turn: int, turns: int) -> int:
    """Earlier turns get the remainder."""
    done, after = (-(-count * each // turns) for each in (turn, turn + 1))
    return after - done
