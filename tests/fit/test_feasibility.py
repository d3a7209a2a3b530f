"""Nominated pods. The referee showed each expected value; these name the cases."""

import pytest

from tests.fit.building import affinity, claim, fits, node, pod, snapshot, storage_class, verdict
from tests.referee.dice import HOSTNAME

NODES = [node("a"), node("b")]


def terminating(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("nominee", "expected"),
    [
        (pod("equal", cpu="3", nominated="a"), ["b"]),
        (pod("higher", cpu="3", nominated="a", priority=1), ["b"]),
        (pod("lower", cpu="3", nominated="a", priority=-1), ["a", "b"]),
        (pod("gated", cpu="3", nominated="a", schedulingGates=[{"name": "wait"}]), ["a", "b"]),
        (pod("foreign", cpu="3", nominated="a", schedulerName="another"), ["a", "b"]),
        (terminating(pod("terminating", cpu="3", nominated="a")), ["a", "b"]),
        (pod("astray", cpu="3", nominated="gone"), ["a", "b"]),
    ],
    ids=lambda value: value["metadata"]["name"] if isinstance(value, dict) else "",
)
def test_which_nominees_take_room(nominee, expected):
    assert fits(*NODES, nominee, pod("it", cpu="2")) == expected


def test_a_nominee_is_not_in_its_own_way():
    assert fits(*NODES, pod("it", cpu="3", nominated="a")) == ["a", "b"]


def test_a_nominee_does_not_satisfy_affinity():
    leader = pod("leader", labels={"app": "db"}, nominated="a")
    assert fits(*NODES, leader, pod("it", affinity=affinity("podAffinity", "db"))) == []


def test_a_nominees_anti_affinity_counts_only_once_the_rule_is_in_play():
    shuns = affinity("podAntiAffinity", "web")
    objects = [*NODES, node("c"), pod("nominee", nominated="a", affinity=shuns)]
    web = {"app": "web"}
    assert fits(*objects, pod("it", labels=web)) == ["a", "b", "c"]
    assert fits(*objects, pod("it", labels=web), pod("bound", nodeName="b", affinity=shuns)) == ["c"]
    assert fits(*objects, pod("it", labels=web, affinity=affinity("podAntiAffinity", "other"))) == ["b", "c"]


def test_a_nominees_single_pod_claim_counts_only_beside_an_inline_disk():
    objects = [*NODES, storage_class("disk"), claim("only", "disk", mode="ReadWriteOncePod")]
    objects.append(pod("nominee", claims=["only"], nominated="a"))
    assert fits(*objects, pod("it", claims=["only"])) == ["a", "b"]
    assert fits(*objects, pod("it", claims=["only"], volumes=[{"iscsi": {"iqn": "x"}}])) == ["b"]


def test_an_empty_spread_selector_counts_nominees_and_no_bound_pod():
    spread = [{"topologyKey": HOSTNAME, "maxSkew": 1, "labelSelector": {}}]
    others = [pod("nominee", nominated="a"), pod("bound", nodeName="b")]
    assert fits(*NODES, *others, pod("it", topologySpreadConstraints=spread)) == ["b"]


def test_gated_and_terminating_pods_fit_nowhere_and_say_why():
    found = snapshot(node("a"), pod("gated", schedulingGates=[{"name": "wait"}]), terminating(pod("leaving")))
    assert verdict(found, "gated").refused == {"a": "pod has scheduling gates"}
    assert verdict(found, "leaving").refused == {"a": "pod is being deleted"}
