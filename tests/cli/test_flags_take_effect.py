"""A flag may be called honoured only if some test shows it changing what Nodetide does."""

import ast
from pathlib import Path

from nodetide.cli.flags.flag import Honoured
from nodetide.cli.flags.table import FLAGS


def marked_flags():
    for path in Path(__file__).parents[1].rglob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.flags":
                yield from map(ast.literal_eval, node.args)


def test_the_flags_that_tests_are_marked_with_are_exactly_the_honoured_ones():
    assert set(marked_flags()) == {name for name, flag in FLAGS.items() if isinstance(flag, Honoured)}
