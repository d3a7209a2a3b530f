"""What the referee cannot show of device claims: trials, refusals, and all that fails closed."""

import itertools
import random

import numpy as np
import pytest

from nodetide.fit.devices.search import Alternative, Problem, members, solve
from nodetide.fit.fill import fill
from nodetide.model.kinds import Kind
from tests.fit.building import node, pod, snapshot, verdict
from tests.support.devices import (
    DRIVER,
    allocated,
    ask,
    claim_template,
    claiming,
    device_claim,
    device_class,
    gpus,
    resource_slice,
)

UNJUDGED = "pod cannot be judged: "
NO_DEVICES = "cannot allocate all claims"
MODEL = f'device.attributes["{DRIVER}"].model == "A100"'


def cluster(*objects, nodes="a", claim=""):
    """The pod `it` names the template `t`, or else a claim."""
    return snapshot(*map(node, nodes), device_class(), pod("it", **claiming("t", claim=claim)), *objects)


def placed(found, count=1000):
    with found.cluster.trial():
        rows = np.arange(len(found.nodes))
        placed = fill(found.cluster, found.unbound["default/it"], count, rows)
    return {found.cluster.columns.names[row]: pods for row, pods in placed.items()}


@pytest.mark.parametrize(
    ("asks", "expected"),
    [
        ([ask()], {"a": 5, "b": 3}),
        ([ask(2)], {"a": 2, "b": 1}),
        ([ask("All")], {"a": 1}),
        ([[ask(4), ask(1)]], {"a": 2, "b": 3}),
        ([ask(5, adminAccess=True)], {"a": 110}),
    ],
)
def test_siblings_take_devices_until_none_are_left(asks, expected):
    held = allocated(device_claim("other"), "b", [2])
    found = cluster(
        claim_template("t", *asks), resource_slice("a", 5), resource_slice("b", 4), held, nodes="ab"
    )
    assert placed(found) == placed(found) == expected


def test_devices_that_every_node_reaches_are_given_out_once():
    found = cluster(
        claim_template("t", ask(2)), resource_slice("", 7, pool="net", allNodes=True), nodes="abc"
    )
    assert sum(placed(found).values()) == 3


def test_a_shared_claim_is_allocated_once_and_ties_its_pods_to_that_node():
    other = pod("other", **claiming(claim="c"))
    found = cluster(
        device_claim("c"), other, resource_slice("a", 1), resource_slice("b", 1), nodes="ab", claim="c"
    )
    assert placed(found) == {"a": 110}


def test_a_claim_takes_no_more_than_256_consumers():
    claim = allocated(device_claim("c"), "net", [0], [f"user-{n}" for n in range(250)], local=False)
    assert placed(cluster(claim, claim="c")) == {"a": 6}
    full = allocated(device_claim("c"), "net", [0], [f"user-{n}" for n in range(256)], local=False)
    assert verdict(cluster(full, claim="c")).refused == {"a": "resourceclaim in use"}
    full["status"]["reservedFor"][0]["name"] = "it"
    assert verdict(cluster(full, claim="c")).fits == ["a"]


def test_only_the_newest_generation_of_a_pool_counts():
    slices = resource_slice("a", 4, name="old"), resource_slice("a", gpus(1, 9), name="new", generation=2)
    assert placed(cluster(claim_template("t"), *slices)) == {"a": 1}


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"nodeAllocatableResources": {"cpu": {}}}, "node allocatable resources"),
        ({"attributes": {"links": {"ints": [1]}}}, "list attributes"),
    ],
)
def test_a_device_with_a_feature_that_is_not_modelled_is_never_counted_on(fields, feature):
    devices = gpus(1) + gpus(1, 1, **fields)
    assert placed(cluster(claim_template("t"), resource_slice("a", devices))) == {"a": 1}
    for count in (2, "All"):
        found = cluster(claim_template("t", ask(count)), resource_slice("a", devices))
        assert verdict(found).refused == {"a": f"{UNJUDGED}a device that it selects uses {feature}"}


@pytest.mark.parametrize(
    ("template", "why"),
    [
        (claim_template("t", constraints=[{"other": "a/b"}]), "has an unknown constraint"),
        (claim_template("t", ask(allocationMode="Some")), "uses allocationMode Some"),
        (claim_template("t", ask("many")), "could not be read: Expected `int`"),
        (claim_template("t", ask(-1)), "negative count"),
        (claim_template("t", ask(20), ask(13)), "asks for 33 devices, and may have only 32"),
        (claim_template("t", ask(1, MODEL)), f"request r0 fails on a device of {DRIVER}: no such key: model"),
        (claim_template("t", ask(deviceClassName="tpu")), "request r0: device class tpu does not exist"),
        (claim_template("other"), 'resourceclaimtemplate "t" not found'),
    ],
)
def test_a_claim_that_cannot_be_judged_fits_nowhere_and_says_why(template, why):
    assert why in verdict(cluster(template, resource_slice("a", 40))).refused["a"]


