"""The command line of the long chaos run."""

import argparse
import asyncio
import sys
import time
from pathlib import Path

import structlog

from tests.chaos.run import run_chaos
from tests.chaos.sabotage import SAFEGUARDS, program_without
from tests.support.clouds import CLOUDS


def main(name, manager):
    options, started = _parser(name).parse_args(), time.monotonic()
    # The simulator's watches complain of every restart of the API server.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))

    def progress(outcome):
        figures = f"{outcome.faults.total()} faults, {outcome.tally['drains completed']} drains"
        print(f"{time.monotonic() - started:4.0f} s: {figures}", file=sys.stderr)

    program = {"program": program_without(options.without)} if options.without else {}
    outcome = asyncio.run(
        run_chaos(
            options.seed,
            options.faults,
            options.drains,
            manager,
            cloud=options.cloud,
            lease_seconds=options.lease,
            progress=progress,
            **program,
        )
    )
    if options.log:
        options.log.write_text("".join(f"{line}\n" for line in outcome.logs))
    print(f"seed: {options.seed}\nseconds: {time.monotonic() - started:.0f}\n{outcome}")
    return int(bool(outcome.violations))


def _parser(name):
    parser = argparse.ArgumentParser(prog=name, description="Exits with 1 after a violation.")
    parser.add_argument("--cloud", choices=CLOUDS, help="the provider, if not Cluster API")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=500, help="go on until there have been so many faults")
    parser.add_argument("--drains", type=int, default=200, help="and until so many drains have completed")
    parser.add_argument("--lease", type=int, default=5, help="seconds; raise it on a busy machine")
    parser.add_argument("--without", choices=SAFEGUARDS, help="take a safeguard out, to see the run fail")
    parser.add_argument("--log", type=Path, help="a file for the logs of the autoscalers and the manager")
    return parser
