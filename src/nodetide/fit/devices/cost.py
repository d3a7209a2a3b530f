"""The most that a CEL selector can cost, worked out before it runs, as it cannot be stopped once it does.

Each subexpression gets a bound on its value, and is charged for each time that its loops may run it. The
unit is an operation, about a tenth of a microsecond.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from nodetide.fit.devices.syntax import Call, Collection, Comprehension, Constant, Expression, Name
from nodetide.fit.work import TooCostly
from nodetide.model.patterns import PatternTooLarge, compiled

ANY_NUMBER = 2**64
_BYTES_PER_OPERATION = 8
MOST_OPERATIONS = 1_000_000
TOO_MANY_OPERATIONS = f"a device selector may take over {MOST_OPERATIONS:,} operations for one device"

_NAMESPACES = ("lists", "optional", "regex", "sets", "strings")
_COSTLY_IN_NAMESPACES = ("lists.range", "regex.", "sets.", "strings.quote", "optional.of")
_PATTERN_FUNCTIONS = ("matches", "find", "findAll", "regex.extract", "regex.extractAll", "regex.replace")
_MOST_LITERALS = 64
_LONGEST_LITERAL = 1000
_PYTHON_CALL = 200
_UNICODE_CLASS = 200
_NUMBER_TEXT = 32
_LONGEST_NUMBER_TEXT = 1400
"""No quantity is longer, nor a double that is formatted with the highest precision."""


@dataclass(slots=True)
class Size:
    """Types are not known before a selector runs, so one bound covers every type that a value may have."""

    text: int = 0
    """Its bytes, as a string."""
    length: int = 0
    """Its entries, as a list or a map."""
    item: "Size | None" = None
    """A bound on each of its items, keys and values."""
    number: int = ANY_NUMBER
    """Its magnitude, as an integer."""
    literals: frozenset[bytes] | None = None
    """All the strings that it may be, where the selector spells them out."""
    weight: int = field(init=False)
    """The operations that it takes to read all of it."""

    def __post_init__(self) -> None:
        items = self.length * self.item.weight if self.item else 0
        self.weight = 1 + self.text // _BYTES_PER_OPERATION + items

    @property
    def element(self) -> "Size":
        return self.item or NOTHING


NOTHING = Size(number=0, literals=frozenset())
SCALAR = Size(literals=frozenset())
_Scope = Mapping[str, Size]


def either(*sizes: Size) -> Size:
    """Returns a bound on a value that may be any of these."""
    return reduce(_wider, sizes, NOTHING)


def _wider(one: Size, other: Size) -> Size:
    if one is NOTHING or one is other:
        return other
    item = _wider(one.item, other.item) if one.item and other.item else one.item or other.item
    literals = None if one.literals is None or other.literals is None else one.literals | other.literals
    text, length = max(one.text, other.text), max(one.length, other.length)
    return Size(text, length, item, max(one.number, other.number), literals)


def operations(selector: Expression, device: Size, python_functions: frozenset[str]) -> int:
    """Raises TooCostly, or ValueError for a pattern that is not valid."""
    estimate = _CostEstimate(device, python_functions)
    try:
        estimate.charge(estimate.visit(selector, {}, 1).weight)
    except RecursionError:
        raise TooCostly(TOO_MANY_OPERATIONS) from None
    return estimate.total


class _CostEstimate:
    def __init__(self, device: Size, python_functions: frozenset[str]) -> None:
        self.total = 0
        self._device = device
        self._python_functions = python_functions

    def charge(self, count: int) -> None:
        self.total += count
        if self.total > MOST_OPERATIONS:
            raise TooCostly(TOO_MANY_OPERATIONS)

    def visit(self, expression: Expression, scope: _Scope, times: int) -> Size:
        self.charge(times)
        match expression:
            case Constant(bytes(text)):
                return Size(len(text), number=0, literals=frozenset({text}))
            case Constant(int(number)):
                return replace(NOTHING, number=number)
            case Constant():
                return SCALAR
            case Name(name):
                # With a leading dot, it may mean the variable or the device that this hides.
                return scope.get(name) or either(scope.get(name.lstrip("."), NOTHING), self._device)
            case Collection(length, items):
                return _list_of(length, either(*(self.visit(item, scope, times) for item in items)))
            case Comprehension():
                return self._loop(expression, scope, times)
            case Call():
                return self._call(expression, scope, times)

    def _loop(self, loop: Comprehension, scope: _Scope, times: int) -> Size:
        """Only macros make loops, and theirs start empty and grow by the same bound in each round."""
        over, value = self.visit(loop.over, scope, times), self.visit(loop.start, scope, times)
        if rounds := over.length:
            index = replace(NOTHING, number=rounds)
            inner = {**scope, **dict.fromkeys(loop.variables, either(over.element, index))}
            self.charge(3 * times * rounds)
            added = self.visit(loop.step, inner | {loop.accumulator: value}, times * rounds)
            value = _list_of(added.length * rounds, added.element) if added.item else SCALAR
        return self.visit(loop.result, {**scope, loop.accumulator: value}, times)

    def _call(self, call: Call, scope: _Scope, times: int) -> Size:
        name, target = call.function.lstrip("."), call.target
        if isinstance(target, Name) and (namespace := target.name.lstrip(".")) in _NAMESPACES:
            if namespace not in scope:
                name, target = f"{namespace}.{name}", None
            elif f"{namespace}.{name}".startswith(_COSTLY_IN_NAMESPACES):
                raise TooCostly(f"a device selector has a variable that hides the {namespace} library")
        given = [self.visit(each, scope, times) for each in (target, *call.arguments) if each]
        if name in self._python_functions:
            self.charge(times * (_PYTHON_CALL + 10 * sum(each.weight for each in given)))
        if name in _PATTERN_FUNCTIONS and len(given) > 1:
            self._match(given[0], given[1], times, repeatedly=name.endswith(("All", "replace")))
        cost, result = _effect(name, given)
        self.charge(times * cost)
        return result

    def _match(self, subject: Size, pattern: Size, times: int, *, repeatedly: bool) -> None:
        """A few characters can compile to a huge program, so the pattern must be known."""
        if pattern.literals is None:
            raise TooCostly("a device selector computes a regular expression; write the pattern out")
        largest = 0
        for source in sorted(pattern.literals):
            try:
                size = compiled(source.decode(errors="replace")).size
            except PatternTooLarge:
                raise TooCostly("a device selector has a regular expression that is too large") from None
            except ValueError as error:
                raise ValueError(f"invalid regular expression: {error}") from None
            size += len(source) + _UNICODE_CLASS * _unicode_classes(source)
            self.charge(10 * size)
            largest = max(largest, size)
        scans = subject.weight if repeatedly else 1
        self.charge(times * (100 + largest * (10 + subject.weight * scans) + 50 * subject.text * repeatedly))


def _effect(name: str, given: list[Size]) -> tuple[int, Size]:  # noqa: C901 (it is a table)
    """Returns the operations of one call, and a bound on its result."""
    first, second, third, *_ = *given, NOTHING, NOTHING, NOTHING
    reading = sum(each.weight for each in given)
    match name:
        case "_&&_" | "_||_" | "!_" | "hasValue" | "type":
            return 0, SCALAR
        case "_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_" | "startsWith" | "endsWith":
            return min(first.weight, second.weight), SCALAR
        case "@in":
            return second.length * min(first.weight, second.element.weight) + first.weight, SCALAR
        case "_?_:_":
            return 0, either(second, third)
        case "dyn" | "optional.of" | "optional.none" | "value" | "or" | "orValue":
            return 0, either(*given)
        case "_[_]" | "_[?_]" | "_?._" | "first" | "last" | "min" | "max":
            return second.weight, first.element
        case "size":
            return Size(first.text).weight, replace(NOTHING, number=max(first.text, first.length))
        case "_-_":
            return 0, replace(NOTHING, number=first.number + second.number)
        case "_+_":
            result = _sum(first, second)
            return Size(result.text).weight + result.length, result
        case "cel.@mapInsert":
            entries = _list_of(1, either(second, third)) if len(given) > 2 else second
            return entries.weight, _sum(first, entries)
        case (
            "contains" | "position" | "lastPosition" | "sets.contains" | "sets.equivalent" | "sets.intersects"
        ):
            return 2 * first.weight * second.weight, SCALAR
        case "distinct":
            return first.length * first.weight, first
        case "sort" | "@sortByAssociatedKeys":
            return reading * (1 + first.length.bit_length()), first
        case "lists.range":
            result = _list_of(first.number, replace(NOTHING, number=first.number))
        case "flatten":
            result = _flattened(first)
        case "split" | "findAll" | "regex.extractAll":
            reading, result = first.weight * second.weight, _list_of(first.text + 1, Size(first.text))
        case "join":
            result = Size(first.length * (first.element.text + second.text))
        case "replace":
            shortest = min(map(len, second.literals or ()), default=0)
            growth = (first.text // max(shortest, 1) + 1) * max(third.text - shortest, 0)
            reading, result = first.weight * second.weight, Size(first.text + growth)
        case "regex.replace":
            result = Size(2 * (first.text + 1) * (third.text + 1))
        case "format":
            result = Size(
                first.text + _LONGEST_NUMBER_TEXT * second.length + 2 * _NUMBER_TEXT * second.weight
            )
        case "strings.quote":
            result = Size(4 * first.text + 2)
        case "quantity" | "add" | "sub":
            return reading, Size(_LONGEST_NUMBER_TEXT)
        case _:  # No other function returns more than it was given, or than a number written out.
            widest = either(*given)
            return reading, Size(max(widest.text, _NUMBER_TEXT), widest.length, widest.item)
    return reading + result.weight, result


def _unicode_classes(pattern: bytes) -> int:
    """Returns an upper bound. Such classes are slow to parse, even where they compile to little."""
    beyond_ascii = sum(byte >= 0xC0 for byte in pattern) if b"[" in pattern else 0
    return pattern.lower().count(b"\\p") + pattern.count(b"\\x{") + beyond_ascii


def _list_of(length: int, item: Size) -> Size:
    return Size(0, length, item, 0, frozenset())


def _sum(one: Size, other: Size) -> Size:
    literals, left, right = None, one.literals, other.literals
    short = one.text + other.text <= _LONGEST_LITERAL
    if short and left is not None and right is not None and len(left) * len(right) <= _MOST_LITERALS:
        literals = frozenset(start + end for start in left for end in right)
    item = either(one, other).item
    return Size(one.text + other.text, one.length + other.length, item, one.number + other.number, literals)


def _flattened(outer: Size) -> Size:
    length, items, inner = outer.length, [], outer.item
    while inner:
        length *= max(inner.length, 1)
        items.append(inner)
        inner = inner.item
    return _list_of(length, either(*items))
