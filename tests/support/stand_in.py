"""The sandbox's simulated controllers in the part of Cluster API's manager.

`conformance/` has a class with the same members for the real manager.
"""

import socket
from contextlib import suppress

import pytest

from nodetide.kube.errors import ApiError
from nodetide.kube.resources import Resource
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.control_plane import LOOPBACK
from nodetide.sandbox.simulation.simulator import Simulator
from tests.support.waiting import eventually

MANAGER = pytest.StashKey()
_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration"
)
# No subresource is among them, so /scale and /status can be written while the manager is down.
_ADMITTED = ("Cluster", "Machine", "MachineDeployment", "MachineHealthCheck", "MachinePool", "MachineSet")


async def admission(api, capi):
    """Whether the webhooks are "up" or "down", by a dry run. None if the API server did not say."""
    probe = node_groups.cluster(capi, "probe")
    try:
        await api.create(capi.clusters.path(manifests.NAMESPACE), probe, {"dryRun": "All"})
    except ApiError as error:
        return "down" if "webhook" in str(error) else None
    return "up"


class StandIn:
    shortest_startup_timeout = 2
    is_old_under_v1beta1 = True

    @staticmethod
    async def serve(plane, flavour):
        async with plane.connect() as api:
            await flavour.serve(api)

    def __init__(self, plane, workload, management_plane, management, capi):
        self.simulator = Simulator(workload, capi, management=management)
        self._api, self._capi = management, capi

    async def __aenter__(self):
        await self.simulator.__aenter__()
        # Bound and never listening: it refuses connections, and nobody else can take the port.
        self._closed_port = socket.socket()
        self._closed_port.bind((LOOPBACK, 0))
        return self

    async def __aexit__(self, *error):
        self._closed_port.close()
        await self.simulator.__aexit__(*error)

    def log(self):
        """The lines that the manager has logged."""
        return []

    def cluster_objects(self, namespace, name):
        """A Cluster, after whatever this manager needs in order to work on it."""
        return [node_groups.cluster(self._capi, name, namespace=namespace)]

    def delay_reconciles(self):
        """From now on each object is reconciled once a second at most, as the real manager always does."""
        for queue in self.simulator.controllers:
            queue.interval = 1.0

    async def stop(self):
        """Controllers stop, and creates and updates of Cluster API's objects fail with status 500."""
        for queue in self.simulator.controllers:
            queue.suspend()
        await eventually(self._break_admission, equals="down")

    async def start(self):
        await eventually(self._mend_admission, equals="up")
        for queue in self.simulator.controllers:
            queue.resume()

    async def _break_admission(self):
        webhooks = [self._webhook(self._capi.resource(kind)) for kind in _ADMITTED]
        wanted = manifests.manifest(_WEBHOOKS.api_version, _WEBHOOKS.kind, "cluster-api", webhooks=webhooks)
        with suppress(ApiError):
            await self._api.create(_WEBHOOKS.path(), wanted)
        return await admission(self._api, self._capi)

    async def _mend_admission(self):
        with suppress(ApiError):
            await self._api.delete(_WEBHOOKS.path(name="cluster-api"))
        return await admission(self._api, self._capi)

    def _webhook(self, resource):
        rule = {
            "apiGroups": [resource.group],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": [resource.plural],
        }
        return {
            "name": f"default.{resource.kind.lower()}.{resource.group}",
            "clientConfig": {"url": f"https://{LOOPBACK}:{self._closed_port.getsockname()[1]}/"},
            "rules": [rule],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
