"""What the custom resources of autoscaling.x-k8s.io have in common."""

from datetime import datetime

import msgspec

from nodetide.kube.decode import wire

GROUP = "autoscaling.x-k8s.io"
NOT_SERVED = "{} are not served; install the CRD, which needs no restart"
START_WITHIN = 5.0
"""The loop waits no longer for a first list, since real pods must be served however these APIs fare."""


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Metadata(Record, frozen=True):
    name: str
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[wire.OwnerReference] = []

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Named(Record, frozen=True):
    name: str
