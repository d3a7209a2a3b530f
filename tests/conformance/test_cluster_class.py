"""A cluster that the topology controller makes from a ClusterClass, scaled with the chart's permissions."""

import pytest

from conformance.provider import kinds
from conformance.provider.kinds import CAPI
from nodetide.sandbox import manifests
from nodetide.sandbox.node_groups import CLUSTER_NAME, CONTROL_PLANE_VERSION
from nodetide.sandbox.simulation.objects import has_condition, name_of
from tests.chart.test_installed import refused
from tests.support.waiting import eventually

CLUSTER = CAPI.clusters.path("default", CLUSTER_NAME)


def template(resource, **spec):
    return manifests.manifest(
        resource.api_version, resource.kind, "standard", "default", spec={"template": {"spec": spec}}
    )


def part(resource):
    return {"templateRef": {"apiVersion": resource.api_version, "kind": resource.kind, "name": "standard"}}


def cluster_class():
    worker = {
        "class": "worker",
        "bootstrap": part(kinds.CONFIG_TEMPLATES),
        "infrastructure": part(CAPI.machine_templates),
        "healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 600}},
    }
    spec = {
        "infrastructure": part(kinds.CLUSTER_TEMPLATES),
        "controlPlane": part(kinds.CONTROL_PLANE_TEMPLATES),
        "workers": {"machineDeployments": [worker]},
    }
    return [
        template(kinds.CLUSTER_TEMPLATES, region="local"),
        template(kinds.CONTROL_PLANE_TEMPLATES, region="local"),
        template(kinds.CONFIG_TEMPLATES, format="none"),
        template(CAPI.machine_templates, capacity={"cpu": "4", "memory": "16Gi"}),
        manifests.manifest(CAPI.clusters.api_version, "ClusterClass", "standard", "default", spec=spec),
    ]


def topology(highest):
    """It states no replicas, which leaves the count to the autoscaler."""
    bounds = {"min": "0", "max": str(highest)}
    annotations = {CAPI.key(f"cluster-api-autoscaler-node-group-{end}-size"): n for end, n in bounds.items()}
    workers = {"class": "worker", "name": "workers", "metadata": {"annotations": annotations}}
    return {
        "classRef": {"name": "standard"},
        "version": CONTROL_PLANE_VERSION,
        "workers": {"machineDeployments": [workers]},
    }


@pytest.mark.real_manager_only("the stand-in has no topology controller")
async def test_the_installed_chart_takes_a_cluster_from_zero_up_and_back(cluster, helm, run_as_account):
    installed = await helm.install(cluster.plane, replicaCount=0)
    await cluster.create(
        *cluster_class(),
        cluster.manager.kubeconfig_secret("default", CLUSTER_NAME),
        manifests.manifest(
            CAPI.clusters.api_version, "Cluster", CLUSTER_NAME, "default", spec={"topology": topology(3)}
        ),
    )

    async def deployments():
        return (await cluster.api.get(CAPI.machine_deployments.path()))["items"]

    (group,) = map(name_of, await eventually(deployments))
    await cluster.wait_for_nodes(group, 0)
    autoscaler = await run_as_account(cluster.plane, installed.flags)

    await cluster.deploy("large", 4, cpu="3")
    await cluster.wait_for_running("large", 3)
    # The topology controller writes the group again for this, and must leave the count as it is.
    await cluster.api.patch(CLUSTER, {"spec": {"topology": topology(5)}})
    await cluster.wait_for_running("large", 4)
    assert cluster.scale_writes()[-1] == (group, 4)

    await cluster.deploy("small", 2, cpu="700m")
    assert len(set((await cluster.wait_for_running("small", 2)).values())) == 2
    await cluster.undeploy("large")
    await cluster.wait_for_nodes(group, 1)
    await cluster.wait_for_running("small", 2)
    assert cluster.evictions()

    await cluster.undeploy("small")
    await cluster.wait_for_nodes(group, 0)
    await eventually(cluster.machines, equals={})
    assert (len(cluster.removals), cluster.lost_pods()) == (4, [])
    assert has_condition(await cluster.api.get(CLUSTER), "TopologyReconciled")
    assert await autoscaler.stop() == 0
    assert refused(cluster.plane) == set()
