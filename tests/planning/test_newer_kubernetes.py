"""Decisions about what Kubernetes 1.35 to 1.37 turn on. The referee checks the single verdicts."""

import pytest

from nodetide.model.node import RESTART_ALL_CONTAINERS
from nodetide.sandbox import manifests
from tests.planning.test_devices import DeviceWorld
from tests.support.devices import (
    API,
    DRIVER,
    allocated,
    ask,
    device_claim,
    device_class,
    gpus,
    resource_slice,
)
from tests.support.world import GPU, World, kept, removed, template

HOT = {"key": "hot", "effect": "NoSchedule"}


def container(cpu, **fields):
    return {"name": "main", "resources": {"requests": {"cpu": cpu}}} | fields


@pytest.mark.parametrize("elsewhere_too", [False, True])
def test_a_pod_moves_only_to_a_node_that_declares_the_feature_of_its_restart_rule(elsewhere_too):
    world, feature = World(), frozenset([RESTART_ALL_CONTAINERS])
    (light,) = world.group("g", 1)
    world.change_node(light, features=feature)
    world.node("other", features=feature if elsewhere_too else frozenset())
    rules = [{"action": "RestartAllContainers"}]
    world.pods("web", on=light, spec={"containers": [container("1", restartPolicyRules=rules)]})
    assert removed(world.once_due()) == [light] * elsewhere_too


@pytest.mark.parametrize(("held", "goes"), [("3500m", False), ("1", True)])
def test_a_pod_holds_its_old_pod_level_size_until_the_resize_is_done(held, goes):
    world = World()
    (light,) = world.group("g", 1)
    world.pods("web", on=light, cpu="1")
    resized = manifests.pod(
        "resized", node_name=world.node("other"), spec={"resources": {"requests": {"cpu": "1"}}}
    )
    status = {
        "phase": "Running",
        "resources": {"requests": {"cpu": held}},
        "allocatedResources": {"cpu": held},
    }
    world.put(resized | {"status": status})
    assert removed(world.once_due()) == [light] * goes


@pytest.mark.parametrize(("minor", "growth"), [(36, {"g": 2}), (37, {})])
def test_containers_that_swap_sizes_hold_both_peaks_only_up_to_1_36(minor, growth):
    world = World()
    (node,) = world.group("g", 1)
    old, new = {"a": "2", "b": "100m"}, {"a": "100m", "b": "2"}
    pod = manifests.pod("swap", node_name=node, spec={"containers": [container(new[n], name=n) for n in new]})
    world.put(pod | {"status": {"containerStatuses": [container(old[n], name=n) for n in old]}})
    world.pods("web", cpu="1")
    world.snapshot.set_version(minor)
    assert world.growth() == growth


def test_an_extended_resource_that_a_device_class_serves_is_counted_in_devices():
    world = World()
    by_class = device_class()
    by_class["spec"]["extendedResourceName"] = GPU
    (node,) = world.group("g", 1, resources={GPU: "1"}, real=template(devices=1))
    world.put(by_class, allocated(device_claim("held"), node, [0], ["user"]))
    user = manifests.pod("user", node_name=node, resources={GPU: "1"})
    world.put(user | {"status": {"extendedResourceClaimStatus": {"resourceClaimName": "held"}}})
    assert kept(world.decide()) == {node: "NotUnderutilized"}
    assert world.decide().problems == ()

    world.pods("web", 2, resources={GPU: "1"})
    assert world.growth() == {"g": 3}
    world.boot()
    assert (world.growth(10), world.decide().health.counts.not_started) == ({}, 0)


def test_an_invalid_pool_on_an_unrelated_node_stops_no_growth():
    world = DeviceWorld()
    world.group("g", devices=1)
    world.put(*(resource_slice(world.node("other"), 1, name=name, slices=2) for name in "xy"))
    world.claimants("train")
    assert world.growth() == {"g": 1}


@pytest.mark.parametrize("by_rule", [False, True])
@pytest.mark.parametrize(("tolerations", "growth"), [([], {"g": 1}), ([{"operator": "Exists"}], {})])
def test_a_tainted_device_serves_only_a_request_that_tolerates_it(by_rule, tolerations, growth):
    world = DeviceWorld()
    world.group("g", devices=1)
    world.put(resource_slice(world.node("other"), gpus(1, taints=[] if by_rule else [HOT])))
    if by_rule:
        spec = {"taint": HOT, "deviceSelector": {"driver": DRIVER, "pool": "other"}}
        world.put(manifests.manifest(API, "DeviceTaintRule", "hot", spec=spec))
    world.claimants("train", 1, ask(tolerations=tolerations))
    assert world.growth() == growth


def test_partitions_of_one_gpu_share_its_counters_on_new_nodes_too():
    def part(name, memory):
        return {
            "name": name,
            "consumesCounters": [{"counterSet": "gpu", "counters": {"memory": {"value": memory}}}],
        }

    world = DeviceWorld()
    (node,) = world.group("g", 1, declares=False)
    counters = resource_slice(node, [], name="counters", slices=2)
    counters["spec"]["sharedCounters"] = [{"name": "gpu", "counters": {"memory": {"value": "40Gi"}}}]
    world.put(counters, resource_slice(node, [part(name, "20Gi") for name in "abcd"], slices=2))
    world.claimants("train", 6)
    assert world.growth() == {"g": 3}


@pytest.mark.parametrize(("asked", "nodes"), [("100m", 2), ("300m", 8)])
def test_a_share_is_rounded_up_to_its_policys_minimum_or_by_whole_steps(asked, nodes):
    policy = {"default": "1", "validRange": {"min": "250m", "step": "250m"}}
    shared = gpus(
        1, allowMultipleAllocations=True, capacity={"cores": {"value": "1", "requestPolicy": policy}}
    )
    world = DeviceWorld()
    world.group("g", devices=shared)
    world.claimants("train", 8, ask(capacity={"requests": {"cores": asked}}))
    assert world.growth() == {"g": nodes}
