"""A simulated infrastructure provider, for Cluster API's real manager to work with."""

from conformance.provider.kinds import MACHINES
from conformance.provider.machines import InfrastructureMachines
from conformance.provider.pools import InfrastructurePools
from conformance.provider.statuses import status_writers
from nodetide.sandbox.simulation.instances import Instances
from nodetide.sandbox.simulation.management import ManagementCaches
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue


def provider_controllers(
    management: ManagementCaches, _nodes: Cache, instances: Instances
) -> list[WorkQueue]:
    machines = management.watch(MACHINES)
    return [
        InfrastructureMachines(management, machines, instances).queue,
        InfrastructurePools(management, machines, instances).queue,
        *status_writers(management),
    ]
