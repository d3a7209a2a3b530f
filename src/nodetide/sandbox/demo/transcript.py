"""The demo as plain lines, for a pipe or a log."""

import time
from collections.abc import Sequence

from nodetide.report.text import printable
from nodetide.sandbox.demo.autoscaler import LogLine
from nodetide.sandbox.demo.picture import Picture
from nodetide.sandbox.manifests import NAMESPACE


def details(line: LogLine) -> str:
    """A log line's fields, without the kind and namespace that all groups here share."""
    text = " ".join(f"{key}={value}" for key, value in line.fields.items())
    return printable(text.replace(f"MachineDeployment/{NAMESPACE}/", ""))


class Transcript:
    reading_time = 0.0

    def __init__(self) -> None:
        self._started = time.time()
        self._picture = Picture()
        self._page = ""

    def announce(self, title: str, text: str) -> None:
        self._print(f"{title}. {text}")

    def conclude(self, result: str) -> None:
        self._print(f"  {self._picture}")
        self._print(f"  ok: {printable(result)}")

    def invite(self, commands: Sequence[str]) -> None:
        print("The cluster stays up until Ctrl-C. In another terminal:", *commands, sep="\n  ")
        print(self._page, flush=True)

    def show(self, picture: Picture, logged: Sequence[LogLine]) -> None:
        self._picture = picture
        for line in logged:
            if line.page_url:
                self._page = f"Watch it live at {line.page_url}"
                self._print(self._page)
            else:
                self._print(f"  log: {printable(line.message)} {details(line)}".rstrip())

    def _print(self, text: str) -> None:
        print(f"{time.time() - self._started:5.1f}s {text}", flush=True)
