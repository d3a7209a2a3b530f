"""Seeded properties of the cluster's bookkeeping, on the referee's generated clusters."""

import random
from collections import deque

import pytest
from msgspec.structs import replace

from nodetide.fit.arrays import as_rows
from nodetide.model.devices import template_slices
from nodetide.model.frozen import FrozenMap
from nodetide.model.kinds import DEVICE_KINDS, Kind
from nodetide.model.node import HOSTNAME, OWN_NAME, ZONE, NodeTemplate
from nodetide.model.pod import Stage
from nodetide.model.taints import HARD_TAINT, Taint
from tests.referee import ours
from tests.referee.generate import generate
from tests.support.long_runs import long_after
from tests.support.world import World, spread

SEEDS = long_after(3, range(6))
UNBOUND_STAGES = (Stage.UNTRIED, Stage.UNSCHEDULABLE, Stage.GATED)


def entries(seed):
    return ours.decoded(generate(seed, nodes=8, pending=70, claiming=30))


def all_verdicts(snapshot):
    return dict(ours.verdicts(snapshot))


def template_of(snapshot, name, dice):
    """Like a real node, with some bound pods for its DaemonSets."""
    node = snapshot.nodes[name]
    labels = FrozenMap({**node.labels, HOSTNAME: OWN_NAME})
    bound = [pod for pod in snapshot.pods.values() if pod.node_name]
    daemons = dice.sample([pod for pod in bound if not (pod.volumes or pod.shape.device_claims)], 2)
    csi_node = snapshot.cluster.columns.csi_nodes[snapshot.cluster.row_of[name]]
    return NodeTemplate(
        replace(node, labels=labels, slices=template_slices(node.slices)), tuple(daemons), csi_node
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_following_changes_gives_the_verdicts_of_a_fresh_start(seed):
    dice = random.Random(seed)
    # Two clusters of one size use the same names, so each object has another to be replaced by.
    versions = entries(seed) + entries(seed + 100)
    current = {(kind, key): item for kind, key, item in entries(seed)}
    followed = ours.snapshot_of((*name, item) for name, item in current.items())
    for _ in range(9):
        afresh = ours.snapshot_of((*name, item) for name, item in current.items() if item is not None)
        assert all_verdicts(followed) == all_verdicts(afresh)
        assert followed.unbound == afresh.unbound
        # Some rounds touch one kind alone, so that no other change hides a stale cache.
        kinds = dice.choice(
            [
                set(Kind),
                {Kind.POD},
                {Kind.NODE, Kind.CSI_NODE, Kind.NAMESPACE},
                {Kind.CLAIM, Kind.VOLUME},
                *({kind} for kind in sorted(DEVICE_KINDS - {Kind.DEVICE_CLAIM_TEMPLATE})),
            ]
        )
        touched = [entry for entry in versions if entry[0] in kinds]
        for kind, key, item in dice.sample(touched, len(touched) // 3):
            current[kind, key] = item if dice.random() < 0.75 else None
            followed.put(kind, key, current[kind, key])
        for key in dice.sample(sorted(followed.unbound), 10) if Kind.POD in kinds else ():
            current[Kind.POD, key] = replace(followed.pods[key], stage=dice.choice(UNBOUND_STAGES))
            followed.put(Kind.POD, key, current[Kind.POD, key])
        if dice.random() < 0.5:
            followed.cluster.forget_unused()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trial_leaves_no_trace(seed):
    dice, snapshot = random.Random(seed), ours.snapshot_of(entries(seed))
    cluster, names = snapshot.cluster, list(snapshot.nodes)
    # On odd seeds, all that is built on first use is first built inside the trial.
    before = all_verdicts(ours.snapshot_of(entries(seed)) if seed % 2 else snapshot)
    with cluster.trial():
        added = cluster.add_nodes(template_of(snapshot, names[0], dice), [f"new-{n}" for n in range(70)])
        rows = [*(cluster.row_of[name] for name in names), *added[:3]]
        placed = [(pod, dice.choice(rows)) for pod in dice.sample(list(snapshot.unbound.values()), 40)]
        for pod, row in placed:
            cluster.place(pod, row, dice.randint(1, 2))
        for pod, row in placed[::3]:
            cluster.lift(pod, row)
        for pod in dice.sample([pod for pod in snapshot.pods.values() if pod.node_name], 12):
            cluster.lift(pod, cluster.row_of[pod.node_name])
        cluster.overlay(rows[1], snapshot.nodes[names[2]], None)
        assert all_verdicts(snapshot) != before
    assert all_verdicts(snapshot) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_moving_pods_in_bulk_is_moving_them_one_by_one(seed):
    snapshot = ours.snapshot_of(entries(seed))
    cluster, before = snapshot.cluster, all_verdicts(snapshot)
    *sources, target = sorted(cluster.row_of.values())[:5]
    with cluster.trial():
        leaving = [entry for row in sources for entry in cluster.clear(row)]
        simple = [(pod, 2) for pod in snapshot.pods.values() if cluster.needs_only_room(pod)]
        queue = deque(simple)
        cluster.pour(queue, target)
        in_bulk = all_verdicts(snapshot)
    assert all_verdicts(snapshot) == before != in_bulk
    with cluster.trial():
        for pod, count in leaving:
            cluster.lift(pod, cluster.row_of[pod.node_name], count)
        for pod, count in simple[: len(simple) - len(queue)]:
            cluster.place(pod, target, count)
        assert all_verdicts(snapshot) == in_bulk


@pytest.mark.parametrize("seed", SEEDS)
def test_the_shortcut_for_one_node_takes_no_pod_that_the_rules_refuse(seed):
    dice = random.Random(seed)
    snapshot = ours.snapshot_of(ours.decoded(generate(seed, nodes=12, claiming=30)))
    cluster, rows = snapshot.cluster, as_rows([snapshot.cluster.row_of[name] for name in snapshot.nodes])
    constrained = 0
    with cluster.trial():
        for pod in snapshot.unbound.values():
            admitting = rows[cluster.admitting(pod, rows)].tolist()
            sure = [row for row in admitting if cluster.surely_takes(pod, row)]
            assert cluster.check(pod, as_rows(sure)).fits.all(), pod.key
            constrained += len(sure) * (not cluster.needs_only_room(pod))
            if sure and dice.random() < 0.3:
                cluster.place(pod, dice.choice(sure))
            if dice.random() < 0.05:
                cluster.taint(row := dice.choice(rows.tolist()), Taint(HARD_TAINT))
                cluster.clear(row)
            elif dice.random() < 0.05:
                cluster.hide(dice.choice(rows.tolist()))
            elif dice.random() < 0.1:
                cluster.roll_back(dice.randint(0, cluster.mark()))
    assert constrained


@pytest.mark.parametrize("seed", range(20))
def test_the_shortcut_finds_every_node_for_a_pod_that_spreads_with_its_siblings(seed):
    dice, world = random.Random(seed), World()
    for zone in "abc":
        world.group(zone, dice.randint(1, 3), cpu="64", labels={ZONE: zone})
    rules = spread("web", dice.choice([ZONE, HOSTNAME]))
    rules["topologySpreadConstraints"][0] |= {
        "maxSkew": dice.randint(1, 2),
        "minDomains": dice.choice([1, 1, 4]),
        "nodeTaintsPolicy": dice.choice(["Honor", "Ignore"]),
    }
    world.pods("web", spec=rules)
    cluster, (pod,) = world.snapshot.cluster, world.snapshot.unbound.values()
    rows = as_rows([cluster.row_of[name] for name in world.snapshot.nodes])
    with cluster.trial():
        for turn in range(15):
            admitting = rows[cluster.admitting(pod, rows)]
            sure = [cluster.surely_takes(pod, row) for row in admitting.tolist()]
            assert sure == cluster.check(pod, admitting).fits.tolist()
            cluster.place(pod, dice.choice(rows.tolist()))
            if turn == 7:
                cluster.taint(dice.choice(rows.tolist()), Taint(HARD_TAINT))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_template_row_is_judged_as_the_node_would_be_and_no_other_row_sees_it(seed):
    dice, snapshot = random.Random(seed), ours.snapshot_of(entries(seed))
    cluster, pods = snapshot.cluster, snapshot.unbound
    templates = [template_of(snapshot, name, dice) for name in snapshot.nodes]
    before = all_verdicts(snapshot)

    def fitting(row):
        return {key for key, pod in pods.items() if cluster.check(pod, as_rows([row])).fits[0]}

    really = []
    for template in templates:
        with cluster.trial():
            really.append(fitting(cluster.add_nodes(template, ["new"])[0]))
    with cluster.trial():
        rows = [
            cluster.add_nodes(each, [f"template-{n}"], template_row=True)[0]
            for n, each in enumerate(templates)
        ]
        assert list(map(fitting, rows)) == really
        assert all_verdicts(snapshot) == before
    assert any(really)


def test_a_zone_whose_only_node_is_tainted_in_a_trial_stops_counting_for_pods_that_honour_taints():
    world, rules = World(), spread("web", ZONE)
    for zone in "ab":
        world.group(zone, 1, labels={ZONE: zone})
    rules["topologySpreadConstraints"][0]["nodeTaintsPolicy"] = "Honor"
    world.pods("web", spec=rules)
    cluster, (pod,) = world.snapshot.cluster, world.snapshot.unbound.values()
    crowded, empty = (cluster.row_of[name] for name in world.snapshot.nodes)

    def answers():
        return cluster.surely_takes(pod, crowded), cluster.check(pod, as_rows([crowded])).fits[0]

    with cluster.trial():
        cluster.place(pod, crowded)
        assert answers() == (False, False)
        with cluster.trial():
            cluster.taint(empty, Taint(HARD_TAINT))
            assert answers() == (True, True)
        assert answers() == (False, False)


def test_label_keys_that_no_node_has_are_forgotten_once_there_are_many():
    world = World()
    world.group("md", 1, labels={ZONE: "a"})
    columns = world.snapshot.cluster.columns
    zones, unused = columns.label(ZONE), [columns.label(f"pool-{number}") for number in range(300)]
    columns.forget_unused()
    assert columns.label(ZONE) is zones
    assert columns.label("pool-0") is not unused[0]
