"""The scenario on a real API server. No controller runs, so the cluster stays as it was loaded."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from benchmarks import scenario
from benchmarks.etcd import copy_pod, stored
from nodetide.kube import resources
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import NotFound
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.cluster_api import ClusterApi, install_definitions
from tests.support import devices

T = TypeVar("T")

_WRITERS = 16
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
_RUNNING_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
    queue = iter(items)

    async def writer() -> None:
        for item in queue:
            await work(item)

    await asyncio.gather(*(writer() for _ in range(_WRITERS)))


def running_status(*, ready: bool = True) -> Json:
    now = manifests.timestamp()
    container = {
        "name": "main",
        "image": "example.com/shop/app:1.2.3",
        "imageID": f"example.com/shop/app@sha256:{'0' * 64}",
        "containerID": f"containerd://{'0' * 64}",
        "ready": ready,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": now}},
    }
    conditions = [
        {"type": kind, "status": str(ready or kind != "Ready"), "lastTransitionTime": now}
        for kind in _RUNNING_CONDITIONS
    ]
    return {
        "phase": "Running",
        "podIP": "10.0.0.1",
        "startTime": now,
        "conditions": conditions,
        "containerStatuses": [container],
    }


class LoadedCluster:
    def __init__(self, api: ApiClient, etcd: ApiClient, groups: list[scenario.Group]) -> None:
        self.api = api
        self.etcd = etcd
        self.groups = groups
        self.capi = ClusterApi()
        self.running: list[str] = []
        self._pending: list[str] = []
        self._with_burst: list[Json] = []

    async def load(self, apart: float) -> None:
        await install_definitions(self.api, self.capi.definitions())
        await manifests.create(self.api, node_groups.cluster(self.capi), manifests.storage_class("disk"))
        for group in self.groups:
            await self._add_group(group)
        await for_each(scenario.running(self.groups, apart=apart), self._add_running)

    async def readiness_flips(self, pods: int) -> list[dict[str, bytes]]:
        """Writes for etcd that turn so many pods unready, and then ready again."""
        flips: list[dict[str, bytes]] = []

        async def record(name: str, ready: bool) -> None:
            path = resources.PODS.path("default", name, "status")
            await self.api.patch(path, {"status": running_status(ready=ready)})
            flips.append({name: await stored(self.etcd, name)})

        for ready in (False, True):
            await for_each(self.running[:: max(len(self.running) // pods, 1)], partial(record, ready=ready))
        return flips

    async def add_burst(self, apps: Iterable[scenario.App]) -> None:
        """Its pods exist from now on, but count for nothing until `refuse_burst`."""
        await for_each(apps, self._add_pending)

    async def flood(self, apps: Iterable[scenario.App]) -> None:
        """Unschedulable pods, as fast as etcd takes them. They stay for good."""
        await for_each(apps, partial(self._add_copies, status={"conditions": [UNSCHEDULABLE]}))

    async def add_claimants(self, pods: int) -> None:
        """Like `add_burst`, with a GPU group, and each pod's claim as its controller would make it.

        The group has one full node, since the Cluster Autoscaler allocates no device that is only declared.
        """

        async def add_claim(name: str) -> None:
            pod = await self.api.patch(
                resources.PODS.path("default", name, "status"),
                {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}},
            )
            claim = devices.device_claim(name)
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]}
            claim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            self._with_burst.extend(await manifests.create(self.api, claim))

        self.groups = [*self.groups, scenario.GPU_GROUP]
        await self._add_group(scenario.GPU_GROUP)
        (node,) = scenario.GPU_GROUP.node_names()
        await manifests.create(
            self.api,
            devices.device_class(),
            devices.claim_template("train"),
            devices.resource_slice(node, scenario.GPUS_A_NODE),
            manifests.pod("filler", node_name=node, cpu=scenario.CAPACITY["cpu"]),
        )
        await self.add_burst(scenario.claimants(pods))
        await for_each(self._pending, add_claim)

    async def refuse_burst(self, *, refused: bool = True, only_last: bool = False) -> None:
        """Mark its pods as the scheduler would."""
        status = {"status": {"conditions": [UNSCHEDULABLE] if refused else None}}
        await for_each(
            self._pending[-1:] if only_last else self._pending,
            lambda name: self.api.patch(resources.PODS.path("default", name, "status"), status),
        )

    async def drop_burst(self) -> None:
        paths = [
            manifests.resource_of(each).path("default", each["metadata"]["name"]) for each in self._with_burst
        ]
        await for_each(paths, lambda path: self.api.delete(path, {"propagationPolicy": "Background"}))
        self._pending, self._with_burst = [], []

    async def added_nodes(self) -> int:
        listed = await self.api.get(self.capi.machine_deployments.path("default"))
        return sum(each["spec"]["replicas"] for each in listed["items"]) - sum(
            group.size for group in self.groups
        )

    async def reset(self) -> None:
        """Take back all that an autoscaler did."""

        async def resize(group: scenario.Group) -> None:
            await self.api.patch(
                self.capi.machine_deployments.path("default", group.name), {"spec": {"replicas": group.size}}
            )

        await for_each(self.groups, resize)
        nodes = (await self.api.get(resources.NODES.path()))["items"]
        tainted = [
            resources.NODES.path(name=node["metadata"]["name"])
            for node in nodes
            if node["spec"].get("taints")
        ]
        await for_each(tainted, lambda path: self.api.patch(path, {"spec": {"taints": None}}))
        for path in (
            resources.CONFIG_MAPS.path("kube-system", "cluster-autoscaler-status"),
            resources.LEASES.path("kube-system", "cluster-autoscaler"),
        ):
            with contextlib.suppress(NotFound):
                await self.api.delete(path)

    async def _add_group(self, group: scenario.Group) -> None:
        capi, size = self.capi, {"cpu": scenario.CAPACITY["cpu"], "memory": scenario.CAPACITY["memory"]}
        objects = node_groups.node_group(
            capi, group.name, replicas=group.size, max_size=100_000, node_labels=group.labels, **size
        )
        _, deployment = await manifests.create(self.api, *objects)
        template = deployment["spec"]["template"]

        def owned(kind: str, name: str, owner: Json, **fields: Json) -> Json:
            made = manifests.manifest(
                capi.machines.api_version, kind, name, "default", template["metadata"]["labels"], **fields
            )
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
                key: owner["metadata"][key] for key in ("name", "uid")
            }
            made["metadata"]["ownerReferences"] = [reference | {"controller": True}]
            return made

        (machine_set,) = await manifests.create(
            self.api, owned("MachineSet", group.name, deployment, spec=deployment["spec"])
        )

        async def add_node(name: str) -> None:
            provider_id = f"sandbox://{name}"
            status = {"phase": "Running", "nodeRef": {"name": name}}
            machine = owned(
                "Machine",
                name,
                machine_set,
                spec=template["spec"] | {"providerID": provider_id},
                status=status,
            )
            annotations = {capi.key("machine"): name, capi.key("cluster-namespace"): "default"}
            node = manifests.node(
                name,
                capacity=scenario.CAPACITY,
                labels=group.labels,
                annotations=annotations,
                provider_id=provider_id,
            )
            await manifests.create(
                self.api, machine, node, manifests.csi_node(name, {manifests.CSI_DRIVER: 25})
            )

        await for_each(group.node_names(), add_node)

    async def _add_running(self, app: scenario.App) -> None:
        self.running.extend(await self._add_copies(app, running_status()))

    async def _add_copies(self, app: scenario.App, status: Json) -> list[str]:
        (controller,) = await manifests.create(self.api, app.controller())
        pod = app.pod(0, controller["metadata"]["uid"]) | {"status": status}
        (first,) = await manifests.create(self.api, pod)
        names = [app.pod_name(index) for index in range(len(app.nodes))]
        await copy_pod(self.etcd, first, dict(zip(names[1:], app.nodes[1:], strict=True)))
        return names

    async def _add_pending(self, app: scenario.App) -> None:
        made = await manifests.create(self.api, app.controller()) if app.kind else []
        uid = made[0]["metadata"]["uid"] if made else ""
        for index in range(len(app.nodes)):
            name = app.pod_name(index)
            claims = [manifests.claim(name, "disk")] if app.kind == "StatefulSet" else []
            made += (objects := [*claims, app.pod(index, uid)])
            await manifests.create(self.api, *objects)
            self._pending.append(name)
        self._with_burst += made
