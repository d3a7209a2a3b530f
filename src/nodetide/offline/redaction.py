"""What a snapshot keeps of each object: the fields that Nodetide's decoders declare, and no other.

A kind or field that a decoder gains is therefore saved with no change here. Annotations are the
exception, since some decoders take them all: their keys are listed below.
"""

from functools import cache, partial
from typing import Any

import msgspec

from nodetide.capacity.buffers.objects import BUFFERS
from nodetide.capacity.requests.objects import REQUESTS
from nodetide.kube.client import Json
from nodetide.kube.decode.readers import Reader
from nodetide.kube.decode.wire import Identity, Wire
from nodetide.kube.files import FileObject
from nodetide.model.kinds import CONTROLLER_KINDS, Kind
from nodetide.offline import kinds
from nodetide.offline.admission import DEFAULT_CLASS_KEYS
from nodetide.offline.fields import Fields, structs_in
from nodetide.providers.clusterapi import decoding
from nodetide.providers.clusterapi.names import CAPACITY, MACHINE, REMOVAL, REVISION, SCALABLE_KINDS, Keys

_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "nodetide.io/cordoned",
    "pv.kubernetes.io/bind-completed",
    "resource.kubernetes.io/pod-claim-name",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    REMOVAL,
    REVISION,
    *DEFAULT_CLASS_KEYS,
}
_ALSO_READ_AS: dict[str, type] = {Kind.STORAGE_CLASS: kinds.Headed}
_ALSO_READ_AS |= dict.fromkeys(CONTROLLER_KINDS, kinds.Workload)
_OF_CLUSTER_API: dict[str, type] = dict.fromkeys(SCALABLE_KINDS, decoding.SCALABLE_FIELDS)
_OF_CLUSTER_API[MACHINE] = decoding.MACHINE_FIELDS


class _Named(Wire):
    metadata: Identity


class Redactor:
    def __init__(self, cluster_api_group: str) -> None:
        keys = self._keys = Keys(cluster_api_group)
        self._prefixes = (CAPACITY, keys.options)
        self._annotations = _ANNOTATIONS | {keys.min_size, keys.max_size, keys.machine}
        self._annotations |= {keys.cluster_name, keys.cluster_namespace, keys.owner_kind, keys.owner_name}
        self._marks = {keys.delete_machine, *keys.paused}
        self._fields = cache(lambda reader: Fields.of([_Named, *_shapes(reader)], self._listed))
        self._machine_template = Fields.of([decoding.TEMPLATE_FIELDS], self._listed)

    def redact(self, found: FileObject) -> Json:
        slim = self._fields(found.reader).keep(msgspec.json.decode(found.raw))
        if found.kind == Kind.PRIORITIES:
            slim["data"] = {"priorities": (slim.get("data") or {}).get("priorities", "")}
        elif found.kind in (BUFFERS.kind, REQUESTS.kind):
            for condition in (slim.get("status") or {}).get("conditions") or ():
                condition["message"] = ""  # It may quote a pod's spec.
        elif found.kind in SCALABLE_KINDS:
            self._narrow_template(found, slim)
            _blank_unread_messages(slim.get("status"))
        return {"apiVersion": found.reader.resource.api_version, "kind": found.kind, **slim}

    def _narrow_template(self, found: FileObject, slim: Json) -> None:
        """Learned templates hold while a fingerprint does, and that covers the bootstrap data too."""
        spec = slim.get("spec")
        template = spec.get("template") if isinstance(spec, dict) else None
        if isinstance(template, dict):
            template["spec"] = self._machine_template.keep(template.get("spec"))
            template[decoding.SAVED_DIGEST] = decoding.decode_scalable(found.raw, self._keys).template.digest

    def _listed(self, annotations: Any) -> dict[str, Any]:
        """Of a mark, only its presence is read."""
        return {
            key: "" if key in self._marks else text
            for key, text in (annotations.items() if isinstance(annotations, dict) else ())
            if key in self._annotations or key in self._marks or key.startswith(self._prefixes)
        }


def _blank_unread_messages(status: Any) -> None:
    """They may quote a cloud's answers."""
    if not isinstance(status, dict):
        return
    _blank_unread_messages(status.get("v1beta2"))
    for condition in status.get("conditions") or ():
        if isinstance(condition, dict) and condition.get("type") not in decoding.CAUSES:
            condition.pop("message", None)


def _shapes(reader: Reader) -> list[type]:
    kind = reader.resource.kind
    if reader.decode is kinds.UNDECODED:
        return [_OF_CLUSTER_API.get(kind, decoding.INFRASTRUCTURE_FIELDS)]
    if isinstance(reader.decode, partial) and "type" in reader.decode.keywords:
        return [reader.decode.keywords["type"]]
    # This reader does not tell which struct it decodes into, so take those of its module that are whole
    # objects. The cost is that a kind may keep a field that is read only of its neighbour.
    function = reader.decode.func if isinstance(reader.decode, partial) else reader.decode
    objects = [
        each
        for each in structs_in(function.__module__)
        if each.__module__ == function.__module__ and {"metadata", "spec"} & {*each.__struct_fields__}
    ]
    assert objects, f"no struct tells what is read of a {kind}"
    return [*objects, *([_ALSO_READ_AS[kind]] if kind in _ALSO_READ_AS else [])]
