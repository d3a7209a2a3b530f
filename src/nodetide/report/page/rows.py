"""What the page's tables are made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nodetide.model.quantity import Resources, format_amount
from nodetide.report.page.words import in_words
from nodetide.report.text import printable, truncated

_LONGEST_TEXT = 600
_MOST_RESOURCES = 6


@dataclass(frozen=True, slots=True)
class Row:
    cells: dict[str, Any]
    words: str
    """What a search looks through, in lower case. It may hold more than the cells show."""


def row(cells: dict[str, Any], *unshown: str) -> Row:
    """A `reason` among the cells gains a `label`."""
    if "reason" in cells:
        cells["label"] = in_words(cells["reason"])
    texts = (value for value in cells.values() if isinstance(value, str))
    return Row(cells, "\n".join((*texts, *unshown)).lower())


def shown(text: str) -> str:
    """For any text that a user may have had a hand in."""
    return truncated(printable(text), _LONGEST_TEXT, "...")


def amounts(resources: Resources, among: Iterable[str] | None = None) -> str:
    names = [name for name in among or sorted(resources) if resources.get(name) and name != "pods"]
    return ", ".join(f"{format_amount(name, resources[name])} {name}" for name in names[:_MOST_RESOURCES])
