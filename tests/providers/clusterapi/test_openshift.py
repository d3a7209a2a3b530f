"""Where OpenShift's Machine API differs from Cluster API."""

import pytest

from nodetide.cli.flags.options import parse_run_flags
from nodetide.model.groups import HoldKind
from nodetide.providers.clusterapi.names import CAPACITY
from tests.providers.clusterapi.builders import listed, messages, node, states
from tests.support.machine_api import API, FAILED, NAMESPACE, SIZE, machine, machine_set

SETTINGS = parse_run_flags(["--cloud-provider=openshift"], {"CAPI_VERSION": "v1beta2"}).provider.settings
GIB = 2**30


def listing(*documents, nodes=""):
    return listed(documents, [node(each, f"cloud:///{each}") for each in nodes], SETTINGS)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (SIZE, {"cpu": 4000, "memory": 16 * GIB, "pods": 110}),
        (
            SIZE | {"GPU": "2", "maxPods": "250", f"{CAPACITY}memory": "8Gi"},
            {"cpu": 4000, "memory": 8 * GIB, "pods": 250, "nvidia.com/gpu": 2},
        ),
    ],
)
def test_a_new_node_has_the_stated_size_and_all_of_the_templates_node_labels(stated, expected):
    taints = [{"key": "db", "effect": "NoSchedule"}]
    found = listing(machine_set(stated=stated, metadata={"labels": {"team": "ml"}}, taints=taints))
    declared = found.groups[0].declared.node
    assert (dict(declared.capacity), found.problems) == (expected, ())
    assert (declared.labels["team"], declared.taints[0].key) == ("ml", "db")


def test_a_bad_size_is_blamed_on_the_annotation_that_has_it():
    found = listing(machine_set(stated=SIZE | {"memoryMb": "16Gi"}))
    assert (found.groups[0].declared, "openshift.io/memoryMb='16Gi'" in messages(found)) == (None, True)


@pytest.mark.parametrize(
    ("mark", "value", "holds"),
    [
        ("delete-machine", "yes", True),
        ("cluster-api-delete-machine", "yes", True),
        ("delete-machine", "", False),
    ],
)
def test_either_mark_counts_unless_it_is_empty(mark, value, holds):
    owner = machine_set(replicas=1)
    (group,) = listing(owner, machine(owner, "a", annotations={API.key(mark): value}), nodes="a").groups
    assert (group.hold is not None) == holds


def test_failed_machines_must_go_together_before_any_other():
    owner = machine_set(replicas=3)
    machines = machine(owner, "a"), machine(owner, "b", FAILED), machine(owner, "c", FAILED)
    (group,) = listing(owner, *machines, nodes="a").groups
    assert states(group) == {"a": "RUNNING", "b": "FAILED", "c": "FAILED"}
    assert group.instances[1].error == "InvalidConfiguration: no such image"
    assert group.hold.first_to_go == {f"{NAMESPACE}/b", f"{NAMESPACE}/c"}


def test_a_deletion_stalls_no_new_machine():
    owner = machine_set(replicas=1)
    going = machine(owner, "a")
    going["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert listing(owner, going, nodes="a").groups[0].stall is None


@pytest.mark.parametrize(
    ("authority", "held"),
    [("MachineAPI", None), ("Migrating", HoldKind.PAUSED), ("ClusterAPI", HoldKind.PAUSED)],
)
def test_a_set_that_has_moved_to_cluster_api_is_left_alone(authority, held):
    (group,) = listing(machine_set() | {"status": {"authoritativeAPI": authority}}).groups
    assert (group.hold and group.hold.kind) == held
