"""Load a cluster once, then measure Nodetide and any peer on it. Prints one JSON line for each figure."""

import argparse
import asyncio
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import measures, scenario
from benchmarks.contender import NODETIDE, peers, started
from benchmarks.loading import LoadedCluster
from nodetide.kube.access import FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings
from nodetide.sandbox.control_plane import ControlPlane

BURSTS = {
    "mixed": {},
    "all-different": {"apps": sys.maxsize},
    "ownerless": {"kind": ""},
    "indexed-jobs": {"kind": "Job"},
    "stateful-sets": {"kind": "StatefulSet"},
    "claims": None,
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--peer", type=Path, help="a Cluster Autoscaler binary with the clusterapi provider")
    parser.add_argument("--only", choices=("defaults", "tuned"), help="run the peer in just this way")
    parser.add_argument("--nodes", type=int, default=210, help="each runs 30 pods")
    parser.add_argument("--pools", type=int, default=10, help="each is three groups")
    parser.add_argument(
        "--apart", type=float, default=0.0, help="the share of running pods with anti-affinity"
    )
    parser.add_argument("--pods", type=int, default=1000, help="in a burst")
    parser.add_argument("--claims", type=int, default=4000, help="in the burst of device claims")
    parser.add_argument(
        "--bursts", nargs="*", choices=BURSTS, default=["mixed", "claims"], help="which to run"
    )
    parser.add_argument("--rounds", type=int, default=1, help="times that each contender meets each burst")
    parser.add_argument("--cap", type=float, default=300.0, help="seconds allowed for each step")
    parser.add_argument("--loops", type=int, default=10, help="idle loops to average over; 0 skips that")
    parser.add_argument("--scan-interval", type=float, default=1.0, help="seconds")
    parser.add_argument(
        "--singles", type=int, default=40, help="pods timed one by one under churn, for Nodetide"
    )
    parser.add_argument(
        "--flood", type=int, default=0, help="pods that hit Nodetide while it holds the Lease"
    )
    options = parser.parse_args()
    if options.peer and not options.peer.is_file():
        parser.error(f"--peer: there is no file {options.peer}")
    return options


async def measure(options: argparse.Namespace) -> None:
    rivals = await peers(options.peer.resolve()) if options.peer else []
    contenders = [NODETIDE, *(each for each in rivals if each.name.endswith(options.only or ""))]
    groups = scenario.groups(options.nodes, options.pools)
    scan = f"--scan-interval={options.scan_interval}s"

    def report(measure: str, contender: str, figures: object) -> None:
        context = {"cluster": sum(group.size for group in groups), "measure": measure, "contender": contender}
        print(json.dumps(context | asdict(figures)), flush=True)

    async with ControlPlane() as plane, ApiClient(FixedCredentials(plane.etcd), timeout=60) as etcd:
        cluster = LoadedCluster(plane.api, etcd, groups)
        print("Loading the cluster ...", file=sys.stderr)
        await cluster.load(options.apart)
        for contender in contenders if options.loops else ():
            async with started(contender, plane.kubeconfig, scan) as running:
                report(
                    "at rest",
                    contender.name,
                    await measures.at_rest(running, options.loops, options.scan_interval, options.cap),
                )
            await cluster.reset()
        if options.singles:
            async with started(NODETIDE, plane.kubeconfig) as running:
                report(
                    "under churn",
                    NODETIDE.name,
                    await measures.under_churn(cluster, running, options.singles),
                )
            await cluster.reset()
        for name in options.bursts:
            await cluster.drop_burst()
            if name == "claims":
                await cluster.add_claimants(options.claims)
            else:
                await cluster.add_burst(scenario.burst(groups, options.pods, **BURSTS[name]))
            for turn, contender in enumerate(contenders * options.rounds):
                if turn:
                    await cluster.refuse_burst(refused=False)
                await cluster.reset()
                # A frozen leader would lose its Lease.
                async with started(contender, plane.kubeconfig, scan, "--leader-elect=false") as running:
                    report(
                        f"{name} burst", contender.name, await measures.burst(cluster, running, options.cap)
                    )
        if options.flood:
            await cluster.drop_burst()
            await cluster.reset()
            async with started(NODETIDE, plane.kubeconfig, scan) as running:
                report(
                    "under flood", NODETIDE.name, await measures.under_flood(cluster, running, options.flood)
                )


if __name__ == "__main__":
    configure_logging(LogSettings())  # Or a warning would land among the figures.
    asyncio.run(measure(parse()))