@pytest.mark.parametrize(("minor", "nodes"), [(34, []), (35, ["b"])])
def test_a_pool_with_two_devices_of_one_name_fails_a_pod_everywhere_only_in_1_34(minor, nodes):
    slices = [resource_slice("a", 1, name=name, slices=2) for name in "xy"]
    found = cluster(claim_template("t"), *slices, resource_slice("b", 1), nodes="ab")
    found.set_version(minor)
    assert verdict(found).fits == nodes


def test_a_selector_that_fails_on_one_node_stops_the_pod_even_when_only_another_is_asked_about():
    good = resource_slice("a", gpus(1, attributes={"model": {"string": "A100"}}))
    objects = claim_template("t", ask(1, MODEL)), good, resource_slice("b", 1)
    found = cluster(*objects, nodes="ab")
    assert not found.cluster.check(found.unbound["default/it"], np.array([0])).fits[0]
    tainted = node("b") | {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}
    assert verdict(cluster(*objects, tainted)).fits == ["a"]


def test_a_fallback_to_all_devices_must_also_satisfy_1_34_which_goes_on_with_the_first_alternative():
    def on_two_devices(preferred, minor):
        found = cluster(claim_template("t", [preferred, ask("All")]), resource_slice("a", 2))
        found.set_version(minor)
        return placed(found)

    assert on_two_devices(ask(4), 34) == {}
    assert on_two_devices(ask(1, "false"), 34) == on_two_devices(ask(4), 36) == {"a": 1}


def test_a_hopeless_search_ends():
    devices = [{"name": f"gpu-{n}", "attributes": {"n": {"int": n}}} for n in range(30)]
    own = [{"matchAttribute": f"{DRIVER}/n", "requests": [f"r{n}"]} for n in range(31)]
    found = cluster(claim_template("t", *[ask()] * 31, constraints=own), resource_slice("a", devices))
    assert "too many combinations" in verdict(found).refused["a"]
    found = cluster(claim_template("t", ask(16), ask(15)), resource_slice("a", devices))
    assert verdict(found).refused == {"a": NO_DEVICES}


@pytest.mark.parametrize("kind", [Kind.DEVICE_CLAIM, Kind.DEVICE_SLICE, Kind.DEVICE_CLASS])
def test_a_kind_that_may_not_be_read_is_named(kind):
    found = cluster(claim_template("t"), resource_slice("a", 1))
    found.denied = frozenset([kind])
    assert verdict(found).refused == {"a": f"{UNJUDGED}{kind} objects may not be read"}


def test_the_search_finds_an_allocation_exactly_when_trying_everything_does():
    def possible(requests, values, used):
        if not requests:
            return True
        (_, options), *rest = requests
        return any(
            possible(rest, values | {0: pins.pop()} if pins else values, used | sum(1 << n for n in chosen))
            for option in options
            for chosen in itertools.combinations(members(option.devices & ~used), option.count)
            for pins in [{column[n] for n in chosen} | set(values.values()) if option.constraints else set()]
            if len(pins) <= 1 and -1 not in pins
        )

    dice, answers = random.Random(0), []
    for _ in range(1500):
        column = tuple(dice.choice([-1, 0, 0, 1, 1]) for _ in range(7))
        options = [
            Alternative(dice.getrandbits(7), dice.randint(1, 2), False, dice.choice([(), (0,)]))
            for _ in range(4)
        ]
        requests = ((0, (options[0],)), (0, tuple(options[1:3])), (0, (options[3],)))
        taken = dice.getrandbits(7) & dice.getrandbits(7) & dice.getrandbits(7)
        answers.append(solve(Problem(requests, (column,)), taken) is not None)
        assert answers[-1] == possible(requests, {}, taken)
    assert 0.2 < np.mean(answers) < 0.8


def test_a_selector_that_fails_only_on_a_node_that_a_nominee_fills_stops_nothing():
    good = resource_slice("a", gpus(1, attributes={"model": {"string": "A100"}}))
    objects = claim_template("t", ask(1, MODEL)), good, resource_slice("b", 1), node("b", pods="1")
    assert verdict(cluster(*objects)).fits == []
    assert verdict(cluster(*objects, pod("nominee", nominated="b"))).fits == ["a"]
