"""`nodetide doctor` on the real control plane."""

import json
import os

import pytest
import yaml

from nodetide.kube import resources as kinds
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX, install_definitions
from nodetide.sandbox.programs import find_programs
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.chart.helm import FULL_NAME, NAMESPACE, run
from tests.chart.test_installed import (
    THEIR_CLUSTER_RULES,
    THEIR_NAMESPACE_RULES,
    USER,
    bound,
    grow_from_zero_and_drain,
)
from tests.support import devices
from tests.support.batch import ATOMIC, CHECK, QUOTAS_ON, REQUESTS_ON, definition, quota, request
from tests.support.buffers import CONTROLLER, INJECTION, buffer, buffer_definition, widget, widget_definition
from tests.support.commands import nodetide
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

MIN, MAX = (f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
OPTION = "cluster.x-k8s.io/autoscaling-options-"
UPSTREAM = "cluster-autoscaler.kubernetes.io/"
SIZE = {f"{CAPACITY_PREFIX}cpu": "4", f"{CAPACITY_PREFIX}memory": "16Gi"}
DISCOVER = "--node-group-auto-discovery=clusterapi:"


class Diagnosis(dict):
    def findings(self, severity=None):
        every = (each for check in self["checks"] for each in check["findings"])
        return [each for each in every if severity in (None, each["severity"])]

    def found(self, severity=None):
        return {
            (each["reason"], each["subject"].rpartition("/default/")[2]) for each in self.findings(severity)
        }

    def about(self, subject):
        (only,) = (each for each in self.findings() if each["subject"].endswith(subject))
        return only

    def status(self, name):
        return next(check["status"] for check in self["checks"] if check["name"] == name)


async def doctor(*flags, kubeconfig):
    ended = await nodetide("doctor", "-o", "json", *flags, kubeconfig=kubeconfig)
    diagnosis = Diagnosis(json.loads(ended.out))
    assert (diagnosis["kind"], diagnosis["version"], ended.err) == ("Diagnosis", 1, "")
    assert ended.status == bool(diagnosis.findings("Fault")) == bool(diagnosis["faults"])
    assert all(each["fix"] for each in diagnosis.findings())
    return diagnosis


@pytest.fixture
async def paste(tmp_path):
    """Runs commands in a real shell, with the real kubectl."""
    kubectl = (await find_programs(["kubectl"]))["kubectl"]

    async def in_shell(plane, *commands):
        path = f"{kubectl.parent}{os.pathsep}{os.defpath}"
        environment = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(plane.kubeconfig)}
        await run("sh", "-ec", "\n".join(dict.fromkeys(commands)), environment=environment)

    return in_shell


