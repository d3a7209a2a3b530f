"""What a group's next node is taken to be, and how new nodes correct that."""

import pytest
from msgspec.structs import replace

from nodetide import saved_state
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import GroupOptions
from nodetide.model.health import NodeClass
from nodetide.model.kinds import Kind
from nodetide.model.node import BETA_ZONE, ZONE
from nodetide.model.pod import EvictionPolicy
from nodetide.model.taints import HARD_TAINT, SOFT_TAINT, Taint
from nodetide.planning.state.observation import LABEL_GRACE
from nodetide.planning.state.templates import RETRY_AFTER
from nodetide.sandbox import manifests
from tests.support.world import GPU, GPU_LABEL, World, refusals, template, waiting

DRIVER = "disk.example.com"
ONE_GPU = {"resources": {GPU: "1"}}
AGENT = "agent-not-ready:NoSchedule"
STARTUP_TIME = 900


def bought_in(world, seconds, step=30.0):
    """The nodes bought from each group while machines boot and unneeded nodes go, as they come."""
    bought = {}
    for _ in range(int(seconds / step)):
        for resize in world.step(step).scale_up.resizes:
            bought[resize.group_id] = bought.get(resize.group_id, 0) + resize.target - resize.current
        world.boot()
        world.schedule()
    return bought


def next_node(world, group="g", after=10.0):
    return world.decide(after).health.groups[group].template


def problems(world):
    return " ".join(problem.message for problem in world.decide().problems)


def restart(world):
    text = saved_state.envelope(saved_state.pack(world.memory), world.now)
    world.memory, _ = saved_state.unpack(text)


def redefine(world, group="g", **looks):
    changed = world.groups[group]
    changed.definition += " edited"
    changed.declared = changed.real = template(**looks)


def grow_by_one(world, group="g", **changes):
    world.now += 10
    world.resize(group, world.groups[group].target + 1)
    return world.boot(group, **changes)[0]


def volume_pods(world, count, driver=DRIVER):
    world.put(manifests.storage_class("disk", driver))
    for index in range(count):
        world.put(manifests.claim(f"data-{index}", "disk"))
        world.pods("db", cpu="10m", claims=[f"data-{index}"])


# Broken promises

BROKEN = {
    "size": ({}, {"allocatable": {"cpu": "3500m"}}, {"cpu": "3800m"}, "cpu is 3.5, not 4"),
    "label": ({"labels": {"a": "1"}}, {}, {"node_selector": {"a": "1"}}, "label a is missing"),
    "label value": (
        {"labels": {"a": "1"}},
        {"labels": {"a": "2"}},
        {"node_selector": {"a": "1"}},
        "label a is 2, not 1",
    ),
    "taint": ({}, {"taints": ["db:NoSchedule"]}, {}, "taint db:NoSchedule is not declared"),
    "device": (ONE_GPU, {}, ONE_GPU, f"{GPU} is missing"),
    "labelled device": (
        {**ONE_GPU, "labels": {GPU_LABEL: "t4"}},
        {"labels": {GPU_LABEL: "t4"}},
        ONE_GPU,
        f"{GPU} is missing",
    ),
    "device count": ({"resources": {GPU: "2"}}, ONE_GPU, {"resources": {GPU: "2"}}, f"{GPU} is 1, not 2"),
}


@pytest.mark.parametrize(("declared", "real", "asked", "report"), BROKEN.values(), ids=BROKEN)
def test_one_node_is_tried_on_a_declaration_and_what_it_shows_outlasts_it(declared, real, asked, report):
    world = World()
    world.group("g", real=template(**real), **declared)
    world.pods("web", **asked)
    assert bought_in(world, 3000) == {"g": 1}
    assert world.groups["g"].target == 0

    restart(world)
    assert bought_in(world, 3 * RETRY_AFTER, step=600) == {}
    assert report in problems(world)


