"""What the listing says that a higher count would bring."""

import pytest

from nodetide.model.groups import Stall
from nodetide.sandbox.node_groups import node_group
from tests.providers.clusterapi.builders import (
    MD,
    V1BETA2,
    deployment,
    listed,
    machine,
    machine_set,
    messages,
)

UPGRADING = "KubeadmControlPlane default/cp is upgrading"
BLOCKED = f"Scaling up from 0 to 1 replicas is blocked because:\n* {UPGRADING}\n* and more"
DELETED = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def condition(kind, status, message="", reason=""):
    return {"conditions": [{"type": kind, "status": status, "message": message, "reason": reason}]}


def stall(documents, present=()):
    return listed(documents, present).groups[0].stall


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (condition("ScalingUp", "True", BLOCKED), f"{UPGRADING}; and more"),
        ({"v1beta2": condition("ScalingUp", "True", BLOCKED)}, f"{UPGRADING}; and more"),
        (condition("MachinesCreated", "False", UPGRADING, "PreflightCheckFailed"), UPGRADING),
        (condition("ScalingUp", "True", "Scaling up from 0 to 1 replicas"), None),
        (condition("ScalingUp", "False", "Scaling up would be blocked because X does not exist"), None),
        (condition("MachinesCreated", "False", "", "WaitingForAvailableMachines"), None),
        (
            condition("MachinesCreated", "False", UPGRADING, "PreflightCheckFailed")
            | {"v1beta2": condition("ScalingUp", "False")},
            None,
        ),
    ],
)
def test_a_sets_condition_tells_that_no_machine_is_made(status, cause):
    documents = deployment(replicas=1)
    documents[2]["status"] = status
    assert stall(documents) == (
        cause and Stall(f"Cluster API makes no Machine for MachineSet md-set1: {cause}")
    )


def test_a_deployment_is_blocked_by_a_missing_template_but_not_by_an_old_set():
    documents = deployment(replicas=1)
    documents[2]["status"] = condition("ScalingUp", "True", BLOCKED)
    documents.append(machine_set(documents[1], revision=2))
    assert stall(documents) is None

    message = "Scaling up from 0 to 1 replicas is blocked because KubeadmConfigTemplate does not exist"
    documents[1]["status"] = condition("ScalingUp", "True", message)
    assert stall(documents).detail.endswith("MachineDeployment md: KubeadmConfigTemplate does not exist")


def test_a_machine_that_is_being_deleted_holds_the_place_of_a_new_one():
    documents = deployment(machines="a", replicas=2)
    documents.append(machine(documents[2], "stuck", **DELETED))
    found = stall(documents, ["a"])
    assert (found.leaving, found.since, found.current) == (1, 1893456000, True)
    assert "default/stuck" in found.detail

    documents[1]["metadata"]["generation"], documents[1]["status"] = 3, {"observedGeneration": 2}
    assert not stall(documents, ["a"]).current

    documents[1]["spec"]["replicas"] = 1
    assert stall(documents, ["a"]) is None


def test_a_machine_of_an_old_set_holds_no_place():
    documents = deployment(replicas=1)
    documents += [machine(documents[2], "old", **DELETED), machine_set(documents[1], revision=2)]
    assert stall(documents) is None


def paused_after_an_edit(**options):
    """From 4 to 16 CPU."""
    documents = deployment(**options)
    larger, edited = node_group(V1BETA2, "md", cpu="16", replicas=documents[1]["spec"]["replicas"])
    larger["metadata"]["name"] = edited["spec"]["template"]["spec"]["infrastructureRef"]["name"] = "larger"
    edited["spec"]["paused"] = True
    edited["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/cpu"] = "16"
    return [documents[0], edited, *documents[2:], larger]


@pytest.mark.parametrize("machines", ["", "a"])
def test_a_paused_deployment_declares_the_machines_of_the_set_that_it_scales(machines):
    documents = paused_after_an_edit(machines=machines)
    listing = listed(documents, machines)
    (group,) = listing.groups
    assert group.declared.node.capacity["cpu"] == 4000
    assert not any(each.outdated for each in group.instances)
    assert "paused by spec.paused" in group.withheld
    assert messages(listing) == group.withheld

    documents[1]["spec"]["paused"] = False
    (group,) = listed(documents, machines).groups
    assert (group.declared.node.capacity["cpu"], group.withheld) == (16000, "")


def test_the_pause_is_the_reason_where_the_old_size_is_not_known():
    (group,) = listed(paused_after_an_edit()[1:]).groups
    assert (group.declared, group.undeclared) == (None, group.withheld)


def test_a_pause_withholds_nothing_where_the_new_set_is_the_one_to_be_scaled():
    documents = paused_after_an_edit()
    documents.append(machine_set(documents[1], revision=2))
    (group,) = listed(documents).groups
    assert (group.declared.node.capacity["cpu"], group.withheld, group.stall) == (16000, "", None)


def test_a_deployment_that_is_paused_between_two_sizes_cannot_be_counted_on():
    documents = paused_after_an_edit(machines="a")
    documents.append(machine_set(documents[1], revision=2))
    assert "either kind" in stall(documents, "a").detail


@pytest.mark.parametrize(
    ("written", "last", "named"),
    [
        (1, "argocd-controller", "the field manager 'argocd-controller'"),
        (1, "nodetide", "another writer"),
        (0, "argocd-controller", ""),
        (None, "argocd-controller", ""),
    ],
)
def test_whoever_lowers_a_count_of_ours_is_named(written, last, named):
    documents = deployment()
    replicas = {"f:spec": {"f:replicas": {}}}
    documents[1]["metadata"]["managedFields"] = [
        {"manager": last, "time": "2030-01-02T00:00:00Z", "fieldsV1": replicas},
        {"manager": "earlier", "time": "2030-01-01T00:00:00Z", "fieldsV1": replicas},
        {"manager": "status", "time": "2030-01-03T00:00:00Z", "fieldsV1": {"f:status": {"f:replicas": {}}}},
    ]
    (group,) = listed(documents, written={} if written is None else {MD: written}).groups
    assert group.lowered_by == named
