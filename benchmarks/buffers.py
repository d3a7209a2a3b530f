"""How fast a buffer follows a custom kind, and what a large buffer costs the loop.

    python -m benchmarks.buffers [--tiny]

It runs the real `nodetide run` against a sandbox control plane, and measures from outside the process.
Linux only. The figures go to standard output as JSON.
"""

import argparse
import asyncio
import json
import math
import statistics
import time
from dataclasses import asdict, dataclass

from benchmarks.processes import cpu_seconds
from nodetide.capacity.buffers.objects import BUFFERS
from nodetide.kube.codec import JsonCodec, decode_json
from nodetide.kube.informer import Informer
from nodetide.kube.resources import NODES
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import ClusterApi, install_definitions
from nodetide.sandbox.control_plane import ControlPlane
from tests.support import buffers
from tests.support.autoscaler import Autoscaler
from tests.support.cluster import simulated_cluster
from tests.support.waiting import eventually

SMALL_BUFFER = 10
PODS_PER_NODE = 100
POD_CPU = "39m"
SCAN_INTERVAL = 0.5
PAUSE_BETWEEN_CHANGES = 0.1


@dataclass(frozen=True)
class Size:
    changes: int
    large_buffer: int
    loops: int
    rounds: int


FULL = Size(changes=200, large_buffer=100_000, loops=30, rounds=3)
TINY = Size(changes=5, large_buffer=200, loops=1, rounds=1)


async def following(cluster, changes):
    """Milliseconds from sending a change of the target's status to seeing the buffer's, on a watch."""
    await cluster.create(
        buffers.widget("web", 1),
        manifests.pod("web-0", labels={"app": "web"}, cpu="1m", memory="1Mi"),
        buffers.following("follower", buffers.WIDGETS, "web", percentage=100),
    )
    await buffers.BufferProbe(cluster.api).condition("follower", "EventDrivenReconciliation", "True")
    changed = asyncio.Event()
    watch = Informer(cluster.api, BUFFERS, JsonCodec(decode_json), lambda *_: changed.set())
    watching = asyncio.create_task(watch.run())
    await watch.tried.wait()
    delays = []
    for change in range(changes):
        replicas = 2 + change % 20
        await asyncio.sleep(PAUSE_BETWEEN_CHANGES)
        started = time.perf_counter()
        await buffers.scale_widget(cluster.api, "web", replicas)
        async with asyncio.timeout(30):
            while watch.items["default/follower"]["status"].get("replicas") != replicas:
                changed.clear()
                await changed.wait()
        delays.append(1000 * (time.perf_counter() - started))
    watching.cancel()
    await cluster.api.delete(BUFFERS.path("default", "follower"))
    await cluster.api.delete(manifests.resource_of(manifests.pod("web-0")).path("default", "web-0"))
    delays.sort()
    return {
        "median_ms": round(statistics.median(delays), 1),
        "p95_ms": round(delays[math.ceil(0.95 * len(delays)) - 1], 1),
        "max_ms": round(delays[-1], 1),
    }


async def cpu_per_loop(autoscaler, loops, each_interval):
    """Milliseconds. The scrapes that count the loops fall outside the time that is measured."""

    async def finished():
        return await autoscaler.metric("function_duration_seconds_count", function="main")

    first, before = await finished(), cpu_seconds(autoscaler.process.pid)
    for _ in range(loops):
        await asyncio.gather(each_interval(), asyncio.sleep(SCAN_INTERVAL))
    spent = cpu_seconds(autoscaler.process.pid) - before
    return 1000 * spent / max(await finished() - first, 1)


async def loop_costs(cluster, autoscaler, size):
    """`idle`: nothing changes. `deciding`: a node's label changes in each interval, so each loop plans."""
    probe, node = buffers.BufferProbe(cluster.api), next(iter(await cluster.nodes()))

    async def relabel():
        labels = {"example.com/changed": str(time.time_ns())}
        await cluster.api.patch(NODES.path(name=node), {"metadata": {"labels": labels}})

    await cluster.create(*buffers.fixed("spare", 0, cpu=POD_CPU))
    counts, modes = (SMALL_BUFFER, size.large_buffer), {"idle": lambda: asyncio.sleep(0), "deciding": relabel}
    samples = {mode: {count: [] for count in counts} for mode in modes}
    for count in counts * size.rounds:  # In turns, so that drift on the machine falls on both alike.
        await probe.change("spare", replicas=count)
        await probe.reaches("spare", count)
        # The buffer is in the plan once it keeps the nodes that it fills.
        await autoscaler.keeps("NotUnderutilized", count // PODS_PER_NODE)
        await autoscaler.loops(2)
        for mode, each_interval in modes.items():
            samples[mode][count].append(await cpu_per_loop(autoscaler, size.loops, each_interval))
    return {
        mode: {str(count): round(statistics.median(values), 2) for count, values in by_count.items()}
        for mode, by_count in samples.items()
    }


async def measure(size):
    capi, nodes = ClusterApi(), size.large_buffer // PODS_PER_NODE
    async with ControlPlane() as plane:
        definitions = [*capi.definitions(), buffers.buffer_definition(), buffers.widget_definition()]
        await install_definitions(plane.api, definitions)
        async with simulated_cluster(plane, capi) as cluster:
            await cluster.add_group(
                "md", replicas=nodes, max_size=nodes + 1, resources={"pods": "100"}, wait=False
            )

            async def ready():
                return (await cluster.group("md")).get("status", {}).get("readyReplicas")

            await eventually(ready, equals=nodes, timeout=900)
            autoscaler = Autoscaler(
                f"--kubeconfig={cluster.kubeconfig}",
                f"--scan-interval={SCAN_INTERVAL}s",
                # Scale-down is planned, and never carried out, so both buffers see the same cluster.
                "--scale-down-unneeded-time=1000h",
                "--max-bulk-soft-taint-count=0",
                "--unremovable-node-recheck-timeout=0s",
                buffers.CONTROLLER,
                buffers.INJECTION,
            )
            try:
                await autoscaler.start()
                figures = {
                    "following": await following(cluster, size.changes),
                    "cpu_ms_per_loop": await loop_costs(cluster, autoscaler, size),
                }
            finally:
                await autoscaler.stop()
            if await cluster.replicas("md") != nodes:
                raise SystemExit("the group was resized, so the buffers did not see the same cluster")
    return {"size": {**asdict(size), "nodes": nodes}, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tiny", action="store_true", help="only show that the benchmark works")
    configure_logging(LogSettings())  # Or a warning would land among the figures.
    print(json.dumps(asyncio.run(measure(TINY if parser.parse_args().tiny else FULL)), indent=2))


if __name__ == "__main__":
    main()
