"""CEL selectors on devices. The only module that imports the CEL library, and only once it is needed."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from nodetide.fit.devices import cost, syntax
from nodetide.fit.devices.cost import Size
from nodetide.fit.devices.functions import Function, functions, quantity, semver
from nodetide.fit.work import TooCostly
from nodetide.model.devices import Attribute, Traits
from nodetide.model.frozen import Memo
from nodetide.model.patterns import compiled

Answer = bool | str
"""A string says why the selector failed."""

_EXTENSIONS = ("bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions", "regex")
_SIGNATURE = re.compile(r"(?:(\w+)\.)?(\w+)\((.*)\)")
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')
_STATUS_CODE = re.compile(r"^([A-Z_]+: )+(ERROR: <input>:)?| \[[A-Z_]+\]$")
_LONGEST_ERROR = 200
_LONGEST_EXPRESSION = 10 * 1024
"""The API server's limit, which files have not been held to."""
_LONGEST_ATTRIBUTE = 64
_MOST_MISSED_KEYS = 32
_MOST_SELECTORS = 256
_MOST_CHARACTERS = 100_000
_MOST_STEPS_PER_NODE = 500_000
_STEPS_PER_RUN = 40
_OPERATIONS_PER_STEP = 10
# The library has these for strings and will not have them extended to lists, so ours go by other names.
_RENAMED = {"indexOf": "position", "lastIndexOf": "lastPosition"}
# A quote that is never closed takes the rest of the text, which keeps the scan linear.
_TEXT_OR_RENAMED = re.compile(
    r"""//.*|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|\b(?:indexOf|lastIndexOf)(?=\s*\()"""
)


def select(expressions: tuple[str, ...], traits: Traits) -> Answer:
    """Returns whether all the expressions are true of one device."""
    try:
        return Evaluations().select(expressions, traits)
    except TooCostly as error:
        return f"too costly to plan: {error}"


class Evaluations:
    """Asks selectors about one node's devices. An answer counts the same steps whether or not it was kept."""

    def __init__(self) -> None:
        self.steps = 0
        self._paid: set[tuple[str, Traits]] = set()
        self._compiled: set[str] = set()
        self._characters = 0

    def select(self, expressions: tuple[str, ...], traits: Traits) -> Answer:
        """Returns whether all are true of the device, stopping at the first that is not. Raises TooCostly."""
        for expression in expressions:
            if expression not in self._compiled:
                self._count_compiling(expression)
            answer, steps = _selectors[expression].answer(traits)
            self.steps += 1 if (expression, traits) in self._paid else steps
            self._paid.add((expression, traits))
            if self.steps > _MOST_STEPS_PER_NODE:
                raise TooCostly("its device selectors take too many steps for the devices of one node")
            if answer is not True:
                return answer
        return True

    def _count_compiling(self, expression: str) -> None:
        self._compiled.add(expression)
        self._characters += len(expression)
        if len(self._compiled) > _MOST_SELECTORS or self._characters > _MOST_CHARACTERS:
            raise TooCostly("its claims have too many or too long device selectors")


