"""Draw what `python -m benchmarks` printed: `python -m benchmarks.chart < figures.jsonl > chart.svg`."""

import json
import sys
from collections.abc import Iterable, Iterator

PANELS = (
    ("Burst to last resize", "mixed burst", "last_resize_s", "s"),
    ("CPU per idle loop", "at rest", "cpu_per_loop_ms", "ms"),
    ("Peak memory", "at rest", "peak_mib", "MiB"),
    ("Start to the end of the first loop", "at rest", "first_loop_s", "s"),
)
BARS = {"nodetide": ("Nodetide", "#0b7285"), "peer, tuned": ("Cluster Autoscaler, tuned", "#adb5bd")}
_PANEL_WIDTH, _PANEL_HEIGHT, _LONGEST_BAR, _LINE = 420, 170, 230, 16


def _text(x: float, y: float, text: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y}" font-weight="{weight}">{text}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y - 11}" width="{max(width, 1):.1f}" height="13" fill="{colour}"/>'


def _panel(
    rows: list[dict], left: int, top: int, title: str, measure: str, field: str, unit: str
) -> Iterator[str]:
    found = {(row["cluster"], row["contender"]): row for row in rows if row["measure"] == measure}
    found = {key: row for key, row in found.items() if key[1] in BARS and row[field] is not None}
    yield _text(left, top, title, "bold")
    for line, nodes in enumerate(sorted({nodes for nodes, _ in found})):
        y = top + 24 + line * (2 * _LINE + 10)
        yield _text(left, y + _LINE // 2, f"{nodes:,} nodes")
        for place, (contender, (_, colour)) in enumerate(BARS.items()):
            if row := found.get((nodes, contender)):
                width = _LONGEST_BAR * row[field] / max(each[field] for each in found.values())
                bound = "over " if row["capped"] and unit == "s" else ""
                yield _bar(left + 85, y + place * _LINE, width, colour)
                yield _text(left + 92 + width, y + place * _LINE, f"{bound}{row[field]:,g} {unit}")


def draw(lines: Iterable[str]) -> str:
    rows = [json.loads(line) for line in lines if line.startswith("{")]
    width, height = 2 * _PANEL_WIDTH + 20, 2 * _PANEL_HEIGHT + 40
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#212529">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, (name, colour) in enumerate(BARS.values()):
        parts += [_bar(16 + 110 * place, 22, 13, colour), _text(35 + 110 * place, 22, name)]
    for place, panel in enumerate(PANELS):
        parts += _panel(rows, 16 + place % 2 * _PANEL_WIDTH, 56 + place // 2 * _PANEL_HEIGHT, *panel)
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(draw(sys.stdin))