async def test_a_healthy_cluster_has_no_finding_and_nothing_is_stored(cluster):
    await cluster.add_group("web", replicas=1, node_labels={"pool": "web"}, node_taints=["web:NoSchedule"])
    await cluster.add_group("gpu", kind="MachinePool", annotations=SIZE | devices.declaring(4))
    await cluster.add_group("unmanaged", min_size=None, max_size=None)
    await cluster.create(
        devices.device_class(selector=f'device.attributes["{devices.DRIVER}"].type == "gpu"'),
        manifests.pod(
            "web", node_selector={"pool": "web"}, annotations={f"{UPSTREAM}safe-to-evict": "false"}
        ),
        manifests.namespace(NAMESPACE),
        manifests.manifest("v1", "ServiceAccount", FULL_NAME, NAMESPACE),
        *bound("ClusterRole", THEIR_CLUSTER_RULES),
        *bound("Role", THEIR_NAMESPACE_RULES, NAMESPACE),
    )
    pasted = [
        "./cluster-autoscaler",
        "--cloud-provider=clusterapi",
        f"{DISCOVER}clusterName=sandbox",
        "--v=4",
    ]
    healthy = await doctor(*pasted, kubeconfig=cluster.kubeconfig)
    assert healthy.findings() == []
    assert {check["status"] for check in healthy["checks"]} == {"Passed"}
    assert healthy["groups"] == ["MachineDeployment/default/web", "MachinePool/default/gpu"]
    text = await nodetide("doctor", *pasted, kubeconfig=cluster.kubeconfig)
    assert (text.status, text.out.splitlines()[-1]) == (0, "Found nothing, with 2 node groups to scale.")

    # The Cluster Autoscaler's role does not reach templates, which only a group without a size needs.
    theirs = (*pasted, f"--as={USER}", "-n", NAMESPACE)
    unsized = await doctor(*theirs, kubeconfig=cluster.kubeconfig)
    templates = "sandboxmachinetemplates.infrastructure.cluster.x-k8s.io"
    assert unsized.found("Fault") == {("MissingPermission", templates)}
    await cluster.patch_group("web", {"metadata": {"annotations": SIZE}})
    sized = await doctor(*theirs, kubeconfig=cluster.kubeconfig)
    assert (sized["faults"], sized["clusters"][0]["user"]) == (0, USER)
    assert {subject.partition(".")[0] for _, subject in sized.found()} == {
        "sandboxmachinetemplates",
        "sandboxmachinepools",
        "resourceclaimtemplates",
    }
    batch = await doctor(
        *theirs, CONTROLLER, INJECTION, QUOTAS_ON, REQUESTS_ON, kubeconfig=cluster.kubeconfig
    )
    assert {reason for reason, _ in batch.found("Fault")} == {"NotServed"}
    elsewhere = await doctor(*pasted, f"--as={USER}", kubeconfig=cluster.kubeconfig)
    assert f"--namespace={NAMESPACE}" in elsewhere.findings("Fault")[0]["fix"]

    writes = {
        each.resource for each in cluster.plane.audit.entries() if each.user == "autoscaler" and each.is_write
    }
    assert writes == {"selfsubjectreviews", "selfsubjectaccessreviews"}


async def test_update_on_scale_does_as_well_as_patch(cluster):
    await cluster.add_group("web", annotations=SIZE)
    rules = [
        {**rule, "verbs": ["get", "update"]} if "machinedeployments/scale" in rule["resources"] else rule
        for rule in THEIR_CLUSTER_RULES
    ]
    await cluster.create(
        manifests.namespace(NAMESPACE),
        *bound("ClusterRole", rules),
        *bound("Role", THEIR_NAMESPACE_RULES, NAMESPACE),
    )

    async def about_scale():
        diagnosis = await doctor(f"--as={USER}", "-n", NAMESPACE, kubeconfig=cluster.kubeconfig)
        return [each["severity"] for each in diagnosis.findings() if each["subject"].endswith("/scale")]

    await eventually(about_scale, equals=[])
    others = [rule for rule in rules if "machinedeployments/scale" not in rule["resources"]]
    role = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{FULL_NAME}"
    await cluster.api.patch(role, {"rules": others})
    await eventually(about_scale, equals=["Fault"])


