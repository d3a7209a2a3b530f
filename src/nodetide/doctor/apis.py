"""Whether the workload cluster serves the APIs that the flags switch on, and has the namespace."""

from importlib.resources import files

from nodetide.capacity.buffers.objects import BUFFERS
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.doctor.findings import Results, fault
from nodetide.doctor.workload import Setup, WorkloadState
from nodetide.kube.resources import DEVICE_CLASSES, Resource


def check_apis(setup: Setup, state: WorkloadState) -> Results:
    if setup.uses_buffers:
        yield from _custom_resource((BUFFERS,), state)
    if setup.settings.limits.quotas:
        yield from _custom_resource(QUOTAS, state)
    if setup.settings.requests.enabled:
        yield from _custom_resource(REQUESTS, state)
    if (versions := state.versions.get(DEVICE_CLASSES.kind)) and state.uses_devices:
        message = f"it is served only at {', '.join(versions)}, so pods with device claims cannot be judged"
        yield fault("NotServed", DEVICE_CLASSES.group, message, "upgrade to Kubernetes 1.34 or later")
    if not state.has_namespace and (setup.lease or setup.status or setup.uses_priorities):
        message = "it does not exist, and is where the Lease and the ConfigMaps go"
        create = state.kubectl("create", "namespace", setup.namespace)
        yield fault(
            "NoNamespace",
            f"Namespace/{setup.namespace}",
            message,
            "correct --namespace, or create it",
            create,
        )


def _custom_resource(usable: tuple[Resource, ...], state: WorkloadState) -> Results:
    resource = usable[0]
    if (versions := state.versions.get(resource.kind)) is None:
        return
    wanted = " or ".join(each.api_version.rpartition("/")[2] for each in usable)
    problem = f"is served only at {', '.join(versions)}, not at {wanted}" if versions else "is not installed"
    definition = files("nodetide.capacity") / "crds" / f"{resource.plural}.yaml"
    command = state.kubectl("apply", "--server-side", "-f", str(definition))
    message = f"the flags switch it on, but its CRD {problem}"
    yield fault("NotServed", str(resource), message, "install the CRD, which needs no restart", command)
