"""How many nodes are asked for, and of which groups."""

import pytest

from nodetide.model.node import HOSTNAME, ZONE
from nodetide.model.pod import Stage
from nodetide.sandbox import manifests
from tests.support.world import GPU, GPU_LABEL, World, apart, near, refusals, spread, template, waiting


def zonal(world, nodes=0, **options):
    return [world.group(zone, nodes, labels={ZONE: zone}, **options) for zone in "abc"]


def test_pods_go_on_existing_nodes_then_arriving_ones_then_new_ones():
    world = World()
    world.group("md", 1)
    world.resize("md", 2)
    world.pods("web", 10, cpu="900m")

    decided = world.decide()

    assert [(each.current, each.target) for each in decided.scale_up.resizes] == [(2, 3)]
    assert waiting(decided) == {"FitsExistingNode": 4, "NodeArriving": 4}
    assert [share.count for share in decided.scale_up.triggers] == [2]


def test_nodes_on_their_way_are_not_bought_again():
    world = World()
    world.group("md")
    world.pods("web", 10, cpu="900m")
    assert world.growth() == {"md": 3}
    assert world.growth(after=600) == {}


def test_an_absurd_replica_count_does_not_stop_the_decision():
    world = World()
    world.group("md")
    world.groups["md"].target = 2**31 - 1
    world.pods("web")
    assert waiting(world.decide()) == {"NodeArriving": 1}


def test_daemon_sets_take_their_share_of_each_new_node():
    world = World()
    world.group("md")
    world.put(
        manifests.daemon_set("agent", cpu="600m"),
        manifests.daemon_set("other", cpu="2", node_selector={"a": "b"}),
    )
    world.pods("web", 12, cpu="1")
    world.pods("huge", cpu="6")

    assert world.growth() == {"md": 4}
    assert refusals(world.decide()) == {
        "md": ("Insufficient cpu", "needs 6 CPU, a new node has 3.4 after DaemonSets")
    }


def test_large_pods_are_packed_before_small_ones():
    world = World()
    world.group("md")
    world.pods("small", 4, cpu="1")
    world.pods("large", 4, cpu="3")
    assert world.growth() == {"md": 4}


