"""The chart installed by helm, and Nodetide running with nothing but its ServiceAccount."""

from functools import partial
from urllib.parse import urlsplit

import pytest
import yaml

from nodetide.kube import resources as kinds
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX, install_definitions
from tests.chart.helm import FULL_NAME, NAMESPACE, Refused
from tests.support import batch
from tests.support.buffers import BufferProbe, fixed
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"
USER = f"system:serviceaccount:{NAMESPACE}:{FULL_NAME}"
IDENTITY = {"app.kubernetes.io/name": "clusterapi-cluster-autoscaler", "app.kubernetes.io/instance": "prod"}

# Only root could put the token where a kubelet does, so the process is told of another folder.
IN_A_POD = """
import pathlib, sys
from nodetide.cli.main import main
from nodetide.kube import credentials
credentials.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
sys.exit(main())
"""


def rule(group, resources, verbs, name=None):
    named = {"resourceNames": [name]} if name else {}
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **named}


READ = "get list watch"
# What the Cluster Autoscaler's chart grants.
THEIR_CLUSTER_RULES = [
    rule("", "events endpoints", "create patch"),
    rule("", "endpoints", "get update", "cluster-autoscaler"),
    rule("", "nodes", f"{READ} update"),
    rule("", "pods/eviction", "create"),
    rule("", "pods/status", "update"),
    rule("", "podtemplates", f"{READ} create update patch"),
    rule("", "namespaces pods services replicationcontrollers configmaps", READ),
    rule("", "persistentvolumeclaims persistentvolumes", READ),
    rule("apps", "daemonsets deployments replicasets statefulsets", READ),
    rule("batch", "jobs cronjobs", READ),
    rule("batch", "jobs", "patch"),
    rule("extensions", "replicasets daemonsets jobs", READ),
    rule("extensions", "jobs", "patch"),
    rule("policy", "poddisruptionbudgets", "list watch"),
    rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", READ),
    rule("resource.k8s.io", "resourceslices deviceclasses resourceclaims", READ),
    rule("coordination.k8s.io", "leases", "create"),
    rule("coordination.k8s.io", "leases", "get update", "cluster-autoscaler"),
    rule("autoscaling.x-k8s.io", "provisioningrequests provisioningrequests/status", f"{READ} update patch"),
    rule("autoscaling.x-k8s.io", "capacitybuffers capacityquotas", READ),
    rule("autoscaling.x-k8s.io", "capacitybuffers/status capacityquotas/status", "update patch"),
    rule("cluster.x-k8s.io", "machinedeployments machinepools machines machinesets", f"{READ} update"),
    rule("cluster.x-k8s.io", "machinedeployments/scale machinepools/scale", "get patch update"),
]
THEIR_NAMESPACE_RULES = [
    rule("", "configmaps", "create"),
    rule("", "configmaps", "get update delete", "cluster-autoscaler-status"),
]


