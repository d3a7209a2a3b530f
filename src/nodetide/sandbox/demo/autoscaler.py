"""The real `nodetide run`, as a child that does not outlive the demo, and what it logs."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from nodetide.model.errors import UserError
from nodetide.sandbox.control_plane import LOOPBACK
from nodetide.sandbox.errors import StartFailure
from nodetide.sandbox.processes import Workspace

_PYTHON = Path(sys.executable)


@dataclass(frozen=True, slots=True)
class LogLine:
    time: float
    level: str
    message: str
    fields: Mapping[str, Any]

    @property
    def page_url(self) -> str:
        """Empty on every line but the one that tells it."""
        return self.fields["url"] if self.message == "serving the live page" else ""

    @property
    def cause(self) -> str:
        """An error's own text, which is the last line of a traceback."""
        return str(self.fields.get("exception") or self.fields.get("error", "")).rpartition("\n")[2]


class Autoscaler:
    def __init__(self, kubeconfig: Path, flags: Sequence[str]) -> None:
        wiring = [f"--kubeconfig={kubeconfig}", f"--address={LOOPBACK}:0", "--logging-format=json"]
        self._arguments = ["-m", "nodetide", "run", *wiring, f"--page-address={LOOPBACK}:0", *flags]
        self.log: list[LogLine] = []
        self._offset = 0
        self._last_line = ""

    def __enter__(self) -> Self:
        # The child has another HOME and none of the user's variables, yet must import what we import.
        environment = {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}
        if libraries := os.environ.get("LD_LIBRARY_PATH"):
            environment["LD_LIBRARY_PATH"] = libraries
        self._workspace = Workspace()
        self._workspace.start(_PYTHON, self._arguments, environment)
        return self

    def __exit__(self, *_: object) -> None:
        self._workspace.close()

    def logged(self, message: str) -> list[Mapping[str, Any]]:
        """The fields of each line with this message."""
        return [line.fields for line in self.log if line.message == message]

    def follow(self) -> list[LogLine]:
        """The lines logged since the last call. Raises UserError once the process has exited."""
        try:
            self._workspace.check(_PYTHON.name)
        except StartFailure:
            self._read()
            raise UserError(f"the autoscaler exited; its last line was: {self._last_line}") from None
        return self._read()

    def _read(self) -> list[LogLine]:
        with self._workspace.log(_PYTHON.name).open("rb") as file:
            file.seek(self._offset)
            *lines, _unfinished = file.read().split(b"\n")
        self._offset += sum(len(line) + 1 for line in lines)
        known = len(self.log)
        for line in lines:
            self._last_line = line.decode(errors="replace")
            if self._last_line.startswith('{"ts"'):  # What it says as it dies is not JSON.
                fields = json.loads(self._last_line)
                self.log.append(
                    LogLine(fields.pop("ts") / 1000, fields.pop("level"), fields.pop("msg"), fields)
                )
        return self.log[known:]
