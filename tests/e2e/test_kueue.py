"""Kueue itself admits a Job through a provisioning request."""

import pytest

from conformance.kueue_manager import API, running_kueue
from nodetide.kube import resources
from nodetide.kube.errors import ApiError
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import install_definitions
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.batch import ATOMIC, GROUP, REQUESTS_ON, definition
from tests.support.waiting import eventually

pytestmark = pytest.mark.real_manager_only("Kueue is built with Go")


def queue():
    def kueue(kind, name, namespace="", **spec):
        return manifests.manifest(API, kind, name, namespace, spec=spec)

    quota = [{"name": "cpu", "nominalQuota": "100"}, {"name": "memory", "nominalQuota": "100Gi"}]
    config = {"apiGroup": API.partition("/")[0], "kind": "ProvisioningRequestConfig", "name": "atomic"}
    return [
        kueue("ResourceFlavor", "any"),
        kueue("ProvisioningRequestConfig", "atomic", provisioningClassName=ATOMIC),
        kueue(
            "AdmissionCheck", "nodes", controllerName="kueue.x-k8s.io/provisioning-request", parameters=config
        ),
        kueue(
            "ClusterQueue",
            "batch",
            namespaceSelector={},
            resourceGroups=[
                {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quota}]}
            ],
            admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]},
        ),
        kueue("LocalQueue", "batch", "default", clusterQueue="batch"),
    ]


def job(name, pods):
    template = manifests.pod_template(cpu="3", labels={"app": name}, spec={"restartPolicy": "Never"})
    spec = {"parallelism": pods, "completions": pods, "template": template}
    return manifests.manifest(
        "batch/v1", "Job", name, "default", {"kueue.x-k8s.io/queue-name": "batch"}, spec=spec
    )


async def test_kueue_starts_the_job_that_can_be_had_and_holds_back_the_one_that_cannot(cluster, autoscale):
    async def create(each):
        check_running()
        try:
            return await cluster.create(each) or True
        except ApiError as error:  # Its webhooks are not up yet.
            raise AssertionError(error) from error

    async def answers():
        found = (await cluster.api.get(f"/apis/{GROUP}/v1/provisioningrequests"))["items"]
        return {
            each["metadata"]["name"].split("-")[1]: condition["status"]
            for each in found
            for condition in each.get("status", {}).get("conditions", ())
            if condition["type"] == "Provisioned"
        }

    await install_definitions(cluster.api, [definition("provisioningrequests")])
    await cluster.add_group("md", max_size=4, profile=MachineProfile(boot_seconds=UNTIL_RELEASED))
    await autoscale(REQUESTS_ON, NO_SCALE_DOWN)
    async with running_kueue(cluster.plane, cluster.api) as check_running:
        for each in (*queue(), job("large", 9), job("small", 3)):
            await eventually(lambda each=each: create(each))
        await eventually(answers, equals={"large": "False", "small": "True"})
        await cluster.wait_for_unschedulable("small", 3)
        cluster.release("md")
        await cluster.wait_for_running("small", 3)

        assert cluster.scale_writes() == [("md", 3)]
        assert (await cluster.api.get(resources.JOBS.path("default", "large")))["spec"]["suspend"]
