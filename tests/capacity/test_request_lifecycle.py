import msgspec
import pytest

from nodetide.capacity.requests.consumers import Consumers
from nodetide.capacity.requests.lifecycle import assess
from nodetide.capacity.requests.objects import RequestObject
from nodetide.cli.flags.options import parse_run_flags
from nodetide.report.text import rfc3339
from tests.support.batch import ATOMIC, CHECK, condition, consuming, request
from tests.support.devices import claiming
from tests.support.world import GPU, START, World

WEEK = 7 * 86_400
TWO = (2, {"cpu": "1"})


def standing(objects, after=0, flags=(), placed=None):
    *templates, own = objects
    own["metadata"] |= {"uid": "1", "creationTimestamp": rfc3339(START)}
    by_key = {f"default/{each['metadata']['name']}": each["template"] for each in templates}
    settings = parse_run_flags(flags, {}).settings.requests
    return assess(msgspec.convert(own, RequestObject), by_key.get, placed or {}, settings, START + after)


def ending(*given, **options):
    found = standing(*given, **options).ending
    return found and f"{found.type} {found.reason}"


@pytest.mark.flags("provisioning-request-initial-backoff-time", "provisioning-request-max-backoff-time")
@pytest.mark.parametrize(
    ("flags", "waits"),
    [
        ((), [60, 120, 240, 480, 600, 600]),
        (
            ["--provisioning-request-initial-backoff-time=5s", "--provisioning-request-max-backoff-time=15s"],
            [5, 10, 15, 15],
        ),
    ],
)
def test_the_wait_doubles_with_nothing_but_the_conditions_to_go_by(flags, waits):
    now = 0
    for wait in waits:
        conditions = condition("Accepted", START), condition("Provisioned", START + now, "False")
        refused = request("r", TWO, conditions=conditions)
        now += wait
        early = standing(refused, now - 1, flags)
        assert (early.request.stage, early.review_at) == ("Waiting", START + now)
        assert standing(refused, now, flags).request.stage == "Due"


@pytest.mark.flags("check-capacity-processor-instance")
@pytest.mark.parametrize(
    ("of_class", "named", "served_by"),
    [
        (ATOMIC, "", [""]),
        (CHECK, "", [""]),
        (CHECK, "blue", ["blue"]),
        (f"blue{CHECK}", "", ["blue"]),
        (f"blue{CHECK}", "blue", []),
        ("queued-provisioning.gke.io", "", []),
    ],
)
def test_each_request_is_served_by_one_instance_at_most(of_class, named, served_by):
    objects = request("r", TWO, of_class=of_class, processorInstance=named)
    flags = {each: [f"--check-capacity-processor-instance={each}"] for each in ("", "blue", "green")}
    assert [each for each in flags if standing(objects, flags=flags[each]).request] == served_by


def test_requests_expire_and_are_deleted_a_week_after_they_end():
    booked = request("r", TWO, conditions=[condition("Provisioned", START)])
    assert standing(booked, 599).request.stage == "Booked"
    assert ending(booked, 600) == "BookingExpired CapacityReservationTimeExpired"
    assert [ending(request("r", TWO), after) for after in (WEEK - 1, WEEK)] == [None, "Failed Expired"]
    refusal = [condition("Provisioned", START, "False")]
    assert ending(request("r", TWO, ValidUntilSeconds="30"), 40) is None
    assert ending(request("r", TWO, ValidUntilSeconds="30", conditions=refusal), 30) == "Failed Expired"
    failed = request("r", TWO, conditions=[*refusal, condition("Failed", START + 5)])
    assert [standing(failed, WEEK + after).obsolete for after in (4, 5)] == [False, True]
    foreign = request("r", TWO, of_class="other.example", conditions=[condition("Failed", START)])
    assert not standing(foreign, 2 * WEEK).obsolete


def test_a_template_may_come_a_moment_late_and_no_later():
    alone = request("r", TWO)[-1:]
    assert standing(alone, 1).request.stage == "Waiting"
    assert ending(alone, 5) == "Failed FailedToCreatePods"
    assert (
        ending(request("r", TWO, conditions=[condition("Provisioned", START)])[-1:])
        == "Failed FailedToBookCapacity"
    )
    assert ending(request("r", (1, {"cpu": "lots"}))) == ending(request("r")) == "Failed FailedToCreatePods"


def test_placed_pods_use_up_the_set_that_they_are_most_like():
    world, consumers = World(), Consumers()
    booked = request("r", TWO, (2, {"cpu": "3"}), conditions=[condition("Provisioned", START)])

    def place(cpu, on="node"):
        (key,) = world.pods("job", cpu=cpu, on=on, annotations=consuming("r"))
        consumers.pod_changed(None, world.snapshot.pods[key])
        return world.snapshot.pods[key]

    def left():
        return [each.count for each in standing(booked, placed=consumers.of("default/r")).request.demands]

    place("3", on="")
    large = place("3")
    assert left() == [2, 1]
    place("1100m")
    assert left() == [1, 1]
    consumers.pod_changed(large, None)
    assert left() == [1, 2]
    for cpu in "133":
        place(cpu)
    assert ending(booked, placed=consumers.of("default/r")) == "BookingExpired CapacityBookingConsumed"


@pytest.mark.parametrize("device", [{"spec": claiming("one")}, {"resources": {GPU: "1"}}])
def test_a_launcher_frees_no_workers_device_even_with_a_sidecar(device):
    world, consumers = World(), Consumers()
    booked = request("r", (2, device), (1, {}), conditions=[condition("Provisioned", START)])
    (key,) = world.pods("launcher", cpu="300m", on="node", annotations=consuming("r"))
    consumers.pod_changed(None, world.snapshot.pods[key])
    assert [each.count for each in standing(booked, placed=consumers.of("default/r")).request.demands] == [2]
