"""One bad node does not stop its group, and a template's silence is answered by one trial node."""

import pytest
from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.kinds import Kind
from nodetide.model.node import HOSTNAME, RESTART_ALL_CONTAINERS, ZONE
from nodetide.model.taints import Taint
from nodetide.planning.state.templates import RETRY_AFTER
from nodetide.sandbox import manifests
from tests.planning.test_templates import bought_in, grow_by_one, restart
from tests.support.devices import claim_template, claiming, device_class, gpus, resource_slice
from tests.support.world import GPU, LONG_AGO, World, near, template, waiting

SOUND = {"resources": {GPU: "8"}, "labels": {"disk": "ssd"}, "devices": 1}
NEEDS_ALL = {
    "resources": {GPU: "8"},
    "node_selector": {"disk": "ssd"},
    "memory": "15Gi",
    "spec": claiming("t"),
}
STORAGE = "storage.k8s.io/v1"
HOT = [{"key": "hot", "effect": "NoSchedule"}]


def lose(name, amount):
    def damage(world, node):
        world.change_node(
            node, allocatable=FrozenMap(world.snapshot.nodes[node].allocatable | {name: amount})
        )

    return damage


DAMAGE = {
    "a GPU": lose(GPU, 7),
    "memory": lose("memory", 8 * 2**30),
    "a label": lambda world, node: world.change_node(node, labels=FrozenMap({HOSTNAME: node})),
    "a taint": lambda world, node: world.change_node(node, taints=(Taint("retiring"),)),
    "a device's taint": lambda world, node: world.put(resource_slice(node, gpus(1, taints=HOT))),
    "a slice": lambda world, node: world.snapshot.put(Kind.DEVICE_SLICE, node, None),
}
damages = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def busy_group(nodes, *, declares=False):
    world = World()
    world.put(device_class(), claim_template("t"))
    names = world.group("g", nodes, declares=declares, **SOUND)
    for age, name in enumerate(names):
        world.change_node(name, created=LONG_AGO + age)
    world.pods("resident", on=names, memory="2Gi", cpu="3", tolerate=["retiring"])
    return world, names


@damages
@pytest.mark.parametrize(
    ("nodes", "damaged", "removed"), [(1, 1, 0), (1, 1, 1), (2, 1, 1), (3, 3, 0), (3, 3, 1)]
)
def test_what_a_node_loses_after_it_arrived_is_not_learned(damage, nodes, damaged, removed):
    world, names = busy_group(nodes)
    world.decide()
    for name in names[-damaged:]:
        damage(world, name)
    world.decide(10)
    for name in names[nodes - removed :]:
        world.remove("g", name)
    world.decide(10)
    restart(world)
    world.pods("web", 3, **NEEDS_ALL)
    assert world.growth(10) == {"g": nodes - removed + 3}


@damages
def test_where_no_arrival_was_seen_most_nodes_outvote_the_newest(damage):
    world, names = busy_group(3)
    damage(world, names[-1])
    world.pods("web", 3, **NEEDS_ALL)
    assert world.growth() == {"g": 6}


@damages
def test_one_node_settles_a_tie(damage):
    world, names = busy_group(2)
    damage(world, names[-1])
    world.pods("web", 3, **NEEDS_ALL)
    assert world.growth() in ({"g": 3}, {"g": 5})
    bought_in(world, 300)
    assert (world.groups["g"].target, world.schedule()) == (5, [])


def test_a_taint_came_later_if_its_nodes_run_pods_that_do_not_tolerate_it():
    world = World()
    for node in world.group("g", 2, declares=False):
        world.pods("resident", on=node)
        DAMAGE["a taint"](world, node)
    world.pods("web")
    assert world.growth() == {"g": 3}


@pytest.mark.parametrize(("real", "nodes"), [([], 2), (["db:NoSchedule"], 1)])
def test_an_undeclared_taint_that_nobody_saw_arrive_gets_one_trial_after_an_hour(real, nodes):
    world = World()
    (old,) = world.group("g", 1, real=template(taints=["db:NoSchedule"]))
    world.pods("db", on=old, tolerate=["db"], cpu="3")
    world.groups["g"].real = template(taints=real)
    world.pods("web", 2, cpu="3")
    assert bought_in(world, RETRY_AFTER - 60, step=60) == {}
    assert bought_in(world, 3 * RETRY_AFTER, step=60) == {"g": nodes}


def test_a_node_that_arrives_short_of_all_its_siblings_is_retried_at_once_and_then_believed():
    world, _ = busy_group(3)
    world.decide()
    world.groups["g"].real = template(**SOUND | {"resources": {GPU: "7"}})
    grow_by_one(world)
    world.pods("web", 5, **NEEDS_ALL)
    assert bought_in(world, RETRY_AFTER - 600, step=60) == {"g": 1}


# Silence


def test_one_node_is_tried_for_ephemeral_storage_and_its_real_figure_is_learned():
    world = World()
    for name in "ab":
        world.group(name, real=template(resources={"ephemeral-storage": "10Gi"}))
    world.pods("web", 6, resources={"ephemeral-storage": "4Gi"}, cpu="1")
    first = world.step()
    assert [(each.target, each.trial) for each in first.scale_up.resizes] == [(1, True)]
    assert waiting(first) == {"AwaitsTrialNode": 2}
    assert (world.growth(10), waiting(world.decide())) == ({}, {"AwaitsTrialNode": 6})
    assert (bought_in(world, 300), world.schedule()) == ({"a": 2}, [])


def test_each_silent_group_is_tried_once_and_no_more():
    world = World()
    for name in "ab":
        world.group(name, real=template(resources={"ephemeral-storage": "10Gi"}))
    world.pods("web", resources={"ephemeral-storage": "1Ti"})
    assert bought_in(world, 12 * RETRY_AFTER, step=120) == {"a": 1, "b": 1}


