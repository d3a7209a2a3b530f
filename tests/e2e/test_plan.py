"""`snapshot`, `plan` and `explain` against the real control plane, and against what `run` then does."""

import json
import socket
from types import SimpleNamespace

import pytest
import yaml

from nodetide import api
from nodetide.kube import resources
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.cluster_api import install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER
from nodetide.sandbox.demo import story
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.buffers import buffer_definition, following, grant
from tests.support.commands import nodetide
from tests.support.waiting import eventually

USER = "user-a"
SECRET = "hunter2"


def resizes(report):
    return [(each["group"].rpartition("/")[2], each["target"]) for each in report["resizes"]]


def planned(*files, flags=()):
    return json.loads(api.plan(api.read_files(*files), *flags).report.to_json())


def timeless(report):
    """Without what depends on when, and from where, the cluster was read."""
    fates = [{**fate, "secondsLeft": fate["secondsLeft"] is not None} for fate in report["removable"]]
    return {**report, "removable": fates, "basis": {**report["basis"], "source": None, "time": None}}


@pytest.mark.cluster_api_only("it edits its objects")
async def test_a_snapshot_of_the_demos_cluster_predicts_the_resizes_of_run(cluster, autoscale, tmp_path):
    async def at_once(*_):
        return None

    async def create_unless_there(*objects):
        await cluster.create(*(each for each in objects if each["kind"] != "Cluster"))

    async def predict():
        """On a snapshot, having checked that the cluster itself gives the same plan."""
        cluster.plane.audit.clear()
        saved = await nodetide("snapshot", snapshot, kubeconfig=cluster.kubeconfig)
        assert saved.status == 0, saved.err
        live = await nodetide("plan", "-o", "json", *flags, kubeconfig=cluster.kubeconfig)
        assert not [
            each for each in cluster.plane.audit.entries() if each.user == AUTOSCALER and each.is_write
        ]
        report = planned(snapshot, flags=flags)
        assert timeless(report) == timeless(live.document)
        return report

    async def run_does(report, running):
        autoscaler = await autoscale(*flags)
        for group, target in resizes(report):
            await cluster.wait_for_nodes(group, target)
        await cluster.wait_for_running("web", running)
        await autoscaler.loops(2)
        await autoscaler.stop()
        assert sorted(cluster.scale_writes()) == resizes(report)

    snapshot, flags = tmp_path / "cluster.json", (*story.FLAGS, "--scan-interval=200ms", NO_SCALE_DOWN)
    await install_definitions(cluster.api, [buffer_definition()])
    await cluster.add_cluster()
    await story.SCENES[0].play(SimpleNamespace(create=create_unless_there, until=at_once))

    # Asked before the workload arrives, with its manifest on standard input.
    web = await cluster.api.get(resources.DEPLOYMENTS.path("default", "web"))
    wish = manifests.manifest("apps/v1", "Deployment", "web", spec={**web["spec"], "replicas": 21})
    what_if = await nodetide("plan", "-f-", "-ojson", kubeconfig=cluster.kubeconfig, stdin=yaml.dump(wish))
    assert resizes(what_if.document) == [("web-a", 2), ("web-b", 2), ("web-c", 2)]

    await cluster.scale("web", 21)
    await cluster.scale("batch", 6)
    await cluster.create(manifests.pod("giant", cpu="8"))
    await cluster.wait_for_unschedulable(None, 28)
    report = await predict()
    assert resizes(report) == [("batch", 2), *resizes(what_if.document)]
    assert [each["workload"] for each in report["waiting"]] == ["Pod/default/giant"]
    await run_does(report, 21)

    # Now there are nodes to learn from, a saved state, and a buffer that no controller has seen.
    await cluster.create(following("spare", resources.DEPLOYMENTS, "web", replicas=12))
    report = await predict()
    assert (report["basis"]["savedState"], report["newNodes"]) == (True, 3)
    await run_does(report, 21)