@pytest.mark.stand_in_only("the real webhooks refuse some of these mistakes")
async def test_each_planted_misconfiguration_is_found_and_its_command_mends_it(cluster, paste):
    await install_definitions(cluster.api, [definition("capacityquotas"), definition("provisioningrequests")])
    nasty = "a=$(exit 1); 'b' `exit 2`"
    plain = {
        "sound": {"replicas": 1},
        "words": {"annotations": {MAX: "ten"}},
        "crossed": {"min_size": 5, "max_size": 2},
        "no-max": {"max_size": None},
        "no-min": {"min_size": None},
        "misspelt": {"max_size": None, "annotations": {MAX.replace("size", "szie"): "3"}},
        "labelled": {"min_size": None, "max_size": None, "labels": {MIN: "0", MAX: "3"}},
        "quoted": {"annotations": {f"{CAPACITY_PREFIX}lables": nasty}},
        "small": {"min_size": 1},
        "memory": {"annotations": {f"{CAPACITY_PREFIX}memory": "16GB"}},
        "option": {"annotations": {f"{OPTION}scaledownunneededtime": "10"}},
        "driver": {"annotations": {f"{CAPACITY_PREFIX}dra-driver": devices.DRIVER}},
        "paused": {"annotations": {"cluster.x-k8s.io/paused": ""}},
        "sizeless": {"cpu": "", "memory": ""},
        "planned": {"labels": {"topology.cluster.x-k8s.io/deployment-name": "md-0"}},
        "orphan": {"annotations": SIZE},
        "theirs": {"cluster_name": "other", "annotations": {MAX: "not ours to judge"}},
    }
    for name, options in plain.items():
        await cluster.add_group(name, wait=False, **options)
    await cluster.management.delete(cluster.capi.machine_templates.path("default", "orphan"))
    workers = {"machineDeployments": [{"class": "worker", "name": "md-0", "replicas": 0}]}
    topology = {"spec": {"topology": {"workers": workers}}}
    await cluster.management.patch(cluster.capi.clusters.path("default", "sandbox"), topology)
    real = {
        "hidden": (MachineProfile(capacity={"cpu": "2", "memory": "8Gi"}), {"cpu": "", "memory": ""}),
        "zoned": (MachineProfile(labels={"disk": "ssd"}), {}),
        "tainted": (MachineProfile(taints=["team=ml:NoSchedule"]), {}),
        "dra": (MachineProfile(devices={devices.DRIVER: 2}), {}),
        "gpu": (MachineProfile(capacity={"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "2"}), {}),
        "csi": (MachineProfile(csi_drivers={"disk.example.com": 8}), {}),
    }
    for name, (profile, options) in real.items():
        await cluster.add_group(name, replicas=1, profile=profile, **options)
    for name in (*real, "sound"):
        (node,) = await cluster.wait_for_nodes(name, 1)
    await cluster.api.patch(
        kinds.NODES.path(name=node), {"metadata": {"annotations": {f"{UPSTREAM}scale-down-disable": "true"}}}
    )
    priorities = {"priorities": "10: ['(']"}
    await cluster.create(
        manifests.pod("db", node_selector={"disk": "ssd"}, annotations={f"{UPSTREAM}safe-to-evict": "False"}),
        manifests.pod("cache", labels={f"{UPSTREAM}safe-to-evict": "false"}),
        devices.device_class("by-address", 'isIP("10.0.0.1")'),
        quota("vague", [{"key": "pool", "operator": "In"}], nodes=1),
        request("shapeless", (1, {}))[-1],
        *request("unheard", (1, {}), of_class=ATOMIC.replace("effort", "efort")),
        manifests.manifest(
            "v1", "ConfigMap", "cluster-autoscaler-priority-expander", "default", data=priorities
        ),
    )
    flags = ("--expander=priority", "--namespace=default", CONTROLLER, INJECTION, QUOTAS_ON, REQUESTS_ON)
    flags += (f"{DISCOVER}namespace=default", f"{DISCOVER}clustername=sandbox")

    mendable = {
        ("MisspeltKey", "misspelt"),
        ("MisspeltKey", "quoted"),
        ("MisplacedKey", "labelled"),
        ("SizeOutOfBounds", "small"),
        ("Paused", "paused"),
        ("NoCapacity", "hidden"),
        ("UndeclaredLabels", "zoned"),
        ("UndeclaredTaints", "tainted"),
        ("UndeclaredDevices", "dra"),
        ("UndeclaredResource", "gpu"),
        ("MisspeltKey", f"Node/{node}"),
        ("BadValue", "db"),
        ("MisplacedKey", "cache"),
        ("NotServed", "capacitybuffers.autoscaling.x-k8s.io"),
    }
    others = {
        *(("BadBounds", name) for name in ("words", "crossed", "no-max")),
        *(("BadValue", name) for name in ("memory", "option", "driver")),
        ("NoCapacity", "sizeless"),
        ("FixedByTopology", "planned"),
        ("BadTemplate", "orphan"),
        ("ForeignCluster", "other"),
        ("MatchesNothing", "--node-group-auto-discovery"),
        ("BadPriorities", "cluster-autoscaler-priority-expander"),
        ("BadSelector", "DeviceClass/by-address"),
        ("Malformed", "CapacityQuota/vague"),
        ("Malformed", "shapeless"),
        ("UnknownClass", "unheard"),
    }
    notes = {("NoMinimum", "no-min"), ("UndeclaredVolumeLimits", "csi")}
    sick = await doctor(*flags, kubeconfig=cluster.kubeconfig)
    assert (sick.found("Fault"), sick.found("Note")) == (mendable | others, notes)
    assert "did you mean `clusterName=`" in sick.about("discovery")["message"]
    assert "clusterName=sandbox" in sick.about("/other")["fix"]
    text = await nodetide("doctor", *flags, kubeconfig=cluster.kubeconfig)
    assert (text.status, "\x1b" in text.out) == (1, False)
    assert all(each["message"] in text.out for each in sick.findings())

    chosen = [
        each
        for each in sick.findings()
        if (each["reason"], each["subject"].rpartition("/default/")[2]) not in others
    ]
    await paste(cluster.plane, *(each["command"] for each in chosen))
    assert (await cluster.group("quoted"))["metadata"]["annotations"][f"{CAPACITY_PREFIX}labels"] == nasty

    target = {"apiGroup": "apps", "kind": "Deployment", "name": "gone"}
    await eventually(lambda: cluster.create(buffer("adrift", scalableRef=target, replicas=1)))

    async def left():
        return (await doctor(*flags, kubeconfig=cluster.kubeconfig)).found()

    await eventually(left, equals=others | {("BufferNotReady", "adrift")})


@pytest.mark.cluster_api_only("the role covers its objects")
async def test_the_role_that_it_writes_is_just_what_a_real_run_uses(cluster, launch, paste):
    await install_definitions(
        cluster.api,
        [
            buffer_definition(),
            widget_definition(),
            *map(definition, ("capacityquotas", "provisioningrequests")),
        ],
    )
    await cluster.add_group("md")
    priorities = {"priorities": "1: [md]"}
    await cluster.create(
        devices.device_class(),
        widget("w", 0),
        buffer(
            "of-widget", scalableRef={"apiGroup": "example.com", "kind": "Widget", "name": "w"}, replicas=0
        ),
        manifests.manifest("v1", "PodTemplate", "t", "default", template=manifests.pod_template()),
        buffer("of-template", podTemplateRef={"name": "t"}, replicas=0),
        quota("all", nodes=9),
        *request("check", (1, {}), of_class=CHECK),
        manifests.manifest(
            "v1", "ConfigMap", "cluster-autoscaler-priority-expander", "default", data=priorities
        ),
    )
    flags = ("--expander=priority", "--namespace=default", CONTROLLER, INJECTION, QUOTAS_ON, REQUESTS_ON)
    flags += (f"{DISCOVER}namespace=default",)
    bare = await doctor(*flags, "--as=user-a", kubeconfig=cluster.kubeconfig)
    assert {reason for reason, _ in bare.found()} == {"MissingPermission"}
    shown = await nodetide("doctor", *flags, "--as=user-a", kubeconfig=cluster.kubeconfig)
    start = " " * 11  # As it is copied from a terminal, indent and all.
    await paste(cluster.plane, "\n".join(line for line in shown.out.splitlines() if line.startswith(start)))

    own = cluster.plane.kubeconfig_for("user-a")

    async def left():
        return (await doctor(*flags, kubeconfig=own)).found()

    await eventually(left, equals=set())
    cluster.plane.audit.clear()
    autoscaler = await launch(f"--kubeconfig={own}", *flags)
    await grow_from_zero_and_drain(cluster)
    assert await autoscaler.stop() == 0

    requests = [each for each in cluster.plane.audit.entries() if each.user == "user-a" and each.resource]
    assert [each.uri for each in requests if each.status == 403] == []
    used = {(each.verb, "/".join(filter(None, (each.resource, each.subresource)))) for each in requests}
    commands = {each["command"] for each in bare.findings()}
    roles = [role for each in commands for role in yaml.safe_load(each.split("'")[1])["items"]]
    rules = [rule for role in roles for rule in role.get("rules", ())]
    granted = {(verb, name) for rule in rules for verb in rule["verbs"] for name in rule["resources"]}
    # These take an Event that repeats, a template that changes, and a request that ended a week ago.
    assert granted - used <= {
        ("patch", "events"),
        ("update", "podtemplates"),
        ("delete", "provisioningrequests"),
    }


async def test_a_fault_in_one_cluster_or_one_kind_hides_nothing_else(split_cluster, tmp_path):
    cluster = split_cluster
    await cluster.add_group("words", annotations={MAX: "ten"})
    await cluster.create(manifests.pod("db", annotations={f"{UPSTREAM}safe-to-evcit": "false"}))
    managed = f"--cloud-config={cluster.management_kubeconfig}"
    group, pod = ("BadBounds", "words"), ("MisspeltKey", "db")
    assert (await doctor(managed, kubeconfig=cluster.kubeconfig)).found() == {group, pod}
    assert (await doctor(kubeconfig=cluster.kubeconfig)).found() == {("NotServed", "cluster.x-k8s.io"), pod}

    lost = await doctor(f"--cloud-config={tmp_path}/none", kubeconfig=cluster.kubeconfig)
    assert lost.found() == {("NoCredentials", "management cluster"), pod}
    assert lost.status("Groups") == "Incomplete"
    expired = tmp_path / "expired"
    expired.write_text(cluster.kubeconfig.read_text().replace(cluster.plane.tokens["autoscaler"], "s3cret"))
    refused = await doctor(managed, kubeconfig=expired)
    assert refused.found() == {("LoginRefused", "workload cluster"), group}
    assert "s3cret" not in str(refused)

    owner = cluster.capi.clusters.path("default", "sandbox")
    await cluster.add_group("halted")
    await cluster.management.patch(owner, {"spec": {"paused": True}})
    assert (await doctor(managed, kubeconfig=cluster.kubeconfig)).found() == {
        group,
        pod,
        ("Paused", "halted"),
    }
    await cluster.management.patch(owner, {"spec": {"paused": False}})

    async def found():
        return (await doctor(managed, kubeconfig=cluster.kubeconfig)).found()

    await eventually(found, equals={group, pod})  # The group's Paused condition lags behind.

    powerless = cluster.plane.kubeconfig_for("user-b")
    posing = await doctor(managed, "--as=user-a", "--management-as=", kubeconfig=powerless)
    assert posing.found() == {("CannotImpersonate", "workload cluster"), group}
    reader = await doctor(managed, "--management-as=user-b", "--dry-run", kubeconfig=cluster.kubeconfig)
    messages = {each["message"] for each in reader.findings() if each["reason"] == "MissingPermission"}
    assert {each.partition(",")[0] for each in messages} == {
        "may not list or watch in the management cluster"
    }

    async with FaultProxy(cluster.plane) as proxy:
        proxy.on("GET", "/api/v1/nodes", times=9).answer(500)
        proxy.on("POST", "selfsubjectaccessreviews", times=1).answer(500)
        flaky = await doctor(managed, kubeconfig=proxy.kubeconfig)
        assert flaky.found() == {
            ("CannotRead", "nodes"),
            ("CannotReview", "the workload cluster"),
            group,
            pod,
        }
        proxy.on("GET", "/version", times=9).drop_reply()
        assert (await doctor(managed, kubeconfig=proxy.kubeconfig)).found() == {
            ("Unreachable", "workload cluster"),
            group,
        }
