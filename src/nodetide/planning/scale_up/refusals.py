"""Why no group can help a pod."""

from collections.abc import Mapping, Sequence

from nodetide.fit.arrays import as_rows
from nodetide.fit.cluster import Cluster
from nodetide.model.health import GroupHealth
from nodetide.model.pod import Pod
from nodetide.model.reasons import Refusal
from nodetide.planning.scale_up.offers import Cart, Offer

_MOST_DETAILS = 5000


class Refusals:
    """A reason that growing would not cure is given before one that only stops the group from growing."""

    def __init__(
        self, cluster: Cluster, cart: Cart, offers: Sequence[Offer], groups: Mapping[str, GroupHealth]
    ) -> None:
        self._cluster = cluster
        self._offers = offers
        self._sketches = as_rows([offer.sketch for offer in offers])
        self._obstacles = [
            cart.obstacle(offer) or ("needs more nodes than one decision plans for", "") for offer in offers
        ]
        self._unknown = [
            Refusal("not ready for scale-up", (group_id,), health.group.undeclared)
            for group_id, health in groups.items()
            if health.template is None
        ]
        self._details_left = _MOST_DETAILS

    def of(self, pod: Pod) -> tuple[Refusal, ...]:
        """Wording the numbers takes time, so only the first few thousand refusals carry them."""
        verdict = self._cluster.check(pod, self._sketches, explain=True)
        found: dict[tuple[str, str], list[str]] = {}
        for cause in verdict.causes or ():
            offers = [self._offers[index] for index in cause.refused.nonzero()[0].tolist()]
            if cause.detail is None or self._details_left < len(offers):
                found.setdefault((cause.text, ""), []).extend(offer.id for offer in offers)
                continue
            self._details_left -= len(offers)
            for offer in offers:
                found.setdefault((cause.text, cause.detail(offer.sketch)), []).append(offer.id)
        for index in verdict.fits.nonzero()[0].tolist():
            found.setdefault(self._obstacles[index], []).append(self._offers[index].id)
        return (*(Refusal(text, tuple(ids), detail) for (text, detail), ids in found.items()), *self._unknown)
