"""Child processes and a temporary folder that do not outlive this process."""

import atexit
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nodetide.sandbox.errors import PortTaken, StartFailure

_PR_SET_PDEATHSIG = 1
_LOG_TAIL_LINES = 8

# The kernel sends the parent-death signal when the starting *thread* ends, so one lasting thread starts all.
_starter = ThreadPoolExecutor(1, thread_name_prefix="sandbox")
_open_workspaces: list["Workspace"] = []


class Workspace:
    """A private folder and the programs that run in it. `close` ends them and removes it.

    It is also closed at exit, and by a SIGTERM or SIGHUP that the application does not handle itself.
    After a SIGKILL, Linux ends the programs and the folder stays.
    """

    def __init__(self) -> None:
        _close_on_fatal_signals()
        self.folder = Path(tempfile.mkdtemp(prefix="nodetide-sandbox-"))
        self._owner = os.getpid()
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        _open_workspaces.append(self)

    @property
    def process_ids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self._running.items()}

    def write(self, name: str, content: str) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(content)
        return path

    def start(
        self, program: Path, arguments: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self.stop(program.name)
        try:
            _starter.submit(self._spawn, program, arguments, environment or {}).result()
        except OSError as error:
            raise StartFailure(f"cannot run {program}: {error.strerror}") from error

    def stop(self, name: str) -> None:
        # Nothing here is worth saving, and a polite API server waits a minute for its watchers.
        if process := self._running.get(name):
            process.kill()
            process.wait()
            del self._running[name]

    def check(self, name: str) -> None:
        """Raise if the program has exited."""
        if (status := self._running[name].poll()) is not None:
            raise self.failure(name, f"exited with status {status}")

    def failure(self, name: str, what: str) -> StartFailure:
        log = self.log(name).read_text(errors="replace")
        lines = [line for line in log.splitlines() if line.strip()][-_LOG_TAIL_LINES:]
        tail = "".join("\n  " + "".join(filter(str.isprintable, line[:300])) for line in lines)
        kind = PortTaken if "address already in use" in log else StartFailure
        return kind(f"{name} {what}; its log ends:{tail}" if tail else f"{name} {what} and logged nothing")

    def close(self) -> None:
        if os.getpid() != self._owner:  # A forked child inherits the handlers, but not the sandbox.
            return
        for process in list(self._running.values()):
            process.kill()
        for process in list(self._running.values()):
            process.wait()
        self._running.clear()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self in _open_workspaces:
            _open_workspaces.remove(self)

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _spawn(self, program: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        # The user's ETCD_*, KUBERNETES_* and proxy variables would reconfigure the programs.
        inherited = {"PATH": os.environ.get("PATH", os.defpath), "GOGC": os.environ.get("GOGC", "")}
        with self.log(program.name).open("wb") as log:
            self._running[program.name] = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={**inherited, "HOME": str(self.folder), **environment},
                # Ctrl-C is for the parent, which may still need the cluster in order to stop cleanly.
                start_new_session=True,
                preexec_fn=_die_with_parent(),
            )


def _die_with_parent() -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return in_child


@atexit.register
def _close_all() -> None:
    for workspace in list(_open_workspaces):
        workspace.close()


def _close_on_fatal_signals() -> None:
    def close_then_die(number: int, _frame: object) -> None:
        _close_all()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, close_then_die)
