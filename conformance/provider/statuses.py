"""The provider's objects that need only a status. A ClusterClass makes them from templates, without one."""

from collections.abc import Callable

from conformance.provider.kinds import CAPI, CLUSTERS, CONFIGS
from nodetide.kube.client import Json
from nodetide.kube.resources import Resource
from nodetide.sandbox.node_groups import control_plane_status
from nodetide.sandbox.simulation.management import ManagementCaches
from nodetide.sandbox.simulation.objects import dig, key_of
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

_STATUSES: dict[Resource, Callable[[Json], Json]] = {
    CLUSTERS: lambda _: {"initialization": {"provisioned": True}},
    CONFIGS: lambda _: {"initialization": {"dataSecretCreated": True}, "dataSecretName": "simulated"},
    CAPI.control_planes: lambda item: control_plane_status(item["spec"]["version"]),
    CAPI.machine_templates: lambda item: {"capacity": dig(item, "spec", "template", "spec", "capacity")},
}


def status_writers(management: ManagementCaches) -> list[WorkQueue]:
    return [_writer(management.watch(resource), status_of) for resource, status_of in _STATUSES.items()]


def _writer(cache: Cache, status_of: Callable[[Json], Json]) -> WorkQueue:
    async def reconcile(key: str) -> None:
        # A status that a test wrote stays as it is.
        if (item := cache.items.get(key)) and "status" not in item:
            await cache.ensure(item, {"status": status_of(item)})

    queue = WorkQueue(reconcile)
    cache.on_change(lambda item: queue.add(key_of(item)))
    return queue
