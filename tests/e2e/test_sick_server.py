"""An API server that goes quiet, refuses a permission or stops accepting a token."""

import pytest

from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import ADMIN, AUTOSCALER
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.proxy import FaultProxy
from tests.support.removals import (
    HARD_TAINT,
    KEEP_NODE,
    add_nodes,
    add_pod,
    add_refuge,
    annotate_node,
    gone,
    writes,
)
from tests.support.waiting import eventually


@pytest.fixture
async def proxy(cluster):
    async with FaultProxy(cluster.plane) as running:
        yield running


async def test_with_a_silent_watch_or_a_stale_cache_nothing_is_removed_and_it_says_so(cluster, proxy, launch):
    filled, idle = await add_nodes(cluster, "md", 2)
    for node in (filled, idle):
        await annotate_node(cluster, node, KEEP_NODE)
    # The watch of pods is accepted and never delivers a byte.
    silence = proxy.on("WATCH", "/pods", times=None).hold()
    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}")
    await silence.reached()
    await add_pod(cluster, "unseen", filled, {})

    for node in (filled, idle):
        await annotate_node(cluster, node, dict.fromkeys(KEEP_NODE))

    # A new list may have shown the unseen pod by now, and then only the idle node waits.
    await eventually(lambda: autoscaler.metric("nodetide_kept_nodes", reason="WaitingForFreshCache"))
    assert await autoscaler.metric("nodetide_stale_caches") == 1
    assert autoscaler.logged("caches are stale", "pods")
    assert not [entry for entry in writes(cluster, "nodes") if HARD_TAINT in str(entry.body)]

    silence.release()
    await eventually(lambda: gone(cluster), equals=[idle])
    await autoscaler.keeps("BlockedByPod")
    assert await autoscaler.metric("nodetide_stale_caches") == 0
    assert autoscaler.logged("caches are fresh again")
    assert not autoscaler.logged("removing node", filled)


async def test_connections_that_go_silent_are_reported_and_a_new_pod_gets_its_node(cluster, proxy, launch):
    await cluster.add_group("md")
    # No scan comes in time, so the stall itself must bring the decision that shows it.
    autoscaler = await launch(
        f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN, "--scan-interval=5m", "--leader-elect=false"
    )
    await eventually(lambda: autoscaler.metric("node_groups_count"), equals=1)
    await eventually(lambda: any(each.method == "WATCH" and "/pods" in each.path for each in proxy.requests))
    proxy.go_silent()
    await cluster.deploy("web", 1)

    await eventually(cluster.scale_writes, equals=[("md", 1)])
    assert autoscaler.logged("gone silent", '"pods"')
    assert autoscaler.logged("caches are stale", "pods")


async def test_without_leave_to_read_budgets_no_pod_is_evicted_and_the_rest_goes_on(cluster, proxy, launch):
    occupied, empty = await add_nodes(cluster, "md", 2)
    await cluster.add_group("large", cpu="16")
    await add_refuge(cluster)
    await add_pod(cluster, "web", occupied)
    await cluster.create(manifests.pod("huge", cpu="12"))
    proxy.on(None, "/poddisruptionbudgets", times=None).answer(403)

    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}")

    await eventually(lambda: gone(cluster), equals=[empty])
    await eventually(
        cluster.placement, equals={"web": occupied, "huge": (await cluster.wait_for_nodes("large", 1))[0]}
    )
    await autoscaler.keeps("BlockedByPod")
    assert autoscaler.logged("warning", "poddisruptionbudgets")
    assert cluster.evictions() == []


@pytest.mark.cluster_api_only("it looks at who wrote to its objects")
async def test_work_goes_on_when_the_kubeconfig_is_rotated_and_the_old_token_expires(cluster, proxy, launch):
    await cluster.add_group("md")
    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN)
    await autoscaler.loops(1)

    rotated = proxy.kubeconfig.with_suffix(".new")
    rotated.write_text(cluster.plane.kubeconfig_text(ADMIN, proxy.url))
    proxy.on(times=None, when=lambda request: request.token == cluster.plane.tokens[AUTOSCALER]).answer(401)
    rotated.replace(proxy.kubeconfig)
    proxy.cut()

    await cluster.deploy("web", 1)
    await cluster.wait_for_running("web", 1)
    await eventually(lambda: autoscaler.metric("nodetide_stale_caches"), equals=0)
    assert [entry.user for entry in cluster.plane.audit.entries() if entry.subresource == "scale"][
        -1
    ] == ADMIN
    assert len(autoscaler.logged('"leading"')) == 1


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_a_group_that_is_never_as_it_was_seen_gives_way_to_another(cluster, proxy, launch):
    await cluster.add_group("first")
    await cluster.add_group("second", cpu="16")
    await cluster.deploy("web", 1, cpu="3")
    # To this reader the group has vanished, while its watch still shows it.
    reads = proxy.on("GET", "/machinedeployments", times=None, when=lambda get: "=first" in str(get.query))
    reads.answer(200)

    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN, "--scan-interval=50ms")

    await cluster.wait_for_running("web", 1)
    assert cluster.scale_writes() == [("second", 1)]
    assert len(reads.requests) == 10
    assert autoscaler.logged("scale-up failed", "first")


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_failed_requests_to_scale_earn_no_backoff(cluster, proxy, launch):
    await cluster.add_group("md")
    await cluster.deploy("web", 1)
    failing = proxy.on(None, "/scale$", times=12).answer(500)

    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN)

    await cluster.wait_for_running("web", 1)
    assert (len(failing.requests), cluster.scale_writes()) == (12, [("md", 1)])
    assert len(autoscaler.logged("scale-up failed")) == 4


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_a_group_whose_requests_keep_failing_gives_way_to_another(cluster, proxy, launch):
    await cluster.add_group("first")
    await cluster.add_group("second", cpu="16")
    await cluster.deploy("web", 1, cpu="3")
    proxy.on(None, "/first/scale$", times=None).answer(500)

    await launch(f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN, "--max-node-provision-time=6s")

    await eventually(cluster.scale_writes, equals=[("second", 1)])


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_a_write_that_gets_no_answer_holds_up_no_other_group_and_is_not_repeated(
    cluster, proxy, launch
):
    for name in ("slow", "other"):
        await cluster.add_group(name, node_labels={"pool": name})
    await cluster.deploy("slow", 1, node_selector={"pool": "slow"})
    unanswered = proxy.on(None, "/slow/scale$").hold()
    autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", NO_SCALE_DOWN)
    await unanswered.reached()

    await cluster.deploy("other", 1, node_selector={"pool": "other"})
    await cluster.wait_for_running("other", 1)
    unanswered.release()

    await cluster.wait_for_running("slow", 1)
    await autoscaler.loops()
    assert cluster.scale_writes() == [("other", 1), ("slow", 1)]
