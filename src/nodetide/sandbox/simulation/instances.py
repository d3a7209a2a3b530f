"""The simulated cloud: instances that boot, register a Node, and go."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from nodetide.kube.client import Json
from nodetide.kube.errors import Conflict, NotFound
from nodetide.kube.resources import CSI_NODES, NODES, PODS
from nodetide.sandbox import manifests
from nodetide.sandbox.simulation.objects import dig, is_tied_to_node, key_of, reference_to
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, Late, MachineProfile, as_declared
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

T = TypeVar("T")

UNINITIALIZED_TAINT = "node.cluster.x-k8s.io/uninitialized"
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


@dataclass(frozen=True, slots=True)
class RemovedInstance:
    """An instance that went. `pods` died with it, or were left for Cluster API to drain.

    DaemonSet, mirror and finished pods are left out.
    """

    group: str
    name: str
    had_node: bool
    pods: tuple[str, ...]


@dataclass(slots=True)
class SimulatedInstance:
    """`group` is `namespace/name`. The Node, and the Machine if there is one, share the instance's name."""

    name: str
    group: str
    profile: MachineProfile
    boots_at: float
    registered: bool = False
    completes_at: float | None = None
    stops_at: float | None = None
    is_deleting: bool = False
    undrained: set[str] = field(default_factory=set)
    cloud_id: str = ""
    """Only an instance that is not Cluster API's has one."""

    @property
    def provider_id(self) -> str:
        return self.cloud_id or f"sandbox:///{self.name}"


@dataclass(slots=True)
class _Controls:
    profile: MachineProfile
    boots_released: float = 0
    late_released: bool = False


