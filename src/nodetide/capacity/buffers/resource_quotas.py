"""A buffer keeps no room that its namespace's ResourceQuotas would not let real pods use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from nodetide.capacity.buffers.sizing import in_milli
from nodetide.capacity.records import Record
from nodetide.kube.client import Json
from nodetide.kube.decode.wire import Identity, Quantities
from nodetide.kube.resources import Resource
from nodetide.model.quantity import CPU, MEMORY, Resources, to_milli
from nodetide.model.selectors import Operator, Requirement

RESOURCE_QUOTAS = Resource("v1", "resourcequotas", "ResourceQuota")


class _Scope(Record, frozen=True):
    scope_name: str
    operator: Operator = Operator.EXISTS
    values: tuple[str, ...] = ()


class _ScopeSelector(Record, frozen=True):
    match_expressions: tuple[_Scope, ...] = ()


class _Spec(Record, frozen=True):
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _Status(Record, frozen=True):
    hard: Quantities = {}
    used: Quantities = {}


class _Object(Record, frozen=True):
    metadata: Identity
    spec: _Spec = _Spec()
    status: _Status = _Status()


@dataclass(frozen=True, slots=True)
class ResourceQuota:
    name: str
    scopes: tuple[_Scope, ...]
    left: dict[str, int]
    """Thousandths, by the quota's own keys."""


@dataclass(frozen=True, slots=True)
class RoomRequest:
    """What one buffer wants."""

    count: int
    requests: Resources
    pod_spec: Json


@dataclass(frozen=True, slots=True)
class Allowance:
    count: int
    limited_by: tuple[str, ...] = ()


def decode_quota(raw: msgspec.Raw | bytes) -> ResourceQuota:
    """Raises ValueError."""
    found = msgspec.json.decode(raw, type=_Object)
    scopes = (*map(_Scope, found.spec.scopes), *found.spec.scope_selector.match_expressions)
    used = found.status.used
    left = {key: to_milli(hard) - to_milli(used.get(key, 0)) for key, hard in found.status.hard.items()}
    return ResourceQuota(found.metadata.name, scopes, left)


def admit(asks: Iterable[RoomRequest], quotas: Sequence[ResourceQuota]) -> Iterator[Allowance]:
    """For one namespace's buffers, the senior first. Each gets what the earlier ones have left."""
    taken: Counter[tuple[str, str]] = Counter()
    for ask in asks:
        draws = [
            (quota, key, amount)
            for quota in quotas
            if all(_in_scope(ask, scope) for scope in quota.scopes)
            for name, amount in in_milli(ask.requests).items()
            for key in (name, f"requests.{name}")
            if key in quota.left
        ]
        fits = [
            (max((quota.left[key] - taken[quota.name, key]) // amount, 0), quota.name)
            for quota, key, amount in draws
        ]
        count = min([ask.count, *(fit for fit, _ in fits)])
        for quota, key, amount in draws:
            taken[quota.name, key] += amount * count
        yield Allowance(count, tuple(sorted({name for fit, name in fits if fit < ask.count})))


def _in_scope(ask: RoomRequest, scope: _Scope) -> bool:
    best_effort = CPU not in ask.requests and MEMORY not in ask.requests
    match scope.scope_name:
        case "NotTerminating":
            return True
        case "BestEffort":
            return best_effort
        case "NotBestEffort":
            return not best_effort
        case "PriorityClass":
            priority_class = ask.pod_spec.get("priorityClassName") or None
            return Requirement("", scope.operator, scope.values).accepts(priority_class)
        case "CrossNamespacePodAffinity":
            terms = _affinity_terms(ask.pod_spec)
            return any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in terms)
    return False


def _affinity_terms(pod_spec: Json) -> Iterator[Json]:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = (pod_spec.get("affinity") or {}).get(kind) or {}
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield weighted["podAffinityTerm"]