def test_a_group_that_is_known_to_fit_goes_before_any_trial():
    world = World()
    world.group("silent")
    world.group("large", cpu="64", resources={"ephemeral-storage": "10Gi"})
    world.pods("web", resources={"ephemeral-storage": "50Mi"})
    assert world.growth() == {"large": 1}


@pytest.mark.parametrize("flag", ["--max-nodes-total=1", "--cores-total=0:7"])
def test_a_trial_keeps_within_the_limits(flag):
    world = World(flag)
    world.node("control-plane")
    world.group("g")
    world.pods("web", resources={"ephemeral-storage": "50Mi"})
    assert world.growth() == {}


@pytest.mark.parametrize("key", ["os", "arch"])
def test_the_kubelets_beta_labels_are_expected(key):
    world = World()
    world.group("g", labels={f"kubernetes.io/{key}": "x"})
    world.pods("web", 2, cpu="3", node_selector={f"beta.kubernetes.io/{key}": "x"})
    assert world.growth() == {"g": 2}


@pytest.mark.parametrize(
    ("selector", "growth"), [({ZONE: "a"}, {"silent": 1}), ({ZONE: "x"}, {}), ({"k": "v"}, {})]
)
def test_a_silent_group_is_tried_for_a_zone_that_nodes_have_and_not_for_other_labels(selector, growth):
    world = World()
    world.pods("resident", on=world.group("full", 1, max_size=1, labels={ZONE: "a", "k": "v"}), cpu="4")
    world.group("silent")
    world.pods("web", node_selector=selector)
    assert world.growth() == growth


@pytest.mark.parametrize(("declared", "growth"), [([RESTART_ALL_CONTAINERS], {"empty": 1}), ([], {})])
def test_a_silent_group_is_tried_for_a_feature_that_every_node_declares(declared, growth):
    world = World()
    (node,) = world.group("full", 1, max_size=1)
    world.change_node(node, features=frozenset(declared))
    world.pods("resident", on=node, cpu="4")
    world.group("empty")
    (key,) = world.pods("web")
    world.change_pod(
        key, shape=replace(world.snapshot.pods[key].shape, features=frozenset([RESTART_ALL_CONTAINERS]))
    )
    assert world.growth() == growth


def test_a_silent_group_is_tried_for_a_driver_that_a_pod_cannot_do_without():
    world = World()
    world.group("g")
    driver = manifests.manifest(
        STORAGE, "CSIDriver", manifests.CSI_DRIVER, spec={"preventPodSchedulingIfMissing": True}
    )
    world.put(driver, manifests.storage_class("disk"), manifests.claim("data", "disk"))
    world.pods("db", claims=["data"])
    assert world.growth() == {"g": 1}


# Storage that each node publishes


def local_storage_world(size="60Gi"):
    world = World()
    driver = manifests.manifest(STORAGE, "CSIDriver", manifests.CSI_DRIVER, spec={"storageCapacity": True})
    claim = manifests.claim("data", "local")
    claim["spec"]["resources"]["requests"]["storage"] = size
    world.put(driver, manifests.storage_class("local"), claim)
    world.pods("db", claims=["data"], cpu="2")
    return world


def publish(world, node, free):
    topology = {"matchLabels": {HOSTNAME: node}}
    fields = {"storageClassName": "local", "capacity": free, "nodeTopology": topology}
    world.put(manifests.manifest(STORAGE, "CSIStorageCapacity", node, "default", **fields))


@pytest.mark.parametrize(("size", "growth"), [("60Gi", {"g": 2}), ("101Gi", {})])
def test_a_new_node_will_publish_as_much_storage_as_its_sibling_had(size, growth):
    world = local_storage_world(size)
    (old,) = world.group("g", 1)
    world.pods("resident", on=old, cpu="3")
    publish(world, old, "100Gi")
    world.decide()
    publish(world, old, "1Gi")
    restart(world)
    assert world.growth() == growth


def test_pods_wait_for_a_new_node_to_publish_its_storage():
    world = local_storage_world()
    (old,) = world.group("g", 1)
    world.pods("resident", on=old, cpu="3")
    publish(world, old, "100Gi")
    assert world.growth() == {"g": 2}
    (new,) = world.boot()
    assert (world.growth(60), waiting(world.decide())) == ({}, {"NodeArriving": 1})
    publish(world, new, "100Gi")
    assert world.schedule() == []


def test_an_empty_group_is_tried_for_storage_that_only_its_node_will_publish():
    world = local_storage_world()
    for name in "ab":
        world.group(name)
    assert world.growth() == {"a": 1}
    world.boot()
    assert world.growth(60) == {}


# Expendable pods


@pytest.mark.parametrize(("policy", "growth"), [("Never", {"g": 2}), ("PreemptLowerPriority", {})])
def test_an_expendable_pod_holds_its_room_against_a_pod_that_may_not_preempt(policy, growth):
    world = World()
    world.pods("filler", on=world.group("g", 1), cpu="4", spec={"priority": -100})
    world.pods("web", cpu="1", spec={"preemptionPolicy": policy})
    assert world.growth() == growth


def test_an_expendable_daemon_set_pod_satisfies_an_affinity_on_a_new_node():
    world = World()
    (old,) = world.group("g", 1)
    world.put(manifests.daemon_set("agent", spec={"priority": -100}))
    world.pods("agent", on=old, owner="DaemonSet", spec={"priority": -100})
    world.pods("resident", on=old, cpu="3")
    world.pods("web", cpu="2", spec=near("agent", HOSTNAME))
    assert world.growth() == {"g": 2}
