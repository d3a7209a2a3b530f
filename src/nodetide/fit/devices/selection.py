"""CEL selectors on devices. The only module that imports the CEL library, and only once it is needed."""

import re
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from nodetide.fit.devices.functions import Function, functions, quantity, semver
from nodetide.model.devices import Attribute, Traits
from nodetide.model.frozen import Memo

Answer = bool | str
"""A string says why the selector failed."""

_EXTENSIONS = ("bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions", "regex")
_SIGNATURE = re.compile(r"(?:(\w+)\.)?(\w+)\((.*)\)")
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')
_STATUS_CODE = re.compile(r"^([A-Z_]+: )+(ERROR: <input>:)?| \[[A-Z_]+\]$")
_LONGEST_ERROR = 200
# The library has these for strings and will not have them extended to lists, so ours go by other names.
_RENAMED = {"indexOf": "position", "lastIndexOf": "lastPosition"}
_TEXT_OR_RENAMED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b(?:indexOf|lastIndexOf)(?=\s*\()""")


def select(expressions: tuple[str, ...], traits: Traits) -> Answer:
    """Whether all are true of the device. Like the scheduler, it stops at the first that is not."""
    for expression in expressions:
        if (answer := _selectors[expression].answer(traits)) is not True:
            return answer
    return True


class _Selector:
    def __init__(self, expression: str) -> None:
        self._answers: WeakKeyDictionary[Traits, Answer] = WeakKeyDictionary()
        self._program: Any = None
        self._fault = ""
        try:
            renamed = _TEXT_OR_RENAMED.sub(lambda found: _RENAMED.get(found[0], found[0]), expression)
            # The API server has checked the types, by rules that are more lenient than this library's.
            self._program = _environment().compile(renamed, disable_check=True)
        except (RuntimeError, ImportError) as error:
            self._fault = _tidy(str(error))

    def answer(self, traits: Traits) -> Answer:
        answer = self._answers.get(traits)
        if answer is None:
            try:
                answer = self._fault or self._evaluate(_variable(traits))
            except (RuntimeError, ValueError) as error:
                answer = _tidy(str(error))
            self._answers[traits] = answer
        return answer

    def _evaluate(self, device: dict[str, Any]) -> Answer:
        """In Kubernetes an unknown domain reads as an empty map, so one is added whenever a key is missed."""
        missed = set()
        while True:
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


_selectors = Memo(_Selector, size=1000)


def _variable(traits: Traits) -> dict[str, Any]:
    return {
        "driver": traits.driver,
        "attributes": _by_domain({name: _value(each) for name, each in traits.attributes.items()}),
        "capacity": _by_domain({name: quantity(text) for name, text in traits.capacity.items()}),
        "allowMultipleAllocations": False,
    }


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

    searches = [
        Function("string.find(string)", lambda text, pattern: next(iter(_find_all(text, pattern)), "")),
        Function("string.findAll(string)", _find_all),
        Function("string.findAll(string,int)", _find_all),
    ]
    overloads: dict[str, list[cel.Overload]] = {}
    for signature, call in (*functions(), *searches):
        [(receiver, name, arguments)] = _SIGNATURE.findall(signature)
        types = [getattr(cel.Type, each.upper()) for each in (receiver, *arguments.split(",")) if each]
        overloads.setdefault(name, []).append(
            cel.Overload(signature, cel.Type.DYN, types, bool(receiver), call)
        )
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(
            "extensions:\n" + "".join(f"- name: {name}\n" for name in _EXTENSIONS)
        ),
        variables={"device": cel.Type.DYN, "text": cel.Type.STRING, "pattern": cel.Type.STRING},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    """Through the library's RE2, since a pattern can keep Python's `re` busy for ever."""
    marking = _environment().compile(r"regex.replace(text, pattern, '\x00\\0\x00')")
    marked = marking.eval(data={"text": text, "pattern": pattern})
    if marked.type().name() == "ERROR":
        raise ValueError(marked.plain_value())
    found: list[str] = marked.plain_value().split("\0")[1::2]
    return found if most < 0 else found[:most]
