"""Prints one JSON line for each measure. Costs are also given as a ratio to the cheapest packing known."""

import argparse
import asyncio
import dataclasses
import json
from pathlib import Path

from benchmarks.contender import NODETIDE, peers
from benchmarks.cost import workloads
from benchmarks.cost.bill import Karpenter, bill
from benchmarks.cost.optimum import cheapest_known
from benchmarks.cost.planned import planned
from conformance.network import require_loopback_only
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings

_EXPANDERS = ("cheapest", "least-waste")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.cost",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--measures", nargs="+", choices=("planned", "time", "bill"), default=["planned", "time", "bill"]
    )
    parser.add_argument("--services", nargs="*", type=int, default=[10, 40, 150])
    parser.add_argument("--seeds", type=int, default=1, help="workloads of each size")
    parser.add_argument(
        "--traces", type=Path, help="a folder with Alibaba's traces, as docs/cost.md describes"
    )
    parser.add_argument("--effort", type=float, default=1.0, help="of the offline solve")
    parser.add_argument("--peer", type=Path, help="a Cluster Autoscaler binary with the clusterapi provider")
    parser.add_argument(
        "--karpenter",
        nargs=2,
        type=Path,
        metavar=("BINARY", "SOURCE"),
        help="its kwok build; needs `unshare -rn`",
    )
    return parser.parse_args()


def report(measure: str, workload: workloads.Workload, contender: str, **figures: float | None) -> None:
    rounded = {name: figure and round(figure, 3) for name, figure in figures.items()}
    context = {"measure": measure, "workload": workload.name, "pods": workload.pods, "contender": contender}
    print(json.dumps(context | rounded), flush=True)


def measure_times() -> None:
    planned(workloads.services(3), "cheapest")  # The solver is loaded before anything is timed.
    for workload in (workloads.many_shapes(), *map(workloads.unlike_groups, (50, 100, 200, 500))):
        for expander in _EXPANDERS:
            found = planned(workload, expander)
            report("time", workload, expander, seconds=found.seconds, cost=found.cost)


async def measure_bills(workload: workloads.Workload, least: float, options: argparse.Namespace) -> None:
    contenders = [dataclasses.replace(NODETIDE, arguments=(*NODETIDE.arguments, "--expander=cheapest"))]
    contenders += (await peers(options.peer.resolve()))[1:] if options.peer else ()
    contenders += [Karpenter(*map(Path.resolve, options.karpenter))] if options.karpenter else ()
    for contender in contenders:
        found = await bill(workload, contender)
        report("bill", workload, contender.name, ratio=found.cost / least, **found._asdict())


def main(options: argparse.Namespace) -> None:
    if options.karpenter:
        require_loopback_only()
    if "time" in options.measures:
        measure_times()
    generated = [
        workloads.services(count, seed) for count in options.services for seed in range(options.seeds)
    ]
    public = workloads.traces(options.traces) if options.traces and "planned" in options.measures else []
    for workload in [*generated, *public] if {"planned", "bill"} & set(options.measures) else ():
        least = cheapest_known(workload, options.effort)
        for expander in _EXPANDERS if "planned" in options.measures else ():
            found = planned(workload, expander, proves=True)
            bound = found.lower_bound and found.lower_bound / least
            report("planned", workload, expander, cost=found.cost, ratio=found.cost / least, bound=bound)
        if "bill" in options.measures and workload in generated:
            asyncio.run(measure_bills(workload, least, options))


if __name__ == "__main__":
    configure_logging(LogSettings())
    main(parse())
