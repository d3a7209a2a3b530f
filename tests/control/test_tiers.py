"""The order of evictions, and their grace periods."""

import pytest

from nodetide.control.removal.drain import by_tier, grace_for
from nodetide.control.settings import DrainTier
from nodetide.model.pod import EvictionPolicy, Pod, PodShape


def test_a_pod_joins_the_highest_tier_not_above_its_priority_or_else_the_lowest():
    tiers = [DrainTier(0, 10), DrainTier(100, 20), DrainTier(500, 30), DrainTier(1000, 40)]
    pods = [Pod(str(priority), PodShape(priority=priority)) for priority in (5000, 100, -5, 99, 499, 1000)]
    assert [(grace, [pod.name for pod in members]) for grace, members in by_tier(pods, tiers)] == [
        (10, ["-5", "99"]),
        (20, ["100", "499"]),
        (40, ["5000", "1000"]),
    ]


@pytest.mark.parametrize(
    ("own", "longest", "grace"), [(30, 600, 30), (900, 600, 600), (900, 0, 900), (0, 9, 0)]
)
def test_a_pod_gets_its_own_grace_period_up_to_the_limit(own, longest, grace):
    assert grace_for(Pod("web", PodShape(), policy=EvictionPolicy(grace_seconds=own)), longest) == grace
