"""`--expander=cheapest`, and the lower bound beside it."""

import random
from collections import Counter

import pytest

from benchmarks.cost import workloads
from benchmarks.cost.planned import planned
from nodetide.model.groups import GroupOptions
from nodetide.model.node import HOSTNAME, INSTANCE_TYPE, ZONE
from nodetide.model.pod import Stage
from nodetide.model.prices import Offering, PriceList
from nodetide.planning import outcomes
from nodetide.planning.scale_up import screening
from nodetide.report.cost import cost_of
from nodetide.sandbox import manifests
from tests.planning.test_expanders import prioritise
from tests.planning.test_properties import check_growth, generate
from tests.planning.test_quotas import read
from tests.support.batch import quota
from tests.support.world import GPU, World, apart, near, spread, waiting

CHEAPEST = "--expander=cheapest"


def two_sizes(*flags):
    """Five pods of 3 CPU go most cheaply on one large node and one small."""
    world = World(CHEAPEST, *flags)
    world.group("small", cpu="4", price=1.0)
    world.group("large", cpu="12", price=2.5)
    return world


def test_it_buys_a_mix_that_no_single_group_matches_and_proves_it():
    world = two_sizes()
    world.pods("web", 5, cpu="3")
    cost = cost_of(world.decide(proves_bound=True))
    assert (cost.added, cost.lower_bound) == (3.5, pytest.approx(3.5, abs=1e-5))
    assert world.growth() == {"large": 1, "small": 1}
    assert world.growth(after=10) == {}


def test_one_pod_gets_the_cheapest_node_that_takes_it_without_the_solver(monkeypatch):
    monkeypatch.setattr("nodetide.planning.scale_up.cheapest.cheapest_packing", None)
    world = two_sizes()
    world.group("bargain", cpu="64", price=0.9)
    world.pods("web", cpu="1")
    assert world.growth() == {"bargain": 1}


def test_a_gpu_machine_is_taken_for_a_plain_pod_if_it_is_the_cheapest():
    world = two_sizes()
    world.group("gpu", resources={GPU: "1"}, price=0.5)
    world.pods("web", cpu="1")
    assert world.growth() == {"gpu": 1}


def test_a_prepaid_group_does_not_make_one_without_a_price_look_free():
    world = World(CHEAPEST)
    world.group("cloud", cpu="2")
    world.group("prepaid", price=0.000001)
    world.pods("web", cpu="1")
    assert (cost_of(world.decide()).prices["cloud"].hourly, world.growth()) == (0.1264, {"prepaid": 1})


def test_a_few_prepaid_machines_only_lower_the_bill():
    plain = workloads.services(40)
    prepaid = workloads.Workload(
        "", plain.apps, plain.machines | {"prepaid": (workloads.Size(16_000, 65_536), 1e-6)}
    )
    assert planned(prepaid, "cheapest", maxima={"prepaid": 2}).cost < planned(plain, "cheapest").cost


def test_tiers_of_priority_that_are_not_needed_change_nothing():
    world = two_sizes("--expander=priority,cheapest")
    for number in range(12):
        world.group(f"spare{number}x", cpu="12", price=0.01)
    prioritise(world, "50: [small, large]\n" + "".join(f"{n}: [spare{n}x]\n" for n in range(12)))
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"large": 1, "small": 1}


def test_daemon_sets_count():
    world = two_sizes()
    world.put(manifests.daemon_set("agent", cpu="1500m"))
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"large": 2}


def test_a_group_that_is_full_or_in_backoff_gives_way():
    world = two_sizes()
    world.group("spot", cpu="12", price=0.5, max_size=1)
    world.group("failing", cpu="12", price=0.1)
    world.memory.backoff["failing"] = outcomes.next_backoff(None, "", "", world.now, world.settings.health)
    world.pods("web", 9, cpu="3")
    assert world.growth() == {"spot": 1, "large": 1, "small": 1}


def test_under_a_limit_it_serves_the_higher_priority_and_then_the_most_pods():
    world = two_sizes("--max-nodes-total=2")
    world.pods("batch", 10, cpu="2")
    world.pods("web", 6, cpu="3", spec={"priority": 10})
    decided = world.decide()
    assert [(each.group_id, each.target) for each in decided.scale_up.resizes] == [("large", 2)]
    assert [
        (each.share.demand.sample.labels["app"], each.share.count) for each in decided.scale_up.waiting
    ] == [("batch", 7)]


def test_a_quota_that_two_cheap_groups_share_is_kept():
    world = two_sizes()
    world.snapshot.quotas = (read(quota("spot", {"pool": "spot"}, cpu=16)),)
    world.group("spot-large", cpu="12", price=0.5, labels={"pool": "spot"})
    world.group("spot-small", cpu="4", price=0.2, labels={"pool": "spot"})
    world.pods("web", 9, cpu="3")
    assert world.growth() == {"spot-large": 1, "spot-small": 1, "large": 1}


