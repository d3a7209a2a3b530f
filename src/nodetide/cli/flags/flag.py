"""The three things that can become of a flag. None is silently ignored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nodetide.cli.flags.kinds import FlagType


@dataclass(frozen=True, slots=True)
class Honoured:
    name: str
    kind: FlagType
    fields: str
    """The settings that take its value and hold its default, as `section.field`, separated by spaces."""
    help: str
    successor: str = ""
    """The flag that has replaced this one, and that wins where both are given."""


@dataclass(frozen=True, slots=True)
class Noted:
    """It cannot change a decision. Giving it earns one line in the log."""

    name: str
    kind: FlagType
    default: str
    why: str


@dataclass(frozen=True, slots=True)
class Refused:
    """Any value but the default would change decisions in a way that is not implemented."""

    name: str
    kind: FlagType
    default: str
    why: str
    objection: Callable[[Any], str] | None = None
    """It gives the fix for a value that is refused. Other values are accepted, with one line in the log."""


Flag = Honoured | Noted | Refused
