"""The external gRPC protocol, against others' programs. docs/external-grpc.md says how to run it."""

import os
import socket
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from benchmarks.contender import Contender, started
from nodetide.sandbox.control_plane import AUTOSCALER, LOOPBACK
from nodetide.sandbox.processes import Workspace
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.commands import nodetide
from tests.support.waiting import eventually

GPU = {"node_labels": {"pool": "gpu"}, "node_taints": ["gpu=yes:NoSchedule"]}


def programs(variable):
    return [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]


@pytest.fixture(params=programs("NODETIDE_PEER_SERVERS"), ids=lambda path: path.name)
def served(request, cluster):
    """Starts the example server over Cluster API, with mutual TLS, and gives Nodetide's flags."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        address = f"{LOOPBACK}:{probe.getsockname()[1]}"
    authority, certificate, key = (
        str(cluster.plane.folder / each) for each in ("ca.crt", "tls.crt", "tls.key")
    )
    arguments = [
        *(f"--address={address}", f"--ca-cert={authority}", f"--cert={certificate}", f"--key-cert={key}"),
        *("--cloud-provider=clusterapi", f"--cloud-config={cluster.plane.kubeconfig_for(AUTOSCALER)}"),
    ]
    config = {"address": address, "cacert": authority, "cert": certificate, "key": key}
    with closing(Workspace()) as workspace:
        workspace.start(request.param, arguments)
        path = workspace.write("grpc.yaml", yaml.safe_dump(config))
        yield "--cloud-provider=externalgrpc", f"--cloud-config={path}"
        print(workspace.log(request.param.name).read_text())


async def test_groups_grow_from_their_templates_and_lose_exactly_the_drained_machines(
    cluster, served, autoscale
):
    await cluster.add_group("plain")
    await cluster.add_group("gpu", resources={"nvidia.com/gpu": "2"}, **GPU)

    async def examined():
        found = (await nodetide("doctor", "-ojson", *served, kubeconfig=cluster.kubeconfig)).document
        return found["faults"], len(found["groups"])

    await eventually(examined, equals=(0, 2))
    await cluster.deploy("web", 9, cpu="1200m")
    await cluster.deploy("train", 2, cpu="3", node_selector={"pool": "gpu"}, tolerate=["gpu"])
    await cluster.wait_for_unschedulable(None, 11)
    await autoscale(*served, "--scale-down-utilization-threshold=0.8")
    await cluster.wait_for_running(None, 11)
    assert sorted(cluster.scale_writes()) == [("gpu", 2), ("plain", 3)]

    await cluster.undeploy("train")
    await cluster.scale("web", 3)
    await cluster.wait_for_nodes("gpu", 0)
    left = await cluster.wait_for_nodes("plain", 1)
    await cluster.wait_for_running("web", 3)
    assert (set((await cluster.placement("web")).values()), cluster.lost_pods()) == (set(left), [])


async def test_a_machine_that_gets_no_node_is_taken_back_and_its_neighbour_stays(cluster, served, autoscale):
    await cluster.add_group("silent", replicas=1)
    await cluster.add_group("large", cpu="8", memory="32Gi")
    old = list(await cluster.nodes())
    cluster.set_profile("silent", MachineProfile(registers=False))
    await cluster.deploy("web", 2, cpu="3")
    await cluster.wait_for_unschedulable("web", 1)
    await autoscale(*served, "--max-node-provision-time=15s", "--scale-down-enabled=false")
    await cluster.wait_for_running("web", 2)
    assert await cluster.wait_for_nodes("silent", 1) == old
    assert cluster.scale_writes("silent") == [("silent", 2), ("silent", 1)]


@pytest.mark.parametrize("provider", ["externalgrpc"])
@pytest.mark.parametrize("client", programs("NODETIDE_PEER_CLIENTS"), ids=lambda path: path.name)
async def test_the_cluster_autoscaler_scales_through_our_test_server(cluster, client):
    await cluster.add_group("workers")
    await cluster.deploy("web", 3, cpu="3")
    quick = "--scan-interval=1s", "--scale-down-unneeded-time=1s", "--scale-down-delay-after-add=0s"
    quick += "--node-delete-delay-after-taint=0s", "--leader-elect=false"
    async with started(Contender("peer", client), cluster.kubeconfig, *quick, provider=cluster.flags):
        await cluster.wait_for_running("web", 3)
        await cluster.scale("web", 1)
        left = await cluster.wait_for_nodes("workers", 1)
    assert list((await cluster.placement("web")).values()) == left
    assert cluster.scale_writes()[0] == ("workers", 3)
