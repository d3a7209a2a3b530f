"""What a CapacityBuffer does to a cluster, on the real control plane."""

import time

import pytest

from nodetide.capacity.buffers.objects import POD_TEMPLATES
from nodetide.kube.resources import DEPLOYMENTS
from nodetide.sandbox.cluster_api import install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.batch import on_each_crd
from tests.support.buffers import (
    CONTROLLER,
    INJECTION,
    BufferProbe,
    buffer,
    buffer_definition,
    fixed,
    following,
    grant,
    pod_template,
)
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

OLDEST = "capacity_buffer_oldest_reconciliation_timestamp_seconds"
READ = "get list watch"
# What the Cluster Autoscaler's chart grants: no resourcequotas, no creating pods, no workload's scale.
CLUSTER_AUTOSCALER_RULES = (
    ("", "events", "create patch"),
    ("", "nodes", f"{READ} update"),
    ("", "podtemplates", f"{READ} create update patch"),
    ("", "configmaps", f"{READ} create update"),
    ("", "namespaces pods replicationcontrollers persistentvolumeclaims persistentvolumes", READ),
    ("apps", "daemonsets deployments replicasets statefulsets", READ),
    ("batch", "jobs", READ),
    ("policy", "poddisruptionbudgets", "list watch"),
    ("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", READ),
    ("coordination.k8s.io", "leases", "create get update"),
    ("autoscaling.x-k8s.io", "capacitybuffers", READ),
    ("autoscaling.x-k8s.io", "capacitybuffers/status", "update patch"),
    ("cluster.x-k8s.io", "machinedeployments machinepools machines machinesets", f"{READ} update"),
    ("cluster.x-k8s.io", "machinedeployments/scale machinepools/scale", "get patch update"),
)


async def told(cluster, name):
    return [(event["reason"], event["message"]) for event in await cluster.events(about=name)]


def buffer_writes(cluster):
    return [
        entry
        for entry in cluster.plane.audit.entries()
        if entry.user == AUTOSCALER
        and entry.is_write
        and entry.resource in ("capacitybuffers", "podtemplates", "pods")
    ]


@on_each_crd
@pytest.mark.flags("capacity-buffer-controller-enabled", "capacity-buffer-pod-injection-enabled")
async def test_a_buffer_grows_a_group_holds_it_and_frees_it(cluster, autoscale, source):
    await install_definitions(cluster.api, [buffer_definition(source)])
    await cluster.add_group("md")
    await cluster.create(*fixed("spare", 8, cpu="900m"), *fixed("oversized", 3, cpu="6"))
    buffers, started = BufferProbe(cluster.api), time.time()

    autoscaler = await autoscale(CONTROLLER, INJECTION)

    await cluster.wait_for_nodes("md", 2)
    await autoscaler.keeps("NotUnderutilized", 2)
    await buffers.condition("oversized", "Provisioning", "True")
    status, writes = await buffers.status("spare"), buffer_writes(cluster)
    assert {each["type"]: (each["status"], each["reason"]) for each in status.pop("conditions")} == {
        "ReadyForProvisioning": ("True", "AttributesSetSuccessfully"),
        "LimitedByQuotas": ("False", "ResourceQuotasAllocated"),
        "Provisioning": ("True", "FakePodsInjected"),
    }
    assert status == {
        "podTemplateRef": {"name": "capacitybuffer-spare-pod-template"},
        "podTemplateGeneration": 1,
        "provisioningStrategy": "buffer.x-k8s.io/active-capacity",
        "replicas": 8,
    }
    await autoscaler.loops(6)  # Several times the unneeded time.
    assert cluster.scale_writes() == [("md", 2)]
    assert buffer_writes(cluster) == writes
    assert await cluster.pods() == {}
    grown = "capacity buffer 8 fake pods triggered scale-up: [{MachineDeployment/default/md 0->2 (max: 10)}]"
    refused = "capacity buffer 3 fake pods didn't trigger scale-up: 1 Insufficient cpu"
    await eventually(lambda: told(cluster, "spare"), equals=[("TriggeredScaleUp", grown)])
    await eventually(lambda: told(cluster, "oversized"), equals=[("NotTriggerScaleUp", refused)])
    assert not [event for event in await cluster.events() if event["involvedObject"]["kind"] == "Pod"]
    now = time.time()
    assert started < await autoscaler.metric(OLDEST, new_buffer="false") < now
    assert await autoscaler.metric(OLDEST, new_buffer="true") >= now

    await buffers.delete("spare")
    await cluster.wait_for_nodes("md", 0)