def bound(kind, rules, namespace=""):
    subjects = [{"kind": "ServiceAccount", "name": FULL_NAME, "namespace": NAMESPACE}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": FULL_NAME}
    return [
        manifests.manifest(RBAC, kind, FULL_NAME, namespace, rules=rules),
        manifests.manifest(RBAC, f"{kind}Binding", FULL_NAME, namespace, roleRef=role, subjects=subjects),
    ]


def buffer(name, **spec):
    return manifests.manifest("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, "default", spec=spec)


@pytest.fixture
def run_as_account(launch, tmp_path):
    async def start(plane, flags, account=FULL_NAME):
        async with plane.connect() as api:
            path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
            (tmp_path / "token").write_text((await api.create(path, {"spec": {}}))["status"]["token"])
        (tmp_path / "ca.crt").symlink_to(plane.folder / "ca.crt")
        url = urlsplit(plane.url)
        service = {"KUBERNETES_SERVICE_HOST": url.hostname, "KUBERNETES_SERVICE_PORT": str(url.port)}
        return await launch(*flags, environment=service, program=("-c", IN_A_POD, tmp_path))

    return start


async def grow_from_zero_and_drain(cluster):
    await cluster.deploy("large", 2, cpu="3")
    await cluster.wait_for_running("large", 2)
    await cluster.deploy("small", 2, cpu="700m")
    assert len(set((await cluster.wait_for_running("small", 2)).values())) == 2
    await cluster.undeploy("large")
    await cluster.wait_for_nodes("md", 1)
    await cluster.wait_for_running("small", 2)
    assert [name for name in cluster.evictions() if name.startswith("small")]
    assert cluster.lost_pods() == []


def refused(plane):
    """The resources for which the account got a Forbidden."""
    requests = [entry for entry in plane.audit.entries() if entry.user == USER]
    assert any(entry.subresource == "scale" for entry in requests)
    return {entry.resource for entry in requests if entry.status == 403}


async def test_the_installed_chart_grows_drains_and_keeps_a_buffer(cluster, helm, run_as_account):
    # The sandbox runs no container, so the test runs the Deployment's command itself.
    installed = await helm.install(
        cluster.plane,
        replicaCount=0,
        capacityBuffers={"enabled": True, "installCRD": True},
        extraArgs={"expander": "priority", "leader-elect-resource-name": "l", "status-config-map-name": "s"},
        expanderPriorities={10: [".*"]},
    )
    await cluster.add_group("md")
    autoscaler = await run_as_account(cluster.plane, installed.flags)
    await grow_from_zero_and_drain(cluster)

    await cluster.create(
        manifests.manifest("v1", "PodTemplate", "large", "default", template=manifests.pod_template(cpu="3")),
        buffer("by-template", podTemplateRef={"name": "large"}, replicas=1),
        buffer(
            "by-workload", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "small"}, replicas=1
        ),
    )
    await cluster.wait_for_nodes("md", 2)
    await eventually(
        lambda: cluster.api.get(
            "/api/v1/namespaces/default/podtemplates/capacitybuffer-by-workload-pod-template"
        )
    )
    assert await autoscaler.stop() == 0
    assert "Running" in (await cluster.api.get(kinds.CONFIG_MAPS.path(NAMESPACE, "s")))["data"]["status"]
    assert refused(cluster.plane) == set()

    label = {"nodetide.io/aggregate-to-capacity-buffers": "true"}
    rules = [rule("example.com", "fleets/scale", "get")]
    await cluster.create(manifests.manifest(RBAC, "ClusterRole", "fleets", labels=label, rules=rules))
    request = {"verb": "get", "group": "example.com", "resource": "fleets", "subresource": "scale"}

    async def may_read_the_added_kind():
        review = {"spec": {"user": USER, "resourceAttributes": request}}
        reply = await cluster.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    await eventually(may_read_the_added_kind)


@pytest.mark.flags("dry-run")
async def test_a_dry_run_reports_on_read_only_roles_and_writes_nothing(cluster, helm, run_as_account):
    values = {"dryRun": True, "replicaCount": 0, "capacityBuffers": {"enabled": True, "installCRD": True}}
    installed = await helm.install(cluster.plane, **values)
    for pool, replicas in {"web": 0, "spare": 0, "idle": 1}.items():
        await cluster.add_group(pool, replicas=replicas, node_labels={"pool": pool})
    await cluster.add_group("typo", annotations={f"{CAPACITY_PREFIX}cpu": "four"})
    (idle,) = await cluster.nodes("idle")
    await cluster.deploy("web", 3, cpu="3", node_selector={"pool": "web"})
    await cluster.create(*fixed("room", 2, cpu="3", node_selector={"pool": "spare"}))
    await cluster.create(manifests.pod("huge", cpu="60"))
    await cluster.wait_for_unschedulable(None, 4)

    flags = [*installed.flags, "--scale-down-delay-after-add=1h"]
    dry = await run_as_account(cluster.plane, flags, f"{FULL_NAME}-dry-run")
    await eventually(lambda: dry.logged("differs: node has not been removed", idle))
    assert len(dry.logged('"would remove node"', idle)) == 1
    assert len(dry.logged('"would scale up"', 'MachineDeployment/default/web", "old": 0, "new": 3')) == 1
    assert len(dry.logged('"would scale up"', 'MachineDeployment/default/spare", "old": 0, "new": 2')) == 1
    await BufferProbe(cluster.api).change("room", replicas=4)
    await eventually(lambda: dry.logged('"would scale up"', 'spare", "old": 0, "new": 4'))

    await cluster.resize("web", 3)
    await eventually(lambda: dry.logged("agrees: group was resized", "default/web"))
    await cluster.wait_for_running("web", 3)
    await dry.keeps("NotUnderutilized", 3)
    await cluster.resize("web", 2)
    await eventually(lambda: dry.logged("differs: node was removed", "NotUnderutilized"))

    assert await dry.metric("nodetide_dry_run_differences_total", kind="unexpectedRemoval") == 1
    assert await dry.metric("scaled_up_nodes_total") == await dry.metric("scaled_down_nodes_total") == 0
    assert await dry.stop() == 0
    requests = [entry for entry in cluster.plane.audit.entries() if entry.user == f"{USER}-dry-run"]
    assert {entry.verb for entry in requests} == {"get", "list", "watch"}
    assert [entry.uri for entry in requests if entry.status == 403 or entry.resource == "leases"] == []
    assert not dry.logged("read-only")


async def test_roles_in_the_management_cluster_are_enough(split_cluster, helm, run_as_account):
    cluster = split_cluster
    installed = await helm.install(
        cluster.management_plane,
        clusterAPIMode="kubeconfig-incluster",
        clusterAPIWorkloadKubeconfigPath=str(cluster.kubeconfig),
        clusterAPIKubeconfigSecret="sandbox-kubeconfig",
        autoDiscovery={"clusterName": "sandbox", "namespace": "default"},
        rbac={"clusterScoped": False},
    )
    await cluster.add_group("md", kind="MachineSet")
    await run_as_account(cluster.management_plane, installed.flags)
    await grow_from_zero_and_drain(cluster)
    assert refused(cluster.management_plane) == set()


async def test_the_cluster_autoscalers_own_permissions_are_enough(cluster, helm, run_as_account):
    await cluster.create(manifests.namespace(NAMESPACE))
    await cluster.create(
        manifests.manifest("v1", "ServiceAccount", FULL_NAME, NAMESPACE),
        *bound("ClusterRole", THEIR_CLUSTER_RULES),
        *bound("Role", THEIR_NAMESPACE_RULES, NAMESPACE),
    )
    await cluster.add_group(
        "md", annotations={f"{CAPACITY_PREFIX}cpu": "4", f"{CAPACITY_PREFIX}memory": "16Gi"}
    )
    await install_definitions(cluster.api, map(batch.definition, ("capacityquotas", "provisioningrequests")))
    quota, request = batch.quota("all", nodes=9), batch.request("job", (1, {}), of_class=batch.CHECK)
    await cluster.create(quota, *request)
    rendered = await helm.render(capacityQuotas={"enabled": True}, provisioningRequests={"enabled": True})
    await run_as_account(cluster.plane, rendered.flags)
    for each in (quota, request[-1]):
        await eventually(partial(batch.conditions_of, cluster.api, each))
    await grow_from_zero_and_drain(cluster)
    # Those rules leave out infrastructure templates, so the annotations above stand in for them.
    # They also leave out claim templates, which no pod here uses.
    assert refused(cluster.plane) == {"sandboxmachinetemplates"}


async def test_a_release_of_the_cluster_autoscaler_upgrades_in_place(control_plane, api, helm, tmp_path):
    theirs = manifests.deployment(FULL_NAME, namespace=NAMESPACE)
    selector = {**IDENTITY, "team": "a"}
    theirs["spec"]["selector"] = {"matchLabels": selector}
    theirs["spec"]["template"]["metadata"]["labels"] = selector
    objects = [
        theirs,
        *bound("ClusterRole", THEIR_CLUSTER_RULES),
        *bound("Role", THEIR_NAMESPACE_RULES, NAMESPACE),
    ]
    chart = tmp_path / "theirs"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: cluster-autoscaler, version: 9.0.0}")
    (chart / "values.yaml").write_text("{rbac: {}, service: {create: true}, serviceMonitor: {}, vpa: {}}")
    (chart / "templates" / "all.yaml").write_text(yaml.safe_dump_all(objects))
    await helm.install(control_plane, chart=chart)
    path = kinds.DEPLOYMENTS.path(NAMESPACE, FULL_NAME)
    before = await api.get(path)

    with pytest.raises(Refused, match="use --reset-then-reuse-values"):
        await helm.install(control_plane, "--reuse-values")
    with pytest.raises(Refused, match=r'podLabels\.team is in .* set it back to "a"'):
        await helm.install(control_plane, podLabels={"team": "b"})
    await helm.install(control_plane, cloudProvider="clusterapi", podLabels={"team": "a", "added": "later"})

    after = await api.get(path)
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["spec"]["template"]["metadata"]["labels"]["added"] == "later"
    assert [each["image"].partition(":")[0] for each in after["spec"]["template"]["spec"]["containers"]] == [
        "nodetide"
    ]


async def test_a_second_release_needs_its_own_lease_and_may_change_its_pod_labels(control_plane, helm):
    await helm.install(control_plane)
    with pytest.raises(Refused, match=r"set extraArgs\.leader-elect-resource-name"):
        await helm.install(control_plane, release="second")
    for team in "ab":
        values = {"extraArgs": {"leader-elect-resource-name": "second"}, "podLabels": {"team": team}}
        installed = await helm.install(control_plane, release="second", **values)
        assert installed.one("Deployment")["spec"]["template"]["metadata"]["labels"]["team"] == team