def test_a_label_that_no_selector_reads_splits_no_demand():
    world = World()
    world.group("md")
    for index in range(6):
        world.pods("job", labels={"index": str(index)}, owner="Job")
    assert [share.count for share in world.decide().scale_up.triggers] == [6]

    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"index": "0"}}}
    world.pods(
        "picky",
        spec={"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    )
    placements = world.decide().scale_up.placements
    home = {each.demand.sample.labels.get("index", "picky"): each.nodes for each in placements}
    assert home["0"] != home["picky"] == home["1"]


class TestLimits:
    def test_a_group_stops_at_its_maximum_and_the_next_takes_the_rest(self):
        world = World()
        world.group("small", max_size=2)
        world.group("large", cpu="8", memory="64Gi", max_size=1)
        world.pods("web", 6, cpu="3500m")

        assert world.growth() == {"small": 2, "large": 1}
        decided = world.decide()
        assert waiting(decided) == {"NodeArriving": 4, "NoGroupHelps": 2}
        assert refusals(decided)["small"] == ("max node group size reached", "the maximum is 2")

    @pytest.mark.flags("max-nodes-total", "cores-total", "memory-total")
    @pytest.mark.parametrize(
        ("flag", "target", "text"),
        [
            ("--max-nodes-total=4", 3, "max total nodes in cluster reached"),
            ("--cores-total=0:19", 3, 'exceeded quota: "cluster-wide", resources: cpu'),
            ("--memory-total=0:48", 2, 'exceeded quota: "cluster-wide", resources: memory'),
        ],
    )
    def test_cluster_limits_count_unmanaged_and_arriving_nodes(self, flag, target, text):
        world = World(flag)
        world.node("control-plane", template(taints=["control-plane:NoSchedule"]))
        world.group("md")
        world.resize("md", 1)
        world.pods("web", 8, cpu="4")

        assert world.growth() == {"md": target}
        assert world.growth() == {}
        assert refusals(world.decide())["md"][0] == text

    @pytest.mark.flags("gpu-total")
    def test_gpus_are_limited_by_type(self):
        world = World("--gpu-total=a100:0:5")
        for kind in ("a100", "t4"):
            world.group(kind, resources={GPU: "2"}, labels={GPU_LABEL: kind})
            world.pods(kind, 8, resources={GPU: "1"}, node_selector={GPU_LABEL: kind})
        assert world.growth() == {"a100": 2, "t4": 4}

    def test_a_limit_is_shared_by_all_the_groups_of_a_decision(self):
        world = World("--max-nodes-total=5")
        for pool in "ab":
            world.group(pool, labels={"pool": pool})
            world.pods(pool, 4, cpu="4", node_selector={"pool": pool})
        assert sum(world.growth().values()) == 5

    def test_under_a_limit_higher_priorities_are_served_first(self):
        world = World("--max-nodes-total=3")
        for pool, priority, cpu in (("batch", 0, "4"), ("vital", 1000, "3")):
            world.group(pool, labels={"pool": pool})
            world.pods(pool, 2, cpu=cpu, node_selector={"pool": pool}, spec={"priority": priority})
        assert world.growth() == {"vital": 2, "batch": 1}

    @pytest.mark.flags("max-nodes-per-scaleup")
    def test_a_capped_scale_up_goes_on_with_the_same_group_in_the_next_decision(self):
        world = World("--max-nodes-per-scaleup=2")
        world.group("snug")
        world.group("wasteful", memory="512Gi", cpu="5")
        world.pods("web", 5, cpu="4")
        assert waiting(world.decide()) == {"MaxNodesPerScaleUp": 3}
        assert [world.growth() for _ in range(4)] == [{"snug": 2}, {"snug": 4}, {"snug": 5}, {}]


class TestMinimumSize:
    @pytest.mark.flags("enforce-node-group-min-size")
    @pytest.mark.parametrize(
        ("flags", "grown"), [((), {}), (("--enforce-node-group-min-size",), {"md": 3, "bare": 1})]
    )
    def test_it_is_restored_only_on_request(self, flags, grown):
        world = World(*flags)
        world.group("md", 1, min_size=3)
        world.group("bare", min_size=1, declares=False)
        assert world.growth() == grown

    def test_its_nodes_serve_pending_pods_too(self):
        world = World("--enforce-node-group-min-size")
        world.group("large", cpu="16", min_size=2)
        world.group("snug")
        world.pods("web", 4, cpu="4")
        assert world.growth() == {"large": 2}

    def test_it_yields_to_the_cluster_limits(self):
        world = World("--enforce-node-group-min-size", "--max-nodes-total=2")
        world.group("md", min_size=5)
        world.group("bare", min_size=5, declares=False)
        assert sum(world.growth().values()) == 2


class TestRulesBetweenPods:
    @pytest.mark.parametrize("balance", ["true", "false"])
    @pytest.mark.parametrize("more", [{}, {"minDomains": 3}])
    def test_a_zone_spread_grows_every_zone_from_zero(self, balance, more):
        world = World(f"--balance-similar-node-groups={balance}")
        zonal(world)
        world.pods("web", 24, cpu="900m", spec=spread("web", ZONE, **more))

        assert world.growth() == {"a": 2, "b": 2, "c": 2}
        assert world.growth() == {}
        world.boot()
        assert world.schedule() == []

    def test_a_spread_uses_the_room_that_it_unblocks_on_existing_nodes(self):
        world = World()
        (a,), (b,), (c,) = zonal(world, 1)
        world.pods("filler", on=c, cpu="4")
        world.pods("web", on=[a, b], spec=spread("web", ZONE))
        world.pods("web", 10, spec=spread("web", ZONE))
        assert world.growth() == {"c": 2}

    def test_a_zone_that_cannot_keep_up_is_not_opened(self):
        world = World()
        world.group("a", labels={ZONE: "a"})
        world.group("b", labels={ZONE: "b"}, max_size=1)
        world.pods("web", 24, cpu="900m", spec=spread("web", ZONE))
        assert world.growth() == {"a": 6}

    def test_a_zone_at_its_maximum_holds_back_the_others(self):
        world = World()
        world.group("a", labels={ZONE: "a"})
        (b,) = world.group("b", 1, labels={ZONE: "b"}, max_size=1)
        world.pods("filler", on=b, cpu="4")
        world.pods("web", 9, cpu="900m", spec=spread("web", ZONE))

        assert world.growth() == {"a": 1}
        assert refusals(world.decide())["a"][0] == "node(s) didn't match pod topology spread constraints"

    def test_a_host_spread_counts_a_node_that_its_pods_cannot_use(self):
        world = World()
        world.node("control-plane", template(taints=["control-plane:NoSchedule"]))
        world.group("md")
        world.pods("web", 6, spec=spread("web", HOSTNAME, skew=2))
        assert world.growth() == {"md": 3}

    def test_pods_that_keep_apart_share_their_nodes_with_others(self):
        world = World()
        world.group("md")
        world.pods("plain", 5, cpu="3")
        world.pods("lonely", 5, cpu="1", spec=apart("lonely"))
        assert world.growth() == {"md": 5}

    def test_pods_that_keep_zones_apart_get_one_node_in_each(self):
        world = World()
        zonal(world)
        world.pods("quorum", 4, spec=apart("quorum", ZONE))
        assert world.growth() == {"a": 1, "b": 1, "c": 1}
        assert waiting(world.decide()) == {"NodeArriving": 3, "NoGroupHelps": 1}

    def test_a_host_port_allows_one_pod_a_node(self):
        world = World()
        world.group("md")
        container = {"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}
        world.pods("edge", 3, spec={"containers": [container]})
        assert world.growth() == {"md": 3}

    def test_followers_get_room_beside_their_pending_leaders(self):
        world = World()
        world.group("md")
        world.pods("follower", 4, cpu="1", spec=near("leader", HOSTNAME))
        world.pods("leader", 4, cpu="1")
        assert world.growth() == {"md": 2}
        assert waiting(world.decide()) == {"NodeArriving": 8}

    def test_a_leader_goes_to_the_zone_where_its_follower_can_join_it(self):
        world = World()
        for zone in "ab":
            world.group(f"db-{zone}", labels={ZONE: zone, "pool": "db"})
        world.group("web-b", labels={ZONE: "b", "pool": "web"})
        world.pods("db", node_selector={"pool": "db"})
        world.pods("web", node_selector={"pool": "web"}, spec=near("db", ZONE))
        assert world.growth() == {"db-b": 1, "web-b": 1}

    def test_a_pod_may_follow_a_daemon_set_onto_a_new_node(self):
        world = World()
        world.group("plain")
        world.group("cached", labels={"cache": "yes"}, cpu="8")
        world.put(manifests.daemon_set("cache", node_selector={"cache": "yes"}))
        world.pods("web", spec=near("cache", HOSTNAME))
        assert world.growth() == {"cached": 1}

    def test_pods_that_only_want_each_other_stay_in_one_zone(self):
        world = World("--balance-similar-node-groups")
        zonal(world)
        world.pods("ring", 6, cpu="2", spec=near("ring", ZONE))
        assert list(world.growth().values()) == [3]

    def test_pods_with_a_volume_each_are_spread_and_limited_like_others(self):
        world = World()
        zonal(world, csi={manifests.CSI_DRIVER: 2})
        world.put(manifests.storage_class("disk"))
        for index in range(12):
            world.put(manifests.claim(f"data-{index}", "disk"))
            world.pods("db", claims=[f"data-{index}"], owner="StatefulSet", spec=spread("db", ZONE))
        assert world.growth() == {"a": 2, "b": 2, "c": 2}


class TestWhichPodsCount:
    @pytest.mark.flags("expendable-pods-priority-cutoff")
    @pytest.mark.parametrize(("cutoff", "grown"), [(-10, {}), (-11, {"md": 3})])
    def test_expendable_pods_take_no_room_and_buy_none(self, cutoff, grown):
        world = World(f"--expendable-pods-priority-cutoff={cutoff}")
        (node,) = world.group("md", 1)
        world.pods("filler", on=[node, ""], cpu="4", spec={"priority": -11})
        world.pods("web", cpu="4")
        assert world.growth() == grown

    def test_a_nominated_pod_holds_its_room_and_buys_none(self):
        world = World()
        (node,) = world.group("md", 1)
        (nominee,) = world.pods("nominee", cpu="4")
        world.change_pod(nominee, nominated_node=node)
        assert world.growth() == {}
        world.pods("web")
        assert world.growth() == {"md": 2}

    @pytest.mark.parametrize("change", [{"stage": Stage.GATED}, {"stage": Stage.UNTRIED}, {"gone_by": 2e9}])
    def test_gated_untried_and_deleted_pods_buy_nothing(self, change):
        world = World()
        world.group("md")
        world.change_pod(*world.pods("web", age=0), **change)
        assert world.growth() == {}

    def test_daemon_set_pods_and_unmodelled_ones_buy_nothing_and_say_why(self):
        world = World()
        world.group("md")
        world.pods("agent", owner="DaemonSet")
        world.pods("gang", spec={"workloadRef": {"name": "gang"}})
        decided = world.decide()
        assert waiting(decided) == {"DaemonSetPod": 1, "NoGroupHelps": 1}
        assert refusals(decided)["md"][0] == "pod cannot be judged: it is scheduled as part of a gang"

    @pytest.mark.flags("bypassed-scheduler-names", "allowed-scheduler-names")
    @pytest.mark.parametrize(
        ("flags", "stage", "grown"),
        [
            ((), Stage.UNSCHEDULABLE, {"md": 1}),
            (("--allowed-scheduler-names=default-scheduler",), Stage.UNSCHEDULABLE, {}),
            ((), Stage.UNTRIED, {}),
            (("--bypassed-scheduler-names=batch",), Stage.UNTRIED, {"md": 1}),
        ],
    )
    def test_other_schedulers(self, flags, stage, grown):
        world = World(*flags)
        world.group("md")
        world.change_pod(*world.pods("job", spec={"schedulerName": "batch"}), stage=stage)
        assert world.growth() == grown

    @pytest.mark.flags("new-pod-scale-up-delay")
    @pytest.mark.parametrize(("annotated", "delay"), [("10s", 60), ("nonsense", 60), ("2m", 120)])
    def test_a_pod_can_only_lengthen_the_scale_up_delay(self, annotated, delay):
        world = World("--new-pod-scale-up-delay=1m")
        world.group("md")
        world.pods(
            "web", age=0, annotations={"cluster-autoscaler.kubernetes.io/pod-scale-up-delay": annotated}
        )

        assert world.decide().valid_until == world.now + delay
        assert world.growth(after=delay - 1) == {}
        assert world.growth(after=1) == {"md": 1}

    @pytest.mark.flags("enable-proactive-scaleup", "pod-injection-limit")
    @pytest.mark.parametrize(
        ("flags", "target"),
        [
            ((), 1),
            (("--enable-proactive-scaleup",), 5),
            (("--enable-proactive-scaleup", "--pod-injection-limit=6"), 3),
        ],
    )
    def test_replicas_that_do_not_exist_yet(self, flags, target):
        world = World(*flags)
        world.group("md")
        world.pods("web", cpu="2")
        world.controller("web", 10)
        assert world.growth() == {"md": target}


def test_demands_whose_hashes_collide_are_told_apart():
    world = World()
    world.group("g", max_size=4)
    for priority in (-1, -2):
        world.pods(f"at{priority}", 4, cpu="3", spec={"priority": priority})

    decided = world.decide()

    assert [(each.count, each.demand.sample.shape.priority) for each in decided.scale_up.triggers] == [
        (4, -1)
    ]
    assert waiting(decided) == {"NoGroupHelps": 4}
