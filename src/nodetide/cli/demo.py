"""`nodetide demo`."""

import argparse
import asyncio
import importlib.util
import logging
import math
import shlex
import signal
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from nodetide.model.errors import UsageError
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings
from nodetide.sandbox.demo import story
from nodetide.sandbox.demo.screen import Screen
from nodetide.sandbox.demo.stage import Audience, open_stage
from nodetide.sandbox.demo.transcript import Transcript
from nodetide.sandbox.errors import MissingExtra
from nodetide.sandbox.programs import FOLDER_VARIABLE, USUAL_PROGRAMS, find_programs

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def main(argv: list[str]) -> int:
    try:
        options = _parser().parse_args(argv)
    except SystemExit:  # After --help.
        return 0
    if not importlib.util.find_spec("cryptography"):  # Said now, and not after a download.
        raise MissingExtra("cryptography")
    configure_logging(LogSettings(threshold=logging.ERROR))  # The simulator's warnings would tear the view.
    return asyncio.run(_demo(options.bin, keep=options.keep))


def _parser() -> _Parser:
    parser = _Parser(
        prog="nodetide demo",
        description="Run the autoscaler on a throwaway control plane with simulated machines, and check "
        "that it grows and shrinks the cluster. Takes about a minute, and needs no root or Docker.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--keep",
        action="store_true",
        help="Afterwards, leave the cluster and the autoscaler up until Ctrl-C.",
    )
    parser.add_argument(
        "--bin",
        type=Path,
        metavar="DIR",
        help=f"Take {', '.join(USUAL_PROGRAMS)} from here, and fetch nothing. Default: ${FOLDER_VARIABLE}.",
    )
    return parser


async def _demo(folder: Path | None, *, keep: bool) -> int:
    stopped_by = _cancel_on_signals()
    finished = False
    try:
        programs = await find_programs([name for name in USUAL_PROGRAMS if keep or name != "kubectl"], folder)
        print("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler", flush=True)
        with _audience() as audience:
            async with open_stage(audience, story.FLAGS, folder) as stage:
                await story.play(stage)
                finished = True
                if keep:
                    audience.invite([*_way_in(stage.kubeconfig, programs["kubectl"]), *story.THINGS_TO_TRY])
                    await stage.linger(math.inf)
    except asyncio.CancelledError:
        if not finished:
            return 128 + stopped_by[0]
    print("The demo passed, and its cluster is gone." + ("" if keep else " To play with one, add --keep."))
    return 0


def _cancel_on_signals() -> list[int]:
    """The list gains each signal that arrives. Only the first cancels, so that clean-up can finish."""
    task, arrived = asyncio.current_task(), list[int]()

    def note(number: int) -> None:
        if task and not arrived:
            task.cancel()
        arrived.append(number)

    for number in _ENDING_SIGNALS:
        if not (number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN):  # Under nohup.
            asyncio.get_running_loop().add_signal_handler(number, note, number)
    return arrived


def _audience() -> AbstractContextManager[Audience]:
    console = Console(highlight=False)
    return Screen(console) if sys.stdout.isatty() and console.is_interactive else nullcontext(Transcript())


def _way_in(kubeconfig: Path, kubectl: Path) -> list[str]:
    return [f"export KUBECONFIG={shlex.quote(str(kubeconfig))}", f"alias kubectl={shlex.quote(str(kubectl))}"]
