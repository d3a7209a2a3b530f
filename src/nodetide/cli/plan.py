"""`nodetide plan`."""

from collections.abc import Sequence
from functools import partial

from nodetide.cli import texts
from nodetide.cli.arguments import OUTPUT, help_text, parse_arguments
from nodetide.cli.sources import PLAN_OPTIONS, outcome_of
from nodetide.cli.terminal import FORMATS, progress, show

_ABOUT = """Show the groups that would grow, the nodes that could go and the pods left waiting.

  nodetide plan                                  The cluster, as it is
  nodetide plan -f app.yaml                      What this would cost in nodes
  nodetide plan -f snapshot.json -f app.yaml     The same, with no cluster
  nodetide plan --expander=least-nodes           A setting, before it is rolled out"""


def main(argv: Sequence[str]) -> int:
    arguments = parse_arguments(argv, PLAN_OPTIONS)
    if arguments is None:
        print(help_text("nodetide plan [-f FILE]... [FLAG]...", _ABOUT, PLAN_OPTIONS))
        return 0
    output = arguments.choice(OUTPUT, FORMATS)
    with progress() as update:
        report = outcome_of(arguments, update, proves_bound=True)[0].report()
    show(report, output, partial(texts.of_plan, report, wide=output == "wide"))
    return 0
