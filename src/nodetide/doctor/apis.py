"""Whether the clusters serve Cluster API, and the APIs that the flags switch on."""

from importlib.resources import files

from nodetide.capacity.buffers.objects import BUFFERS
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Results, Unchecked, fault, note
from nodetide.doctor.fleet import Fleet
from nodetide.doctor.setup import Setup
from nodetide.kube.resources import DEVICE_CLASSES, Resource
from nodetide.providers.clusterapi.names import MACHINE_DEPLOYMENT, MACHINE_SET


def check_apis(setup: Setup, fleet: Fleet, evidence: Evidence) -> Results:
    group = setup.cluster_api.group
    if fleet.absence:
        message, _, fix = fleet.absence.rpartition(": ")
        yield fault("NotServed", group, message, fix, fleet.kubectl("api-resources", f"--api-group={group}"))
    elif not fleet.kinds:
        yield from map(Unchecked, fleet.gaps)
    elif not fleet.gaps:
        for kind in (MACHINE_DEPLOYMENT, MACHINE_SET):
            if kind not in fleet.kinds:
                fix = "install all of Cluster API's CRDs at one version, and check CAPI_VERSION"
                yield note("NotServed", group, f"the management cluster serves Machines, but no {kind}", fix)
    if setup.uses_buffers:
        yield from _custom_resource((BUFFERS,), evidence)
    if setup.settings.limits.quotas:
        yield from _custom_resource(QUOTAS, evidence)
    if setup.settings.requests.enabled:
        yield from _custom_resource(REQUESTS, evidence)
    if (versions := evidence.versions.get(DEVICE_CLASSES.kind)) and evidence.uses_devices:
        message = f"it is served only at {', '.join(versions)}, so pods with device claims cannot be judged"
        yield fault("NotServed", DEVICE_CLASSES.group, message, "upgrade to Kubernetes 1.34 or later")
    if not evidence.has_namespace and (setup.lease or setup.status or setup.uses_priorities):
        message = "it does not exist, and is where the Lease and the ConfigMaps go"
        create = evidence.kubectl("create", "namespace", setup.namespace)
        yield fault(
            "NoNamespace",
            f"Namespace/{setup.namespace}",
            message,
            "correct --namespace, or create it",
            create,
        )


def _custom_resource(usable: tuple[Resource, ...], evidence: Evidence) -> Results:
    resource = usable[0]
    if (versions := evidence.versions.get(resource.kind)) is None:
        return
    wanted = " or ".join(each.api_version.rpartition("/")[2] for each in usable)
    state = f"is served only at {', '.join(versions)}, not at {wanted}" if versions else "is not installed"
    definition = files("nodetide.capacity") / "crds" / f"{resource.plural}.yaml"
    command = evidence.kubectl("apply", "--server-side", "-f", str(definition))
    message = f"the flags switch it on, but its CRD {state}"
    yield fault("NotServed", str(resource), message, "install the CRD, which needs no restart", command)
