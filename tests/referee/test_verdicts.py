"""Every (pod, node) verdict on generated clusters must be the real scheduler's.

For a longer run, set NODETIDE_REFEREE_VERDICTS; docs/scheduling.md has the command.
"""

import asyncio
import fcntl
import itertools
import os
import pickle
from dataclasses import dataclass
from functools import cached_property

import pytest

from nodetide.fit.rules import RULES
from nodetide.fit.rules.declared_features import DeclaredFeatures
from nodetide.fit.rules.unmodelled import Unmodelled
from nodetide.kube.version import server_minor
from nodetide.sandbox.control_plane import ControlPlane
from tests.referee import ours, scheduler
from tests.referee.generate import TRAITS, TRAITS_ANNOTATION, generate
from tests.referee.generate_devices import DEVICE_TRAITS, NEVER_QUEUED
from tests.referee.generate_newer import NEWER_DEVICE_TRAITS, NEWER_PARTS

NEWER = 37
IN_CI = 20_000
WANTED = int(os.environ.get("NODETIDE_REFEREE_VERDICTS", IN_CI))
# Few nodes make the most of whole-cluster rules, such as the emptiest domain; many make the most of the time.
SIZES = [(24, 450)] if WANTED <= IN_CI else [(8, 900), (24, 900), (60, 900), (200, 900)]
# Unmodelled refuses, on purpose, pods that the scheduler may accept.
REFEREED = [rule for rule in RULES if rule is not Unmodelled]

# The parts of rules: fields, and kinds of object.
PARTS = """
    initContainers restartPolicy overhead limits containerStatuses allocatedResources example.com/gpu
    hugepages-2Mi ephemeral-storage matchFields hostIP protocol hostNetwork namespaces namespaceSelector
    matchLabelKeys mismatchLabelKeys minDomains nodeAffinityPolicy nodeTaintsPolicy allowedTopologies
    storageCapacity maximumVolumeSize claimRef volumeMode volume.kubernetes.io/selected-node ephemeral
    storage.alpha.kubernetes.io/migrated-plugins awsElasticBlockStore gcePersistentDisk iscsi rbd
    nominatedNodeName priority deletionTimestamp schedulingGates phase VolumeAttachment Namespace
    selectors allocationMode constraints adminAccess allocation resourceSliceCount allNodes
    resourceClaimStatuses DeviceClass ResourceSlice ResourceClaim
""".split()  # noqa: SIM905

