"""Which pods keep their node."""

import pytest

from nodetide.model.kinds import Kind
from nodetide.model.pod import Stage
from tests.support.world import World, kept, template

PREFIX = "cluster-autoscaler.kubernetes.io/"
SAFE, UNSAFE, ON_COMPLETION = (
    {PREFIX + "safe-to-evict": value} for value in ("true", "false", "on-completion")
)
SCRATCH = {
    "volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "logs", "hostPath": {"path": "/var/log"}}]
}
SYSTEM = {"namespace": "kube-system", "age": 0}
FOREIGN = {"schedulerName": "batch"}
ONLY_DEFAULT = "--allowed-scheduler-names=default-scheduler"


def node_with_pod(*flags, **pod):
    world = World("--scale-down-unneeded-time=0s", *flags)
    world.node("spare", template(cpu="64"))
    (node,) = world.group("md", 1)
    (key,) = world.pods("app", on=node, **pod)
    return world, key


def fate(world):
    decided = world.decide()
    if decided.scale_down.removals:
        return "evicted" if decided.scale_down.removals[0].pods else "left behind"
    return kept(decided)["md-0"]


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({}, "evicted"),
        ({"owner": "StatefulSet"}, "evicted"),
        ({"owner": "Job"}, "evicted"),
        ({"owner": "ReplicationController"}, "evicted"),
        ({"owner": None}, "NotReplicated"),
        ({"owner": None, "annotations": SAFE}, "evicted"),
        ({"owner": None, "annotations": {PREFIX + "safe-to-evict": "True"}}, "NotReplicated"),
        ({"owner": "Workflow"}, "NotReplicated"),
        ({"annotations": UNSAFE}, "NotSafeToEvictAnnotation"),
        ({"annotations": ON_COMPLETION, "owner": None}, "BlockedByOnCompletionPod"),
        ({"annotations": UNSAFE, "owner": "DaemonSet"}, "left behind"),
        ({"annotations": {PREFIX + "daemonset-pod": "true"}, "owner": None}, "left behind"),
        ({"annotations": {"kubernetes.io/config.mirror": "x", **UNSAFE}, "owner": None}, "left behind"),
        ({"annotations": UNSAFE, "spec": {"priority": -11}}, "left behind"),
        (SYSTEM, "UnmovableKubeSystemPod"),
        (SYSTEM | {"age": 3600, "spec": SCRATCH}, "evicted"),
        (SYSTEM | {"age": 3600, "annotations": UNSAFE}, "NotSafeToEvictAnnotation"),
        ({"spec": SCRATCH}, "LocalStorageRequested"),
        ({"spec": SCRATCH, "annotations": SAFE}, "evicted"),
        (
            {"spec": SCRATCH, "annotations": {PREFIX + "safe-to-evict-local-volumes": "scratch,logs"}},
            "evicted",
        ),
        (
            {"spec": SCRATCH, "annotations": {PREFIX + "safe-to-evict-local-volumes": "scratch, logs"}},
            "LocalStorageRequested",
        ),
        ({"spec": {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}}, "evicted"),
        ({"spec": {"workloadRef": {"name": "gang"}}, "annotations": SAFE}, "RuleNotModelled"),
    ],
)
def test_by_default(pod, expected):
    assert fate(node_with_pod(**pod)[0]) == expected


@pytest.mark.flags(
    "skip-nodes-with-custom-controller-pods", "skip-nodes-with-local-storage", "min-replica-count"
)
@pytest.mark.flags("skip-nodes-with-system-pods", "blocking-system-pod-distruption-timeout")
@pytest.mark.parametrize(
    ("flag", "pod", "expected"),
    [
        ("--skip-nodes-with-custom-controller-pods=false", {"owner": "Workflow"}, "evicted"),
        ("--skip-nodes-with-custom-controller-pods=false", {"owner": None}, "NotReplicated"),
        ("--skip-nodes-with-local-storage=false", {"spec": SCRATCH}, "evicted"),
        ("--skip-nodes-with-system-pods=false", SYSTEM, "evicted"),
        ("--blocking-system-pod-distruption-timeout=2h", SYSTEM | {"age": 3600}, "UnmovableKubeSystemPod"),
        ("--min-replica-count=2", {}, "MinReplicasReached"),
        ("--min-replica-count=2", {"owner": "StatefulSet"}, "evicted"),
        (ONLY_DEFAULT, {"spec": FOREIGN, "owner": None, "cpu": "100"}, "evicted"),
        (ONLY_DEFAULT, {"spec": FOREIGN, "annotations": UNSAFE}, "NotSafeToEvictAnnotation"),
    ],
)
def test_with_a_flag(flag, pod, expected):
    assert fate(node_with_pod(flag, **pod)[0]) == expected


def test_a_missing_controller_outweighs_the_annotation():
    world, _ = node_with_pod(annotations=SAFE)
    world.snapshot.put(Kind.REPLICA_SET, "default/app", None)
    assert fate(world) == "ControllerNotFound"


def test_a_pod_whose_replacement_would_come_back_keeps_its_node():
    world, _ = node_with_pod()
    world.controller("app", 1, template={"spec": {"nodeName": "md-0"}})
    assert fate(world) == "PinnedToNode"


def test_an_unreadable_pod_keeps_its_node():
    world, _ = node_with_pod(cpu="lots")
    assert fate(world) == "RuleNotModelled"


@pytest.mark.parametrize(
    ("stage", "budget", "expected"),
    [
        (Stage.READY, {"allowed": 1}, "evicted"),
        (Stage.READY, {"allowed": 0}, "NotEnoughPdb"),
        (Stage.READY, {"allowed": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "NotEnoughPdb"),
        (Stage.STARTING, {"allowed": 0, "healthy": 9}, "NotEnoughPdb"),
        (Stage.STARTING, {"allowed": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "evicted"),
        (Stage.RUNNING, {"allowed": 0, "healthy": 9}, "evicted"),
        (Stage.RUNNING, {"allowed": 0, "healthy": 8}, "NotEnoughPdb"),
        (Stage.RUNNING, {"allowed": 0, "healthy": 8, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "evicted"),
        (Stage.READY, {"allowed": 0, "namespace": "other"}, "evicted"),
    ],
)
def test_an_exhausted_budget_lets_go_only_what_its_policy_for_unhealthy_pods_allows(stage, budget, expected):
    world, key = node_with_pod(annotations=SAFE)
    world.change_pod(key, stage=stage)
    world.budget("app", **budget)
    assert fate(world) == expected


def test_a_budget_frees_a_young_system_pod():
    world, _ = node_with_pod(**SYSTEM)
    world.budget("app", 1, namespace="kube-system")
    assert fate(world) == "evicted"


def test_two_budgets_or_unreadable_ones_keep_the_node():
    world, _ = node_with_pod()
    world.snapshot.denied = frozenset({Kind.DISRUPTION_BUDGET})
    assert fate(world) == "NotEnoughPdb"
    world.snapshot.denied = frozenset()
    world.budget("app", 5)
    world.budget("app", 5, name="again")
    assert fate(world) == "NotEnoughPdb"
