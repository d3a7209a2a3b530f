"""From a resolution to a status, from a status to demand, and from demand to a Plan."""

import pytest
from msgspec.structs import replace

from nodetide.capacity.buffers import status
from nodetide.capacity.buffers.injection import inject
from nodetide.capacity.buffers.objects import Buffer, Named, PodTemplate, RecordMetadata, Spec
from nodetide.capacity.buffers.resource_quotas import Allowance, RoomRequest
from nodetide.capacity.buffers.status import Resolution
from nodetide.capacity.records import Condition, find, upsert
from nodetide.model.plan import Resize
from nodetide.model.quantity import parse_resources
from nodetide.model.reasons import WaitReason
from nodetide.report import wording
from nodetide.sandbox import manifests
from tests.support.batch import on_each_crd
from tests.support.buffers import buffer_definition
from tests.support.world import World


def template(generation=1, **pod):
    metadata = RecordMetadata("capacitybuffer-spare-pod-template", generation=generation)
    return PodTemplate(metadata, manifests.pod_template(**{"cpu": "900m", **pod}))


def ready(count=8, name="spare"):
    resolution = Resolution(template(), RoomRequest(count, parse_resources({"cpu": "900m"}), {}))
    return status.with_resolution(
        Buffer(RecordMetadata(name, uid=name, generation=1)), resolution, Allowance(count), 0
    )


def with_status(buffer, **fields):
    return replace(buffer, status=replace(buffer.status, **fields))


def test_the_transition_time_moves_only_with_the_status():
    other = Condition("Other", "True", "Theirs", "", "2020-01-01T00:00:00Z")
    first = upsert((other,), Condition("A", "True", "One", ""), 1, 0)
    reworded = upsert(first, Condition("A", "True", "Two", "red\x1b[31m\n"), 2, 60)
    flipped = upsert(reworded, Condition("A", "False", "Two", ""), 2, 120)
    assert reworded == (other, Condition("A", "True", "Two", "red [31m ", "1970-01-01T00:00:00Z", 2))
    assert flipped[1].last_transition_time == "1970-01-01T00:02:00Z"


def test_a_sizing_fault_keeps_the_template_and_a_lookup_fault_does_not():
    unsized = status.with_resolution(ready(), Resolution(template(), fault="no size"), None, 0).status
    lost = status.with_resolution(ready(), Resolution(fault="gone"), None, 0).status
    assert (unsized.pod_template_generation, unsized.replicas) == (1, None)
    assert (lost.pod_template_ref, lost.pod_template_generation, lost.replicas) == (None, None, None)
    assert find(lost.conditions, status.READY).message == "Buffer not ready for provisioning: gone"


def test_a_status_from_before_a_change_of_strategy_injects_nothing_but_another_controllers_does():
    moved = replace(ready(), metadata=RecordMetadata("spare", generation=2), spec=Spec("example.com/other"))
    assert inject(moved, template()).demand is None
    assert inject(with_status(moved, pod_template_ref=Named("theirs")), template()).demand.count == 8


@pytest.mark.parametrize(
    ("buffer", "found", "reason"),
    [
        (with_status(ready(), replicas=None), template(), "NotReadyForProvisioning"),
        (ready(0), template(), "BufferIsEmpty"),
        (ready(), None, "FailedToGetPodTemplate"),
        (ready(2**31 - 1), template(), "FailedToMakeFakePods"),
        (ready(), template(cpu="lots"), "FailedToMakeFakePods"),
    ],
)
def test_a_status_that_gives_no_demand_says_why(buffer, found, reason):
    injection = inject(buffer, found, inject(ready(), template()).demand)
    assert (injection.demand, injection.condition.status, injection.condition.reason) == (
        None,
        "False",
        reason,
    )


def test_the_earlier_demand_stands_while_the_template_is_ahead_or_being_restored():
    earlier = inject(ready(), template()).demand
    assert inject(ready(), template(2, cpu="3"), earlier).demand is earlier
    assert inject(ready(), None, earlier, restored=True).demand is earlier
    assert inject(ready(name="namesake"), None, earlier, restored=True).demand is None


def world_with(*demands, replicas=0, flags=()):
    world = World(*flags)
    world.group("md", nodes=replicas)
    world.snapshot.buffers = demands
    return world


def test_a_mismatch_found_at_start_up_holds_room_and_buys_none():
    plan = world_with(inject(ready(), template(2)).demand, replicas=1).decide()
    fates = [(each.reason, each.share.count) for each in plan.scale_up.waiting]
    assert fates == [(WaitReason.FITS_EXISTING_NODE, 4), (WaitReason.BUFFER_CHANGING, 4)]
    assert (plan.scale_up.resizes, plan.scale_down.unneeded) == ((), [])


def test_a_buffer_in_a_cluster_without_nodes_or_groups_is_told_so():
    world = World()
    world.snapshot.buffers = (inject(ready(), template()).demand,)
    assert [wording.why_not(each) for each in world.decide().scale_up.waiting] == ["no node group was found"]


def test_an_expendable_buffer_holds_nothing():
    plan = world_with(inject(ready(), template(spec={"priority": -11})).demand, replicas=1).decide()
    assert [each.reason for each in plan.scale_up.waiting] == [WaitReason.EXPENDABLE]
    assert (plan.scale_up.resizes, len(plan.scale_down.unneeded)) == ((), 1)


def test_buffers_wait_for_no_new_pod_delay_and_each_is_told_its_own_count():
    demands = [inject(ready(count, name), template()).demand for name, count in (("a", 3), ("b", 5))]
    plan = world_with(*demands, flags=["--new-pod-scale-up-delay=1h"]).decide()
    (resize,) = plan.scale_up.resizes
    assert resize == Resize("md", 0, 2, resize.max_size)
    told = {share.demand.source.name: text for share, text in wording.triggered(plan, [resize])}
    grown = f"fake pods triggered scale-up: [{{md 0->2 (max: {resize.max_size})}}]"
    assert told == {"a": f"capacity buffer 3 {grown}", "b": f"capacity buffer 5 {grown}"}


def test_under_a_limit_real_pods_come_before_a_buffer_of_higher_priority():
    demand = inject(ready(), template(spec={"priority": 1000})).demand
    world = world_with(demand, flags=["--max-nodes-total=1"])
    world.pods("web", 4, cpu="900m")
    plan = world.decide()
    assert [(len(share.pods), share.demand.source) for share in plan.scale_up.triggers] == [(4, None)]


def _without_prose(node):
    if isinstance(node, list):
        return [_without_prose(each) for each in node]
    if not isinstance(node, dict):
        return node
    prose = {key for key in ("description", "message") if isinstance(node.get(key), str)}
    return {key: _without_prose(value) for key, value in node.items() if key not in prose}


@on_each_crd
def test_v1beta1_is_stored_and_every_version_has_our_schema(source):
    ours = buffer_definition()["spec"]["versions"][0]
    versions = buffer_definition(source)["spec"]["versions"]
    served = {each["name"]: each["storage"] for each in versions if each["served"]}
    assert served == {"v1beta1": True, "v1alpha1": False}
    for version in versions:
        for part in ("schema", "subresources", "additionalPrinterColumns"):
            assert _without_prose(version[part]) == _without_prose(ours[part])
