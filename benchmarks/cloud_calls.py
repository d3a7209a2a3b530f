"""Count the calls that an idle autoscaler makes to a polled cloud. Prints one JSON line for each contender.

A peer on AWS may try AWS itself, so run this under `unshare -rn`.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path

from benchmarks import scenario
from benchmarks.contender import NODETIDE, Contender, started
from benchmarks.loading import for_each
from conformance.network import require_loopback_only
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import ControlPlane
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.aws_server import REGION
from tests.support.clouds import CLOUDS

_WARM_UP_LOOPS = 3


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.cloud_calls",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("cloud", choices=CLOUDS)
    parser.add_argument("--peer", type=Path, help="a Cluster Autoscaler binary with that provider")
    parser.add_argument("--groups", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--minutes", type=float, default=21.0, help="longer than any cache lasts")
    parser.add_argument("--scan-interval", default="10s")
    return parser.parse_args()


def overrides(folder: str) -> str:
    """The Cluster Autoscaler ignores AWS_ENDPOINT_URL."""
    section = (
        '[ServiceOverride "{}"]\nService = {}\nRegion = {region}\nURL = {url}\nSigningRegion = {region}\n'
    )
    (path := Path(folder, "aws.ini")).write_text(
        "".join(
            section.format(number, service, region=REGION, url=os.environ["AWS_ENDPOINT_URL"])
            for number, service in enumerate(("autoscaling", "ec2", "eks"))
        )
    )
    return f"--cloud-config={path}"


async def measure(options: argparse.Namespace, folder: str) -> None:
    """Every group is at its minimum, so nothing is ever written."""
    if options.peer and options.cloud == "aws":
        require_loopback_only()
    groups: dict[str, tuple[int, list[str]]] = {}
    declared = MachineProfile(capacity=scenario.CAPACITY, labels={}, taints=())
    contenders = [NODETIDE, *([Contender("peer", options.peer.resolve())] if options.peer else [])]
    async with ControlPlane() as plane, CLOUDS[options.cloud].serving(groups.update) as cloud:
        size = options.nodes // options.groups
        for number in range(options.groups):
            await cloud.add_group(f"group-{number}", size, size, 2 * size, declared)
        nodes = (
            manifests.node(each.rpartition("/")[2], capacity=scenario.CAPACITY, provider_id=each)
            for _, machines in groups.values()
            for each in machines
        )
        await for_each(nodes, lambda node: manifests.create(plane.api, node))
        provider = [*cloud.flags, *([overrides(folder)] if options.cloud == "aws" else [])]
        flags = f"--scan-interval={options.scan_interval}", "--leader-elect=false"
        # The server has replaced these with its own.
        environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        for contender in contenders:
            async with started(
                contender, plane.kubeconfig, *flags, provider=provider, environment=environment
            ) as running:
                await running.reach(_WARM_UP_LOOPS, asking_every=1)
                cloud.server.calls.clear()
                before = await running.loops()
                await asyncio.sleep(60 * options.minutes)
                calls, loops = cloud.server.calls.copy(), await running.loops() - before
            figures = {"calls a minute": round(calls.total() / options.minutes, 1), "loops": loops}
            print(json.dumps({"contender": contender.name, **figures, "calls": calls}), flush=True)


if __name__ == "__main__":
    configure_logging(LogSettings())
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(parse(), scratch))
