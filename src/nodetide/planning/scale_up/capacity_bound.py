"""What arithmetic alone says of a huge buffer or request, so that its pods need not be placed one by one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from msgspec import structs

from nodetide.fit.arrays import Ints, as_rows
from nodetide.model.demand import Demand
from nodetide.model.pod import Pod
from nodetide.model.reasons import Refusal
from nodetide.planning.scale_up.offers import Cart, Offer, standing_obstacle
from nodetide.planning.scale_up.refusals import Refusals
from nodetide.planning.scale_up.scene import Scene

MANY_PODS = 10_000
"""Up to here, placing the pods is quick and gives a more exact answer."""
MOST_SPREAD_PODS = 50_000


def most_pods(scene: Scene, pod: Pod, *, may_grow: bool) -> int:
    """An upper bound. It counts resources and limits, and leaves out the rules between pods."""
    offers = scene.offers if may_grow else []
    on_new = _room(scene, pod, [offer.sketch for offer in offers]).tolist()
    growth = sum(room * _most_nodes(scene, offer) for room, offer in zip(on_new, offers, strict=True))
    return int(sum(_room(scene, pod, scene.rows).tolist()) + growth)


def refuse_wide_spread(scene: Scene, demands: Iterable[Demand], *, may_grow: bool) -> None:
    """Takes the demands of one object. Pods that spread are dealt one at a time, until the room runs out."""
    spreading = [demand for demand in demands if demand.sample.shape.spread]
    if sum(demand.count for demand in spreading) <= MOST_SPREAD_PODS:
        return
    dealt = sum(min(each.count, most_pods(scene, each.sample, may_grow=may_grow)) for each in spreading)
    if dealt > MOST_SPREAD_PODS:
        why = f"it asks room for over {MOST_SPREAD_PODS:,} pods with topology spread constraints"
        scene.cluster.work.budget_of(spreading[0].sample).refuse(why)


def refusals_when_full(scene: Scene, pod: Pod) -> tuple[Refusal, ...]:
    """Why each group would take no more such pods, once it had grown as far as it can."""
    margin, offers = scene.margin.copy(), []
    takes_it = scene.cluster.check(pod, as_rows([offer.sketch for offer in scene.offers])).room > 0
    for offer, grows in zip(scene.offers, takes_it.tolist(), strict=True):
        nodes, group = _most_nodes(scene, offer) * grows, offer.health.group
        if nodes < group.max_size - group.target:
            margin.spend(offer.charge, nodes)
        health = structs.replace(offer.health, group=structs.replace(group, target=group.target + nodes))
        offers.append(replace(offer, health=health))
    return Refusals(scene.cluster, Cart(scene.cluster, margin), offers, scene.groups).of(pod)


def _room(scene: Scene, pod: Pod, numbers: list[int]) -> Ints:
    cluster, rows = scene.cluster, as_rows(numbers)
    admitting = cluster.admitting(pod, rows)
    needs = cluster.footprints[pod.shape].needs
    room: Ints = np.min([cluster.columns.free[index, rows] // amount for index, amount in needs], axis=0)
    return np.maximum(room, 0) * admitting


def _most_nodes(scene: Scene, offer: Offer) -> int:
    group, left = offer.health.group, scene.margin.left
    allowed = [left[key] // amount for key, amount in offer.charge.items() if amount and key in left]
    return 0 if standing_obstacle(offer.health) else max(min([group.max_size - group.target, *allowed]), 0)
