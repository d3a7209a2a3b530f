"""What a group's machines turn out to be, whatever the group declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodetide.kube.client import Json
from nodetide.sandbox.cluster_api import CAPACITY_PREFIX
from nodetide.sandbox.manifests import ZONE_LABEL, Strings
from nodetide.sandbox.simulation.objects import annotations_of, dig

UNTIL_RELEASED = float("inf")


@dataclass(frozen=True, slots=True, kw_only=True)
class Late:
    """What a node gains `seconds` after it registers. Until then it lacks these, even if declared.

    `startup_taints` are there until then, and an `unready` node is not Ready until then.
    """

    seconds: float = UNTIL_RELEASED
    labels: Strings = field(default_factory=dict)
    taints: Sequence[str] = ()
    resources: Strings = field(default_factory=dict)
    csi_drivers: Mapping[str, int | None] = field(default_factory=dict)
    devices: Mapping[str, int] = field(default_factory=dict)
    startup_taints: Sequence[str] = ()
    unready: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineProfile:
    """A field left as None follows the group's declaration; any other value takes its place.

    Taints are written `key=value:Effect`. `csi_drivers` gives each driver's volume limit, and `devices`
    each DRA driver's number of GPUs. `allocatable` overlays the capacity. A machine with a `failure`
    reports that message as its `failureMessage`, and gets no node unless it `recovers`.
    """

    capacity: Strings | None = None
    allocatable: Strings | None = None
    labels: Strings | None = None
    taints: Sequence[str] | None = None
    csi_drivers: Mapping[str, int | None] | None = None
    devices: Mapping[str, int] | None = None
    late: Late | None = None
    boot_seconds: float = 0.0
    shutdown_seconds: float = 0.0
    registers: bool = True
    gets_provider_id: bool = True
    failure: str = ""
    recovers: bool = False


def as_declared(profile: MachineProfile, group: Json, infrastructure: Json) -> MachineProfile:
    """Fill the profile's gaps from the group's template, annotations and infrastructure object."""
    stated = {
        key.removeprefix(CAPACITY_PREFIX): value
        for key, value in annotations_of(group).items()
        if key.startswith(CAPACITY_PREFIX) and value
    }
    machine = dig(group, "spec", "template", "spec") or {}
    resources = {
        "cpu": stated.get("cpu"),
        "memory": stated.get("memory"),
        "ephemeral-storage": stated.get("ephemeral-disk"),
        "pods": stated.get("maxPods"),
        stated.get("gpu-type", ""): stated.get("gpu-count"),
    }
    capacity = {**(dig(infrastructure, "status", "capacity") or {}), **_present(resources)}
    platform = {
        "kubernetes.io/arch": dig(infrastructure, "status", "nodeInfo", "architecture"),
        "kubernetes.io/os": dig(infrastructure, "status", "nodeInfo", "operatingSystem"),
        ZONE_LABEL: machine.get("failureDomain"),
    }
    labels = _pairs(stated.get("labels", "")) if profile.labels is None else profile.labels
    taints = [
        f"{taint['key']}={taint.get('value', '')}:{taint['effect']}" for taint in machine.get("taints", ())
    ]
    taints += [text for text in stated.get("taints", "").split(",") if text]
    limits = _pairs(stated.get("csi-driver", ""))
    drivers = {driver: int(limit) or None for driver, limit in limits.items() if limit.isdecimal()}
    gpus = stated.get("gpu-count", "")
    devices = {stated["dra-driver"]: int(gpus)} if "dra-driver" in stated and gpus.isdecimal() else {}
    return replace(
        profile,
        capacity=capacity if profile.capacity is None else profile.capacity,
        labels={**_present(platform), **labels},
        taints=taints if profile.taints is None else profile.taints,
        csi_drivers=drivers if profile.csi_drivers is None else profile.csi_drivers,
        devices=devices if profile.devices is None else profile.devices,
    )


def _present(values: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in values.items() if key and value}


def _pairs(text: str) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in text.split(",") if "=" in entry)
