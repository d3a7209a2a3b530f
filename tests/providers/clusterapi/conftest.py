from contextlib import AsyncExitStack

import pytest

from nodetide.kube.resources import Resource
from nodetide.sandbox.cluster_api import install_definitions
from tests.providers.clusterapi.rig import Rig, wait_until_watchable


@pytest.fixture
async def rig(control_plane, api, flavour):
    definitions = flavour.definitions()
    await install_definitions(api, definitions)
    for spec in (definition["spec"] for definition in definitions):
        api_version = f"{spec['group']}/{flavour.capi.version}"
        await wait_until_watchable(api, Resource(api_version, spec["names"]["plural"], spec["names"]["kind"]))
    async with AsyncExitStack() as stack:
        yield Rig(control_plane, api, flavour.capi, stack)
