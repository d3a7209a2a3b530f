"""Recognising pods that exceeded a work budget, so that they are not tried again until they change."""

from collections.abc import Hashable

from nodetide.fit.cluster import Cluster
from nodetide.model.pod import Pod


def fingerprint(cluster: Cluster, pod: Pod) -> Hashable:
    """A shape may only name its device claims, so what they and their classes ask for is added."""
    if not pod.shape.device_claims:
        return pod.shape
    specs, classes = cluster.devices.needs(pod).specs, cluster.devices.inventory.classes
    asks = (ask for spec in specs for alternatives in spec.requests for ask in alternatives)
    return pod.shape, specs, tuple(classes.get(ask.device_class) for ask in asks)
