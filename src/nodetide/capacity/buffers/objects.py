"""Buffers and pod templates, as the API serves them."""

import msgspec

from nodetide.capacity.records import Conditions, Named, Record, RecordMetadata
from nodetide.kube.client import Json
from nodetide.kube.decode import wire
from nodetide.kube.resources import Resource
from nodetide.model.groups import ObjectRef
from nodetide.model.quantity import Quantity

BUFFERS = Resource("autoscaling.x-k8s.io/v1beta1", "capacitybuffers", "CapacityBuffer")
POD_TEMPLATES = Resource("v1", "podtemplates", "PodTemplate")
ACTIVE_CAPACITY = "buffer.x-k8s.io/active-capacity"

_LONGEST_NAME_PART = 225


class NotReady(Exception):
    """Why a buffer comes to no pods. `retry` is False where a watch will tell when that changes."""

    def __init__(self, cause: str, *, retry: bool = False) -> None:
        super().__init__(cause)
        self.retry = retry


class Target(Record, frozen=True):
    kind: str
    name: str
    api_group: str = ""

    @property
    def group(self) -> str:
        """Buffers written for the Cluster Autoscaler may call the core group `core`."""
        return "" if self.api_group == "core" else self.api_group

    @property
    def full_kind(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def __str__(self) -> str:
        return f'{self.full_kind} "{self.name}"'


class Spec(Record, frozen=True):
    provisioning_strategy: str = ""
    pod_template_ref: Named | None = None
    scalable_ref: Target | None = None
    replicas: int | None = None
    percentage: int | None = None
    limits: dict[str, Quantity] | None = None


class BufferStatus(Record, frozen=True):
    provisioning_strategy: str | None = None
    pod_template_ref: Named | None = None
    pod_template_generation: int | None = None
    replicas: int | None = None
    conditions: Conditions = ()


class Buffer(Record, frozen=True):
    metadata: RecordMetadata
    spec: Spec = Spec()
    status: BufferStatus = BufferStatus()

    @property
    def is_ours(self) -> bool:
        """Whether its strategy is the one that this controller serves."""
        return self.spec.provisioning_strategy in ("", ACTIVE_CAPACITY)

    @property
    def managed_template_name(self) -> str:
        return f"capacitybuffer-{self.metadata.name[:_LONGEST_NAME_PART].rstrip('.')}-pod-template"

    @property
    def seniority(self) -> tuple[float, str]:
        """The order in which buffers draw on a quota."""
        return wire.seconds(self.metadata.creation_timestamp), self.metadata.name

    @property
    def reference(self) -> ObjectRef:
        own = self.metadata
        return ObjectRef(BUFFERS.api_version, BUFFERS.kind, own.namespace, own.name, own.uid)


class PodTemplate(Record, frozen=True):
    metadata: RecordMetadata
    template: Json = {}


read_template = msgspec.json.Decoder(PodTemplate).decode
