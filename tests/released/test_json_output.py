"""The JSON of `plan` and `explain`, against what the first release printed for the same files.

The samples never change. Later releases may add fields and reword texts, and may plan better.
"""

import json
from pathlib import Path

import pytest

from nodetide.cli.main import main

HERE = Path(__file__).parent
FILES = ["-f", str(HERE / "inputs" / "cluster"), "-f", str(HERE / "inputs" / "apps")]
COMMANDS = {
    "plan": ["plan", *FILES],
    "explain_pod": ["explain", "pod", "report", *FILES],
    "explain_node": ["explain", "node", "general-2", *FILES],
    "explain_group": ["explain", "group", "gpu", *FILES],
    "explain_pods": ["explain", "pods", "-f", str(HERE / "inputs" / "pods.yaml")],
}


def fields(value, path=""):
    """Each field's path with the type of its value. A list's items share one path."""
    found = {(path, "number" if type(value) in (int, float) else type(value).__name__)}
    if isinstance(value, dict):
        found = found.union(*(fields(each, f"{path}.{key}") for key, each in value.items()))
    elif isinstance(value, list):
        found = found.union(*(fields(each, f"{path}[]") for each in value))
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_every_field_of_version_1_is_still_printed(name, capsys):
    released = json.loads((HERE / f"{name}_v1.json").read_text())

    assert main([*COMMANDS[name], "-o", "json"]) == 0

    today = json.loads(capsys.readouterr().out)
    assert fields(released) - fields(today) == set()
    assert [today.get(key) for key in ("version", "kind")] == [
        released.get(key) for key in ("version", "kind")
    ]
