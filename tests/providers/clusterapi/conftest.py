import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.providers.clusterapi.rig import Rig, wait_until_watchable


@pytest.fixture
async def rig(management_plane, flavour):
    capi = flavour.capi
    watched = (capi.machines, capi.machine_deployments, capi.machine_sets, capi.machine_pools)
    watched += (capi.machine_templates, capi.infrastructure_pools)
    async with management_plane.connect() as api, AsyncExitStack() as stack:
        await asyncio.gather(*(wait_until_watchable(api, resource) for resource in watched))
        yield Rig(management_plane, api, capi, stack)
