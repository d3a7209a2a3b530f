import asyncio

import pytest

from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import ApiError
from nodetide.kube.resources import DEPLOYMENTS, PODS, Resource
from nodetide.sandbox.cluster_api import definition, install_definitions

GROUP = "metal.example.com"
RACKS = Resource(f"{GROUP}/v1", "racks", "Rack")
CHASSIS = Resource(f"{GROUP}/v1alpha1", "chassis", "Chassis")


class Reads:
    """Counts the requests that reach the server, and fails those for `broken`."""

    def __init__(self, api, broken=None):
        self.api, self.broken, self.count = api, broken, 0

    async def request(self, method, path):
        if path == self.broken:
            raise ApiError("unavailable", 503)
        self.count += 1
        return await self.api.request(method, path)


async def test_kinds_resolve_to_a_version_that_serves_them_with_the_real_plural(api):
    await install_definitions(api, [definition(RACKS), definition(CHASSIS)])
    discovery = Discovery(api)
    assert await discovery.preferred_version(GROUP) == "v1"
    assert await discovery.resolve(GROUP, "Chassis") == CHASSIS
    assert await discovery.resolve(GROUP, "Chassis", "v1") is None
    assert await discovery.resolve("", "Pod") == PODS
    assert await discovery.resolve("apps", "Deployment") == DEPLOYMENTS
    assert await discovery.resolve("apps", "Scale") is None
    assert await discovery.preferred_version("absent.example.com") is None


async def test_answers_are_kept_until_they_expire_or_are_dropped(api):
    now, reads = [0.0], Reads(api)
    discovery = Discovery(reads, expiry=60, clock=lambda: now[0])
    assert await asyncio.gather(*(discovery.resolve(GROUP, "Rack") for _ in range(5))) == [None] * 5
    await install_definitions(api, [definition(RACKS)])
    now[0] = 59
    assert (await discovery.resolve(GROUP, "Rack"), reads.count) == (None, 1)
    now[0] = 60
    assert await discovery.resolve(GROUP, "Rack") == RACKS

    await install_definitions(api, [definition(CHASSIS)])
    assert await discovery.resolve(GROUP, "Chassis") is None
    discovery.drop(GROUP)
    assert await discovery.resolve(GROUP, "Chassis") == CHASSIS


async def test_a_failing_version_hides_no_other_and_is_not_taken_for_absence(api):
    await install_definitions(api, [definition(RACKS), definition(CHASSIS)])
    reads = Reads(api, broken=f"/apis/{RACKS.api_version}")
    discovery = Discovery(reads)
    assert await discovery.resolve(GROUP, "Chassis") == CHASSIS
    with pytest.raises(ApiError, match="unavailable"):
        await discovery.resolve(GROUP, "Rack")
    reads.broken = None
    assert await discovery.resolve(GROUP, "Rack") == RACKS
