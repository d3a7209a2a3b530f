from contextlib import AsyncExitStack

import pytest

from nodetide.sandbox.cluster_api import install_definitions
from tests.providers.clusterapi.rig import Rig


@pytest.fixture
async def rig(control_plane, api, flavour):
    await install_definitions(api, flavour.definitions())
    async with AsyncExitStack() as stack:
        yield Rig(control_plane, api, flavour.capi, stack)
