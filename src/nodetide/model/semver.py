"""Semantic versions, as device attributes and selectors write them."""

import re
from typing import NamedTuple

_NUMBER = "0|[1-9][0-9]{0,18}"
_PART = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SYNTAX = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PART}(?:\.{_PART})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


class Version(NamedTuple):
    """Versions compare by precedence, in which build metadata plays no part."""

    major: int
    minor: int
    patch: int
    released: bool
    prerelease: tuple[tuple[bool, int, str], ...]


def parse_version(text: str) -> Version:
    """Raises ValueError."""
    match = _SYNTAX.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a semantic version such as 1.2.3")
    major, minor, patch, prerelease = match.groups()
    parts = prerelease.split(".") if prerelease else []
    ranked = tuple((False, int(part), "") if part.isdecimal() else (True, 0, part) for part in parts)
    return Version(int(major), int(minor), int(patch), not parts, ranked)


def normalized(text: str) -> str:
    """Drops a leading `v` and leading zeros, and pads to three numbers: `v1.02` becomes `1.2.0`."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join(parts + ["0"] * (3 - len(parts)))
