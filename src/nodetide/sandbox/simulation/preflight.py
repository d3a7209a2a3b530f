"""The check that holds a MachineSet's new Machines back while its cluster's control plane is upgraded."""

from nodetide.kube.client import Json
from nodetide.sandbox.simulation.management import Management
from nodetide.sandbox.simulation.objects import annotations_of, dig, key_of, namespace_of

SKIP_PREFLIGHT_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
_CHECK = "ControlPlaneIsStable"


def preflight_failure(management: Management, machine_set: Json) -> str:
    """The result is Cluster API's message, or empty if Machines may be created."""
    skipped = {name.strip() for name in annotations_of(machine_set).get(SKIP_PREFLIGHT_CHECKS, "").split(",")}
    name = dig(management.cluster_of(machine_set), "spec", "controlPlaneRef", "name")
    control_plane = management.control_planes.items.get(f"{namespace_of(machine_set)}/{name}")
    if control_plane is None or skipped & {"All", _CHECK}:
        return ""
    if dig(control_plane, "spec", "version") == dig(control_plane, "status", "version"):
        return ""
    return f'{control_plane["kind"]} {key_of(control_plane)} is upgrading ("{_CHECK}" preflight check failed)'
