"""Upper bounds on CEL values, from which a selector's cost is worked out."""

from dataclasses import dataclass, field
from functools import reduce

ANY_NUMBER = 2**64
_BYTES_PER_OPERATION = 8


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
