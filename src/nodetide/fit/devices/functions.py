"""The functions that Kubernetes adds to CEL.

The CEL library has no custom types, so a quantity or a version travels as tagged bytes, which are equal
when the values are. A function reports an error by raising.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

from nodetide.model.quantity import parse_quantity

_NUMBER = "0|[1-9][0-9]{0,18}"
_PART = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SYNTAX = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PART}(?:\.{_PART})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_QUANTITY, _VERSION = b"quantity ", b"semver "
_ITEM_TYPES = ("bool", "int", "uint", "double", "string", "bytes")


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


class Function(NamedTuple):
    signature: str
    """A method reads `bytes.add(int)`, and a function `quantity(string)`."""
    call: Callable[..., object]


def quantity(text: str) -> bytes:
    if text != text.strip():
        raise ValueError(f"{text!r} is not a quantity")
    return _from_amount(parse_quantity(text))


def semver(text: str, normalize: bool = False) -> bytes:
    text = normalized(text) if normalize else text
    parse_version(text)
    return _VERSION + text.partition("+")[0].encode()


def functions() -> Iterator[Function]:
    table: dict[str, Callable[..., object]] = {
        "quantity(string)": quantity,
        "isQuantity(string)": _succeeds(quantity),
        "sign(bytes)": lambda value: _order(_amount(value), 0),
        "bytes.sign()": lambda value: _order(_amount(value), 0),
        "bytes.isInteger()": _succeeds(_as_integer),
        "bytes.asInteger()": _as_integer,
        "bytes.asApproximateFloat()": lambda value: float(_amount(value)),
        "bytes.add(bytes)": lambda one, other: _from_amount(_amount(one) + _amount(other)),
        "bytes.add(int)": lambda one, other: _from_amount(_amount(one) + other),
        "bytes.sub(bytes)": lambda one, other: _from_amount(_amount(one) - _amount(other)),
        "bytes.sub(int)": lambda one, other: _from_amount(_amount(one) - other),
        "semver(string)": semver,
        "semver(string,bool)": semver,
        "isSemver(string)": _succeeds(semver),
        "isSemver(string,bool)": _succeeds(semver),
        "bytes.major()": lambda value: _version(value).major,
        "bytes.minor()": lambda value: _version(value).minor,
        "bytes.patch()": lambda value: _version(value).patch,
        "bytes.compareTo(bytes)": _compare,
        "bytes.isGreaterThan(bytes)": lambda one, other: _compare(one, other) > 0,
        "bytes.isLessThan(bytes)": lambda one, other: _compare(one, other) < 0,
        "list.isSorted()": lambda items: all(one <= other for one, other in pairwise(items)),
        "list.sum()": sum,
        "list.min()": min,
        "list.max()": max,
        # Called `indexOf` and `lastIndexOf` in a selector.
        "string.position(string)": lambda text, part: text.find(part),
        "string.position(string,int)": lambda text, part, start: text.find(part, _within(text, start)),
        "string.lastPosition(string)": lambda text, part: text.rfind(part),
        "string.lastPosition(string,int)": (
            lambda text, part, start: text.rfind(part, 0, _within(text, start) + len(part))
        ),
    }
    for kind in _ITEM_TYPES:
        table[f"list.position({kind})"] = lambda items, item: min(_places(items, item), default=-1)
        table[f"list.lastPosition({kind})"] = lambda items, item: max(_places(items, item), default=-1)
    return map(Function._make, table.items())


def _from_amount(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _amount(value: bytes) -> Fraction:
    if not value.startswith(_QUANTITY):
        raise ValueError("no such overload: the value is not a quantity")
    return Fraction(value.removeprefix(_QUANTITY).decode())


def _version(value: bytes) -> Version:
    if not value.startswith(_VERSION):
        raise ValueError("no such overload: the value is not a semantic version")
    return parse_version(value.removeprefix(_VERSION).decode())


def _as_integer(value: bytes) -> int:
    amount = _amount(value)
    if amount.denominator != 1 or not -(2**63) <= amount < 2**63:
        raise ValueError("the quantity is not a 64-bit integer")
    return int(amount)


def _compare(one: bytes, other: bytes) -> int:
    read = _amount if one.startswith(_QUANTITY) else _version
    return _order(read(one), read(other))


def _order(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def attempt(*arguments: object) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return attempt


def _within(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index {index} is out of range")
    return index


def _places(items: list[object], wanted: object) -> list[int]:
    return [index for index, item in enumerate(items) if item == wanted]
