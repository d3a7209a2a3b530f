"""Removals that must not go through, and what is left of them."""

import json

import pytest

from nodetide.kube import resources as kinds
from nodetide.sandbox import manifests
from tests.support.proxy import FaultProxy
from tests.support.removals import (
    HARD_TAINT,
    KEEP_NODE,
    NEVER_DUE,
    PREFIX,
    SOFT_TAINT,
    add_nodes,
    add_pod,
    add_refuge,
    annotate,
    annotate_node,
    called_off,
    is_cordoned,
    set_taints,
)
from tests.support.waiting import eventually

PROTECTED = {f"{PREFIX}safe-to-evict": "false"}


@pytest.fixture
async def proxy(cluster):
    async with FaultProxy(cluster.plane) as running:
        yield running


async def test_a_protected_pod_that_beats_the_taint_calls_it_off_and_only_our_cordon_goes(
    cluster, proxy, launch
):
    plain, cordoned = await add_nodes(cluster, "md", 2)
    await add_refuge(cluster)
    await cluster.api.patch(kinds.NODES.path(name=cordoned), {"spec": {"unschedulable": True}})

    async def bind_pod(request):
        node = json.loads(request.body)["metadata"]["name"]
        await cluster.create(manifests.pod(f"on-{node}", node_name=node, annotations=PROTECTED))

    for node in (plain, cordoned):
        proxy.on("PUT", f"/nodes/{node}", when=lambda put: HARD_TAINT in put.body.decode()).before(bind_pod)
    await launch(f"--kubeconfig={proxy.kubeconfig}")

    for node in (plain, cordoned):
        assert f"pod default/on-{node}" in await called_off(cluster, node)
        await eventually(lambda node=node: cluster.taints(node), equals=[])
    assert [await is_cordoned(cluster, node) for node in (plain, cordoned)] == [False, True]
    assert "nodetide.io/cordoned" not in (await cluster.nodes())[plain]["metadata"].get("annotations", ())
    assert (cluster.evictions(), cluster.scale_writes()) == ([], [])


@pytest.mark.flags("max-pod-eviction-time")
async def test_a_pod_that_cannot_be_evicted_in_time_keeps_its_node(cluster, proxy, launch):
    (node,) = await add_nodes(cluster, "md")
    await add_refuge(cluster)
    await add_pod(cluster, "web", node)
    refusal = proxy.on("POST", "/eviction", times=None).answer(429)

    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", "--max-pod-eviction-time=1s")

    assert "could not be evicted within --max-pod-eviction-time" in await called_off(cluster, node)
    await autoscaler.keeps("RecentlyUnremovable")
    assert refusal.requests
    assert await autoscaler.metric("evicted_pods_total", eviction_result="failed") == 1
    assert (await cluster.placement("web"), await is_cordoned(cluster, node)) == ({"web": node}, False)


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_no_pod_is_evicted_for_a_machine_that_may_not_go_and_other_groups_still_shrink(
    cluster, proxy, launch
):
    (busy,), (idle,), (free,) = [await add_nodes(cluster, group) for group in "abc"]
    await add_refuge(cluster)
    await add_pod(cluster, "web", busy)
    await add_pod(cluster, "moved", free)
    await cluster.create(manifests.daemon_set("agent", node_selector={"group": "b"}))
    await cluster.wait_for_running("agent", 1)
    proxy.on("PATCH", "/a/scale", times=None).answer(403)
    proxy.on("PUT", f"/machines/{idle}", times=None).answer(403)

    await launch(f"--kubeconfig={proxy.kubeconfig}", "--daemonset-eviction-for-empty-nodes")

    for node in (busy, idle):
        assert "no pod was evicted" in await called_off(cluster, node)
    await eventually(cluster.scale_writes, equals=[("c", 0)])
    assert cluster.evictions() == ["moved"]


async def test_a_drain_stops_when_someone_steps_in(cluster, proxy, launch):
    annotated, untainted, protected, garbled = await add_nodes(cluster, "md", 4)
    await add_refuge(cluster)
    pods = {"first": annotated, "second": untainted, "third": protected}
    for pod, node in pods.items():
        await add_pod(cluster, pod, node)
    refusals = [proxy.on("POST", f"/{pod}/eviction", times=None).answer(429) for pod in ("first", "second")]
    proxy.on("POST", "/third/eviction").before(
        lambda _: annotate(cluster, kinds.PODS.path("default", "third"), PROTECTED)
    )
    proxy.on("GET", "/pods", times=None, when=lambda get: garbled in str(get.query)).answer(200)

    await launch(f"--kubeconfig={proxy.kubeconfig}", "--max-drain-parallelism=3")
    for refusal in refusals:
        await refusal.reached()
    await annotate_node(cluster, annotated, KEEP_NODE)
    await set_taints(cluster, untainted)

    assert "annotated scale-down-disabled" in await called_off(cluster, annotated)
    assert "someone took its taint off" in await called_off(cluster, untainted)
    assert "pod default/third" in await called_off(cluster, protected)
    assert "the reply is not a list of pods" in await called_off(cluster, garbled)
    await eventually(lambda: is_cordoned(cluster, untainted), equals=False)
    assert (await cluster.placement(), cluster.scale_writes()) == (pods, [])


@pytest.mark.cluster_api_only("it edits its objects")
async def test_the_soft_taint_goes_when_the_node_fills_up_or_its_group_reaches_its_minimum(
    cluster, autoscale
):
    (filling,), (at_minimum,) = await add_nodes(cluster, "a"), await add_nodes(cluster, "b")
    await autoscale(NEVER_DUE)
    for node in (filling, at_minimum):
        await eventually(lambda node=node: cluster.taints(node), equals=[SOFT_TAINT])

    await add_pod(cluster, "large", filling, cpu="3")
    minimum = {cluster.capi.key("cluster-api-autoscaler-node-group-min-size"): "1"}
    await cluster.patch_group("b", {"metadata": {"annotations": minimum}})

    for node in (filling, at_minimum):
        await eventually(lambda node=node: cluster.taints(node), equals=[])