@pytest.mark.parametrize("case", ["size", "label value", "device count"])
def test_what_a_starting_node_shows_is_believed_at_once(case):
    declared, real, asked, _ = BROKEN[case]
    world = World()
    world.group("g", real=template(**real), **declared)
    world.pods("web", **asked)
    assert world.growth() == {"g": 1}
    (node,) = world.boot(ready=False)
    assert world.growth(1) == {}

    world.remove("g", node)
    assert world.growth(1) == {}


def test_a_larger_group_takes_over_from_one_that_fell_short():
    world = World()
    world.group("small", real=template(allocatable={"cpu": "3500m"}))
    world.group("large", cpu="8", memory="32Gi")
    world.pods("web", cpu="3800m")
    assert bought_in(world, 1500) == {"small": 1, "large": 1}
    assert world.groups["small"].target == 0

    world.pods("more", 2, cpu="3800m")
    assert bought_in(world, 300) == {"large": 1}


def test_a_starting_nodes_static_pods_count_on_the_next_node_too():
    world = World()
    world.group("g")
    world.pods("web", cpu="3500m")
    assert world.growth() == {"g": 1}
    (node,) = world.boot(ready=False)
    (static,) = world.pods("proxy", on=node, owner=None, cpu="1")
    world.change_pod(static, policy=EvictionPolicy(mirror=True))
    assert world.growth(1) == {}


def test_a_beta_label_is_promised_only_until_a_node_lacks_it():
    world = World()
    world.group("g", labels={ZONE: "a"})
    world.pods("web", node_selector={BETA_ZONE: "a"})
    assert bought_in(world, 3000) == {"g": 1}


def test_a_node_slightly_smaller_than_its_older_sibling_is_not_bought_again():
    world = World()
    (old,) = world.group("g", 1)
    world.pods("resident", on=old, cpu="3")
    world.groups["g"].real = template(allocatable={"cpu": "3900m"})
    world.pods("web", cpu="3950m")
    assert bought_in(world, 3 * RETRY_AFTER, step=120) == {"g": 1}

    world.change_node(old, labels=FrozenMap(world.snapshot.nodes[old].labels | {"a": "1"}))
    assert next_node(world).node.labels["a"] == "1"


