"""Thousands of pods that all differ, have a volume each, or arrive in waves."""

import random

import pytest

from nodetide.model.node import ZONE
from nodetide.planning import queue
from nodetide.planning.scale_up import binpack, estimator, refinements
from nodetide.sandbox import manifests
from tests.support.world import World, apart, near, spread, waiting


def places(decided):
    return [(each.demand.sample.key, each.existing, each.upcoming) for each in decided.scale_up.placements]


@pytest.mark.parametrize("seed", range(15))
def test_a_shortlist_changes_no_placement(seed, monkeypatch):
    def decide():
        dice, world = random.Random(seed), World()
        for zone in "ab":
            world.group(zone, dice.randrange(4), labels={ZONE: zone}, max_size=dice.randrange(5, 15))
        world.group("tainted", 1, cpu="8", taints=["pool:NoSchedule"], labels={ZONE: "a"})
        for number in range(70):
            app = f"app{number % 9}"
            looks = dice.choice(
                [{}] * 4
                + [{"tolerate": ["pool"]}, {"node_selector": {ZONE: "b"}}, {"spec": {"priority": -20}}]
                + [{"spec": rules} for rules in (apart(app), spread(app, ZONE), near("app0", ZONE))]
            )
            world.pods(app, cpu=f"{dice.randrange(100, 2500)}m", memory=f"{dice.randrange(1, 9)}Gi", **looks)
        return world.decide()

    quick = decide()
    for module in (binpack, estimator):
        monkeypatch.setattr(module, "MANY_BATCHES", 10**6)
    assert (places(quick), quick.scale_up.resizes) == (places(plain := decide()), plain.scale_up.resizes)
    assert quick.scale_up.resizes


def stateful_set(pods, claims=1):
    world = World()
    world.group("md", 1, max_size=100, csi={manifests.CSI_DRIVER: 7})
    world.put(manifests.storage_class("disk"))
    for number in range(pods):
        names = [f"data{each}-{number}" for each in range(claims)]
        for name in names:
            world.put(manifests.claim(name, "disk"))
        world.pods("db", claims=names, owner="StatefulSet")
    return world


def demands(decided):
    return {id(each.demand): each.demand.count for each in decided.scale_up.placements}.values()


@pytest.mark.parametrize(("claims", "nodes"), [(1, 6), (2, 14)])
def test_pods_with_fresh_claims_are_one_demand_that_keeps_to_volume_limits(claims, nodes, monkeypatch):
    world = stateful_set(40, claims)
    decided = world.decide()
    assert (list(demands(decided)), world.growth()) == ([40], {"md": nodes})
    assert (world.growth(), sum(waiting(world.decide()).values())) == ({}, 40)
    monkeypatch.setattr(queue, "MERGED_FROM", 10**6)
    assert stateful_set(40, claims).growth() == {"md": nodes}


@pytest.mark.parametrize("case", ["promised", "shared", "bound", "free volume"])
def test_a_claim_that_says_where_its_pod_goes_is_not_fresh(case):
    world, claim = stateful_set(30), manifests.claim("data0-0", "disk")
    if case == "promised":
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "md-0"}
        world.put(claim)
    elif case == "shared":
        world.pods("backup", claims=["data0-0"])
    elif case == "bound":
        for each in manifests.bound_claim("data0-0"):
            world.put(each)
    else:
        spec = {"storageClassName": "disk", "capacity": {"storage": "9Gi"}, "accessModes": ["ReadWriteOnce"]}
        world.put(manifests.manifest("v1", "PersistentVolume", "free", spec=spec))
    assert max(demands(world.decide())) == (1 if case == "free volume" else 29)


def test_pods_that_keep_apart_share_the_nodes_that_were_bought_just_before():
    world = World()
    world.group("md", max_size=100)
    world.pods("web", 30, cpu="1")
    assert world.growth() == {"md": 8}
    world.pods("cache", 10, cpu="1", spec=apart("cache"))
    assert world.growth(2) == {"md": 10}


@pytest.mark.parametrize(("crowd", "sizes"), [(30, [3] * 10), (31, [1] * 30)])
def test_small_stateful_sets_are_merged_only_in_a_crowd(crowd, sizes, monkeypatch):
    monkeypatch.setattr(queue, "_ALWAYS_MERGED_AMONG", crowd)
    world = stateful_set(0)
    for number in range(30):
        world.put(manifests.claim(f"data-{number}", "disk"))
        world.pods(f"db{number // 3}", cpu=f"{10 + number // 3}m", claims=[f"data-{number}"])
    assert (list(demands(world.decide())), world.growth()) == (sizes, {"md": 5})


def test_a_flood_too_large_to_repack_leaves_arriving_room_in_each_zone_for_pods_that_spread(monkeypatch):
    monkeypatch.setattr(refinements, "_REPACKING_WORK_WITH_RULES", 0)
    world = World()
    for zone in "abc":
        world.group(zone, 0, labels={ZONE: zone})
        world.resize(zone, 2)
    world.pods("large", 3, cpu="3")
    world.pods("web", 3, cpu="2", spec=spread("web", ZONE))
    assert world.growth() == {}
