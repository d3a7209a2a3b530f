import os
import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nodetide.capacity.requests.lifecycle import assess
from nodetide.capacity.requests.objects import RequestObject
from nodetide.control.provisioning import ordinary_resizes
from nodetide.model.demand import Origin
from nodetide.model.frozen import FrozenMap
from nodetide.model.node import ZONE
from nodetide.model.quotas import Quota
from nodetide.model.requests import RequestStage
from nodetide.report.reasons import refusal_text
from tests.support.batch import CHECK, REQUESTS_ON, consuming, request
from tests.support.devices import claim_template, claiming, device_class
from tests.support.world import World, apart, near, removed, spread, waiting

LARGE = {"cpu": "3"}


def ask(world, name, *sets, **options):
    *templates, own = request(name, *sets, **options)
    by_key = {f"default/{each['metadata']['name']}": each["template"] for each in templates}
    found = assess(
        msgspec.convert(own, RequestObject), by_key.get, {}, world.settings.requests, world.now
    ).request
    world.snapshot.requests += (found,)
    return found


def book(world):
    world.snapshot.requests = tuple(
        replace(each, stage=RequestStage.BOOKED) for each in world.snapshot.requests
    )


def answers(decided):
    """The nodes that each request gets, or how many pods it is short of."""
    return [each.missing or each.additions for each in decided.scale_up.answers]


def targets(resizes):
    return {each.group_id: each.target for each in resizes}


def test_a_request_is_had_whole_or_not_at_all_and_a_refusal_takes_nothing_from_the_next():
    world = World("--max-nodes-per-scaleup=2")
    world.group("a", max_size=4)
    for name, count in ("nine", 9), ("endless", 2**31 - 1), ("three", 3), ("two", 2), ("one", 1):
        ask(world, name, (count, LARGE))
    decided = world.decide()
    assert answers(decided) == [5, 2**31 - 5, {"a": 3}, 1, {"a": 1}]
    assert targets(decided.scale_up.resizes) == {"a": 4}
    assert refusal_text(decided.scale_up.answers[0].refusals[0]) == "max node group size reached"


def test_a_request_spans_groups_for_its_sets_for_its_size_and_for_its_spread():
    world = World()
    for zone in "ab":
        world.group(zone, max_size=3, labels={ZONE: zone})
    world.group("gpu", labels={"gpu": "yes"}, taints=["gpu:NoSchedule"])
    ask(world, "sets", (5, LARGE), (2, LARGE | {"node_selector": {"gpu": "yes"}, "tolerate": ["gpu"]}))
    (additions,) = answers(world.decide())
    assert (additions["a"] + additions["b"], additions["gpu"]) == (5, 2)
    world.snapshot.requests = ()
    ask(world, "even", (4, LARGE | {"labels": {"app": "x"}, "spec": spread("x", ZONE, minDomains=2)}))
    assert answers(world.decide()) == [{"a": 2, "b": 2}]


@pytest.mark.parametrize("sets", [[(8, LARGE)], [(1, {"cpu": "1"}), (8, LARGE)]])
def test_a_shared_limit_is_not_spent_on_a_group_that_cannot_hold_the_request(sets):
    world = World()
    world.snapshot.quotas = (Quota("all", (), FrozenMap(nodes=2)),)
    world.group("snug")
    world.group("roomy", cpu="16", memory="256Gi")
    ask(world, "job", *sets)
    assert answers(world.decide()) == [{"roomy": 2}]


def test_pods_that_must_share_a_zone_get_one_that_can_hold_them_all():
    world = World()
    world.group("snug", max_size=2, labels={ZONE: "a"})
    world.group("roomy", cpu="5", labels={ZONE: "b"})
    ask(world, "job", (4, LARGE | {"labels": {"app": "x"}, "spec": near("x", ZONE)}))
    assert answers(world.decide()) == [{"roomy": 4}]


def test_a_request_for_devices_buys_and_holds_the_nodes_that_have_them():
    world = World()
    world.put(device_class(), claim_template("one"))
    world.group("plain")
    world.group("gpu", devices=4)
    ask(world, "job", (9, {"spec": claiming("one")}))
    assert world.growth() == {"gpu": 3}
    book(world)
    nodes = world.boot()
    assert not world.once_due().acts
    world.snapshot.requests = ()
    assert removed(world.once_due()) == sorted(nodes)


