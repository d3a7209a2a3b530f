"""The cluster at one moment, reduced to what the demo shows and checks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from nodetide.capacity.buffers.objects import BUFFERS
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.resources import NODES, PODS
from nodetide.model.quantity import to_milli
from nodetide.sandbox.cluster_api import ClusterApi
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    has_condition,
    is_deleting,
    labels_of,
    name_of,
    owner_of,
)
from nodetide.sandbox.simulation.reconciling import Cache


class MachineState(StrEnum):
    BOOTING = "booting"
    READY = "ready"
    UNNEEDED = "unneeded"
    DRAINING = "draining"
    LEAVING = "leaving"


@dataclass(frozen=True, slots=True, order=True)
class ShownPod:
    app: str
    millicores: int
    running: bool
    daemon: bool


@dataclass(frozen=True, slots=True)
class ShownMachine:
    name: str
    state: MachineState
    millicores: int
    """What its node offers; 0 until it has one."""
    pods: tuple[ShownPod, ...]

    @property
    def apps(self) -> Counter[str]:
        """Its running pods, less those of DaemonSets."""
        return Counter(pod.app for pod in self.pods if pod.running and not pod.daemon)


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    bounds: str
    target: int
    machines: tuple[ShownMachine, ...]


@dataclass(frozen=True, slots=True)
class Picture:
    groups: tuple[Group, ...] = ()
    waiting: tuple[ShownPod, ...] = ()
    buffered: int = 0
    """How many pods the CapacityBuffers ask room for."""

    @property
    def machines(self) -> list[ShownMachine]:
        return [machine for group in self.groups for machine in group.machines]

    @property
    def running(self) -> Counter[str]:
        return sum((machine.apps for machine in self.machines), Counter())

    def has_settled(self, *, pods: dict[str, int], nodes: dict[str, int]) -> bool:
        """Whether just these pods run and none waits, and the groups have just these nodes, all up."""
        return (
            not self.waiting
            and self.running == Counter(pods)
            and all(group.target == len(group.machines) == nodes.get(group.name, 0) for group in self.groups)
            and all(machine.state in (MachineState.READY, MachineState.UNNEEDED) for machine in self.machines)
        )

    def __str__(self) -> str:
        groups = ", ".join(f"{group.name} {len(group.machines)}" for group in self.groups)
        return f"nodes: {groups}; pods: {self.running.total()} running, {len(self.waiting)} waiting"


class Camera:
    """Sees the cluster through the API server, as anyone would. Its `caches` must be kept running."""

    def __init__(self, api: ApiClient, capi: ClusterApi) -> None:
        self._capi = capi
        self._groups = Cache(api, capi.machine_deployments)
        self._machines = Cache(api, capi.machines)
        self._nodes = Cache(api, NODES)
        self._pods = Cache(api, PODS)
        self._buffers = Cache(api, BUFFERS)
        self.caches = (self._groups, self._machines, self._nodes, self._pods, self._buffers)
        self._machines_of = self._machines.index(lambda m: labels_of(m).get(capi.key("deployment-name"), ""))
        self._pods_on = self._pods.index(lambda pod: pod["spec"].get("nodeName", ""))
        self._latest: Picture | None = None
        for cache in self.caches:
            cache.on_change(self._forget)

    def picture(self) -> Picture:
        if self._latest is None:
            groups = sorted(self._groups.items.values(), key=name_of)
            buffered = sum(dig(buffer, "status", "replicas") or 0 for buffer in self._buffers.items.values())
            self._latest = Picture(tuple(map(self._group, groups)), _pods(self._pods_on("")), buffered)
        return self._latest

    def _forget(self, _: Json) -> None:
        self._latest = None

    def _group(self, group: Json) -> Group:
        prefix = self._capi.key("cluster-api-autoscaler-node-group")
        bounds = "..".join(annotations_of(group).get(f"{prefix}-{end}-size", "?") for end in ("min", "max"))
        machines = sorted(
            self._machines_of(name_of(group)), key=lambda m: (m["metadata"]["creationTimestamp"], name_of(m))
        )
        target = dig(group, "spec", "replicas") or 0
        return Group(name_of(group), bounds, target, tuple(map(self._machine, machines)))

    def _machine(self, machine: Json) -> ShownMachine:
        name = name_of(machine)
        node = self._nodes.items.get(name, {})
        offered = to_milli(dig(node, "status", "allocatable", "cpu") or 0)
        return ShownMachine(name, _state(machine, node), offered, _pods(self._pods_on(name)))


def _state(machine: Json, node: Json) -> MachineState:
    taints = {taint["key"] for taint in dig(node, "spec", "taints") or ()}
    if is_deleting(machine):
        return MachineState.LEAVING
    if "ToBeDeletedByClusterAutoscaler" in taints:
        return MachineState.DRAINING
    if not has_condition(node, "Ready"):
        return MachineState.BOOTING
    return MachineState.UNNEEDED if "DeletionCandidateOfClusterAutoscaler" in taints else MachineState.READY


def _pods(pods: Iterable[Json]) -> tuple[ShownPod, ...]:
    return tuple(sorted(_pod(pod) for pod in pods if not is_deleting(pod)))


def _pod(pod: Json) -> ShownPod:
    requests = (dig(container, "resources", "requests", "cpu") for container in pod["spec"]["containers"])
    return ShownPod(
        app=labels_of(pod).get("app") or name_of(pod),
        millicores=sum(to_milli(request or 0) for request in requests),
        running=has_condition(pod, "Ready"),
        daemon=owner_of(pod, "DaemonSet") is not None,
    )
