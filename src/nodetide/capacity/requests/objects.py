"""ProvisioningRequests as the API serves them, and which of them are ours to answer."""

import msgspec

from nodetide.capacity.records import GROUP, Conditions, Named, Record, RecordMetadata
from nodetide.kube.resources import Resource
from nodetide.model.groups import ObjectRef

VERSIONS = tuple(
    Resource(f"{GROUP}/{version}", "provisioningrequests", "ProvisioningRequest")
    for version in ("v1", "v1beta1")
)
REQUESTS = VERSIONS[0]

CHECK_CAPACITY = f"check-capacity.{GROUP}"
ATOMIC = f"best-effort-atomic-scale-up.{GROUP}"

ACCEPTED = "Accepted"
PROVISIONED = "Provisioned"
BOOKING_EXPIRED = "BookingExpired"
FAILED = "Failed"


class PodSet(Record, frozen=True):
    pod_template_ref: Named = Named("")
    count: int = 0


class _Parameters(Record, frozen=True):
    no_retry: str = ""
    processor_instance: str = ""
    valid_until_seconds: str = msgspec.field(default="", name="ValidUntilSeconds")


class _Spec(Record, frozen=True):
    provisioning_class_name: str = ""
    pod_sets: tuple[PodSet, ...] = ()
    parameters: _Parameters = _Parameters()


class RequestObjectStatus(Record, frozen=True):
    conditions: Conditions = ()


class RequestObject(Record, frozen=True):
    metadata: RecordMetadata
    spec: _Spec = _Spec()
    status: RequestObjectStatus = RequestObjectStatus()

    @property
    def may_grow(self) -> bool:
        return self.spec.provisioning_class_name == ATOMIC

    @property
    def pods(self) -> int:
        return sum(each.count for each in self.spec.pod_sets)

    @property
    def template_keys(self) -> list[str]:
        """One for each pod set."""
        return [f"{self.metadata.namespace}/{each.pod_template_ref.name}" for each in self.spec.pod_sets]

    @property
    def reference(self) -> ObjectRef:
        own = self.metadata
        return ObjectRef(REQUESTS.api_version, REQUESTS.kind, own.namespace, own.name, own.uid)

    def is_for(self, instance: str) -> bool:
        """An autoscaler that has an instance name only checks capacity, for the requests that name it."""
        class_name, named = self.spec.provisioning_class_name, self.spec.parameters.processor_instance
        if self.may_grow:
            return not instance
        if named:
            return named == instance and class_name == CHECK_CAPACITY
        return class_name == instance + CHECK_CAPACITY
