"""A node must be in a zone and region that the labels of the pod's volumes name."""

from functools import partial

import numpy as np

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import NodeSelector, Operator, Requirement
from nodetide.model.storage import ClaimRef, Volume

_STABLE_KEY = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}
_IN_NO_ZONE = tuple(Requirement(key, Operator.DOES_NOT_EXIST) for key in _STABLE_KEY)


class VolumeZone(Rule):
    plugin = "VolumeZone"

    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes

    def check(self, pod: Pod, verdict: Verdict) -> None:
        # The scheduler does not apply this rule to generic ephemeral volumes.
        keys = [volume.key for volume in pod.volumes if isinstance(volume, ClaimRef) and not volume.ephemeral]
        claims = filter(None, map(self.storage.claims.get, keys))
        volumes = filter(None, (self.storage.volumes.get(claim.volume_name) for claim in claims))
        for selector in (selector for volume in volumes for selector in _places(volume)):
            refused = np.logical_not(masks.selected(self.columns, (*selector, _IN_NO_ZONE), verdict.rows))
            detail = partial(masks.explain_mismatch, self.columns, selector[:1])
            verdict.refuse(refused, RefusalReason.VOLUME_ZONE, detail)
            verdict.next_rule()


def _places(volume: Volume) -> list[NodeSelector]:
    """Selects, for each zone or region label, the nodes that have it or else its stable successor."""
    places: list[NodeSelector] = []
    for key, stable in _STABLE_KEY.items():
        values = tuple(value.strip() for value in volume.labels.get(key, "").split("__"))
        if all(values):
            instead = (Requirement(key, Operator.DOES_NOT_EXIST), Requirement(stable, Operator.IN, values))
            places.append(((Requirement(key, Operator.IN, values),), instead))
    return places
