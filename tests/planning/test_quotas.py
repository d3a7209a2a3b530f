import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.capacity.quotas.objects import QuotaObject, quota_of
from nodetide.model.frozen import FrozenMap
from nodetide.model.quotas import UNREAD, InvalidQuota
from tests.support.batch import quota
from tests.support.world import GPU, GPU_LABEL, World, refusals, template, waiting

RED = {"team": "red"}


def read(manifest):
    return quota_of(msgspec.convert(manifest, QuotaObject))


def limited(*quotas, flags=()):
    world = World(*flags)
    world.snapshot.quotas = tuple(map(read, quotas))
    return world


def test_nodes_count_while_arriving_while_starting_without_their_labels_and_outside_any_group():
    world = limited(quota("red", RED, nodes=4))
    world.node("own", template(cpu="1", labels=RED))
    world.node("virtual", template(cpu="1", labels=RED | {"type": "virtual-kubelet"}))
    world.group("red", labels=RED)
    world.pods("web", 8, cpu="3", node_selector=RED)
    assert world.growth() == {"red": 3}
    assert world.growth(10) == {}
    (use,) = world.decide().quotas
    assert (use.used, use.arriving) == ({"nodes": 1}, {"nodes": 3})
    world.boot(labels=FrozenMap(), ready=False)
    assert world.growth(10) == {}
    assert refusals(world.decide())["red"][0] == 'exceeded quota: "CapacityQuota/red", resources: nodes'


@pytest.mark.parametrize(
    ("limits", "nodes"),
    [
        ({"cpu": 11}, 2),
        ({"memory": "48Gi"}, 3),
        ({"a100": 4}, 2),
        ({GPU: "3"}, 1),
        ({"nodes": 0}, 0),
        ({"h100": 0, "example.com/absent": 0}, 5),
    ],
)
def test_each_kind_of_key_limits(limits, nodes):
    world = limited(quota("all", **limits))
    world.group("gpu", labels={GPU_LABEL: "a100"}, resources={GPU: "2"})
    world.pods("train", 5, cpu="3")
    assert world.growth().get("gpu", 0) == nodes


@pytest.mark.parametrize(
    ("limits", "flags"),
    [({"a100": 2}, []), ({"cpu": 4}, []), ({}, ["--gpu-total=a100:0:2"]), ({}, ["--cores-total=0:4"])],
)
def test_a_starting_node_counts_for_the_gpu_type_and_the_capacity_that_it_does_not_show_yet(limits, flags):
    world = limited(quota("all", **limits), flags=flags)
    world.group("gpu", labels={GPU_LABEL: "a100"}, resources={GPU: "2"})
    world.pods("train", 3, cpu="3")
    assert world.growth() == {"gpu": 1}
    world.boot(labels=FrozenMap(), capacity=FrozenMap(), allocatable=FrozenMap(), ready=False)
    assert world.growth(10) == {}


def test_pods_go_to_a_group_that_the_quota_does_not_select_and_every_limit_in_the_way_is_named():
    world = limited(quota("a", RED, cpu=4), quota("b", RED, nodes=1), flags=["--cores-total=0:20"])
    world.group("red", labels=RED)
    world.group("large", cpu="16")
    world.pods("picky", 2, cpu="3", node_selector=RED)
    world.pods("web", 4, cpu="3")
    assert world.growth() == {"red": 1, "large": 1}
    decided = world.decide()
    assert refusals(decided)["red"][0].split("; ") == [
        'exceeded quota: "cluster-wide", resources: cpu',
        'exceeded quota: "CapacityQuota/a", resources: cpu',
        'exceeded quota: "CapacityQuota/b", resources: nodes',
    ]


def test_the_last_of_a_quota_goes_to_the_higher_priority():
    world = limited(quota("all", nodes=1))
    world.group("a", labels={"pool": "a"})
    world.group("b", labels={"pool": "b"})
    world.pods("lesser", cpu="4", node_selector={"pool": "a"})
    world.pods("urgent", cpu="1", node_selector={"pool": "b"}, spec={"priority": 10})
    assert world.growth() == {"b": 1}


def test_a_minimum_size_is_restored_within_quotas_even_without_a_template():
    world = limited(quota("all", nodes=3), flags=["--enforce-node-group-min-size"])
    world.group("known", min_size=2)
    world.group("unknown", min_size=5, declares=False)
    assert world.growth() == {"known": 2, "unknown": 1}


def test_nothing_grows_before_the_quotas_are_read_and_a_crossed_quota_removes_nothing():
    world = limited()
    world.snapshot.quotas = (UNREAD,)
    world.pods("old", on=world.group("a", 2), cpu="3")
    world.pods("web", cpu="3")
    assert "have not been read" in refusals(world.decide())["a"][1]
    world.snapshot.quotas = (read(quota("all", nodes=1)),)
    decided = world.once_due()
    assert not decided.acts
    assert waiting(decided) == {"NoGroupHelps": 1}


@given(
    st.lists(st.integers(0, 8), min_size=3, max_size=3), st.lists(st.integers(1, 9), min_size=1, max_size=3)
)
def test_overlapping_quotas_hold_over_any_bursts_and_are_used_up(limits, bursts):
    selectors = {"row": "0"}, {"column": "0"}, {}
    world = limited(
        *(quota(f"q{n}", selectors[n], nodes=limit) for n, limit in enumerate(limits)),
        flags=["--balance-similar-node-groups"],
    )
    labels = {f"{row}{column}": {"row": row, "column": column} for row, column in ("00", "01", "10")}
    for name in labels:
        world.group(name, labels=labels[name], max_size=30)
    for number, burst in enumerate(bursts):
        world.pods(f"app{number}", burst, cpu="3")
        world.growth(10)
        if number % 2:
            world.boot()
    within = [[name for name in labels if each.items() <= labels[name].items()] for each in selectors]
    left = [limit - sum(world.groups[name].target for name in within[n]) for n, limit in enumerate(limits)]
    assert min(left) >= 0
    if sum(group.target for group in world.groups.values()) < sum(bursts):
        assert all(any(name in within[n] and not left[n] for n in range(3)) for name in labels)


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (quota("q", [{"key": "a", "operator": "Gt", "values": ["1"]}]), "'Gt' is not an operator"),
        (quota("q", [{"key": "a", "operator": "In"}]), "a In needs values"),
        (quota("q", [{"key": "a", "operator": "Exists", "values": ["b"]}]), "takes no values"),
        (quota("q", {"a b": "c"}), "'a b' is not a label key"),
        (quota("q", {"a": "-"}), "'-' is not a label value"),
        (quota("q", cpu="500m"), "cpu: 500m is not a whole number"),
        (quota("q", cpu=-1), "not a whole number"),
        (quota("q", memory="lots"), "memory: 'lots' is not a quantity"),
        (quota("q") | {"spec": {}}, "spec.limits.resources is missing"),
    ],
)
def test_a_malformed_quota_says_what_is_wrong(manifest, why):
    verdict = read(manifest)
    assert isinstance(verdict, InvalidQuota)
    assert why in verdict.why
