"""The simulated provider's CRDs."""

from nodetide.kube.client import Json
from nodetide.kube.resources import Resource
from nodetide.sandbox.cluster_api import ClusterApi, definition

# The stored version, which can be read while the manager's conversion webhook is down.
CAPI = ClusterApi("v1beta2")

MACHINES = CAPI.resource("SandboxMachine")
CLUSTERS = CAPI.resource("SandboxCluster")
CLUSTER_TEMPLATES = CAPI.resource("SandboxClusterTemplate")
CONTROL_PLANE_TEMPLATES = CAPI.resource("SandboxControlPlaneTemplate")
CONFIGS = Resource(f"bootstrap.{CAPI.group}/{CAPI.version}", "sandboxconfigs", "SandboxConfig")
CONFIG_TEMPLATES = Resource(CONFIGS.api_version, "sandboxconfigtemplates", "SandboxConfigTemplate")

FINALIZER = "sandbox.nodetide/instance"


def definitions() -> list[Json]:
    resources = (
        *(MACHINES, CAPI.machine_templates, CAPI.infrastructure_pools),
        *(CLUSTERS, CLUSTER_TEMPLATES, CAPI.control_planes, CONTROL_PLANE_TEMPLATES),
        *(CONFIGS, CONFIG_TEMPLATES),
    )
    return [_for_cluster_api(definition(resource)) for resource in resources]


def _for_cluster_api(crd: Json) -> Json:
    # The manager finds a provider's version by this label.
    crd["metadata"]["labels"] = {CAPI.key("v1beta2"): CAPI.version}
    (stored,) = crd["spec"]["versions"]
    crd["spec"]["versions"].append({**stored, "name": "v1beta1", "storage": False})
    return crd
