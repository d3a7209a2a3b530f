"""How a node is emptied and handed over."""

import pytest

from nodetide.kube import resources as kinds
from nodetide.model.node import HOSTNAME
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import AUTOSCALER
from nodetide.sandbox.simulation.kubelets import STAY_UNREADY
from tests.chaos.judge import Judge
from tests.support.proxy import FaultProxy
from tests.support.removals import (
    KEEP_NODE,
    PREFIX,
    SLOW_TO_STOP,
    add_nodes,
    add_pod,
    add_refuge,
    annotate,
    annotate_node,
    called_off,
    gone,
    graces,
    is_cordoned,
    let_stop,
    writes,
)
from tests.support.waiting import eventually
from tests.support.world import near

DELAY_DELETION = "delay-deletion.cluster-autoscaler.kubernetes.io/backup"


@pytest.mark.flags("max-drain-parallelism")
async def test_a_spread_workload_shrinks_in_waves_within_its_budget(cluster, autoscale):
    await add_nodes(cluster, "md", 20, max_size=20)
    spread = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    constraints = [
        {**spread, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"},
        {**spread, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
    ]
    await cluster.deploy(
        "web", 20, annotations={STAY_UNREADY: ""}, spec={"topologySpreadConstraints": constraints}
    )
    await cluster.create(manifests.disruption_budget("web", max_unavailable="20%"))

    async def make_ready():
        for name, pod in (await cluster.pods("web")).items():
            if STAY_UNREADY in pod["metadata"].get("annotations", {}):
                await annotate(cluster, kinds.PODS.path("default", name), {STAY_UNREADY: None})
        return len(await cluster.placement("web"))

    async def shrunk():
        return await make_ready() == 20 and len(await cluster.nodes()) <= 10

    async def disruptions_allowed():
        budget = await cluster.api.get(kinds.DISRUPTION_BUDGETS.path("default", "web"))
        return budget["status"]["disruptionsAllowed"]

    await eventually(make_ready, equals=20)
    await eventually(disruptions_allowed, equals=4)
    async with Judge(cluster, [AUTOSCALER], {"md": (0, 20)}, {"web": 16}) as judge:
        autoscaler = await autoscale("--max-drain-parallelism=10", "--unremovable-node-recheck-timeout=1s")

        await eventually(lambda: len(cluster.removals) >= 4)
        await eventually(disruptions_allowed, equals=0)
        await autoscaler.loops()
        assert await autoscaler.metric("nodetide_kept_nodes", reason="WaitingForDisruptionBudget") > 0
        assert await autoscaler.metric("nodetide_kept_nodes", reason="BlockedByPod") == 0
        steps = autoscaler.logged('"removing node"')[:4] + autoscaler.logged('"node removed"')[:1]
        assert steps == sorted(steps, key=autoscaler.lines.index), "the first four overlap"

        await eventually(shrunk, timeout=120)
        assert judge.violations() == []


@pytest.mark.flags("drain-priority-config", "cordon-node-before-terminating")
async def test_pods_leave_by_priority_and_each_tier_has_its_own_grace(cluster, autoscale):
    (node,) = await add_nodes(cluster, "md")
    await add_refuge(cluster)
    await cluster.create(manifests.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=2000))
    high = {"priorityClassName": "high", "terminationGracePeriodSeconds": 100}
    await cluster.create(manifests.daemon_set("agent", node_selector={"group": "md"}, spec=high))
    await add_pod(cluster, "low", node, SLOW_TO_STOP)
    await add_pod(cluster, "high", node, spec={**high, "terminationGracePeriodSeconds": 40})
    (agent,) = await cluster.wait_for_running("agent", 1)

    autoscaler = await autoscale(
        "--drain-priority-config=1000:60,0:7", "--cordon-node-before-terminating=false"
    )

    await eventually(lambda: graces(cluster))
    await autoscaler.loops()
    assert graces(cluster) == {"low": 7}
    assert not await is_cordoned(cluster, node)
    await let_stop(cluster, "low")
    await eventually(lambda: gone(cluster), equals=[node])
    assert graces(cluster) == {"low": 7, "high": 40, agent: 60}


@pytest.mark.flags(
    "daemonset-eviction-for-empty-nodes",
    "daemonset-eviction-for-occupied-nodes",
    "max-graceful-termination-sec",
)
@pytest.mark.parametrize(
    ("flags", "plain_daemon_leaves", "grace"),
    [
        ([], "occupied", 600),
        (
            [
                "--daemonset-eviction-for-empty-nodes=true",
                "--daemonset-eviction-for-occupied-nodes=false",
                "--max-graceful-termination-sec=0",
            ],
            "empty",
            900,
        ),
    ],
    ids=["defaults", "reversed"],
)
async def test_daemons_are_evicted_last_as_their_annotation_or_the_flags_say(
    cluster, autoscale, flags, plain_daemon_leaves, grace
):
    nodes = dict(zip(("empty", "occupied"), await add_nodes(cluster, "md", 2), strict=True))
    await add_refuge(cluster)
    await add_pod(cluster, "web", nodes["occupied"], spec={"terminationGracePeriodSeconds": 900})
    daemons = {}
    for app, wish in {"plain": None, "always": "true", "never": "false"}.items():
        annotations = wish and {f"{PREFIX}enable-ds-eviction": wish}
        await cluster.create(
            manifests.daemon_set(app, annotations=annotations, node_selector={"group": "md"})
        )
        daemons |= {(app, node): pod for pod, node in (await cluster.wait_for_running(app, 2)).items()}

    await autoscale(*flags)

    await eventually(lambda: gone(cluster), equals=list(nodes.values()))
    expected = [("plain", plain_daemon_leaves), ("always", "empty"), ("always", "occupied")]
    assert graces(cluster) == {"web": grace} | {daemons[app, nodes[node]]: 30 for app, node in expected}
    order = list(graces(cluster))
    assert order.index("web") < order.index(daemons["always", nodes["occupied"]])


@pytest.mark.flags("dynamic-node-delete-delay-after-taint-enabled")
async def test_a_delay_deletion_annotation_holds_its_machine_until_it_is_taken_off(cluster, autoscale):
    held, other = await add_nodes(cluster, "md", 2)
    await annotate_node(cluster, held, {DELAY_DELETION: "running"})

    autoscaler = await autoscale(
        "--node-delete-delay-after-taint=1h", "--dynamic-node-delete-delay-after-taint-enabled"
    )

    await eventually(lambda: gone(cluster), equals=[other])
    await autoscaler.loops()
    assert (await cluster.replicas("md"), await is_cordoned(cluster, held)) == (1, True)
    assert await autoscaler.metric("pending_node_deletions") == 1
    await annotate_node(cluster, held, {DELAY_DELETION: None})
    await eventually(lambda: gone(cluster), equals=[held, other])


@pytest.mark.flags(
    "node-deletion-delay-timeout", "node-delete-delay-after-taint", "max-scale-down-parallelism"
)
@pytest.mark.cluster_api_only("it times the mark on the Machine")
async def test_each_removal_waits_out_its_taint_and_its_delay_and_no_longer(cluster, autoscale):
    nodes = await add_nodes(cluster, "md", 2)
    await annotate_node(cluster, nodes[0], {DELAY_DELETION: "for ever"})

    await autoscale(
        "--node-delete-delay-after-taint=1s",
        "--node-deletion-delay-timeout=1s",
        "--max-scale-down-parallelism=1",
        "--max-bulk-soft-taint-count=0",
    )

    await eventually(cluster.scale_writes, equals=[("md", 1), ("md", 0)])
    tainted = {entry.name: entry.time for entry in writes(cluster, "nodes")}
    marked = {entry.name: entry.time for entry in writes(cluster, "machines")}
    for node, at_least in zip(nodes, (2, 1), strict=True):
        assert (marked[node] - tainted[node]).total_seconds() >= at_least
    assert max(tainted.values()) > min(marked.values()), "one at a time"


@pytest.mark.flags("node-deletion-batcher-interval")
async def test_a_batch_goes_in_one_write_without_the_node_that_was_claimed_meanwhile(
    cluster, autoscale, provider
):
    claimed, late, early = await add_nodes(cluster, "md", 3)
    await add_refuge(cluster)
    await add_pod(cluster, "slow", late, SLOW_TO_STOP)

    def looks_at(node):
        return sum(entry.verb == "list" and node in entry.uri for entry in cluster.plane.audit.entries())

    await autoscale("--node-deletion-batcher-interval=5s")

    await eventually(lambda: looks_at(claimed) >= 2 and looks_at(early) >= 2 and graces(cluster))
    await let_stop(cluster, "slow")
    await annotate_node(cluster, claimed, KEEP_NODE)
    assert "annotated scale-down-disabled" in await called_off(cluster, claimed)
    await eventually(lambda: gone(cluster), equals=[late, early])
    # AWS ends one instance a call.
    assert cluster.scale_writes() == [("md", 2)] * (provider == "aws") + [("md", 1)]


async def test_a_pod_that_changes_under_its_eviction_does_not_spend_its_budget(cluster, launch):
    nodes = dict(zip(("changing", "protected"), await add_nodes(cluster, "md", 2), strict=True))
    await add_refuge(cluster)

    async def budget(name):
        status = (await cluster.api.get(kinds.DISRUPTION_BUDGETS.path("default", name)))["status"]
        return status["disruptionsAllowed"], status.get("disruptedPods")

    for name, node in nodes.items():
        await add_pod(cluster, name, node)
        await cluster.create(manifests.disruption_budget(name, min_available=0))
        await eventually(lambda name=name: budget(name), equals=(1, None))

    def change(name, annotations):
        return annotate(cluster, kinds.PODS.path("default", name), annotations)

    async with FaultProxy(cluster.plane) as proxy:
        proxy.on("POST", "/changing/eviction", times=None).before(
            lambda _: change("changing", {"requests": str(len(proxy.requests))})
        )
        proxy.on("POST", "/protected/eviction").before(
            lambda _: change("protected", {f"{PREFIX}safe-to-evict": "false"})
        )
        await launch(f"--kubeconfig={proxy.kubeconfig}", "--max-drain-parallelism=2")

        assert "pod default/protected" in await called_off(cluster, nodes["protected"])
        await eventually(lambda: gone(cluster), equals=[nodes["changing"]])
    assert (cluster.evictions(), await budget("protected")) == (["changing"], (1, None))


async def test_a_replacement_that_the_scheduler_overlooks_is_replaced_in_turn(cluster, autoscale):
    (node,) = await add_nodes(cluster, "a")
    await cluster.deploy("cache", annotations=SLOW_TO_STOP, spec=near("cache", HOSTNAME))
    (old,) = await cluster.wait_for_running("cache", 1)
    await add_refuge(cluster)
    autoscaler = await autoscale()
    (overlooked,) = await eventually(lambda: cluster.unschedulable("cache"))
    await let_stop(cluster, old)

    await cluster.wait_for_nodes("a", 0)
    assert list((await cluster.wait_for_running("cache", 1)).values()) == ["refuge"]
    assert cluster.evictions() in ([old, overlooked], [old])  # Any other event may wake the scheduler.
    assert autoscaler.logged("called off", node) == []
