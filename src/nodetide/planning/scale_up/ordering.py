"""The order in which demands are packed.

Higher priorities go first. Pods that keep apart come before others, since they fix how many nodes are
needed and leave gaps. Then large goes before small. A pod that follows another comes straight after it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodetide.fit.census import Census
from nodetide.model.node import HOSTNAME, NodeTemplate
from nodetide.model.pod import Pod
from nodetide.model.selector_index import SelectorIndex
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

    @property
    def pod(self) -> Pod:
        return self.want.demand.sample


def batches_in_order(wants: Iterable[Want], templates: Sequence[NodeTemplate], census: Census) -> list[Batch]:
    largest: dict[str, int] = {}
    for template in templates:
        for name, amount in template.node.allocatable.items():
            largest[name] = max(largest.get(name, 0), amount)

    def rank(want: Want) -> tuple[object, ...]:
        pod = want.demand.sample
        shape = pod.shape
        size = sum(amount / largest[name] for name, amount in shape.requests.items() if name in largest)
        apart = any(rule.topology_key == HOSTNAME for rule in shape.anti_affinity + shape.spread)
        return (
            -shape.priority,
            want.barred is not None,
            not apart,
            -size,
            pod.created,
            pod.key,
        )

    return _with_followers(sorted(wants, key=rank), census)


def _with_followers(wants: list[Want], census: Census) -> list[Batch]:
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
            if all(census.selects(term.pods, pod.namespace, pod.labels) for term in terms):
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
    terms = [term for want, leader in family if leader for term in want.demand.sample.shape.affinity]
    same_node = any(term.topology_key == HOSTNAME for term in terms)
    turns = min(family[0][0].demand.count, _MOST_TURNS) if same_node else 1
    for turn in range(turns):
        for want, leader in family:
            done, after = (-(-want.demand.count * each // turns) for each in (turn, turn + 1))
            if after > done:
                yield Batch(want, after - done, hash((want.key, turn)), leader)
