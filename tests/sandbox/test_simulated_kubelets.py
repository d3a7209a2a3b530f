from nodetide.kube.resources import PODS, VOLUMES
from nodetide.sandbox import manifests
from nodetide.sandbox.manifests import CSI_DRIVER, ZONE_LABEL
from nodetide.sandbox.simulation.kubelets import STAY_TERMINATING, STAY_UNREADY
from nodetide.sandbox.simulation.objects import has_condition
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.waiting import consistently, eventually


async def test_the_real_scheduler_places_pods_and_they_run_and_end(cluster):
    await cluster.deploy("web", 5, cpu="900m")
    await cluster.add_group("a", replicas=1)
    await cluster.wait_for_running("web", 4)
    await cluster.wait_for_unschedulable("web", 1)
    await cluster.undeploy("web")
    await eventually(cluster.pods, equals={})


async def test_a_disruption_budget_counts_simulated_pods(cluster):
    await cluster.create(manifests.node("n"), manifests.disruption_budget("web", min_available=2))
    await cluster.deploy("web", 3)

    async def allowed():
        budget = await cluster.api.get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web")
        return budget["status"]["disruptionsAllowed"]

    await eventually(allowed, equals=1)
    pod, *_ = await cluster.pods("web")
    eviction = manifests.manifest("policy/v1", "Eviction", pod, "default")
    await cluster.api.create(PODS.path("default", pod, "eviction"), eviction)
    await eventually(cluster.evictions, equals=[pod])


async def test_annotations_keep_a_pod_unready_and_terminating(cluster):
    path = PODS.path("default", "stuck")
    annotations = {STAY_UNREADY: "", STAY_TERMINATING: ""}
    await cluster.create(manifests.node("n"), manifests.pod("stuck", node_name="n", annotations=annotations))

    async def is_ready(state):
        return has_condition(await cluster.api.get(path), "Ready", state)

    await eventually(lambda: is_ready("False"))
    await cluster.api.patch(path, {"metadata": {"annotations": {STAY_UNREADY: None}}})
    await eventually(lambda: is_ready("True"))
    await cluster.api.delete(path)
    await consistently(cluster.pods, seconds=0.5)
    await cluster.api.patch(path, {"metadata": {"annotations": {STAY_TERMINATING: None}}})
    await eventually(cluster.pods, equals={})


async def test_volumes_are_provisioned_in_the_nodes_zone_up_to_its_limit(cluster):
    profile = MachineProfile(labels={ZONE_LABEL: "z1"}, csi_drivers={CSI_DRIVER: 2})
    await cluster.add_group("a", replicas=1, profile=profile)
    await cluster.wait_for_nodes("a", 1)
    await cluster.create(
        manifests.storage_class("disk"), manifests.stateful_set("db", 2, storage_class="disk")
    )
    await cluster.wait_for_running("db", 2)
    terms = [v["spec"]["nodeAffinity"]["required"] for v in (await cluster.api.get(VOLUMES.path()))["items"]]
    assert [term["nodeSelectorTerms"][0]["matchExpressions"][0]["values"] for term in terms] == [["z1"]] * 2

    await cluster.create(manifests.claim("more", "disk"), manifests.pod("third", claims=["more"]))

    async def refusal():
        return any(
            "max volume count" in e["message"] for e in await cluster.events("FailedScheduling", "third")
        )

    await eventually(refusal)
