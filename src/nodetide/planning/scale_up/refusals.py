"""Why no group can help a pod."""

from collections.abc import Mapping, Sequence

from nodetide.fit.arrays import as_rows
from nodetide.fit.cluster import Cluster
from nodetide.model.health import GroupHealth
from nodetide.model.pod import Pod
from nodetide.model.reasons import Cause, Refusal, RefusalReason
from nodetide.planning.limits import Margin
from nodetide.planning.scale_up.offers import NOT_READY, Cart, Offer, standing_obstacle

_UNHINDERED = Cause(RefusalReason.DECISION_FULL)
"""All that can be said against a group whose node takes the pod, and that may grow."""

_MOST_DETAILS = 5000


class Refusals:
    """A reason that growing would not cure is given before one that only stops the group from growing."""

    def __init__(
        self, cluster: Cluster, cart: Cart, offers: Sequence[Offer], groups: Mapping[str, GroupHealth]
    ) -> None:
        self._cluster = cluster
        self._offers = offers
        self._sketches = as_rows([offer.sketch for offer in offers])
        self._obstacles = [cart.obstacle(offer) or (_UNHINDERED, "") for offer in offers]
        self._unknown = [_undeclared(health) for health in groups.values() if health.template is None]
        self._withheld = {offer.id: text for offer in offers if (text := offer.health.group.withheld)}
        self._details_left = _MOST_DETAILS

    def of(self, pod: Pod) -> tuple[Refusal, ...]:
        """Wording the numbers takes time, so only the first few thousand refusals carry them."""
        verdict = self._cluster.check(pod, self._sketches, explain=True)
        found: dict[tuple[Cause, str, bool], list[str]] = {}
        for rejection in verdict.rejections or ():
            offers = [self._offers[index] for index in rejection.refused.nonzero()[0].tolist()]
            for offer in offers:
                if withheld := self._withheld.get(offer.id):
                    found.setdefault((rejection.cause, withheld, True), []).append(offer.id)
            offers = [offer for offer in offers if offer.id not in self._withheld]
            if not offers:
                continue
            if rejection.detail is None or self._details_left < len(offers):
                found.setdefault((rejection.cause, "", False), []).extend(offer.id for offer in offers)
                continue
            self._details_left -= len(offers)
            for offer in offers:
                found.setdefault((rejection.cause, rejection.detail(offer.sketch), False), []).append(
                    offer.id
                )
        for index in verdict.fits.nonzero()[0].tolist():
            found.setdefault((*self._obstacles[index], False), []).append(self._offers[index].id)
        known = (Refusal(cause, tuple(ids), detail, paused) for (cause, detail, paused), ids in found.items())
        return (*known, *self._unknown)


def refusals_alone(cluster: Cluster, groups: Mapping[str, GroupHealth], pod: Pod) -> tuple[Refusal, ...]:
    """As if no other pod were pending, and the cluster had no limits."""
    with cluster.trial():
        offers = [
            Offer(
                health,
                template,
                cluster.add_nodes(template, [f"a new node of {name}"], template_row=True)[0],
                {},
            )
            for name, health in sorted(groups.items())
            if (template := health.template)
        ]
        return Refusals(cluster, Cart(cluster, Margin({})), offers, groups).of(pod)


def obstacle_to(health: GroupHealth) -> Refusal | None:
    """Why a group can grow for no pod at all."""
    group = health.group
    if standing := standing_obstacle(health):
        return Refusal(standing[0], (group.id,), standing[1])
    if group.target >= group.max_size:
        return Refusal(Cause(RefusalReason.MAX_GROUP_SIZE), (group.id,), f"the maximum is {group.max_size}")
    return _undeclared(health) if health.template is None else None


def _undeclared(health: GroupHealth) -> Refusal:
    return Refusal(NOT_READY, (health.group.id,), health.group.undeclared)
