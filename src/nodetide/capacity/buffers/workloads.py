"""What a buffer needs to know of the workload that it follows."""

import re
from dataclasses import dataclass

import msgspec

from nodetide.capacity.buffers.objects import NotReady
from nodetide.kube import resources
from nodetide.kube.client import Json
from nodetide.kube.decode import wire
from nodetide.model.selectors import Operator, Requirement, Selector, equalities

BUILT_IN = {
    (resource.group, resource.kind): resource
    for resource in (
        resources.DEPLOYMENTS,
        resources.REPLICA_SETS,
        resources.STATEFUL_SETS,
        resources.REPLICATION_CONTROLLERS,
        resources.JOBS,
    )
}
"""The kinds whose pod template can be read without a pod."""

_WORD = r"[\w./-]"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==|!=|[=<>])\s*(?P<value>{_WORD}*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,|\Z)"
)
_OPERATORS = {
    None: Operator.EXISTS,
    "=": Operator.IN,
    "==": Operator.IN,
    "in": Operator.IN,
    "!=": Operator.NOT_IN,
    "notin": Operator.NOT_IN,
    ">": Operator.GT,
    "<": Operator.LT,
}


@dataclass(frozen=True, slots=True)
class FollowedWorkload:
    replicas: int
    """The pods that it has."""
    selector: Selector = ()
    """Empty where no pod is to be copied."""
    template: Json | None = None
    planned: int = 0
    """The pods that it asks for, which count where the template gives the shape."""


def from_scale(scale: Json) -> FollowedWorkload:
    status = scale.get("status") or {}
    return FollowedWorkload(status.get("replicas", 0), parse_selector(status.get("selector") or ""))


def from_built_in(kind: str, workload: Json) -> FollowedWorkload:
    spec = workload.get("spec") or {}
    template, replicas = spec.get("template") or {}, (workload.get("status") or {}).get("replicas", 0)
    if kind == resources.JOBS.kind:
        return FollowedWorkload(0, (), template, spec.get("parallelism", 1))
    if kind == resources.REPLICATION_CONTROLLERS.kind:
        selector = equalities(spec.get("selector") or {})
    else:
        selector = wire.label_selector(msgspec.convert(spec.get("selector") or {}, wire.LabelSelector))
    return FollowedWorkload(replicas, selector, template, spec.get("replicas", 1))


def parse_selector(text: str) -> Selector:
    """From the form that `kubectl -l` takes. Raises NotReady."""
    text, position, requirements = text.strip(), 0, []
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise NotReady(f"the scale subresource gives {text[:100]!r}, which is not a label selector")
        if term["absent"]:
            requirements.append(Requirement(term["absent"], Operator.DOES_NOT_EXIST))
        else:
            listed = term["value"] if term["sign"] else term["values"]
            values = () if listed is None else tuple(value.strip() for value in listed.split(","))
            requirements.append(Requirement(term["key"], _OPERATORS[term["sign"] or term["word"]], values))
        position = term.end()
    return tuple(requirements)