pytestmark = pytest.mark.timeout(max(240, WANTED // 200))


@dataclass
class Hearing:
    seed: int
    manifests: list
    dumped: list
    """The server's own JSON."""
    nodes: int
    feasible: dict
    minor: int

    @cached_property
    def stored(self):
        return ours.decoded(self.dumped)

    def differences(self, entries, rules=RULES):
        for key, verdict in ours.verdicts(ours.snapshot_of(entries, rules, self.minor), self.feasible):
            for node in sorted(self.feasible[key].symmetric_difference(verdict.fits)):
                said = verdict.refused.get(node, "fits")
                yield f"seed {self.seed}: {key} on {node}: the scheduler disagrees with {said!r}"


async def hear(seed, nodes, pending):
    async with ControlPlane() as plane:
        minor = await server_minor(plane.api)
        claiming = pending // (2 if minor >= NEWER else 4)
        manifests = generate(seed, nodes=nodes, pending=pending, claiming=claiming, newer=minor >= NEWER)
        await scheduler.install(plane.api, manifests)
        dumped = await scheduler.dump(plane.api)
        return Hearing(
            seed, manifests, dumped, nodes, await scheduler.feasible_nodes(plane, plane.api), minor
        )


def hear_enough():
    held = []
    # A loop of its own, which leaves the main thread's loop to pytest-asyncio.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        for seed, size in enumerate(itertools.cycle(SIZES)):
            held.append(runner.run(hear(seed, *size)))
            if sum(each.nodes * len(each.feasible) for each in held) >= WANTED:
                break
    return held


@pytest.fixture(scope="module")
def hearings(tmp_path_factory, worker_id):
    """They take a minute, so the workers of one run share them."""
    if worker_id == "master":
        return hear_enough()
    with (tmp_path_factory.getbasetemp().parent / "hearings.pickle").open("a+b") as shared:
        fcntl.flock(shared, fcntl.LOCK_EX)
        if not shared.seek(0, os.SEEK_END):
            shared.write(pickle.dumps([vars(each) for each in hear_enough()]))
        shared.seek(0)
        return [Hearing(**fields) for fields in pickle.load(shared)]


def needs_newer(hearings, needs):
    if needs and hearings[0].minor < NEWER:
        pytest.skip("this server does not serve it; `make conformance-scheduler` runs the test")


def test_every_verdict_is_the_schedulers(hearings):
    differences = [line for hearing in hearings for line in hearing.differences(hearing.stored)]
    total = sum(hearing.nodes * len(hearing.feasible) for hearing in hearings)
    fitting = sum(len(nodes) for hearing in hearings for nodes in hearing.feasible.values())
    claiming = [
        (each.nodes, len(nodes))
        for each in hearings
        for key, nodes in each.feasible.items()
        if "claimant" in key
    ]
    print(
        "on pods with device claims: {:,} verdicts, {:,} fit".format(*map(sum, zip(*claiming, strict=True)))
    )
    print(f"{len(hearings)} clusters, {total:,} verdicts, {fitting:,} fit, {len(differences)} differ")
    assert not differences, "\n".join(differences[:30])
    assert 0.1 < fitting / total < 0.9


def test_manifests_are_judged_as_the_objects_that_the_server_makes_of_them(hearings):
    differences = [line for each in hearings for line in each.differences(ours.decoded(each.manifests))]
    assert not differences, "\n".join(differences[:30])


@pytest.mark.parametrize("rule", REFEREED, ids=lambda rule: rule.__name__)
def test_leaving_out_a_rule_makes_a_difference(hearings, rule):
    needs_newer(hearings, rule is DeclaredFeatures)
    others = [other for other in RULES if other is not rule]
    assert any(line for hearing in hearings for line in hearing.differences(hearing.stored, others))


@pytest.mark.parametrize("part", PARTS + NEWER_PARTS)
def test_overlooking_a_part_makes_a_difference(hearings, part):
    needs_newer(hearings, part in NEWER_PARTS)

    def without(value):
        if isinstance(value, dict):
            return {key: without(item) for key, item in value.items() if key != part}
        return list(map(without, value)) if isinstance(value, list) else value

    def differs(hearing):
        rest = [without(each) for each in hearing.manifests if each["kind"] != part]
        return any(hearing.differences(ours.decoded(rest)))

    assert any(map(differs, hearings))


@pytest.mark.parametrize("rule", REFEREED, ids=lambda rule: rule.__name__)
def test_a_rule_also_admits(hearings, rule):
    """Among pods that the rule has something to say about, and that the scheduler accepts somewhere."""
    needs_newer(hearings, rule is DeclaredFeatures)

    def admitted(hearing):
        snapshot = ours.snapshot_of(hearing.stored, [rule])
        [instance] = snapshot.cluster._rules
        return any(nodes and instance.concerns(snapshot.pods[key]) for key, nodes in hearing.feasible.items())

    assert any(map(admitted, hearings))


def test_the_scheduler_decides_both_ways_on_pods_with_each_trait(hearings):
    accepted, refused = set(), set()
    for hearing in hearings:
        for pod in hearing.manifests:
            nodes = hearing.feasible.get(scheduler.key_of(pod)) if pod["kind"] == "Pod" else None
            if nodes is not None:
                traits = filter(None, pod["metadata"]["annotations"][TRAITS_ANNOTATION].split(","))
                for trait in traits:
                    accepted.update([trait] if nodes else [])
                    refused.update([trait] if len(nodes) < hearing.nodes else [])
    assert (
        refused
        == TRAITS.keys() | (NEWER_DEVICE_TRAITS if hearings[0].minor >= NEWER else DEVICE_TRAITS).keys()
    )
    assert accepted == refused - {"unusable_claim", NEVER_QUEUED}
