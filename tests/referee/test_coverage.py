"""Every default plugin of the scheduler, and every field that it might read, is known here.

A release of Kubernetes that adds one fails these tests. Model it, or list it below if no filter reads it.
"""

import asyncio

import pytest
import yaml

from nodetide.model.profiles import FILTERS, OTHER_PLUGINS
from nodetide.offline.redaction import FIELDS
from nodetide.sandbox.programs import find_programs

POD, SLICE, CLAIM = FIELDS["Pod"], FIELDS["ResourceSlice"]["spec"], FIELDS["ResourceClaim"]["spec"]["devices"]
TERM = POD["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]

TYPES = {
    "core.v1.PodSpec": (
        POD["spec"],
        "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks "
        "ephemeralContainers evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride "
        "imagePullSecrets os readinessGates restartPolicy runtimeClassName securityContext serviceAccount "
        "serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain",
    ),
    "core.v1.Container": (
        POD["spec"]["containers"],
        "args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe "
        "resizePolicy securityContext startupProbe stdin stdinOnce terminationMessagePath "
        "terminationMessagePolicy tty volumeDevices workingDir",
    ),
    "core.v1.PodStatus": (
        POD["status"],
        "ephemeralContainerStatuses hostIP hostIPs message nodeAllocatableResourceClaimStatuses "
        "observedGeneration podIP podIPs qosClass reason resize startTime volumeHealth",
    ),
    "core.v1.Toleration": (POD["spec"]["tolerations"], "tolerationSeconds"),
    "core.v1.PodAffinityTerm": (TERM, ""),
    "core.v1.TopologySpreadConstraint": (POD["spec"]["topologySpreadConstraints"], ""),
    "core.v1.NodeSpec": (
        FIELDS["Node"]["spec"],
        "configSource externalID podCIDR podCIDRs podPreemptionPolicy",
    ),
    "core.v1.NodeStatus": (
        FIELDS["Node"]["status"],
        "addresses config daemonEndpoints features images phase runtimeHandlers volumesAttached volumesInUse",
    ),
    "storage.v1.CSIDriverSpec": (
        FIELDS["CSIDriver"]["spec"],
        "attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount requiresRepublish "
        "seLinuxMount serviceAccountTokenInSecrets tokenRequests volumeLifecycleModes",
    ),
    "resource.v1.ResourceSliceSpec": (SLICE, "partitionTypeAttribute skipNodeOperations"),
    "resource.v1.Device": (SLICE["devices"], "bindingFailureConditions"),
    "resource.v1.ExactDeviceRequest": (CLAIM["requests"]["exactly"], ""),
    "resource.v1.DeviceConstraint": (CLAIM["constraints"], ""),
}
"""Each has the fields that Nodetide reads, and those that no default filter does."""


@pytest.mark.parametrize("name", TYPES)
async def test_every_field_is_read_or_known_to_change_no_verdict(api, name):
    group = name.partition(".")[0]
    path = "api/v1" if group == "core" else f"apis/{group}.k8s.io/v1"
    schema = (await api.get(f"/openapi/v3/{path}"))["components"]["schemas"][f"io.k8s.api.{name}"]
    read, unread = TYPES[name]
    assert " ".join(sorted(schema["properties"].keys() - read.keys() - set(unread.split()))) == ""


async def test_every_default_plugin_is_modelled_or_known_to_filter_nothing(control_plane, tmp_path):
    (scheduler,) = (await find_programs(["kube-scheduler"])).values()
    flags = [f"--kubeconfig={control_plane.kubeconfig_for('admin')}", "--secure-port=0"]
    process = await asyncio.create_subprocess_exec(
        scheduler, *flags, f"--write-config-to={tmp_path}/defaults"
    )
    assert await process.wait() == 0
    (profile,) = yaml.safe_load((tmp_path / "defaults").read_text())["profiles"]
    plugins = {each["name"] for each in profile["plugins"]["multiPoint"]["enabled"]}
    assert plugins - OTHER_PLUGINS <= FILTERS
    assert FILTERS - plugins <= {"NodeDeclaredFeatures"}  # Older schedulers lack it.
