import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.sandbox.simulation.machine_deployments import rollout_sizes
from nodetide.sandbox.simulation.machine_sets import choose_victims

MARK = "cluster.x-k8s.io/delete-machine"


def machine(name, *, year=2020, marked=False, deleting=False, has_node=True, phase="Running", failing=None):
    metadata = {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
    status = {"phase": phase, "conditions": [{"type": failing, "status": "False"}] if failing else []}
    if marked:
        metadata["annotations"] = {MARK: ""}
    if deleting:
        metadata["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    if has_node:
        status["nodeRef"] = {"name": name}
    return {"metadata": metadata, "status": status}


def victims(machines, replicas, order="Random"):
    return [victim["metadata"]["name"] for victim in choose_victims(machines, replicas, order, MARK)]


def test_marked_then_updating_then_unhealthy_then_the_rest():
    machines = [
        machine("a"),
        machine("b", has_node=False),
        machine("c", failing="NodeHealthy"),
        machine("d", failing="HealthCheckSucceeded"),
        machine("e", phase="Updating"),
        machine("f", marked=True),
    ]
    assert victims(machines, 0) == list("febcda")


@pytest.mark.parametrize(("order", "expected"), [("Oldest", "cdab"), ("Newest", "bacd"), ("Random", "abcd")])
def test_the_order_decides_among_equals_and_names_break_ties(order, expected):
    machines = [machine("d"), machine("c"), machine("b", year=2022), machine("a", year=2021)]
    assert victims(machines, 0, order) == list(expected)


def test_a_mark_alone_deletes_nothing():
    assert victims([machine("a", marked=True)], 1) == []


def test_a_deleting_machine_uses_up_the_surplus():
    machines = [machine("a", marked=True), machine("b"), machine("c", deleting=True)]
    assert (victims(machines, 2), victims(machines, 1)) == ([], ["a"])


@given(st.integers(0, 8), st.lists(st.integers(0, 8), max_size=3))
def test_a_rollout_ends_without_losing_capacity_on_the_way(desired, old):
    new, floor = 0, min(desired, sum(old))
    for _ in range(2 * desired + 2):
        ready = new
        old, new = rollout_sizes(desired, old, new, ready)
        assert floor <= sum(old) + ready
        assert sum(old) + new <= desired + 1
    assert (sum(old), new) == (0, desired)
