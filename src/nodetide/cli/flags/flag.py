"""The three things that can become of a flag. None is silently ignored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nodetide.cli.flags.kinds import Kind


@dataclass(frozen=True, slots=True)
class Honoured:
    name: str
    kind: Kind
    fields: str
    """The settings that take its value and hold its default, as `section.field`, separated by spaces."""
    help: str


@dataclass(frozen=True, slots=True)
class Noted:
    """It cannot change a decision. Giving it earns one line in the log."""

    name: str
    kind: Kind
    default: str
    why: str


@dataclass(frozen=True, slots=True)
class Refused:
    """Any value but the default would change decisions in a way that is not implemented."""

    name: str
    kind: Kind
    default: str
    why: str
    harmless: Callable[[Any], bool] | None = None
    """Tells further values that are accepted, with one line in the log."""


Flag = Honoured | Noted | Refused
