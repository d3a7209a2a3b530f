"""What the custom resources of autoscaling.x-k8s.io have in common: metadata and conditions."""

import time
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from nodetide.kube.decode import wire

GROUP = "autoscaling.x-k8s.io"
NOT_SERVED = "{} are not served; install the CRD, which needs no restart"
START_WITHIN = 5.0
"""The loop waits no longer for a first list, since real pods must be served however these APIs fare."""
_LONGEST_MESSAGE = 2000


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class RecordMetadata(Record, frozen=True):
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


class Condition(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    last_transition_time: str = ""
    observed_generation: int | None = None


Conditions = tuple[Condition, ...]


def find(conditions: Conditions, kind: str) -> Condition | None:
    return next((each for each in conditions if each.type == kind), None)


def is_true(conditions: Conditions, kind: str) -> bool:
    return any(each.type == kind and each.status == "True" for each in conditions)


def without(conditions: Conditions, *kinds: str) -> Conditions:
    return tuple(each for each in conditions if each.type not in kinds)


def upsert(conditions: Conditions, new: Condition, generation: int, now: float) -> Conditions:
    """The others stay as they are, and the transition time moves only with the status."""
    old = find(conditions, new.type)
    since = old.last_transition_time if old and old.status == new.status else ""
    new = replace(
        new,
        # A message may quote a webhook or a user, and ends up in terminals.
        message="".join(each if each.isprintable() else " " for each in new.message[:_LONGEST_MESSAGE]),
        last_transition_time=since or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
        observed_generation=generation,
    )
    return tuple(new if each is old else each for each in conditions) if old else (*conditions, new)
