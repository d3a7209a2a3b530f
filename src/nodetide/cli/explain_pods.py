"""`nodetide explain pods`: the scheduler's verdict on every pod without a node."""

import argparse
import json
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, NoReturn, TypeVar

from nodetide.cli.terminal import table
from nodetide.fit.feasibility import judge
from nodetide.kube.decode.readers import READERS
from nodetide.kube.files import read_files
from nodetide.kube.files.scheduler_config import read_scheduler_config
from nodetide.kube.files.snapshots import Header
from nodetide.model.errors import UsageError, first_few
from nodetide.model.kinds import DEVICE_KINDS, STORAGE_KINDS, Kind
from nodetide.model.profiles import SchedulerConfig
from nodetide.model.settings import PodSettings
from nodetide.model.versions import parse_minor
from nodetide.planning.default_spread import SELECTING_KINDS
from nodetide.planning.snapshot import Snapshot
from nodetide.report.reasons import count_causes

T = TypeVar("T")

_READ_BY_SCHEDULER = (Kind.NODE, Kind.POD, Kind.NAMESPACE, *STORAGE_KINDS, *DEVICE_KINDS)
_LOWEST_PRIORITY = -(2**31)


class _Answer(NamedTuple):
    fits: list[str]
    rejected: dict[str, int]
    """Nodes by reason, the most common first."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str]) -> int:
    try:
        options = _parser().parse_args(argv)
    except SystemExit:  # After --help.
        return 0
    _explain_pods(options)
    return 0


def _parser() -> _Parser:
    summary = (
        "For each pod without a node, show the nodes that the scheduler would accept, and why not the rest."
    )
    pods = _Parser(prog="nodetide explain pods", description=summary, allow_abbrev=False)
    pods.add_argument(
        "-f",
        "--filename",
        action="append",
        required=True,
        metavar="FILE",
        help="JSON or YAML, as from `kubectl get -o json`; a folder; or - for standard input. Repeatable.",
    )
    pods.add_argument("-o", "--output", choices=("table", "json"), default="table")
    pods.add_argument(
        "--expendable-pods-priority-cutoff",
        type=int,
        default=_LOWEST_PRIORITY,
        metavar="N",
        help="Let pods of a lower priority take no room, as when scaling. By default every pod takes room.",
    )
    pods.add_argument(
        "--kubernetes-version",
        type=_typed(parse_minor),
        default=0,
        metavar="1.N",
        help="Answer as this release of the scheduler would. By default the newest kubelet tells it.",
    )
    pods.add_argument(
        "--scheduler-config-file",
        type=_typed(read_scheduler_config),
        default=SchedulerConfig(),
        metavar="FILE",
        help="The scheduler's configuration, if it is not the default one.",
    )
    return pods


def _typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Of the errors that a parser can raise, argparse shows the text of this kind alone."""

    def parsed(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"bad value {text!r}: {error}") from error

    return parsed


def _explain_pods(options: argparse.Namespace) -> None:
    config, cutoff = options.scheduler_config_file, options.expendable_pods_priority_cutoff
    snapshot = Snapshot(PodSettings(expendable_below=cutoff, scheduler_config=config))
    kinds = _READ_BY_SCHEDULER + ((Kind.SERVICE, *SELECTING_KINDS) if config.reads_services else ())
    headers: list[Header] = []
    readers = [READERS[kind] for kind in kinds]
    for found in read_files(options.filename, readers, on_snapshot=lambda _, header: headers.append(header)):
        snapshot.put(Kind(found.kind), found.key, found.decode())
    snapshot.set_version(options.kubernetes_version or (headers[0].kubernetes_minor if headers else 0))
    for notice in config.notices:
        print(f"nodetide: {notice}", file=sys.stderr)
    if not snapshot.nodes:
        print(
            "nodetide: the input has no Node; save one with: kubectl get nodes,pods -A -o json",
            file=sys.stderr,
        )
    (_print_json if options.output == "json" else _print_table)(list(_answers(snapshot)))


def _answers(snapshot: Snapshot) -> Iterator[tuple[str, str, _Answer]]:
    pods = snapshot.unbound
    nominees = [pod for pod in pods.values() if pod.nominated_node and not snapshot.is_expendable(pod)]
    known: dict[Hashable, _Answer] = {}
    for namespace, _, name in sorted(key.partition("/") for key in pods):
        pod = pods[f"{namespace}/{name}"]
        # Siblings get one answer, unless a claim or a nomination is the pod's own.
        likeness = (
            pod if pod.volumes or pod.nominated_node else (pod.shape, pod.labels, pod.stage, pod.gone_by)
        )
        if likeness not in known:
            verdict = judge(snapshot.cluster, pod, nominees)
            known[likeness] = _Answer(verdict.fits, count_causes(verdict.refused.values()))
        yield namespace, name, known[likeness]


def _print_json(answers: list[tuple[str, str, _Answer]]) -> None:
    pods = [
        {"namespace": namespace, "name": name, "fitsNodes": answer.fits, "rejected": answer.rejected}
        for namespace, name, answer in answers
    ]
    # A pod to a line, so that grep is of use and thousands of node names stay cheap to write.
    sys.stdout.write('{"pods": [')
    for number, pod in enumerate(pods):
        sys.stdout.write(f"{',' if number else ''}\n  {json.dumps(pod)}")
    print("\n]}" if pods else "]}")


def _print_table(answers: list[tuple[str, str, _Answer]]) -> None:
    if not answers:
        print("No pod is waiting for a node.")
        return
    rows = [("NAMESPACE", "NAME", "FITS", "REJECTED")]
    for namespace, name, (fits, rejected) in answers:
        first, *others = [f"{count} {reason}" for reason, count in rejected.items()] or ["none"]
        rows.append((namespace, name, first_few(fits) or "none", first))
        rows += [("", "", "", reason) for reason in others]
    print(*table(rows), sep="\n")
