"""From a pod or a pod template to the shape of a buffer's pods. Arguments are never changed."""

import copy
from collections.abc import Callable, Collection

import msgspec

from nodetide.capacity.buffers.objects import BUFFERS, Buffer, NotReady
from nodetide.kube.client import Json
from nodetide.kube.decode.pods import PodObject, pod_from_template
from nodetide.model.pod import Owner, Pod

_POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_LABELS_OF_ONE_POD = (_POD_NAME_LABEL, "apps.kubernetes.io/pod-index")
_TOKEN_VOLUME = "kube-api-access-"
_NEVER_BLOCKS_A_DRAIN = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


def template_of(source: Json) -> Json:
    """The labels, annotations and spec of a pod or template, without what ties it to one node or moment."""
    metadata, spec = source.get("metadata") or {}, copy.deepcopy(source.get("spec") or {})
    for field in ("nodeName", "ephemeralContainers"):
        spec.pop(field, None)
    # Its name has a random suffix, so no two copies would ever be equal.
    _drop_volumes(spec, lambda volume: volume["name"].startswith(_TOKEN_VOLUME))
    kept = {field: dict(metadata[field]) for field in ("labels", "annotations") if metadata.get(field)}
    return {"metadata": kept, "spec": spec}


def sibling_of(pod: Json, unshared_claims: Collection[str] = ()) -> Json:
    """The template for another pod like this one: its name and its own claims stay behind."""
    template, name = template_of(pod), pod["metadata"]["name"]
    spec = template["spec"]
    _drop_volumes(spec, lambda volume: _claim(volume) in unshared_claims or _is_named_after(volume, name))
    if spec.get("hostname") == name:
        del spec["hostname"]
    for label in _LABELS_OF_ONE_POD:
        template["metadata"].get("labels", {}).pop(label, None)
    return template_of(template)


def resolved_locally(source: Json) -> Json:
    """What can be told without the API server: a limit stands in for a missing request."""
    template = template_of(source)
    for holder in (template["spec"], *_containers(template["spec"])):
        resources = holder.get("resources") or {}
        if limits := resources.get("limits"):
            resources["requests"] = limits | (resources.get("requests") or {})
    return template


def placeholder(buffer: Buffer, source: Json) -> Pod:
    """The pod that stands for each of the buffer's. Raises NotReady."""
    owner = Owner(BUFFERS.group, BUFFERS.kind, buffer.metadata.name, buffer.metadata.uid)
    return stand_in(source, buffer.metadata.namespace, owner)


def stand_in(source: Json, namespace: str, owner: Owner) -> Pod:
    """For pods of this template that do not exist, and only hold room. Raises NotReady."""
    template = template_of(source)
    # Another controller's template may be a plain copy of a StatefulSet's pod.
    copied_from = template["metadata"].get("labels", {}).get(_POD_NAME_LABEL, "")
    # The claim of a generic ephemeral volume is made for a pod, so there can be none yet.
    _drop_volumes(
        template["spec"], lambda volume: "ephemeral" in volume or _is_named_after(volume, copied_from)
    )
    template["metadata"]["annotations"] = _NEVER_BLOCKS_A_DRAIN
    try:
        decoded = msgspec.json.decode(msgspec.json.encode(template), type=PodObject)
        return pod_from_template(decoded, namespace, owner)
    except ValueError as error:
        raise NotReady(f"the pod template cannot be read: {error}") from error


def _claim(volume: Json) -> str:
    return str((volume.get("persistentVolumeClaim") or {}).get("claimName", ""))


def _is_named_after(volume: Json, pod_name: str) -> bool:
    return bool(pod_name) and f"-{pod_name}-" in f"-{_claim(volume)}-"


def _containers(spec: Json) -> list[Json]:
    return [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]


def _drop_volumes(spec: Json, unwanted: Callable[[Json], bool]) -> None:
    """Mounts of no volume go too. A StatefulSet's template has such, and they make a pod invalid."""
    _keep(spec, "volumes", lambda volume: not unwanted(volume))
    names = {volume["name"] for volume in spec.get("volumes", ())}
    for container in _containers(spec):
        for field in ("volumeMounts", "volumeDevices"):
            _keep(container, field, lambda mount: mount["name"] in names)


def _keep(holder: Json, field: str, wanted: Callable[[Json], bool]) -> None:
    if kept := list(filter(wanted, holder.pop(field, None) or ())):
        holder[field] = kept
