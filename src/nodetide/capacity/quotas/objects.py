"""CapacityQuotas as the API serves them, and the limits that they come to."""

import re

from nodetide.capacity.conditions import Conditions
from nodetide.capacity.records import GROUP, Metadata, Record
from nodetide.kube.resources import Resource
from nodetide.model.frozen import FrozenMap
from nodetide.model.quantity import CPU, Quantity, parse_quantity
from nodetide.model.quotas import InvalidQuota, Quota
from nodetide.model.selectors import Operator, Requirement, equalities

VERSIONS = tuple(
    Resource(f"{GROUP}/{version}", "capacityquotas", "CapacityQuota") for version in ("v1beta1", "v1alpha1")
)
QUOTAS = VERSIONS[0]

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"({_NAME})?")
_WITH_VALUES = (Operator.IN, Operator.NOT_IN)
_OPERATORS = (*_WITH_VALUES, Operator.EXISTS, Operator.DOES_NOT_EXIST)


class _Expression(Record, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class _Selector(Record, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Expression, ...] | None = None


class Amounts(Record, frozen=True):
    resources: dict[str, Quantity] | None = None


class _Spec(Record, frozen=True):
    selector: _Selector | None = None
    limits: Amounts = Amounts()


class Status(Record, frozen=True):
    used: Amounts | None = None
    conditions: Conditions = ()


class QuotaObject(Record, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: Status = Status()


def quota_of(found: QuotaObject) -> Quota | InvalidQuota:
    """From the spec alone, so that a quota holds whether or not anyone has written its status."""
    name, selector, resources = (
        found.metadata.name,
        found.spec.selector or _Selector(),
        found.spec.limits.resources,
    )
    try:
        if resources is None:
            raise ValueError("spec.limits.resources is missing")
        requirements = (
            *equalities(selector.match_labels or {}),
            *map(_requirement, selector.match_expressions or ()),
        )
        for requirement in requirements:
            _check(requirement)
        return Quota(
            name, requirements, FrozenMap({key: _limit(key, resources[key]) for key in sorted(resources)})
        )
    except ValueError as error:
        return InvalidQuota(name, str(error))


def _requirement(expression: _Expression) -> Requirement:
    if expression.operator not in _OPERATORS:
        raise ValueError(
            f"spec.selector: {expression.operator!r} is not an operator; use {', '.join(_OPERATORS)}"
        )
    return Requirement(expression.key, Operator(expression.operator), expression.values or ())


def _check(requirement: Requirement) -> None:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(f"spec.selector: {key!r} is not a label key")
    if (operator in _WITH_VALUES) != bool(values):
        raise ValueError(f"spec.selector: {key} {operator} {'takes no' if values else 'needs'} values")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            raise ValueError(f"spec.selector: {value!r} is not a label value")


def _limit(resource: str, text: Quantity) -> int:
    """A limit of 0 is kept, unlike a request of 0."""
    if not _LABEL_KEY.fullmatch(resource):
        raise ValueError(f"spec.limits.resources: {resource!r} is not the name of a resource or a GPU type")
    try:
        amount = parse_quantity(text)
    except ValueError as error:
        raise ValueError(f"spec.limits.resources.{resource}: {error}") from error
    if amount < 0 or amount.denominator != 1:
        raise ValueError(f"spec.limits.resources.{resource}: {text} is not a whole number from 0 up")
    return min(int(amount), 2**63 - 1) * (1000 if resource == CPU else 1)