async def test_real_pods_take_the_room_and_it_is_refilled_under_the_cluster_autoscalers_role(cluster, launch):
    await install_definitions(cluster.api, [buffer_definition()])
    await cluster.add_group("md", replicas=1, max_size=3)
    await cluster.deploy("web", 0, cpu="900m")
    await cluster.create(
        *grant("user-a", "chart", *CLUSTER_AUTOSCALER_RULES),
        following("spare", DEPLOYMENTS, "web", replicas=4),
    )
    buffers = BufferProbe(cluster.api)
    kubeconfig = f"--kubeconfig={cluster.plane.kubeconfig_for('user-a')}"
    # With no scan to come, only the pods' binding can set off the refill.
    autoscaler = await launch(kubeconfig, CONTROLLER, INJECTION, NO_SCALE_DOWN, "--scan-interval=1h")
    await buffers.condition("spare", "EventDrivenReconciliation", "True")
    await buffers.condition("spare", "LimitedByQuotas", "Unknown", "resourcequotas")
    assert cluster.scale_writes() == []

    await cluster.scale("web", 4)
    assert len(set((await cluster.wait_for_running("web", 4)).values())) == 1
    await cluster.wait_for_nodes("md", 2)

    # Twelve pods fill the largest group, so there is none left for the buffer.
    await cluster.scale("web", 12)
    await cluster.wait_for_running("web", 12)
    full = "capacity buffer 4 fake pods didn't trigger scale-up: 1 max node group size reached"

    async def is_told():
        return ("NotTriggerScaleUp", full) in await told(cluster, "spare")

    await eventually(is_told)
    assert cluster.scale_writes() == [("md", 2), ("md", 3)]
    assert len(autoscaler.logged("grant create on pods")) == 1
    assert len(autoscaler.logged("grant list and watch on resourcequotas")) == 1


async def test_no_node_goes_before_buffers_are_listed_and_first_reconciled(cluster, launch):
    await install_definitions(cluster.api, [buffer_definition()])
    await cluster.add_group("md", replicas=2)
    await cluster.create(*fixed("spare", 4, cpu="900m"))
    async with FaultProxy(cluster.plane) as proxy:
        listing = proxy.on("GET", "/capacitybuffers$", times=None).answer(403)
        dry_run = proxy.on("POST", "/pods$", times=None).hold()
        autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", CONTROLLER, INJECTION)
        await eventually(lambda: autoscaler.metric("nodetide_stale_caches"), equals=1)

        listing.release()
        await dry_run.reached()

        def confirmations():
            watches = (
                each for each in proxy.requests if each.method == "WATCH" and each.path.endswith("/nodes")
            )
            return sum(each.query["timeoutSeconds"] == "1" for each in watches)

        # It asks for a second confirmation only if the first did not let it remove the nodes.
        await eventually(lambda: confirmations() >= 2)
        assert not autoscaler.logged("removing node")

        dry_run.release()
        await cluster.wait_for_nodes("md", 1)
        await autoscaler.keeps("NotUnderutilized", 1)
        assert cluster.scale_writes() == [("md", 1)]
        await autoscaler.stop()


async def test_injection_alone_follows_another_controllers_status(cluster, autoscale):
    await install_definitions(cluster.api, [buffer_definition()])
    await cluster.add_group("md")
    ready = {"type": "ReadyForProvisioning", "status": "True", "reason": "Theirs", "message": "by another"}
    ready["lastTransitionTime"] = "2024-01-01T00:00:00Z"
    status = {
        "provisioningStrategy": "buffer.x-k8s.io/active-capacity",
        "podTemplateRef": {"name": "theirs"},
        "podTemplateGeneration": 1,
        "replicas": 4,
        "conditions": [ready],
    }
    theirs = {**buffer("spare", provisioningStrategy="example.com/forecast"), "status": status}
    await cluster.create(pod_template("theirs", cpu="900m"), theirs, *fixed("unserved", 8, cpu="900m"))
    buffers = BufferProbe(cluster.api)

    autoscaler = await autoscale(INJECTION)

    await cluster.wait_for_nodes("md", 1)
    await buffers.condition("spare", "Provisioning", "True")
    assert ready in (await buffers.status("spare"))["conditions"]
    assert await buffers.status("unserved") == {}

    larger = {"template": pod_template("theirs", cpu="1800m")["template"]}
    await cluster.api.patch(POD_TEMPLATES.path("default", "theirs"), larger)
    await autoscaler.loops(5)
    await autoscaler.keeps("NotUnderutilized", 1)
    assert cluster.scale_writes() == [("md", 1)]

    await buffers.set_status("spare", podTemplateGeneration=2)
    await eventually(cluster.scale_writes, equals=[("md", 1), ("md", 2)])