@pytest.mark.cluster_api_only("it edits its objects")
async def test_the_running_autoscalers_timers_and_learned_templates_are_used(cluster, autoscale, tmp_path):
    """`forgotten` declares 4 CPUs, and showed 2 before it went back to zero."""
    await cluster.create(manifests.namespace("ops"))
    await cluster.add_group("idle", replicas=1, node_taints=["idle=yes:NoSchedule"])
    await cluster.add_group("forgotten", replicas=1, profile=MachineProfile(allocatable={"cpu": "2"}))
    await cluster.wait_for_nodes("forgotten", 1)
    flags = ("--scale-down-unneeded-time=1h",)
    autoscaler = await autoscale(*flags, "--namespace=ops")
    await autoscaler.keeps("NotUnneededLongEnough", 2)
    await cluster.resize("forgotten", 0)
    await cluster.wait_for_nodes("forgotten", 0)
    await autoscaler.keeps("NotUnneededLongEnough", 1)
    await autoscaler.stop()

    snapshot = tmp_path / "cluster.json"
    snapshot.write_text((await nodetide("snapshot", kubeconfig=cluster.kubeconfig)).out)
    # A timer that started only now would not have run out.
    plan = api.plan(api.read_files(snapshot), "--scale-down-unneeded-time=1ms")
    (fate,) = plan.report.removable
    assert fate.verdict == "Remove"
    new_node = plan.explain_group("forgotten").new_node
    assert (new_node.origin, new_node.allocatable["cpu"]) == ("Learned", "2")

    asked = await nodetide("explain", "node", fate.node, *flags, kubeconfig=cluster.kubeconfig)
    assert "It is unneeded, and goes in " in asked.out


async def test_a_snapshot_holds_no_secret_and_needs_only_to_read(management_plane, flavour, tmp_path):
    plane, private = management_plane, {"example.com/token": SECRET}
    container = {
        "name": "main",
        "image": f"example.com/{SECRET}",
        "command": [SECRET],
        "args": [SECRET],
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "A", "value": SECRET}]}},
        "resources": {"requests": {"cpu": "3"}},
    }
    volumes = [
        {"name": "a", "csi": {"driver": "d", "volumeAttributes": {"key": SECRET}}},
        {"name": "b", "secret": {"secretName": SECRET}},
        {"name": "c", "hostPath": {"path": f"/{SECRET}"}},
    ]
    template = {"annotations": private, "spec": {"containers": [container], "volumes": volumes}}
    opaque = {"config": [{"opaque": {"driver": "d.example.com", "parameters": {"key": SECRET}}}]}
    devices = {"devices": {**opaque, "requests": [{"name": "a", "exactly": {"deviceClassName": "gpu"}}]}}
    group = node_groups.node_group(flavour.capi, "workers", annotations=private)
    group[0]["spec"] = {"template": {"spec": {"userData": SECRET}}}
    group[1]["spec"]["template"]["spec"] |= {"bootstrap": {"data": SECRET}, "password": SECRET}
    volume, claim = manifests.bound_claim("data", mountOptions=[SECRET])
    volume["spec"]["csi"]["volumeAttributes"] = {"key": SECRET}
    objects = [
        *group,
        volume,
        claim,
        manifests.node("node", annotations=private),
        manifests.pod("pod", **template),
        *(
            build("app", **template)
            for build in (manifests.deployment, manifests.daemon_set, manifests.stateful_set)
        ),
        manifests.manifest(
            "v1", "PodTemplate", "app", "default", template=manifests.pod_template(**template)
        ),
        {**manifests.storage_class("fast"), "parameters": {"key": SECRET}},
        manifests.manifest("resource.k8s.io/v1", "DeviceClass", "gpu", spec=opaque),
        manifests.manifest("resource.k8s.io/v1", "ResourceClaim", "gpu", "default", spec=devices),
        manifests.manifest(
            "resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", "default", spec={"spec": devices}
        ),
        manifests.manifest(
            "v1",
            "ConfigMap",
            "cluster-autoscaler-priority-expander",
            "kube-system",
            data={"priorities": "10: [workers]", "other": SECRET},
        ),
    ]
    for each in objects:
        applied = {"kubectl.kubernetes.io/last-applied-configuration": SECRET}
        each["metadata"]["annotations"] = each["metadata"].get("annotations", {}) | applied
    snapshot, kubeconfig = tmp_path / "cluster.json", plane.kubeconfig_for(USER)
    snapshot.write_text("an earlier snapshot")

    async with plane.connect() as admin:
        await manifests.create(admin, *objects)
        refused = await nodetide("snapshot", snapshot, kubeconfig=kubeconfig)
        assert "cannot list pods" in refused.complaint
        assert [path.read_text() for path in tmp_path.iterdir()] == ["an earlier snapshot"]

        groups = (
            "",
            "apps",
            "storage.k8s.io",
            "resource.k8s.io",
            flavour.capi.group,
            flavour.capi.machine_templates.group,
        )
        await manifests.create(admin, *grant(USER, "reader", *((name, "*", "list") for name in groups)))
        async with plane.connect(USER) as reader:
            await eventually(lambda: reader.get(resources.PODS.path()))

    saved = await nodetide("snapshot", "-o", snapshot, kubeconfig=kubeconfig)
    assert "no permission to list PodDisruptionBudget, Job" in saved.err
    text = snapshot.read_text()
    assert SECRET not in text
    assert {item["kind"] for item in json.loads(text)["items"]} >= {each["kind"] for each in objects}
    report = planned(snapshot)
    assert report["basis"]["groups"] == 1
    assert any("PodDisruptionBudget" in warning for warning in report["warnings"])


