"""What the referee cannot reach, and the cases in which it once found a difference."""

import pytest

from nodetide.fit.arrays import as_rows
from nodetide.model.node import NodeTemplate
from tests.fit.building import (
    DRIVER,
    STORAGE,
    affinity,
    claim,
    csi_node,
    fits,
    node,
    pod,
    snapshot,
    storage_class,
    verdict,
)
from tests.referee.dice import expression, manifest


@pytest.mark.parametrize(("required", "expected"), [(True, ["listed"]), (False, ["bare", "listed", "other"])])
def test_a_driver_may_refuse_nodes_that_it_has_not_registered_on(required, expected):
    found = snapshot(
        *map(node, ["bare", "listed", "other"]),
        csi_node("listed", {DRIVER: None}),
        csi_node("other", {"file.example.com": 5}),
        manifest(STORAGE, "CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": required}),
        storage_class("disk"),
        claim("data", "disk"),
        pod("it", claims=["data"]),
        pod("diskless"),
    )
    assert verdict(found).fits == expected
    assert set(verdict(found).refused.values()) <= {f"{DRIVER} CSI driver is not installed on the node"}
    assert not verdict(found, "diskless").refused


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"workloadRef": {"name": "training"}}, "it is scheduled as part of a gang"),
        ({"tolerations": [{"key": "sla", "operator": "Gt"}]}, "it has a toleration with operator Gt"),
    ],
)
def test_a_pod_that_needs_an_unmodelled_rule_fits_nowhere_and_says_why(spec, why):
    assert verdict(snapshot(node("a"), pod("it", **spec))).refused == {"a": f"pod cannot be judged: {why}"}


@pytest.mark.parametrize(("address", "expected"), [("192.0.2.2", ["a"]), ("192.0.2.1", []), ("", [])])
def test_a_host_port_is_taken_on_its_own_address(address, expected):
    def listening(on):
        return [{"ports": [{"hostPort": 80, "hostIP": on}]}]

    bound = pod("bound", nodeName="a", containers=listening("192.0.2.1"))
    assert fits(node("a"), bound, pod("it", containers=listening(address))) == expected


def test_a_negative_namespace_selector_is_exact_only_for_the_bound_pods_term():
    objects = [node("a"), manifest("v1", "Namespace", "gold", {"labels": {"tier": "gold"}})]
    objects += [manifest("v1", "Namespace", "default", {"labels": {"tier": "plain"}})]
    untiered = {"matchExpressions": [expression("tier", "DoesNotExist")]}
    shuns, web = affinity("podAntiAffinity", "web", namespaceSelector=untiered), {"app": "web"}
    assert (
        fits(*objects, pod("bound", namespace="gold", nodeName="a", labels=web), pod("it", affinity=shuns))
        == []
    )
    assert fits(*objects, pod("bound", nodeName="a", affinity=shuns), pod("it", labels=web)) == ["a"]


def test_a_node_is_refused_for_the_first_reason_in_the_schedulers_order():
    cordoned = node("cordoned", cpu="1") | {"spec": {"unschedulable": True}}
    found = snapshot(
        cordoned,
        node("small", {"disk": "ssd"}, cpu="1"),
        node("plain", cpu="1"),
        pod("it", cpu="2", nodeSelector={"disk": "ssd"}),
    )
    assert verdict(found).refused == {
        "cordoned": "node(s) were unschedulable",
        "plain": "node(s) didn't match Pod's node affinity/selector",
        "small": "Insufficient cpu",
    }


def local_volume(name, node_name, size):
    terms = [{"matchExpressions": [expression("kubernetes.io/hostname", "In", node_name)]}]
    spec = {"storageClassName": "local", "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return manifest("v1", "PersistentVolume", name, spec=spec)


def test_a_placed_pod_takes_the_smallest_static_volume_until_the_trial_ends():
    found = snapshot(
        node("a"),
        node("b"),
        storage_class("local", "kubernetes.io/no-provisioner"),
        local_volume("a-small", "a", "1Gi"),
        local_volume("a-large", "a", "5Gi"),
        local_volume("b-large", "b", "5Gi"),
        *(claim(name, "local", size) for name, size in {"one": "1Gi", "two": "4Gi", "three": "1Gi"}.items()),
        *(pod(name, claims=[name]) for name in ("one", "two", "three")),
        pod("sharer", claims=["one"]),
    )
    cluster = found.cluster
    with cluster.trial():
        cluster.place(found.pods["default/one"], cluster.row_of["a"])
        assert verdict(found, "sharer").fits == ["a"]
        assert verdict(found, "two").fits == ["a", "b"]
        cluster.place(found.pods["default/two"], cluster.row_of["a"])
        assert verdict(found, "three").fits == ["b"]
    assert verdict(found, "three").fits == verdict(found, "sharer").fits == ["a", "b"]


def test_placed_pods_use_up_attachments_and_pin_a_claim_being_provisioned():
    found = snapshot(
        node("a"),
        node("b"),
        csi_node("a", {DRIVER: 1}),
        storage_class("disk"),
        *(claim(name, "disk") for name in ("one", "two")),
        *(pod(name, claims=[name]) for name in ("one", "two")),
        pod("sharer", claims=["one"]),
    )
    with found.cluster.trial():
        found.cluster.place(found.pods["default/one"], found.cluster.row_of["a"])
        assert verdict(found, "two").refused == {"a": "node(s) exceed max volume count"}
        assert verdict(found, "sharer").fits == ["a"]
    assert verdict(found, "two").fits == ["a", "b"]


def test_a_template_rows_daemon_pod_raises_the_emptiest_domain_with_it():
    web = {"app": "web"}
    spread = [{"topologyKey": "zone", "maxSkew": 1, "labelSelector": {"matchLabels": web}}]
    found = snapshot(
        node("a", {"zone": "a"}),
        node("b", {"zone": "b"}),
        pod("daemon", nodeName="b", labels=web),
        pod("it", labels=web, topologySpreadConstraints=spread),
    )
    templates = [NodeTemplate(found.nodes[name], (found.pods["default/daemon"],)) for name in "ab"]
    rows = [found.cluster.add_nodes(each, ["template"], template_row=True)[0] for each in templates]
    assert found.cluster.check(found.pods["default/it"], as_rows(rows)).fits.tolist() == [True, False]
