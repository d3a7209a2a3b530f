"""Cluster API's real manager, with the members that `tests.support.stand_in.StandIn` has."""

import base64
import os
from contextlib import AsyncExitStack

from conformance import installation
from conformance.builds import CLUSTER_API
from conformance.network import require_loopback_only
from conformance.provider import kinds, provider_controllers
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.control_plane import LOOPBACK, SIMULATOR
from nodetide.sandbox.processes import Workspace
from nodetide.sandbox.simulation.simulator import Simulator
from tests.support.cluster_definitions import serve_only
from tests.support.stand_in import admission
from tests.support.waiting import eventually

# The CRDs name the port and outlive each manager. Nothing else in the network namespace takes this one.
_PORT = 9443 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_URL = f"https://{LOOPBACK}:{_PORT}"


class RealManager:
    # Its webhook refuses less.
    is_old_under_v1beta1 = False
    shortest_startup_timeout = 30
    # Seconds to wait for a condition. It looks at some things only every 15 or 20 s.
    patience = 120.0

    @staticmethod
    def require_usable():
        require_loopback_only()
        CLUSTER_API.require_built()

    @staticmethod
    async def serve(plane, flavour):
        """Every flavour gets the same CRDs, which serve both versions."""
        definitions = [*installation.definitions(_URL, _authority(plane)), *kinds.definitions()]
        async with plane.connect() as api:
            await serve_only(api, definitions, "real")

    def __init__(self, plane, workload, management_plane, management, capi):
        self.simulator = Simulator(
            workload, kinds.CAPI, management=management, controllers=provider_controllers
        )
        self._plane, self._management_plane, self._api = plane, management_plane, management
        self._earlier_lines = []

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self._workspace = Workspace()
            stack.callback(self._workspace.close)
            webhooks = installation.webhook_configurations(_URL, _authority(self._management_plane))
            await manifests.create(self._api, *webhooks)
            # The API server takes a moment to apply them, and until then would admit anything.
            await eventually(self._admission, equals="down")
            await self.start()
            await stack.enter_async_context(self.simulator)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, kind, *_):
        async with self._stack:
            if not kind and CLUSTER_API.name in self._workspace.process_ids:
                self._workspace.check(CLUSTER_API.name)

    def log(self):
        running = CLUSTER_API.name in self._workspace.process_ids
        latest = self._workspace.log(CLUSTER_API.name).read_text(errors="replace") if running else ""
        return self._earlier_lines + latest.splitlines()

    def cluster_objects(self, namespace, name):
        # Health checks apply no timeout until the Cluster's infrastructure is ready.
        infrastructure = manifests.manifest(kinds.CLUSTERS.api_version, kinds.CLUSTERS.kind, name, namespace)
        cluster = node_groups.cluster(kinds.CAPI, name, namespace=namespace)
        cluster["spec"]["infrastructureRef"] = kinds.CAPI.reference(kinds.CLUSTERS, namespace, name)
        return [self.kubeconfig_secret(namespace, name), infrastructure, cluster]

    def kubeconfig_secret(self, namespace, cluster_name):
        return manifests.manifest(
            "v1",
            "Secret",
            f"{cluster_name}-kubeconfig",
            namespace,
            {kinds.CAPI.key("cluster-name"): cluster_name},
            type=kinds.CAPI.key("secret"),
            stringData={"value": self._plane.kubeconfig_text(SIMULATOR)},
        )

    def delay_reconciles(self):
        """It always does."""

    async def stop(self):
        self._earlier_lines = self.log()
        self._workspace.stop(CLUSTER_API.name)

    async def start(self):
        self.require_usable()
        flags = [
            f"--kubeconfig={self._management_plane.kubeconfig_for(SIMULATOR)}",
            f"--webhook-port={_PORT}",
            f"--webhook-cert-dir={self._management_plane.folder}",
            "--health-addr=0",
            "--diagnostics-address=0",
            "--feature-gates=ClusterTopology=true",
        ]
        self._workspace.start(CLUSTER_API.path, flags)

        async def admission_while_running():
            self._workspace.check(CLUSTER_API.name)
            return await self._admission()

        await eventually(admission_while_running, equals="up")

    async def _admission(self):
        return await admission(self._api, kinds.CAPI)


def _authority(plane):
    return base64.b64encode((plane.folder / "ca.crt").read_bytes()).decode()
