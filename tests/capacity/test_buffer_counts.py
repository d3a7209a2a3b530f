"""Sizes and ResourceQuotas."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.capacity.buffers.objects import NotReady, Spec
from nodetide.capacity.buffers.resource_quotas import Allowance, RoomRequest, admit, decode_quota
from nodetide.capacity.buffers.sizing import MOST_PODS, wanted_count
from nodetide.model.quantity import parse_resources

REQUESTS = parse_resources({"cpu": "300m", "memory": "1Gi"})


@pytest.mark.parametrize(
    ("spec", "base", "count"),
    [
        (Spec(replicas=3, percentage=20), 10, 3),
        (Spec(replicas=3, percentage=50), 10, 5),
        (Spec(percentage=1), 1, 1),
        (Spec(percentage=7), 100, 7),
        (Spec(percentage=250), 3, 8),
        (Spec(percentage=50), 0, 0),
        (Spec(replicas=2, percentage=900), None, 2),
        (Spec(replicas=10, limits={"cpu": 2}), None, 6),
        (Spec(replicas=0, limits={"cpu": 2}), None, 0),
        (Spec(limits={"cpu": "30", "memory": "4.5Gi", "example.com/gpu": 0}), None, 4),
        (Spec(limits={"cpu": "-1"}), None, 0),
        (Spec(replicas=2**31 - 1, limits={"cpu": 3}), None, 10),
        (Spec(replicas=MOST_PODS), None, MOST_PODS),
    ],
)
def test_the_count(spec, base, count):
    assert wanted_count(spec, REQUESTS, base) == count


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (Spec(percentage=10), "no size"),
        (
            Spec(replicas=1, limits={}),
            "limits name no resource that the pod requests; it requests cpu, memory",
        ),
        (Spec(replicas=1, limits={"example.com/gpu": 1}), "limits name no resource"),
        (Spec(limits={"cpu": "1e999999"}), "limits: '1e999999' is not a quantity"),
        (Spec(replicas=MOST_PODS + 1), "1000001 pods are more than the 1000000"),
    ],
)
def test_a_spec_that_gives_no_count(spec, cause):
    with pytest.raises(NotReady, match=cause):
        wanted_count(spec, REQUESTS, None)


def quota(name, hard, used=None, **spec):
    status = {"hard": hard, "used": used or {}}
    return decode_quota(msgspec.json.encode({"metadata": {"name": name}, "spec": spec, "status": status}))


def test_the_tightest_key_wins_and_every_limiting_quota_is_named():
    quotas = [
        quota("memory", {"requests.memory": "8Gi"}, {"requests.memory": "3Gi"}),
        quota("cpu", {"cpu": "1"}),
        quota("ample", {"cpu": "3"}),
        quota("ignored", {"limits.cpu": "0", "pods": "0", "count/pods": "0"}),
    ]
    assert list(admit([RoomRequest(10, REQUESTS, {})], quotas)) == [Allowance(3, ("cpu", "memory"))]


def test_an_overdrawn_quota_admits_none():
    overdrawn = quota("q", {"cpu": "1"}, {"cpu": "2"})
    assert list(admit([RoomRequest(1, REQUESTS, {})], [overdrawn])) == [Allowance(0, ("q",))]


def _priority(operator, *values):
    return {
        "scopeSelector": {
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]
        }
    }


def _prefers(term):
    weighted = [{"weight": 1, "podAffinityTerm": term}]
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": weighted}}}


@pytest.mark.parametrize(
    ("scope", "pod_spec", "applies"),
    [
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, {}, True),
        ({"scopes": ["NotTerminating", "BestEffort"]}, {}, False),
        ({"scopes": ["Terminating"]}, {}, False),
        ({"scopes": ["VolumeAttributesClass"]}, {}, False),
        (_priority("In", "high"), {"priorityClassName": "high"}, True),
        (_priority("In", "high"), {}, False),
        (_priority("NotIn", "high"), {}, True),
        (_priority("Exists"), {}, False),
        (_priority("DoesNotExist"), {}, True),
        ({"scopes": ["CrossNamespacePodAffinity"]}, _prefers({"namespaceSelector": {}}), True),
        ({"scopes": ["CrossNamespacePodAffinity"]}, _prefers({}), False),
    ],
)
def test_scopes(scope, pod_spec, applies):
    (admission,) = admit([RoomRequest(5, REQUESTS, pod_spec)], [quota("q", {"cpu": "0"}, **scope)])
    assert admission.count == (0 if applies else 5)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 900)), max_size=6), st.integers(0, 9000))
def test_buffers_in_turn_take_all_that_fits_and_no_more(buffers, left):
    asks = [RoomRequest(count, parse_resources({"cpu": f"{cpu}m"}), {}) for count, cpu in buffers]
    for ask, admission in zip(asks, admit(asks, [quota("q", {"cpu": f"{left}m"})]), strict=True):
        left -= admission.count * ask.requests["cpu"]
        assert left >= 0
        assert admission.count == ask.count or (admission.limited_by and left < ask.requests["cpu"])
