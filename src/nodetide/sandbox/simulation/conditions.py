"""Conditions of Cluster API objects. Each version keeps its own list in `status`, and the other's nested."""

from collections.abc import Sequence

from nodetide.kube.client import Json
from nodetide.sandbox.manifests import timestamp
from nodetide.sandbox.simulation.objects import dig

_PLACES = {"v1beta2": ("conditions",), "v1beta1": ("v1beta2", "conditions")}
_DEPRECATED_PLACES = {"v1beta2": ("deprecated", "v1beta1", "conditions"), "v1beta1": ("conditions",)}


def condition(kind: str, status: bool | str, reason: str, message: str = "") -> Json:
    return {"type": kind, "status": str(status), "reason": reason, "message": message}


def find_condition(item: Json, kind: str) -> Json:
    """The result is empty if the object has no such condition."""
    listed = dig(item, "status", "v1beta2", "conditions") or dig(item, "status", "conditions") or ()
    return next((entry for entry in listed if entry["type"] == kind), {})


def is_false(item: Json, kind: str) -> bool:
    return find_condition(item, kind).get("status") == "False"


def with_conditions(item: Json, wanted: Sequence[Json], deprecated: Sequence[Json] = ()) -> Json:
    """The result is the part of a status that sets these conditions and keeps the object's others."""
    version = item["apiVersion"].rpartition("/")[2]
    status: Json = {}
    for place, entries in ((_PLACES[version], wanted), (_DEPRECATED_PLACES[version], deprecated)):
        if entries:
            holder = status
            for step in place[:-1]:
                holder = holder.setdefault(step, {})
            holder[place[-1]] = _merged(dig(item, "status", *place) or (), entries)
    return status


def _merged(held: Sequence[Json], wanted: Sequence[Json]) -> list[Json]:
    by_type = {entry["type"]: entry for entry in held}
    for entry in wanted:
        former = by_type.get(entry["type"], {})
        since = former.get("lastTransitionTime") if former.get("status") == entry["status"] else None
        by_type[entry["type"]] = {**entry, "lastTransitionTime": since or timestamp()}
    return list(by_type.values())
