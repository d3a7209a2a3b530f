"""Reading parts of Kubernetes objects held as plain JSON."""

from typing import Any

from nodetide.kube.client import Json


def dig(item: Any, *path: str) -> Any:
    """The value at `path`, or None if any step is missing."""
    for step in path:
        item = item.get(step) if isinstance(item, dict) else None
    return item


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Json) -> str:
    return str(item["metadata"].get("namespace", ""))


def key_of(item: Json) -> str:
    return f"{namespace_of(item)}/{name_of(item)}".removeprefix("/")


def labels_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "annotations") or {}


def is_deleting(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def has_condition(item: Json, kind: str, status: str = "True") -> bool:
    conditions = dig(item, "status", "conditions") or ()
    return any((condition["type"], condition["status"]) == (kind, status) for condition in conditions)


def owner_of(item: Json, *kinds: str) -> Json | None:
    references: list[Json] = item["metadata"].get("ownerReferences") or []
    return next((reference for reference in references if reference["kind"] in kinds), None)


def is_tied_to_node(pod: Json) -> bool:
    """A drain leaves DaemonSet and mirror pods alone."""
    return bool(owner_of(pod, "DaemonSet")) or "kubernetes.io/config.mirror" in annotations_of(pod)


def owner_key(item: Json, kind: str) -> str:
    owner = owner_of(item, kind)
    return f"{namespace_of(item)}/{owner['name']}" if owner else ""


def template_of(group: Json) -> str:
    """The name of the infrastructure template that a group's Machines are made from."""
    return str(group["spec"]["template"]["spec"]["infrastructureRef"]["name"])


def reference_to(owner: Json) -> Json:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }


def difference(current: Any, wanted: Json) -> Json:
    """The merge patch that gives `current` the fields of `wanted`, where None stands for absent."""
    patch: Json = {}
    for key, value in wanted.items():
        held = dig(current, key)
        if isinstance(value, dict):
            if inner := difference(held, value):
                patch[key] = inner
        elif value != held and not (value == [] and held is None):
            patch[key] = value
    return patch


def replacing(current: Json | None, wanted: Json) -> Json:
    """`wanted`, with None for each other key of `current`, so that a merge patch removes those."""
    return {**dict.fromkeys(current or ()), **wanted}
