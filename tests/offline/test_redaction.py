"""A snapshot's list of fields covers all that the decoders read."""

import inspect as source
import re

import pytest
from msgspec import inspect

from nodetide.capacity.buffers import objects as buffers
from nodetide.capacity.buffers import resource_quotas
from nodetide.kube.decode import (
    devices,
    nodes,
    pods,
    priorities,
    requests,
    shapes,
    slices,
    storage,
    wire,
    workloads,
)
from nodetide.kube.decode.readers import READERS
from nodetide.offline import kinds
from nodetide.offline.redaction import FIELDS, SCALAR, keep
from nodetide.providers.clusterapi import decoding, offline

TEXTS = dict[str, str]
CONTROLLER = (workloads._Controller, kinds.WorkloadObject)
STRUCTS = {
    "Node": [nodes._Node],
    "Namespace": [nodes._Namespace],
    "Pod": [pods.PodObject],
    "PodTemplate": [buffers.PodTemplate],
    "PodDisruptionBudget": [workloads._Budget],
    "DaemonSet": [workloads._DaemonSet, kinds.WorkloadObject],
    **dict.fromkeys(("ReplicaSet", "ReplicationController", "StatefulSet", "Job"), CONTROLLER),
    "PersistentVolumeClaim": [storage._Claim],
    "PersistentVolume": [storage._Volume],
    "StorageClass": [storage._Class, kinds.AnyObject],
    "CSIStorageCapacity": [storage._Capacity],
    "CSIDriver": [storage._Driver],
    "CSINode": [storage._CsiNode],
    "VolumeAttachment": [storage._Attachment],
    "DeviceClass": [devices._Class],
    "ResourceSlice": [slices._Slice],
    "DeviceTaintRule": [slices._Rule],
    "Service": [workloads._Service],
    "ResourceClaim": [devices._Claim],
    "ResourceClaimTemplate": [devices._Template],
    "ConfigMap": [priorities._ConfigMap],
    "ResourceQuota": [resource_quotas._Object],
}
PARSED_LATER = {
    "labels": TEXTS,
    "nodeSelector": TEXTS,
    "overhead": TEXTS,
    "resources": requests.Requirements,
    "tolerations": wire.Toleration,
    "topologySpreadConstraints": shapes.SpreadConstraint,
    "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution": wire.NodeSelectorTerms,
    "podAffinity.requiredDuringSchedulingIgnoredDuringExecution": shapes._Term,
    "podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution": shapes._Term,
    "spec.selector": wire.LabelSelector | None,
    "PodTemplate.template": pods.PodObject,
    "ResourceClaim.spec": devices._ClaimSpec,
    "ResourceClaimTemplate.spec.spec": devices._ClaimSpec,
    "MachineDeployment.spec.template.spec": decoding._TemplateSpec,
    "status.capacity": TEXTS,
}
"""These are first decoded as raw JSON. The key is the end of the path."""
ONLY_PRESENCE = re.compile(
    r"\.(schedulingGates|workloadRef|schedulingGroup|derivedAttributes|basic"
    r"|nodeAllocatableResource(s|Mappings)\.\*)$"
)
LEFT_OUT = re.compile(
    r"\.annotations\.\*$|^ConfigMap\.data\.\*$"  # Only listed keys are kept.
    r"|^(CapacityBuffer|ProvisioningRequest)\.status\.conditions\.message$"  # It is blanked.
    r"|^PodTemplate\.metadata\.resourceVersion$"  # Only a write needs it.
    r"|^Machine\w*\.(apiVersion|kind)$|\.nodetide\.io/digest$"  # The snapshot writes these itself.
)


def unlisted(info, fields, path):
    """Yield the paths that `info` declares and that a snapshot would lose."""
    is_raw = isinstance(info, inspect.RawType) or isinstance(
        getattr(info, "value_type", None), inspect.AnyType
    )
    if LEFT_OUT.search(path) or isinstance(info, inspect.NoneType):
        return
    if fields is None:
        yield path
    elif is_raw and not ONLY_PRESENCE.search(path):
        (later,) = (shape for end, shape in PARSED_LATER.items() if f".{path}".endswith(f".{end}"))
        yield from unlisted(inspect.type_info(later), fields, path)
    elif isinstance(info, inspect.StructType):
        for field in info.fields:
            yield from unlisted(field.type, fields.get(field.encode_name), f"{path}.{field.encode_name}")
    elif isinstance(info, inspect.UnionType):
        for each in info.types:
            yield from unlisted(each, fields, path)
    elif isinstance(info, inspect.CollectionType):
        yield from unlisted(info.item_type, fields, path)
    elif isinstance(info, inspect.DictType):
        yield from unlisted(info.value_type, fields.get("*"), f"{path}.*")
    elif not is_raw and fields is not SCALAR:
        yield path


@pytest.mark.parametrize(
    "reader", [*READERS.values(), *kinds.CLUSTER_READERS], ids=lambda each: each.resource.kind
)
def test_every_field_that_a_decoder_declares_is_kept(reader):
    kind = reader.resource.kind
    for struct in STRUCTS.get(kind) or [reader.decode.keywords["type"]]:
        assert list(unlisted(inspect.type_info(struct), FIELDS[kind], kind)) == []


@pytest.mark.parametrize(
    ("kind", "struct", "fields"),
    [
        ("Machine", decoding._Machine, offline.MACHINE_FIELDS),
        ("MachineDeployment", decoding._Scalable, offline.SCALABLE_FIELDS),
        ("Infrastructure", decoding._Infrastructure, offline.INFRASTRUCTURE_FIELDS),
    ],
)
def test_every_field_that_cluster_api_reads_is_kept(kind, struct, fields):
    assert list(unlisted(inspect.type_info(struct), fields, kind)) == []


def test_a_field_that_is_missing_from_the_list_is_noticed():
    spec = {name: inner for name, inner in FIELDS["Pod"]["spec"].items() if name != "tolerations"}
    found = unlisted(inspect.type_info(pods.PodObject), FIELDS["Pod"] | {"spec": spec}, "Pod")
    assert list(found) == ["Pod.spec.tolerations"]


@pytest.mark.parametrize("module", [nodes, storage, devices, workloads])
def test_every_annotation_that_a_decoder_looks_up_is_kept(module):
    listed = {key for fields in FIELDS.values() for key in fields["metadata"].get("annotations", ())}
    looked_up = re.findall(r'\.annotation\((?:"(.+?)"|(\w+))\)', source.getsource(module))
    assert {text or getattr(module, name) for text, name in looked_up} <= listed


def test_nothing_unlisted_survives_in_whatever_form_it_comes():
    pod = {
        "metadata": {"name": {"secret": "x"}, "labels": {"a": "b", "c": {"secret": "x"}}},
        "spec": {"containers": ["secret", {"name": "main", "env": "secret"}], "affinity": "secret"},
    }
    assert keep(pod, FIELDS["Pod"]) == {
        "metadata": {"name": {}, "labels": {"a": "b", "c": {}}},
        "spec": {"containers": ["", {"name": "main"}], "affinity": ""},
    }