def test_a_drivers_own_zone_label_is_named_until_a_node_has_shown_it():
    key = f"topology.{DRIVER}/zone"
    world = World()
    for zone in "ab":
        world.group(zone, labels={ZONE: zone}, real=template(labels={ZONE: zone, key: zone}))
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": ["b"]}]}
    spec = {
        "csi": {"driver": DRIVER, "volumeHandle": "1"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    claim = manifests.claim("data", "")
    claim["spec"]["volumeName"] = "data"
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    world.put(manifests.manifest("v1", "PersistentVolume", "data", spec=spec), claim)
    world.pods("db", claims=["data"])
    assert all(key in detail for _, detail in refusals(world.decide()).values())

    node = grow_by_one(world, "b")
    world.decide()
    world.remove("b", node)
    assert world.growth(1) == {"b": 1}


# Grace

LATE = {
    "undeclared taint": ({}, {"taints": [AGENT]}, {}),
    "label": ({"labels": {"a": "1"}}, {}, {"node_selector": {"a": "1"}}),
    "device": (ONE_GPU, {}, ONE_GPU),
    "labelled device": BROKEN["labelled device"][:3],
}


@pytest.mark.parametrize(("declared", "at_first", "asked"), LATE.values(), ids=LATE)
@pytest.mark.parametrize("seen_to_arrive", [True, False])
def test_pods_wait_for_a_node_that_needs_a_minute(declared, at_first, asked, seen_to_arrive):
    world = World()
    world.group("g", real=template(**at_first), **declared)
    world.group("other", cpu="8", memory="32Gi", **declared)
    world.pods("web", **asked)
    if seen_to_arrive:
        assert world.growth() == {"g": 1}
    world.resize("g", 1)
    (node,) = world.boot()
    for _ in range(6):
        assert waiting(world.step(10)) == {"NodeArriving": 1}
        restart(world)

    world.node(node, template(**declared), created=world.snapshot.nodes[node].created)
    assert waiting(world.step(1)) == {"FitsExistingNode": 1}
    assert problems(world) == ""


def test_a_declared_taint_that_comes_late_is_not_unlearned():
    world = World()
    world.group("g", taints=["db:NoSchedule"], real=template())
    node = grow_by_one(world)
    world.pods("web", 2, cpu="3")
    assert world.growth(30) == {}

    assert world.growth(LABEL_GRACE) == {"g": 2}
    assert "taint db:NoSchedule is missing" in problems(world)
    world.change_node(node, taints=(Taint("db"),))
    assert next_node(world).node.taints == (Taint("db"),)


def test_a_node_without_its_drivers_counts_with_their_limits():
    world = World()
    world.group("g", csi={DRIVER: 3}, real=template())
    volume_pods(world, 6)
    assert world.growth() == {"g": 2}
    nodes = world.boot()
    assert waiting(world.decide(600)) == {"NodeArriving": 6}

    for node in nodes:
        world.snapshot.put(Kind.CSI_NODE, node, template(csi={DRIVER: 2}).csi_node)
    assert world.growth(1) == {"g": 3}
    assert f"{DRIVER} attaches 2 volumes, not 3" in problems(world)


@pytest.mark.parametrize(("pods", "added"), [(1, 1), (60, 3)])
def test_a_live_nodes_volume_limit_holds_for_its_successors(pods, added):
    ebs = "ebs.csi.aws.com"
    world = World()
    (node,) = world.group("g", 1, real=template(csi={ebs: 25}))
    in_tree = [{"name": f"v{n}", "awsElasticBlockStore": {"volumeID": f"vol-{n}"}} for n in range(25)]
    world.pods("resident", on=node, spec={"volumes": in_tree})
    volume_pods(world, pods, ebs)
    assert world.growth() == {"g": 1 + added}


def test_a_label_that_only_a_kubelet_sets_is_not_waited_for():
    world = World()
    world.group("g", labels={"kubernetes.io/arch": "amd64"}, real=template())
    node = grow_by_one(world)
    assert world.decide().health.node_classes[node] is NodeClass.READY


@pytest.mark.parametrize(
    "stuck",
    [
        {"ready": False, "taints": (Taint("node.kubernetes.io/not-ready"),)},
        {"cordoned": True},
        {"taints": (Taint("node.cluster.x-k8s.io/uninitialized"),)},
    ],
    ids=["unready", "cordoned", "uninitialized"],
)
def test_a_node_that_never_starts_backs_its_group_off(stuck):
    world = World()
    world.group("g")
    world.group("other", cpu="8", memory="32Gi")
    world.pods("web")
    assert world.growth() == {"g": 1}
    world.boot(**stuck)
    assert world.growth(LABEL_GRACE - 1) == {}
    assert world.growth(STARTUP_TIME) == {"other": 1}
    assert world.memory.backoff["g"].code == "timeout"


def test_nodes_that_a_rollout_overtakes_while_they_start_are_still_awaited():
    world = World()
    world.group("g")
    world.pods("web", 5, cpu="3")
    assert world.growth() == {"g": 5}
    world.boot(ready=False)
    redefine(world)
    world.groups["g"].instances = [replace(each, outdated=True) for each in world.groups["g"].instances]
    assert waiting(world.decide(10)) == {"NodeArriving": 5}


def test_a_starting_node_is_neither_awaited_nor_late_while_it_is_being_removed():
    world = World()
    world.group("g", labels={"a": "1"}, real=template())
    node = grow_by_one(world)
    world.decide()
    world.change_node(node, taints=(Taint(HARD_TAINT),), cordoned=True)
    decided = world.decide(1)
    assert (decided.health.node_classes[node], decided.incidents) == (NodeClass.READY, ())

    world.change_node(node, taints=(), cordoned=False)
    assert world.decide(1).health.node_classes[node] is NodeClass.NOT_STARTED


# Passing state

PASSING = {
    "cordon": {"cordoned": True, "taints": (Taint("node.kubernetes.io/unschedulable"), Taint("reboot"))},
    "pressure": {"taints": (Taint("node.kubernetes.io/memory-pressure"),)},
    "our taints": {"taints": (Taint(HARD_TAINT), Taint(SOFT_TAINT, effect="PreferNoSchedule"))},
    "status taint": {"taints": (Taint("status-taint.cluster-autoscaler.kubernetes.io/x"),)},
    "someone's taint": {"taints": (Taint("maintenance"),)},
    "unready": {"ready": False, "allocatable": FrozenMap({"cpu": 1})},
    "restarting device plugin": {"allocatable": template().node.allocatable},
}


@pytest.mark.parametrize("state", PASSING.values(), ids=PASSING)
def test_what_befalls_a_node_is_not_learned(state):
    world = World()
    (node,) = world.group("g", 1, **ONE_GPU)
    before = next_node(world)
    world.change_node(node, **state)
    assert [next_node(world, after=LABEL_GRACE) for _ in range(3)] == [before] * 3

    world.remove("g", node)
    assert next_node(world) == before


def test_a_cordoned_node_alone_teaches_its_size_but_not_its_taints():
    world = World()
    (node,) = world.group("g", 1, real=template(cpu="2"))
    world.change_node(node, **PASSING["cordon"])
    learned = next_node(world).node
    assert (learned.allocatable["cpu"], learned.taints, learned.cordoned) == (2000, (), False)


def test_a_young_node_that_was_closed_under_its_pods_is_not_awaited():
    world = World()
    (old,) = world.group("g", 1)
    node = grow_by_one(world, taints=(Taint("maintenance"),))
    world.pods("resident", on=[old, node], cpu="3")
    world.pods("web", cpu="3")
    assert world.growth() == {"g": 3}


def test_nodes_from_before_the_start_teach_the_taints_that_they_share():
    world = World()
    world.group("alone", 1, real=template(taints=["db:NoSchedule"]))
    *_, newest = world.group("several", 2, real=template(taints=["db:NoSchedule"]))
    world.change_node(newest, taints=(Taint("db"), Taint("maintenance")))
    for group in ("alone", "several", "alone", "several"):
        assert next_node(world, group).node.taints == (Taint("db"),)


# A faulty machine


@pytest.mark.parametrize("fault", [{}, {**ONE_GPU, "taints": [AGENT]}], ids=["device", "taint"])
@pytest.mark.parametrize("sibling_stays", [True, False])
def test_a_group_that_did_better_before_gets_another_try(fault, sibling_stays):
    world = World()
    (sound,) = world.group("g", 1, **ONE_GPU)
    world.pods("resident", on=sound, **ONE_GPU)
    world.decide()
    if not sibling_stays:
        world.remove("g", sound)
    world.groups["g"].real = template(**fault)
    world.pods("web", **ONE_GPU)
    assert bought_in(world, RETRY_AFTER, step=60) == {"g": 1}

    world.groups["g"].real = template(**ONE_GPU)
    restart(world)
    assert bought_in(world, RETRY_AFTER, step=60) == {"g": 1}
    assert world.schedule() == []


def test_a_group_that_keeps_failing_its_trial_is_tried_after_growing_pauses():
    world = World()
    (sound,) = world.group("g", 1, **ONE_GPU)
    world.decide()
    world.remove("g", sound)
    world.groups["g"].real = template()
    world.pods("web", 5, **ONE_GPU)
    assert bought_in(world, 1800, step=120) == {"g": 5}
    bought = [bought_in(world, hours * RETRY_AFTER, step=300) for hours in (2, 2, 3, 12, 6)]
    assert bought == [{"g": 1}, {}, {"g": 1}, {}, {"g": 1}]


# Definitions


@pytest.mark.parametrize("when", ["at zero", "before zero"])
def test_a_changed_definition_drops_the_learned_template(when):
    world = World()
    (node,) = world.group("g", 1, taints=["db:NoSchedule"], real=template("2", taints=["db:NoSchedule"]))
    world.decide()
    if when == "before zero":
        redefine(world)
        world.decide(10)
    world.remove("g", node)
    world.pods("web", cpu="3")
    if when == "at zero":
        assert world.growth(10) == {}
        redefine(world)
    assert world.growth(10) == {"g": 1}


def test_an_edit_applies_to_what_live_nodes_show_and_leaves_the_rest():
    world = World()
    real = template(allocatable={"cpu": "3500m"}, labels={ZONE: "a", "old": "1"}, taints=["db:NoSchedule"])
    world.group("g", 1, labels={"old": "1"}, taints=["db:NoSchedule"], real=real)
    world.decide()
    redefine(world, memory="64Gi", labels={"new": "1"}, taints=["ml:NoSchedule"], csi={DRIVER: 3})
    for _ in range(2):
        node, csi_node = (learned := next_node(world)).node, learned.csi_node
        assert (node.allocatable["cpu"], node.allocatable["memory"]) == (3500, 64 * 2**30)
        assert (node.labels.keys() & {ZONE, "old", "new"}, node.taints) == ({ZONE, "new"}, (Taint("ml"),))
        assert csi_node.limits == {DRIVER: 3}
        restart(world)


def test_correcting_a_declaration_does_not_bring_the_promise_back():
    world = World()
    world.group("g", 1, cpu="8", real=template(allocatable={"cpu": "3500m"}))
    world.decide()
    redefine(world, cpu="4")
    assert next_node(world).node.allocatable["cpu"] == 3500


def test_older_nodes_never_undo_what_a_new_definition_taught():
    world = World()
    (old,) = world.group("g", 1)
    world.decide()
    redefine(world, cpu="16")
    world.groups["g"].real = template(cpu="15")
    new = grow_by_one(world)
    for gone in (new, old):
        assert next_node(world).node.allocatable["cpu"] == 15000
        world.remove("g", gone)
    assert next_node(world).node.allocatable["cpu"] == 15000


def test_an_old_node_that_recovers_is_not_taken_for_one_of_the_new_definition():
    world = World()
    (first,) = world.group("g", 1)
    second = grow_by_one(world, ready=False)
    world.decide()
    redefine(world, cpu="16")
    world.decide(10)
    world.change_node(second, ready=True)
    assert next_node(world).node.allocatable["cpu"] == 16000
    for node in (first, second):
        world.remove("g", node)
    assert next_node(world).node.allocatable["cpu"] == 16000


def test_a_rollouts_old_nodes_teach_nothing():
    world = World()
    world.group("g", 1)
    world.decide()
    redefine(world, cpu="16")
    world.groups["g"].instances = [replace(each, outdated=True) for each in world.groups["g"].instances]
    assert next_node(world).node.allocatable["cpu"] == 16000


def test_a_definition_that_cannot_be_told_is_no_change():
    world = World()
    (node,) = world.group("g", 1, real=template(cpu="2"))
    group = world.groups["g"]
    group.definition = ""
    world.decide()
    world.remove("g", node)
    for group.definition, cpu in [("", 2000), ("first", 2000), ("", 2000), ("second", 4000)]:
        assert next_node(world).node.allocatable["cpu"] == cpu


def test_a_group_that_declares_nothing_comes_back_from_zero_as_it_was():
    world = World()
    (node,) = world.group("g", 1, declares=False)
    world.decide()
    world.remove("g", node)
    world.pods("web", 2, cpu="3")
    assert world.growth(10) == {"g": 2}


@pytest.mark.parametrize("case", BROKEN)
def test_deciding_again_changes_nothing(case):
    declared, real, asked, _ = BROKEN[case]
    world = World()
    world.group("g", 1, **declared)
    world.groups["g"].real = template(**real)
    world.pods("web", 2, **{**asked, "memory": "10Gi"})
    for _ in range(40):
        world.step(60)
        world.boot()
        world.decide()
        first, second = world.decide(), world.decide()
        assert (first.health, first.memory.learned_templates) == (
            second.health,
            second.memory.learned_templates,
        )


# Flags


@pytest.mark.flags("startup-taint", "ignore-taint", "startup-taint-prefix")
@pytest.mark.parametrize(
    "flag",
    [
        "--startup-taint=agent-not-ready",
        "--ignore-taint=agent-not-ready",
        "--startup-taint-prefix=agent-",
        "",
    ],
)
def test_a_named_startup_taint_gets_the_whole_startup_time(flag):
    world = World(*flag.split())
    world.group("g", real=template(taints=[AGENT]))
    world.pods("web")
    world.growth()
    world.boot()
    assert waiting(world.decide(600)) == {"NodeArriving" if flag else "NoGroupHelps": 1}


@pytest.mark.flags("status-taint")
@pytest.mark.parametrize(("flags", "growth"), [([], {}), (["--status-taint=busy"], {"g": 3})])
def test_a_status_taint_is_not_expected_on_new_nodes(flags, growth):
    world = World(*flags)
    world.group("g", 2, real=template(taints=["busy:NoSchedule"]))
    world.pods("web")
    assert world.growth() == growth


@pytest.mark.flags("force-ds")
@pytest.mark.parametrize(("flags", "target"), [([], 2), (["--force-ds"], 3)])
def test_a_daemon_set_that_siblings_do_not_run_counts_only_if_forced(flags, target):
    world = World(*flags)
    (node,) = world.group("g", 1)
    world.pods("resident", on=node, cpu="4")
    world.put(manifests.daemon_set("agent", cpu="1"))
    world.pods("web", 2, cpu="2")
    assert world.growth() == {"g": target}


def test_an_empty_group_leaves_room_for_the_daemon_sets_that_match_it():
    world = World()
    world.group("g", labels={"a": "1"})
    world.put(
        manifests.daemon_set("here", cpu="1", node_selector={"a": "1"}),
        manifests.daemon_set("elsewhere", cpu="2", node_selector={"a": "2"}),
    )
    world.pods("web", 6, cpu="1")
    assert world.growth() == {"g": 2}
    world.boot()
    assert world.growth(1) == {}


@pytest.mark.flags("node-info-cache-expire-time")
@pytest.mark.parametrize(("flags", "cpu"), [([], 2000), (["--node-info-cache-expire-time=1h"], 4000)])
def test_a_learned_template_expires_once_its_node_has_been_gone_long_enough(flags, cpu):
    world = World(*flags)
    (node,) = world.group("g", 1, real=template(cpu="2"))
    world.decide()
    assert next_node(world, after=7200).node.allocatable["cpu"] == 2000
    world.remove("g", node)
    world.decide()
    assert next_node(world, after=3599).node.allocatable["cpu"] == 2000
    assert next_node(world, after=1).node.allocatable["cpu"] == cpu


@pytest.mark.flags("enable-csi-node-aware-scheduling")
@pytest.mark.parametrize(("flags", "target"), [([], 4), (["--enable-csi-node-aware-scheduling=false"], 1)])
def test_volume_limits_apply_to_new_nodes_unless_turned_off(flags, target):
    world = World(*flags)
    world.group("g", csi={DRIVER: 3})
    volume_pods(world, 12)
    assert world.growth() == {"g": target}


@pytest.mark.flags("max-node-startup-time")
@pytest.mark.parametrize(
    ("flags", "own", "limit"),
    [([], None, 900), (["--max-node-startup-time=5m"], None, 300), (["--max-node-startup-time=5m"], 60, 60)],
)
def test_a_node_is_unready_once_its_startup_time_is_over(flags, own, limit):
    world = World(*flags)
    world.group("g", options=GroupOptions(startup_time=own))
    node = grow_by_one(world, ready=False)
    assert world.decide(limit - 1).health.node_classes[node] is NodeClass.NOT_STARTED
    assert world.decide(1).health.node_classes[node] is NodeClass.UNREADY