def test_a_check_adds_nothing_and_no_room_is_promised_twice():
    world = World()
    world.group("a", 3)
    ask(world, "booked", (1, LARGE))
    book(world)
    for name in ("first", "second"):
        ask(world, name, (2, LARGE), of_class=CHECK)
    decided = world.decide()
    assert answers(decided) == [{}, 2]
    assert not decided.scale_up.resizes


@pytest.mark.parametrize("flags", [(), ("--new-pod-scale-up-delay=2h",), ("--max-nodes-per-scaleup=1",)])
def test_ordinary_pods_keep_their_share_of_a_limit_even_while_they_are_put_off(flags):
    world = World(*flags)
    world.snapshot.quotas = (Quota("all", (), FrozenMap(nodes=4)),)
    world.group("a")
    world.pods("web", 3, **LARGE)
    alone = world.decide().scale_up.resizes
    ask(world, "greedy", (2, LARGE | {"spec": {"priority": 1000}}))
    ask(world, "modest", (1, LARGE))
    decided = world.decide()
    assert answers(decided) == [1, {"a": 1}]
    assert tuple(ordinary_resizes(decided)) == alone


def test_a_set_that_could_go_anywhere_leaves_room_for_one_that_cannot_also_once_booked():
    world = World()
    world.group("a", 1, labels={"disk": "fast"})
    world.group("b", 1)
    ask(world, "job", (1, LARGE), (1, {"cpu": "2", "node_selector": {"disk": "fast"}}), of_class=CHECK)
    assert answers(world.decide()) == [{}]
    book(world)
    assert waiting(world.decide()) == {"FitsExistingNode": 2}


def test_a_request_knows_whose_new_nodes_it_needs():
    world = World()
    world.group("a")
    world.pods("web", **LARGE)
    ask(world, "small", (1, {"cpu": "500m"}))
    (answer,) = world.decide().scale_up.answers
    assert (answer.additions, answer.leans_on) == ({}, {"a"})


def test_a_request_takes_a_buffers_room_and_the_buffer_refills():
    world = World()
    world.group("a", 2, max_size=3)
    (demand,) = ask(world, "check", (2, LARGE), of_class=CHECK).demands
    world.snapshot.buffers = (replace(demand, origin=Origin.BUFFER),)
    decided = world.decide()
    assert (answers(decided), targets(decided.scale_up.resizes)) == ([{}], {"a": 3})


def test_a_booking_holds_its_nodes_until_it_ends_and_buys_none():
    world = World()
    world.group("a")
    ask(world, "job", (3, LARGE))
    assert world.growth() == {"a": 3}
    book(world)
    assert world.growth(10) == {}
    nodes = world.boot()
    assert not world.once_due().acts
    intruder = world.pods("web", on=nodes[0], **LARGE)
    decided = world.once_due()
    assert (decided.acts, waiting(decided)["BookedRoomTaken"]) == (False, 1)
    world.delete_pods(intruder)
    world.snapshot.requests = ()
    assert removed(world.once_due()) == sorted(nodes)


@pytest.mark.parametrize("registered", [False, True])
def test_an_ordinary_pod_gets_its_own_node_while_a_bookings_are_on_their_way(registered):
    world = World()
    world.group("a")
    ask(world, "job", (3, LARGE))
    assert world.growth() == {"a": 3}
    book(world)
    if registered:
        world.boot(ready=False)
    world.pods("web", **LARGE)
    assert [world.growth(10) for _ in range(3)] == [{"a": 4}, {}, {}]
    assert waiting(world.decide()) == {"NodeArriving": 4}


def test_a_booking_whose_machines_are_gone_takes_none_that_was_bought_for_others():
    world = World()
    world.group("a")
    ask(world, "job", (3, LARGE))
    world.growth()
    book(world)
    for machine in list(world.groups["a"].instances):
        world.remove("a", machine.id)
    world.pods("web", **LARGE)
    assert [world.growth(10) for _ in range(3)] == [{"a": 1}, {}, {}]


def test_a_group_that_failed_a_request_is_its_last_resort():
    world = World()
    world.group("snug")
    world.group("roomy", cpu="5", max_size=1)
    for count, expected in (1, {"roomy": 1}), (2, {"snug": 2}):
        world.snapshot.requests = (replace(ask(world, "job", (count, LARGE)), avoid=frozenset({"snug"})),)
        assert answers(world.decide()) == [expected]