class Instances:
    """Groups are named `name` or `namespace/name`."""

    def __init__(self, nodes: Cache, default_profile: MachineProfile) -> None:
        self.by_name: dict[str, SimulatedInstance] = {}
        self.removals: list[RemovedInstance] = []
        self.queue = WorkQueue(self._advance)
        self._nodes = nodes
        self._api = nodes.api
        self._default = _Controls(default_profile)
        self._controls: dict[str, _Controls] = {}

    def set_profile(self, group: str, profile: MachineProfile) -> None:
        """Applies to the machines that the group launches from now on."""
        self._controls[group] = _Controls(profile)

    def release(self, group: str, count: int | None = None) -> None:
        """Let `count` machines, or all, boot that wait UNTIL_RELEASED. They need not exist yet."""
        self._named(group).boots_released += float("inf") if count is None else count
        self._advance_all()

    def release_late(self, group: str) -> None:
        """Give the group's nodes, present and future, what their profile calls late."""
        self._named(group).late_released = True
        self._advance_all()

    def launch(self, name: str, group_key: str, declaration: Json, infrastructure: Json) -> SimulatedInstance:
        profile = as_declared(self._controls_of(group_key).profile, declaration, infrastructure)
        instance = SimulatedInstance(name, group_key, profile, time.monotonic() + profile.boot_seconds)
        self.by_name[name] = instance
        self.queue.add(name)
        return instance

    async def terminate(self, instance: SimulatedInstance) -> float:
        """Stop the instance and remove its Node. If it is still shutting down, return the seconds left."""
        if instance.stops_at is None:
            instance.stops_at = time.monotonic() + instance.profile.shutdown_seconds
        if (left := instance.stops_at - time.monotonic()) > 0:
            return left
        # Asked of the server, since a cache might still hold a pod that was drained a moment ago.
        on_node = await self._api.get(PODS.path(), {"fieldSelector": f"spec.nodeName={instance.name}"})
        await self._remove_node(instance.name)
        if self.by_name.pop(instance.name, None):
            lost = instance.undrained | {key_of(pod) for pod in on_node["items"] if needs_draining(pod)}
            self.removals.append(
                RemovedInstance(instance.group, instance.name, instance.registered, tuple(sorted(lost)))
            )
        return 0

    def _named(self, group: str) -> _Controls:
        return self._controls.setdefault(group, _Controls(self._default.profile))

    def _controls_of(self, key: str) -> _Controls:
        return self._controls.get(key) or self._controls.get(key.partition("/")[2], self._default)

    def _advance_all(self) -> None:
        for name in self.by_name:
            self.queue.add(name)

    async def _advance(self, name: str) -> None:
        instance = self.by_name.get(name)
        if instance is None or instance.stops_at is not None:
            return
        profile, controls, now = instance.profile, self._controls_of(instance.group), time.monotonic()
        if (
            (profile.failure and not profile.recovers)
            or not profile.registers
            or not profile.gets_provider_id
        ):
            return
        if not instance.registered:
            if instance.boots_at == UNTIL_RELEASED and controls.boots_released >= 1:
                controls.boots_released -= 1
                instance.boots_at = now
            if now < instance.boots_at:
                self.queue.add_after(instance.boots_at - now, name)
                return
            await self._register(instance)
        if profile.late and instance.completes_at is not None and name in self.by_name:
            if now < instance.completes_at and not controls.late_released:
                self.queue.add_after(instance.completes_at - now, name)
                return
            await self._complete(instance, profile.late)
            instance.completes_at = None

    async def _register(self, instance: SimulatedInstance) -> None:
        profile, late = instance.profile, instance.profile.late or Late()
        early_taints = [text for text in profile.taints or () if text not in late.taints]
        node = manifests.node(
            instance.name,
            capacity=_without(profile.capacity, late.resources),
            allocatable=_without(profile.allocatable, late.resources),
            labels=_without(profile.labels, late.labels),
            provider_id=instance.provider_id,
        )
        node["status"]["conditions"] = _conditions(not late.unready)
        uninitialized = [] if instance.cloud_id else [UNINITIALIZED_TAINT]
        node["spec"]["taints"] = _with_taints([], [*early_taints, *late.startup_taints, *uninitialized])
        # Drivers first: the scheduler applies no volume limit to a node without them.
        await self._add_drivers(instance.name, _without(profile.csi_drivers, late.csi_drivers))
        try:
            node = await self._api.create(NODES.path(), node)
        except Conflict:
            node = await self._api.get(NODES.path(name=instance.name))
        await self._add_devices(node, _without(profile.devices, late.devices))
        instance.registered = True
        instance.completes_at = time.monotonic() + late.seconds
        if instance.name not in self.by_name or instance.stops_at is not None:
            await self._remove_node(instance.name)  # It was terminated meanwhile.

    async def _complete(self, instance: SimulatedInstance, late: Late) -> None:
        node = await self._api.get(NODES.path(name=instance.name))
        if late.csi_drivers:
            await self._add_drivers(
                instance.name, {**(instance.profile.csi_drivers or {}), **late.csi_drivers}
            )
        await self._add_devices(node, late.devices)
        status: Json = {"capacity": dict(late.resources), "allocatable": dict(late.resources)}
        if late.unready:
            status["conditions"] = _conditions(True)
        node = await self._nodes.ensure(node, {"status": status}, "status")
        passing = {manifests.taint(text)["key"] for text in late.startup_taints}
        kept = [taint for taint in dig(node, "spec", "taints") or () if taint["key"] not in passing]
        wanted = {
            "metadata": {"labels": dict(late.labels)},
            "spec": {"taints": _with_taints(kept, late.taints)},
        }
        await self._nodes.ensure(node, wanted)

    async def _add_drivers(self, name: str, limits: Mapping[str, int | None]) -> None:
        if limits:
            wanted = manifests.csi_node(name, limits)
            try:
                await self._api.create(CSI_NODES.path(), wanted)
            except Conflict:
                await self._api.patch(CSI_NODES.path(name=name), {"spec": wanted["spec"]})

    async def _add_devices(self, node: Json, counts: Mapping[str, int]) -> None:
        name = node["metadata"]["name"]
        for driver, count in counts.items():
            devices = [{"name": f"gpu-{n}", "attributes": {"type": {"string": "gpu"}}} for n in range(count)]
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": devices}
            published = manifests.manifest(
                "resource.k8s.io/v1", "ResourceSlice", f"{name}-{driver}", spec=spec
            )
            published["metadata"]["ownerReferences"] = [
                reference_to(node)
            ]  # The garbage collector removes it.
            with suppress(Conflict):
                await manifests.create(self._api, published)

    async def _remove_node(self, name: str) -> None:
        for resource in (NODES, CSI_NODES):
            with suppress(NotFound):
                await self._api.delete(resource.path(name=name))


def _without(values: Mapping[str, T] | None, withheld: Mapping[str, object]) -> dict[str, T]:
    return {key: value for key, value in (values or {}).items() if key not in withheld}


def _with_taints(taints: Sequence[Json], more: Sequence[str]) -> list[Json]:
    """A node may not hold two taints of one key and effect, so the later one wins."""
    combined = [*taints, *map(manifests.taint, more)]
    return list({(taint["key"], taint["effect"]): taint for taint in combined}.values())


def _conditions(ready: bool) -> list[Json]:
    """Cluster API counts a Node as healthy only if it also denies each pressure."""
    readiness = manifests.ready_condition(ready)
    denials = ({**readiness, "type": kind, "status": "False", "reason": f"No{kind}"} for kind in PRESSURES)
    return [readiness, *denials]


def needs_draining(pod: Json) -> bool:
    return dig(pod, "status", "phase") not in ("Succeeded", "Failed") and not is_tied_to_node(pod)
