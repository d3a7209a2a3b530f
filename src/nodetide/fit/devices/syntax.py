"""The syntax tree of a CEL expression.

The CEL library shows its tree only as a serialised `cel.expr.ParsedExpr`, and ships no classes to read that.
The numbers here are that message's field numbers. Macros are already expanded into comprehensions.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5


@dataclass(frozen=True, slots=True)
class Constant:
    value: bytes | int | None
    """Text is UTF-8, and a negative integer reads as a very large one. Other types are None."""


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    target: "Expression | None"
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Collection:
    """A list, or a map with its keys and values as items."""

    length: int
    items: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Comprehension:
    variables: tuple[str, ...]
    over: "Expression"
    accumulator: str
    start: "Expression"
    step: "Expression"
    result: "Expression"


Expression = Constant | Name | Call | Collection | Comprehension


def parse(serialized: bytes) -> Expression:
    """Takes what `serialize()` returns for an unchecked expression."""
    parsed = _fields(_fields(serialized)[2][0])
    return _expression(parsed[2][0])


def _expression(message: bytes) -> Expression:
    kind, [body] = max(_fields(message).items())
    fields = _fields(body)
    match kind:
        case 3:
            return Constant(next(iter(fields[3] + fields[4] + fields[6] + fields[7]), None))
        case 4:
            return Name(fields[1][0].decode())
        case 5:  # Selecting a field costs what indexing by its name does.
            return Call("_[_]", None, (_expression(fields[1][0]), Constant(fields[2][0])))
        case 6:
            target = _expression(fields[1][0]) if fields[1] else None
            return Call(fields[2][0].decode(), target, tuple(map(_expression, fields[3])))
        case 7:
            return Collection(len(fields[1]), tuple(map(_expression, fields[1])))
        case 8:
            entries = [_fields(entry) for entry in fields[2]]
            return Collection(len(entries), tuple(_expression(x) for e in entries for x in e[3] + e[4]))
        case 9:
            variables = tuple(name.decode() for name in fields[1] + fields[8])
            over, start, step, result = (_expression(fields[number][0]) for number in (2, 4, 6, 7))
            return Comprehension(variables, over, fields[3][0].decode(), start, step, result)
    raise ValueError("it uses syntax that is not known")


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, encoding = divmod(tag, 8)
        if encoding in (_FIXED_64, _FIXED_32):
            at += 8 if encoding == _FIXED_64 else 4
            continue
        value, at = _varint(message, at)
        fields[number].append(value if encoding == _VARINT else message[at : at + value])
        at += value if encoding == _BYTES else 0
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] & 0x80:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | message[at] << shift, at + 1
