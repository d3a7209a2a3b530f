"""Pods are too many to transcode, so each is decoded as a copy of a sibling, with its own identity."""

import re
import sys
import time
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from nodetide.kube.decode import pods, wire
from nodetide.kube.protobuf import kinds_pb2 as kinds
from nodetide.kube.protobuf.framing import parse
from nodetide.kube.protobuf.transcoding import as_json
from nodetide.model.frozen import Memo
from nodetide.model.pod import Pod, Stage
from nodetide.model.selectors import Labels
from nodetide.model.storage import ClaimRef, Disk

_MOST_PROTOTYPES = 16_000
_KEPT_FOR = 600.0
_TOKEN_VOLUME = re.compile(rb"\n\x15kube-api-access-\w{5}\x12\x00")
"""Admission gives each pod this volume, under a random name. Nothing of its source is read."""
_READ_ANNOTATIONS = tuple(kinds.StringEntry(key=key).SerializeToString() for key in pods.ANNOTATIONS)
_OF_A_DAEMON_SET = kinds.OwnerReference(kind="DaemonSet").SerializeToString()
_OF_A_STATEFUL_SET = kinds.OwnerReference(kind="StatefulSet").SerializeToString()
_fingerprint = msgspec.msgpack.Encoder().encode


class _Prototype(NamedTuple):
    pod: Pod
    reads_labels: bool
    """Its rules go by the values of its own labels."""


class _Progress(NamedTuple):
    """What a pod's status says."""

    status: pods.PodStatus
    if_bound: Stage
    rest: bytes
    """All that bears on more than the stage."""


class _Prototypes(dict[bytes, _Prototype]):
    """It starts afresh now and then, or it would keep the shapes of all workloads that have gone."""

    since = 0.0

    def add(self, key: bytes, prototype: _Prototype) -> None:
        if len(self) >= _MOST_PROTOTYPES or time.monotonic() >= self.since + _KEPT_FOR:
            self.clear()
            self.since = time.monotonic()
        self[key] = prototype


_prototypes = _Prototypes()
_labels: WeakValueDictionary[bytes, Labels] = WeakValueDictionary()


def decode_pod(raw: Raw) -> Pod:
    """Gives what `kube.decode.pods` gives for the same pod as JSON. Raises ValueError."""
    parts = parse(kinds.PodParts, raw)
    parts.DiscardUnknownFields()
    metadata, spec, status = parts.metadata, parts.spec, parts.status
    node_name, owners, annotations = spec.nodeName, metadata.ownerReferences[:], metadata.annotations
    spec.ClearField("nodeName")
    status.ClearField("startTime")
    owner = owners[0] if len(owners) == 1 else b""
    if node_name and owner.startswith(_OF_A_DAEMON_SET):
        _clear_node_affinity(spec, owner)
    claim_names = _take_claim_names(spec) if owner.startswith(_OF_A_STATEFUL_SET) else None
    generated = _take_generated_claims(parts) if status.resourceClaimStatuses else ()
    progress, labels = _progress[status.SerializeToString()], _labels_of(metadata.labels[:])
    shared = (
        _TOKEN_VOLUME.sub(b"", spec.SerializeToString()),
        metadata.namespace,
        owners,
        [each for each in annotations if each.startswith(_READ_ANNOTATIONS)] if annotations else [],
        metadata.deletionTimestamp,
        bool(node_name),
        progress.rest,
    )
    key = blake2b(_fingerprint(shared), digest_size=16).digest()
    known = _prototypes.get(key)
    if known is None or (known.reads_labels and known.pod.labels != labels):
        return _first_of_its_kind(raw, key, labels)
    return replace(
        known.pod,
        name=metadata.name,
        labels=labels,
        uid=metadata.uid,
        node_name=sys.intern(node_name),
        stage=progress.if_bound
        if node_name
        else progress.status.stage(is_bound=False, is_gated=bool(spec.schedulingGates)),
        created=float(metadata.creationTimestamp.seconds),
        volumes=known.pod.volumes and tuple(_own_volumes(known.pod, metadata.name, claim_names)),
        generated_claims=generated,
    )


def _clear_node_affinity(spec: kinds.PodSpec, owner: bytes) -> None:
    """A daemon's names its node, and is not read."""
    if kinds.OwnerReference.FromString(owner).controller:
        spec.affinity.ClearField("nodeAffinity")


def _take_claim_names(spec: kinds.PodSpec) -> list[str]:
    names = []
    for volume in spec.volumes:
        if (source := volume.volumeSource).HasField("persistentVolumeClaim"):
            names.append(source.persistentVolumeClaim.claimName)
            source.persistentVolumeClaim.claimName = ""
    return names


def _take_generated_claims(parts: kinds.PodParts) -> tuple[str | None, ...]:
    claims = {
        each.name: each.resourceClaimName if each.HasField("resourceClaimName") else None
        for each in parts.status.resourceClaimStatuses
    }
    parts.status.ClearField("resourceClaimStatuses")
    entries = (each.name for each in parts.spec.resourceClaims)
    return pods.generated_claims(entries, claims, parts.metadata.namespace or "default")


def _own_volumes(sibling: Pod, name: str, claim_names: list[str] | None) -> Iterator[ClaimRef | Disk]:
    """An ephemeral claim is named after its pod. Without `claim_names`, the others are the sibling's."""
    for volume in sibling.volumes:
        if isinstance(volume, ClaimRef) and volume.ephemeral:
            yield replace(volume, key=f"{sibling.namespace}/{name}{volume.key.removeprefix(sibling.key)}")
        elif isinstance(volume, ClaimRef) and claim_names:
            yield ClaimRef(f"{sibling.namespace}/{claim_names.pop(0)}")
        else:
            yield volume


def _first_of_its_kind(raw: Raw, key: bytes, labels: Labels) -> Pod:
    text = as_json(parse(kinds.Pod, raw))
    pod, written = replace(pods.decode_pod(text), labels=labels), bytes(text)
    # Protection for a while counts from the pod's own start.
    if not (pod.policy.protected_until or pod.gone_by):
        _prototypes.add(key, _Prototype(pod, b"atchLabelKeys" in written))
    return pod


def _labels_of(entries: list[bytes]) -> Labels:
    labels = _labels.get(key := b"".join(entries))
    if labels is None:
        pairs = (parse(kinds.StringEntry, each) for each in entries)
        labels = _labels[key] = wire.labels_of({each.key: each.value for each in pairs})
    return labels


def _read_status(encoded: bytes) -> _Progress:
    message = parse(kinds.PodStatus, encoded)
    status = msgspec.json.decode(as_json(message), type=pods.PodStatus)
    message.ClearField("phase")
    message.ClearField("conditions")
    rest = message.SerializeToString() + bytes([status.is_resize_infeasible])
    return _Progress(status, status.stage(is_bound=True, is_gated=False), rest)


_progress = Memo(_read_status, 2000)
