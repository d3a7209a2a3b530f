"""Allow-lists of JSON fields, derived from the structs that decode them. No object is ever kept whole."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

_UNPARSED_MAPS = ("labels", "nodeSelector", "overhead")
"""Declared as Raw, and parsed later into a map of text."""


class _Declared(NamedTuple):
    info: inspect.Type
    module: str


_MAP_OF_TEXT = inspect.DictType(inspect.StrType(), inspect.StrType())
_info_of = cache(inspect.type_info)


class Fields:
    """What some structs declare at one place in a document."""

    def __init__(self, declared: Iterable[_Declared], annotations: Callable[[Any], Any]) -> None:
        self._annotations = annotations
        self._named: dict[str, list[_Declared]] = defaultdict(list)
        self._entries: list[_Declared] = []
        """For the values of a map, whose keys are data."""
        self._scalar = False
        self._inner: dict[str | None, Fields] = {}
        for each in declared:
            self._add(*each)

    @classmethod
    def of(cls, shapes: Iterable[type], annotations: Callable[[Any], Any]) -> "Fields":
        """`annotations` filters those wherever a struct takes them all."""
        return cls((_Declared(_info_of(shape), shape.__module__) for shape in shapes), annotations)

    def keep(self, value: Any) -> Any:
        if type(value) is dict:
            named = self._named
            return {
                name: self._keep_field(name, item)
                for name, item in value.items()
                if name in named or self._entries
            }
        if type(value) is list:
            return [self.keep(item) for item in value]
        # An object belongs here. What stands in its place is unknown, but must still fail to parse.
        return value if self._scalar or value is None else ""

    def _keep_field(self, name: str, value: Any) -> Any:
        key = name if name in self._named else None
        inner = self._inner.get(key)
        if inner is None:  # Built on demand, since the structs may refer to each other.
            declared = [*self._named.get(name, ()), *self._entries]
            inner = self._inner[key] = Fields(declared, self._annotations)
        if key == "annotations" and inner._entries:
            return self._annotations(value)
        return value if inner._scalar and type(value) is str else inner.keep(value)

    def _add(self, info: inspect.Type, module: str) -> None:
        match info:
            case inspect.StructType():
                for field in info.fields:
                    is_map = field.encode_name in _UNPARSED_MAPS and isinstance(field.type, inspect.RawType)
                    declared = _Declared(_MAP_OF_TEXT if is_map else field.type, info.cls.__module__)
                    self._named[field.encode_name].append(declared)
            case inspect.UnionType():
                for each in info.types:
                    self._add(each, module)
            case inspect.CollectionType():
                self._add(info.item_type, module)
            case inspect.DictType(value_type=inspect.AnyType()):
                self._add(_MAP_OF_TEXT, module)
                self._add(inspect.RawType(), module)
            case inspect.DictType():
                self._entries.append(_Declared(info.value_type, module))
            case inspect.RawType():  # It is parsed later, as some struct that its module knows.
                for shape in structs_in(module):
                    self._add(_info_of(shape), module)
            case inspect.NoneType():
                pass
            case _:
                self._scalar = True


def structs_in(module: str) -> Iterator[type[msgspec.Struct]]:
    """Those that describe JSON, and not the model's values."""
    for each in vars(sys.modules[module]).values():
        is_struct = isinstance(each, type) and issubclass(each, msgspec.Struct)
        if is_struct and not each.__module__.startswith("nodetide.model."):
            yield each
