"""CapacityQuotas as the API serves them, the limits that they come to, and their status."""

import re

from nodetide.capacity.records import GROUP, Condition, Conditions, Record, RecordMetadata, find, upsert
from nodetide.kube.resources import Resource
from nodetide.model.frozen import FrozenMap
from nodetide.model.quantity import CPU, Quantity, parse_quantity
from nodetide.model.quotas import NODES, InvalidQuota, Quota, QuotaUse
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
VALID = "cluster-autoscaler.kubernetes.io/valid"
VALID_AT_ALPHA = "Valid"
RECONCILED = "Reconciled"

_BINARY_SUFFIXES = ("Ki", "Mi", "Gi", "Ti", "Pi")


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


class QuotaStatus(Record, frozen=True):
    used: Amounts | None = None
    conditions: Conditions = ()


class QuotaObject(Record, frozen=True):
    metadata: RecordMetadata
    spec: _Spec = _Spec()
    status: QuotaStatus = QuotaStatus()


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


def status_of(
    found: QuotaObject, verdict: QuotaUse | InvalidQuota, now: float, *, alpha: bool
) -> QuotaStatus:
    """The condition that tells validity was renamed after v1alpha1. Where the old one is, it is kept true."""
    if isinstance(verdict, InvalidQuota):
        used = None
        validity = "ValidationFailed", f"The quota limits nothing: {verdict.why}"
        reconciled = Condition(RECONCILED, "False", "ReconciliationFailed", "The quota is not valid")
    else:
        used = Amounts({name: _quantity(name, amount) for name, amount in verdict.used.items()})
        validity = "ValidationSucceeded", "The quota is valid"
        reconciled = Condition(RECONCILED, "True", "ReconciliationSucceeded", "Its nodes have been counted")
    conditions = found.status.conditions
    kinds = (VALID, VALID_AT_ALPHA) if alpha or find(conditions, VALID_AT_ALPHA) else (VALID,)
    for condition in (*(Condition(kind, reconciled.status, *validity) for kind in kinds), reconciled):
        conditions = upsert(conditions, condition, found.metadata.generation, now)
    return QuotaStatus(used, conditions)


def _quantity(resource: str, amount: int) -> str:
    """Exact, and spelt as Kubernetes would."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    suffix = ""
    for larger in _BINARY_SUFFIXES if resource != NODES and amount >= 2**20 else ():
        if amount % 1024:
            break
        amount, suffix = amount // 1024, larger
    return f"{amount}{suffix}"
