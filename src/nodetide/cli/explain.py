"""`nodetide explain`: the reasons behind what happens to one pod, node or group."""

from collections.abc import Sequence
from functools import partial

from nodetide.cli import explain_pods, texts
from nodetide.cli.arguments import OUTPUT, help_text, parse_arguments
from nodetide.cli.names import find_group, find_node, find_pod
from nodetide.cli.sources import PLAN_OPTIONS, outcome_of
from nodetide.cli.terminal import FORMATS, progress, show
from nodetide.model.errors import UsageError, did_you_mean
from nodetide.offline.explanations import explain_group, explain_node, explain_pod

_USAGE = "nodetide explain pod|node|group NAME [FLAG]..."
_ABOUT = """Say why, and what would change the answer. It reads what `nodetide plan` reads.

  pod NAME     Each group's verdict on a pod. A workload's name stands for one of its pods.
  node NAME    What keeps a node, or how long until it goes.
  group NAME   Whether a group grows, what its next node will be, and what keeps its nodes.
  pods         For every pod without a node in some files, the nodes that take it. It has its own --help."""
_SUBJECTS = {
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
    **dict.fromkeys(("node", "nodes", "no"), "node"),
    **dict.fromkeys(("group", "groups"), "group"),
}


def main(argv: Sequence[str]) -> int:
    if argv and argv[0] == "pods" and (len(argv) == 1 or argv[1].startswith("-")):
        return explain_pods.main(argv[1:])
    arguments = parse_arguments(argv, PLAN_OPTIONS, most_words=2)
    if arguments is None:
        print(help_text(_USAGE, _ABOUT, PLAN_OPTIONS))
        return 0
    subject, name = _subject_of(arguments.words)
    output = arguments.choice(OUTPUT, FORMATS)
    with progress() as update:
        outcome, namespace = outcome_of(arguments, update)
    if subject == "pod":
        pod = explain_pod(outcome, find_pod(outcome, name, namespace, strict=bool(arguments.namespace)))
        show(pod, output, partial(texts.of_pod, pod))
    elif subject == "node":
        node = explain_node(outcome, find_node(outcome, name))
        show(node, output, partial(texts.of_node, node))
    else:
        group = explain_group(outcome, find_group(outcome, name, arguments.namespace))
        show(group, output, partial(texts.of_group, group, wide=output == "wide"))
    return 0


def _subject_of(words: list[str]) -> tuple[str, str]:
    """`pod/NAME` will do, as it does for kubectl."""
    subject, name, *_ = [*(words[0].split("/", 1) if len(words) == 1 else words), "", ""]
    if subject not in _SUBJECTS:
        guess = did_you_mean(subject, _SUBJECTS.values())
        raise UsageError(
            f"cannot explain {subject!r}{guess}"
            if guess
            else "explain what? Choose from pod NAME, node NAME, group NAME and pods"
        )
    if not name:
        raise UsageError(
            f"which {_SUBJECTS[subject]}? Give its name: nodetide explain {_SUBJECTS[subject]} NAME"
        )
    return _SUBJECTS[subject], name