def test_a_providers_price_counts_only_where_neither_the_group_nor_the_list_has_one():
    world = World()
    world.snapshot.price_list = PriceList({Offering("m"): 2.0})
    world.group("own", price=1.0, labels={INSTANCE_TYPE: "m"})
    world.group("listed", labels={INSTANCE_TYPE: "m"})
    world.group("quoted")
    for group in world.groups.values():
        group.quoted_price = 3.0
    prices = cost_of(world.decide()).prices
    assert {key: each.hourly for key, each in prices.items()} == {"own": 1, "listed": 2, "quoted": 3}


def test_after_priority_it_fills_the_favoured_groups_first_and_each_tier_cheaply():
    world = two_sizes("--expander=priority,cheapest")
    world.group("reserved", cpu="12", price=9.0, max_size=1)
    prioritise(world, "50: [reserved]\n10: ['.*']")
    world.pods("web", 9, cpu="3")
    assert world.growth() == {"reserved": 1, "large": 1, "small": 1}


def zoned(*flags, prices=(1, 1, 1)):
    world = World(CHEAPEST, *flags)
    for zone, factor in zip("abc", prices, strict=True):
        world.group(f"small-{zone}", cpu="4", price=1.0 * factor, labels={ZONE: zone})
        world.group(f"large-{zone}", cpu="12", price=2.5 * factor, labels={ZONE: zone})
    return world


def test_groups_that_differ_only_in_zone_stay_level_also_beside_a_pod_that_needs_one():
    world = zoned()
    world.pods("web", 23, cpu="3")
    world.pods("database", cpu="3", node_selector={ZONE: "c"})
    assert world.growth() == {"large-a": 2, "large-b": 2, "large-c": 2}


@pytest.mark.parametrize(
    ("balances", "targets"), [(True, {"large-a": 1, "large-b": 1, "large-c": 1}), (False, {"large-b": 3})]
)
def test_a_cheaper_zone_gets_more_only_if_groups_are_not_to_be_balanced(balances, targets):
    world = zoned(f"--balance-similar-node-groups={balances}", prices=(1, 0.9, 1))
    world.pods("web", 12, cpu="3")
    assert world.growth() == targets


def test_pods_that_spread_over_zones_get_the_cheapest_mix_in_each():
    world = zoned()
    world.pods("web", 15, cpu="3", spec=spread("web", ZONE))
    assert world.growth() == {f"{size}-{zone}": 1 for size in ("large", "small") for zone in "abc"}


@pytest.mark.parametrize(
    "rule",
    [
        apart("edge"),
        spread("edge", HOSTNAME),
        {"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]},
    ],
    ids=["anti-affinity", "host spread", "host port"],
)
def test_pods_that_need_a_node_each_share_them_with_the_others(rule):
    world = two_sizes()
    world.node("other", cordoned=True)
    world.pods("edge", 3, cpu="100m", spec=rule)
    world.pods("web", 5, cpu="2900m")
    assert world.growth() == {"large": 1, "small": 2}


def test_volume_limits_are_planned_for():
    world = World(CHEAPEST)
    world.group("small", cpu="4", price=1.0, csi={manifests.CSI_DRIVER: 3})
    world.group("large", cpu="12", price=1.5, csi={manifests.CSI_DRIVER: 5})
    world.put(manifests.storage_class("disk"))
    for number in range(8):
        world.put(manifests.claim(f"data-{number}", "disk"))
        world.pods("database", cpu="500m", claims=[f"data-{number}"], owner="StatefulSet")
    assert world.growth() == {"large": 1, "small": 1}


def test_pods_that_need_each_others_node_keep_it_while_the_rest_is_solved():
    world = two_sizes()
    world.group("cache", cpu="4", price=1.0, labels={"pool": "cache"}, taints=["cache:NoSchedule"])
    pool = {"node_selector": {"pool": "cache"}, "tolerate": ["cache"]}
    world.pods("cache", cpu="1", **pool)
    world.pods("client", cpu="1", spec=near("cache", HOSTNAME), **pool)
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"cache": 1, "large": 1, "small": 1}


def test_a_group_that_scales_as_a_whole_costs_all_its_nodes():
    world = two_sizes()
    world.group("whole", cpu="12", price=1.0, max_size=5, options=GroupOptions(zero_or_max=True))
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"large": 1, "small": 1}


def test_a_purchase_beyond_the_limit_of_one_decision_is_cut_and_no_dearer():
    world = two_sizes("--max-nodes-per-scaleup=2")
    world.pods("web", 13, cpu="3")
    assert waiting(world.decide()) == {"MaxNodesPerScaleUp": 4}
    assert (world.growth(), world.growth(after=1)) == ({"large": 2, "small": 1}, {"large": 3})


