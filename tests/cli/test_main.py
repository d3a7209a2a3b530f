import os
import subprocess
import sys
import types

import pytest

from nodetide import __version__
from nodetide.cli.main import COMMANDS, cluster_autoscaler, main
from nodetide.model.errors import UsageError, UserError


@pytest.fixture
def run_is(monkeypatch):
    return lambda body: monkeypatch.setitem(sys.modules, "nodetide.cli.run", types.SimpleNamespace(main=body))


def in_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, **options)


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"nodetide {__version__}\n"


@pytest.mark.parametrize("argv", [[], ["--help"], ["help"]])
def test_help_lists_the_commands(argv, capsys):
    assert main(argv) == 0
    assert COMMANDS.keys() <= set(capsys.readouterr().out.split())


def test_cluster_autoscaler_is_nodetide_run(run_is, monkeypatch):
    calls = []
    run_is(lambda argv: calls.append(argv) or 7)
    monkeypatch.setattr(sys, "argv", ["cluster-autoscaler", "--v=4"])
    assert cluster_autoscaler() == main(["run", "--v=4"]) == 7
    assert calls == [["--v=4"], ["--v=4"]]


@pytest.mark.parametrize(
    ("argv", "said"),
    [(["rnu"], "choose from run"), (["explian"], "did you mean explain?"), (["--v=4"], "nodetide run --v")],
)
def test_a_wrong_command_is_one_line(argv, said, capsys):
    assert main(argv) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


@pytest.mark.parametrize(
    ("error", "status", "printed"),
    [
        (UsageError("bad flag"), 2, "nodetide: bad flag\n"),
        (UserError("no file a\n\x1b[2J"), 1, "nodetide: no file a\\n\\x1b[2J\n"),
        (ExceptionGroup("", [ExceptionGroup("", [UserError("in a task")])]), 1, "nodetide: in a task\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_expected_endings_have_no_traceback(error, status, printed, run_is, capsys):
    def fail(_):
        raise error

    run_is(fail)
    assert main(["run"]) == status
    assert capsys.readouterr().err == printed


def test_a_bug_is_not_hidden(run_is):
    run_is(lambda _: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        main(["run"])


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        ended = in_python(
            "from nodetide.cli.main import main; raise SystemExit(main(['--help']))", stdout=pipe
        )
    assert (ended.returncode, ended.stderr) == (141, "")


def test_heavy_libraries_load_only_when_needed():
    ended = in_python(
        "import sys, nodetide.cli.main; assert not {'aiohttp', 'numpy'} & sys.modules.keys()\n"
        "import nodetide.kube.credentials; assert 'kubernetes' not in sys.modules"
    )
    assert (ended.returncode, ended.stderr) == (0, "")