async def test_kubectls_habits_and_two_clusters(split_cluster, tmp_path):
    cluster = split_cluster
    await cluster.add_group("workers")
    await cluster.create(manifests.namespace("shop"))

    def config(name, plane, **context):
        whole = yaml.safe_load(plane.kubeconfig_text(AUTOSCALER))
        whole["clusters"][0]["name"] = whole["users"][0]["name"] = name
        whole["contexts"] = [{"name": name, "context": {"cluster": name, "user": name, **context}}]
        (tmp_path / name).write_text(yaml.dump({**whole, "current-context": name}))
        return str(tmp_path / name)

    files = f"{config('hub', cluster.management_plane)}:{config('spoke', cluster.plane, namespace='shop')}"
    app = manifests.deployment("web", 5, cpu="3", namespace="")
    command = ("explain", "pod", "web", "-f", "-", "-o", "json", "--context", "spoke")
    answer = (
        await nodetide(*command, "--management-context=hub", kubeconfig=files, stdin=json.dumps(app))
    ).document
    assert (answer["workload"], answer["summary"], answer["basis"]["context"]) == (
        "Deployment/shop/web",
        "MachineDeployment/default/workers grows from 0 to 5 for it.",
        "spoke",
    )
    lost = (await nodetide(*command, "-n", "ops", kubeconfig=files, stdin=json.dumps(app))).document
    assert (lost["workload"], lost["reason"]) == ("Deployment/ops/web", "NoGroupHelps")
    assert "--cloud-config" in lost["warnings"][0]


async def test_a_cluster_that_cannot_be_read_is_one_line(control_plane, tmp_path):
    kubeconfig = tmp_path / "config"
    assert "KUBECONFIG" in (await nodetide("plan", kubeconfig=kubeconfig)).complaint
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig.write_text(control_plane.kubeconfig_text(USER, server))
        complaint = (await nodetide("plan", kubeconfig=kubeconfig)).complaint
        assert f"cannot reach the cluster: no reply from {server}" in complaint
        assert "SSLContext" not in complaint
    kubeconfig.write_text(control_plane.kubeconfig_text(USER).replace(control_plane.tokens[USER], SECRET))
    complaint = (await nodetide("explain", "node", "a", kubeconfig=kubeconfig)).complaint
    assert ("cannot log in" in complaint, SECRET in complaint) == (True, False)
