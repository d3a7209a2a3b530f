"""The demo as a live view that fills the terminal."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nodetide.model.quantity import format_amount
from nodetide.report.text import printable
from nodetide.sandbox.demo.autoscaler import LogLine
from nodetide.sandbox.demo.picture import Group, MachineState, Picture, ShownMachine, ShownPod
from nodetide.sandbox.demo.transcript import details

_STATE_STYLES = {
    MachineState.BOOTING: "yellow",
    MachineState.READY: "green",
    MachineState.UNNEEDED: "dim",
    MachineState.DRAINING: "bold red",
    MachineState.LEAVING: "red",
}
_APP_STYLES = {"web": "cyan", "batch": "magenta"}
_OTHER_APP_STYLE = "blue"
_MESSAGE_STYLES = {"scaled up": "green", "removing node": "red", "node removed": "red"}
_ASCII = str.maketrans("█▉·─✓", "##.-+")
_CAPTION_LINES = 3
_FEWEST_LOG_LINES = 3
_WIDTH_BESIDE_BAR = 60


class Screen:
    """Takes over the terminal at the first scene. On leaving, restores it and prints each scene's result."""

    reading_time = 1.5

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, screen=True, auto_refresh=False)
        self._started = time.time()
        self._title = ""
        self._page_url = ""
        self._caption: list[Text] = []
        self._results: list[Text] = []
        self._log: deque[Text] = deque(maxlen=200)
        self._shown: list[Text] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        for result in self._results:
            self._console.print(self._encodable(result))

    def announce(self, title: str, text: str) -> None:
        self._title, self._caption = title, [Text(text)]
        self._live.start()

    def conclude(self, result: str) -> None:
        self._caption.append(Text(f"✓ {printable(result)}", "green"))
        self._results.append(Text.assemble(("✓ ", "green"), (self._title, "bold"), "\n", printable(result)))

    def invite(self, commands: Sequence[str]) -> None:
        self._title = "The cluster stays up until Ctrl-C. In another terminal:"
        self._caption = [Text(printable(command), "cyan") for command in commands]

    def show(self, picture: Picture, logged: Sequence[LogLine]) -> None:
        self._page_url = next((line.page_url for line in logged if line.page_url), self._page_url)
        self._log.extend(map(self._log_line, logged))
        frame = self._frame(picture, *self._console.size)
        if frame != self._shown:
            self._shown = frame
            page = Text("\n", no_wrap=True, overflow="crop").join(frame)
            self._live.update(self._encodable(page), refresh=True)

    def _frame(self, picture: Picture, width: int, height: int) -> list[Text]:
        caption = [line for text in self._caption for line in text.wrap(self._console, width)]
        caption += [Text()] * (_CAPTION_LINES - len(caption))
        title = Text(self._title, "bold")
        clock = f"nodetide demo {time.time() - self._started:3.0f}s"
        title.append(clock.rjust(width - len(title)), "not bold dim")
        bar_width = min(max(width - _WIDTH_BESIDE_BAR, 8), 40)
        heading = f"{'GROUP':<8}{'SIZE':<9}{'NODE':<20}{'STATE':<9}{'CPU REQUESTED':<{bar_width + 6}}PODS"
        top = [title, *caption, _rule(_totals(picture), width), Text(heading, "dim")]
        page = f". Its live page: {self._page_url}" if self._page_url else ""
        bottom = [_waiting(picture.waiting), _rule(f"What Nodetide logs{page}", width)]
        rows = [row for group in picture.groups for row in _rows(group, bar_width)]
        room = max(height - len(top) - len(bottom) - _FEWEST_LOG_LINES, 1)
        if len(rows) > room:
            rows[room - 1 :] = [Text(f"and {len(rows) - room + 1} more", "dim")]
        # Blank rows hold the log still while nodes come and go.
        rows += [Text()] * (min(room, max(height // 3, 10)) - len(rows))
        lines = [*top, *rows, *bottom]
        return lines + list(self._log)[-max(height - len(lines), 1) :]

    def _log_line(self, line: LogLine) -> Text:
        style = _MESSAGE_STYLES.get(line.message, "") if line.level == "info" else "yellow"
        when = f"{line.time - self._started:4.1f}s "
        return Text.assemble((when, "dim"), (printable(line.message), style), " ", (details(line), "dim"))

    def _encodable(self, text: Text) -> Text:
        if not self._console.encoding.startswith("utf"):
            text.plain = text.plain.translate(_ASCII).encode("ascii", "replace").decode()
        return text


def _rule(title: str, width: int) -> Text:
    return Text.assemble(("── ", "dim"), title, (" " + "─" * (width - len(title) - 4), "dim"))


def _totals(picture: Picture) -> str:
    buffer = f"   Buffer: room for {picture.buffered} more" if picture.buffered else ""
    return f"Nodes: {len(picture.machines)}   Running pods: {picture.running.total()}{buffer}"


def _rows(group: Group, bar_width: int) -> Iterator[Text]:
    label = Text.assemble(
        (f"{group.name:<7.7} ", "bold"), f"{group.target:>2} ", (f"{printable(group.bounds):<5.5} ", "dim")
    )
    if not group.machines:
        yield label
    for machine in group.machines:
        state = (f"{machine.state:<9}", _STATE_STYLES[machine.state])
        yield Text.assemble(label, f"{machine.name:<19.19} ", state, _load(machine, bar_width))
        label = Text(" " * len(label))


def _load(machine: ShownMachine, width: int) -> Text:
    """A bar with a stretch for each pod, then the share of CPU requested and the pods by name."""
    bar, requested = Text(), 0
    if not machine.millicores:
        return bar
    for pod in sorted(machine.pods, key=lambda pod: pod.daemon):
        requested += pod.millicores
        if cells := min(round(width * requested / machine.millicores), width) - len(bar):
            style = "dim" if pod.daemon else _APP_STYLES.get(pod.app, _OTHER_APP_STYLE)
            bar.append("█" * (cells - 1) + "▉", style)
    bar.append("·" * (width - len(bar)), "dim")
    bar.append(f"{requested / machine.millicores:5.0%} ")
    for app, count in machine.apps.items():
        bar.append(f"{count} {app} ", _APP_STYLES.get(app, _OTHER_APP_STYLE))
    return bar


def _waiting(pods: Sequence[ShownPod]) -> Text:
    shapes = Counter((pod.app, pod.millicores) for pod in pods if not pod.daemon)
    if not shapes:
        return Text("Waiting pods: none", "dim")
    listed = (f"{count} {app} ({format_amount('cpu', cpu)} CPU)" for (app, cpu), count in shapes.items())
    return Text(f"Waiting pods: {', '.join(listed)}", "bold yellow")