@pytest.mark.flags("enable-provisioning-requests")
def test_consuming_pods_cause_no_growth_and_are_not_counted_beside_their_request():
    def world_with(*flags):
        world = World("--enable-proactive-scaleup", *flags)
        world.group("a", 1)
        world.pods("job", 2, annotations=consuming("job"), **LARGE)
        world.controller("job", 3)
        return world

    assert world_with().growth() == {"a": 3}
    world = world_with(REQUESTS_ON)
    assert waiting(world.decide()) == {"FitsExistingNode": 1, "ConsumesProvisioningRequest": 1}
    assert world.growth() == {}
    ask(world, "job", (2, LARGE))
    assert world.growth() == {"a": 2}


_SETS = st.lists(
    st.tuples(st.integers(1, 6), st.sampled_from([{"cpu": each} for each in "1236"])), min_size=1, max_size=3
)


@settings(max_examples=60)
@given(st.lists(_SETS, min_size=1, max_size=4), st.integers(0, 5), st.integers(0, 2))
def test_whatever_is_granted_fits_at_once_and_ordinary_pods_get_what_they_would_have(requests, pods, nodes):
    world = World("--max-nodes-total=7")
    world.group("a", nodes, max_size=4)
    world.group("b", cpu="8", max_size=4)
    world.pods("web", pods, **LARGE)
    alone = world.decide().scale_up.resizes
    for number, sets in enumerate(requests):
        ask(world, f"r{number}", *sets)
    decided = world.decide()
    assert tuple(ordinary_resizes(decided)) == alone
    cpu, seated = Counter(), Counter()
    for placement in decided.scale_up.placements:
        for node, count in placement.nodes.items():
            cpu[node] += count * placement.demand.sample.shape.requests["cpu"]
            seated[placement.demand.source] += count
    sizes = {"a": nodes, "b": 0} | targets(decided.scale_up.resizes)
    assert sum(sizes.values()) <= 7
    assert all(used <= {"a": 4000, "b": 8000}[node[0]] for node, used in cpu.items())
    assert all(sum(node[0] == group for node in cpu) <= size <= 4 for group, size in sizes.items())
    for answer in decided.scale_up.answers:
        assert seated[answer.request.source] == (0 if answer.missing else answer.request.pods)


def feasible_request(seed):
    """A request that is known to fit, as its pods were first placed at random on nodes that can be had."""
    dice = random.Random(seed)
    sizes = [dice.randint(1, 3) for _ in range(dice.randint(1, 4))]
    limited = dice.random() < 0.3
    flags = [REQUESTS_ON, *[f"--max-nodes-total={sum(sizes)}"] * limited]
    world, witness = World(*flags), World()
    for number, size in enumerate(sizes):
        looks = {"cpu": dice.choice("248"), "labels": {"pool": dice.choice("ab"), ZONE: dice.choice("xy")}}
        world.group(f"g{number}", max_size=size + limited * dice.randint(0, 2), **looks)
        witness.group(f"g{number}", size, **looks)
    sets = []
    for app in ("one", "two", "three")[: dice.randint(1, 3)]:
        rules = dice.choice([{}, {}, {}, apart(app), apart(app, ZONE), near(app, ZONE), spread(app, ZONE)])
        pod = {"cpu": dice.choice(["500m", "1", "1500m", "2", "3"]), "labels": {"app": app}, "spec": rules}
        pod |= dice.choice([{}, {}, {"node_selector": {"pool": dice.choice("ab")}}])
        keys = witness.pods(app, dice.randint(1, 8), **pod)
        left = witness.schedule()
        witness.delete_pods(left)
        sets += [(len(keys) - len(left), pod)] * (len(left) < len(keys))
    dice.shuffle(sets)
    return world, sets


def test_no_small_request_that_fits_is_refused():
    refused = []
    for seed in range(int(os.environ.get("NODETIDE_REQUEST_SEEDS", 300))):
        world, sets = feasible_request(seed)
        if sets:
            ask(world, "job", *sets)
            refused += [seed for each in world.decide().scale_up.answers if each.missing or each.too_costly]
    assert refused == []