def scheduled_badly():
    """Both large nodes were bought for four pods each. The first has come, and holds only three."""
    world = two_sizes()
    keys = world.pods("web", 8, cpu="3")
    assert world.growth() == {"large": 2}
    world.now += 60
    late = world.groups["large"].instances.pop()
    (node,) = world.boot()
    world.groups["large"].instances.append(late)
    world.pods("other", on=node, cpu="1")
    for key in keys[:3]:
        world.change_pod(key, node_name=node, stage=Stage.READY)
    return world


def test_pods_that_the_scheduler_leaves_over_wait_until_it_has_filled_the_new_nodes():
    world = scheduled_badly()
    assert waiting(world.decide()) == {"NodeArriving": 4, "NewNodesFilling": 1}
    world.boot()
    assert world.growth(after=5) == {}
    world.schedule()
    assert world.growth(after=1) == {"small": 1}


def test_they_wait_only_so_long_and_a_newer_pod_does_not_wait_at_all():
    world = scheduled_badly()
    decided = world.decide()
    assert decided.valid_until <= world.now + 30
    assert world.decide(after=30).scale_up.resizes
    world = scheduled_badly()
    world.pods("new", cpu="3500m", age=5)
    told = {each.share.demand.sample.labels["app"]: each.reason for each in world.decide().scale_up.waiting}
    assert told.get("new") != "NewNodesFilling" == told["web"]


def test_a_tight_plan_holds_while_its_nodes_register_one_by_one():
    world, dice = two_sizes(), random.Random(3)
    for number in range(12):
        world.pods(f"app{number}", 3, cpu=f"{dice.randint(900, 3900)}m", memory=f"{dice.randint(1, 7)}Gi")
    world.growth()
    for group in world.groups.values():
        late, group.instances = group.instances, []
        while late:
            group.instances.append(late.pop())
            world.boot(group.id, ready=False)
            group.instances += late
            assert world.growth(after=1) == {}
            del group.instances[len(group.instances) - len(late) :]


def test_the_bound_allows_for_other_pods_on_the_room_that_exists():
    world = World()
    world.group("old", 1, cpu="6", max_size=1)
    world.group("new", cpu="4", price=1.0)
    world.pods("large", cpu="4")
    world.pods("small", 2, cpu="3")
    cost = cost_of(world.decide(proves_bound=True))
    assert (cost.added, cost.lower_bound) == (2.0, pytest.approx(1.0, abs=1e-5))


def test_it_serves_as_many_pods_as_least_waste_for_less_and_within_every_rule():
    seen = Counter()
    for seed in range(250):
        found = {}
        for expander in ("cheapest", "least-waste"):
            world, dice = generate(seed, f"--expander={expander}"), random.Random(seed)
            for group in world.groups.values():
                group.price = round(dice.uniform(1, 3), 2)
            decided = world.decide(proves_bound=True)
            cost, served = (
                cost_of(decided),
                sum(sum(each.nodes.values()) for each in decided.scale_up.placements),
            )
            assert (cost.lower_bound or 0) <= cost.added, f"seed {seed}"
            check_growth(world, decided)
            found[expander] = -served, cost.added
        seen.update(better=found["cheapest"] < found["least-waste"])
        assert found["cheapest"] <= found["least-waste"], f"seed {seed}"
    assert seen["better"] > 10


@pytest.mark.parametrize("services", [10, 40])
def test_generated_services_are_planned_within_a_few_percent_of_the_bound(services):
    found = planned(workloads.services(services, seed=1), "cheapest", proves=True)
    assert found.lower_bound <= found.cost <= 1.045 * found.lower_bound


@pytest.mark.parametrize("most_nodes", [2, 1000])
@pytest.mark.parametrize("expander", ["least-waste", "least-nodes", "most-pods"])
def test_screening_many_groups_serves_every_pod_about_as_well_as_trying_each(
    monkeypatch, expander, most_nodes
):
    workload, costs = workloads.many_shapes(20, 100, 30), []
    for most_fills in (100, 10**9):
        monkeypatch.setattr(screening, "_MOST_FILLS", most_fills)
        costs.append(planned(workload, expander, maxima=dict.fromkeys(workload.machines, most_nodes)).cost)
    assert costs[0] < 1.25 * costs[1]


def test_gpu_pods_and_plain_ones_are_planned_together():
    world = two_sizes()
    world.group("gpu", cpu="16", resources={GPU: "2"}, price=5.0)
    world.pods("train", 2, cpu="2", resources={GPU: "1"})
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"gpu": 1, "small": 1}