class _CompiledSelector:
    def __init__(self, expression: str) -> None:
        self._answers: WeakKeyDictionary[Traits, tuple[Answer, int]] = WeakKeyDictionary()
        self._operations = Memo(self._estimate)
        self._fault = ""
        if len(expression) > _LONGEST_EXPRESSION:
            self._fault = f"it is longer than {_LONGEST_EXPRESSION:,} characters"
            return
        try:
            renamed = _TEXT_OR_RENAMED.sub(lambda found: _RENAMED.get(found[0], found[0]), expression)
            # The API server has checked the types, by rules that are more lenient than this library's.
            self._program = _environment().compile(renamed, disable_check=True)
            self._tree = syntax.parse(self._program.serialize())
        except (RuntimeError, ImportError, ValueError) as error:
            self._fault = _tidy(str(error))

    def answer(self, traits: Traits) -> tuple[Answer, int]:
        """Returns the answer, and the steps that it takes. Raises TooCostly."""
        if self._fault:
            return self._fault, 1
        if (known := self._answers.get(traits)) is None:
            known = self._answers[traits] = self._evaluate(traits)
        return known

    def _evaluate(self, traits: Traits) -> tuple[Answer, int]:
        """In Kubernetes an unknown domain reads as an empty map, so one is added whenever a key is missed."""
        missed, runs, operations = set[str](), 0, 0
        answer: Answer | None = None
        try:
            device = _variable(traits)
            while answer is None:
                runs, operations = runs + 1, operations + self._operations[_dimensions(device)]
                if operations > cost.MOST_OPERATIONS:
                    raise TooCostly(cost.TOO_MANY_OPERATIONS)
                if len(missed) > _MOST_MISSED_KEYS:
                    raise TooCostly(
                        f"a device selector reads over {_MOST_MISSED_KEYS} keys that a device lacks"
                    )
                answer = self._run(device, missed)
        except (RuntimeError, ValueError) as error:
            answer = _tidy(str(error))
        return answer, runs * _STEPS_PER_RUN + operations // _OPERATIONS_PER_STEP

    def _run(self, device: dict[str, Any], missed: set[str]) -> Answer | None:
        """Returns None once it has added a domain to the device."""
        result = self._program.eval(data={"device": device})
        value = result.plain_value()
        if value is True or value is False:
            return value
        if result.type().name() != "ERROR":
            return "it is neither true nor false"
        missing = _MISSING_KEY.search(value)
        if not missing:
            return _tidy(value)
        if missing[1] in missed:
            return f"no such key: {missing[1]}"[:_LONGEST_ERROR]
        missed.add(missing[1])
        for domains in (device["attributes"], device["capacity"]):
            domains.setdefault(missing[1], {})
        return None

    def _estimate(self, dimensions: tuple[int, int, int]) -> int:
        domains, names, text = dimensions
        device = Size(text, 4, Size(text, domains, Size(text, names, Size(text))))
        return cost.operations(self._tree, device, _python_functions())


_selectors = Memo(_CompiledSelector, size=1000)


def _variable(traits: Traits) -> dict[str, Any]:
    return {
        "driver": traits.driver,
        "attributes": _by_domain({name: _value(each) for name, each in traits.attributes.items()}),
        "capacity": _by_domain({name: quantity(text) for name, text in traits.capacity.items()}),
        "allowMultipleAllocations": traits.multiple,
    }


def _dimensions(device: dict[str, Any]) -> tuple[int, int, int]:
    """Returns bounds on the device's domains, the names in a domain, and the length of its texts."""
    attributes, capacity = device["attributes"], device["capacity"]
    names = max(map(len, (*attributes.values(), *capacity.values())), default=0)
    text = max(map(len, (*attributes, *capacity)), default=0)
    return max(len(attributes), len(capacity)), names, max(text, _LONGEST_ATTRIBUTE)


def _value(attribute: Attribute) -> object:
    return semver(str(attribute.value)) if attribute.kind == "version" else attribute.value


def _by_domain(values: dict[str, object]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


def _tidy(error: str) -> str:
    return _STATUS_CODE.sub("", error.partition("\n")[0])[:_LONGEST_ERROR] or "it cannot be evaluated"


@cache
def _environment() -> Any:
    from cel_expr_python import cel  # type: ignore[import-untyped]

    overloads: dict[str, list[cel.Overload]] = {}
    for signature, call in _functions():
        [(receiver, name, arguments)] = _SIGNATURE.findall(signature)
        types = [getattr(cel.Type, each.upper()) for each in (receiver, *arguments.split(",")) if each]
        overloads.setdefault(name, []).append(
            cel.Overload(signature, cel.Type.DYN, types, bool(receiver), call)
        )
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(
            "extensions:\n" + "".join(f"- name: {name}\n" for name in _EXTENSIONS)
        ),
        variables={"device": cel.Type.DYN},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _functions() -> Iterator[Function]:
    yield from functions()
    yield Function("string.find(string)", lambda text, pattern: next(compiled(pattern).find_all(text), ""))
    yield Function("string.findAll(string)", _find_all)
    yield Function("string.findAll(string,int)", _find_all)


@cache
def _python_functions() -> frozenset[str]:
    return frozenset(_SIGNATURE.findall(each.signature)[0][1] for each in _functions())


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    return list(islice(compiled(pattern).find_all(text), None if most < 0 else most))
