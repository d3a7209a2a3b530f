"""What the simulated Cluster API controllers share: their caches, and the rules common to all kinds."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import NotFound
from nodetide.kube.resources import Resource
from nodetide.sandbox.cluster_api import ClusterApi
from nodetide.sandbox.simulation.conditions import condition, with_conditions
from nodetide.sandbox.simulation.objects import annotations_of, dig, key_of, namespace_of, owner_key, owner_of
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue

PAUSED = "cluster.x-k8s.io/paused"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"


class ManagementCaches:
    def __init__(self, api: ApiClient, capi: ClusterApi) -> None:
        self.api = api
        self.capi = capi
        self.caches: list[Cache] = []
        self.clusters = self.watch(capi.clusters)
        self.deployments = self.watch(capi.machine_deployments)
        self.sets = self.watch(capi.machine_sets)
        self.pools = self.watch(capi.machine_pools)
        self.machines = self.watch(capi.machines)
        self.health_checks = self.watch(capi.health_checks)
        self.control_planes = self.watch(capi.control_planes)
        self.sets_of = self.sets.index(lambda item: owner_key(item, "MachineDeployment"))
        self.machines_of_set = self.machines.index(lambda item: owner_key(item, "MachineSet"))
        self.machines_of_pool = self.machines.index(lambda item: owner_key(item, "MachinePool"))
        self._served: dict[tuple[str, str], Resource] = {}

    def watch(self, resource: Resource) -> Cache:
        """The new cache starts with the simulator, so ask for it before that."""
        self.caches.append(Cache(self.api, resource))
        return self.caches[-1]

    def follow(self, cache: Cache, queue: WorkQueue) -> None:
        """Reconcile an object when it changes, and all of them when a Cluster does, for its pause."""
        cache.on_change(lambda item: queue.add(key_of(item)))
        self.clusters.on_change(lambda _: queue.add_each(cache.items.values()))

    def cluster_of(self, item: Json) -> Json | None:
        return self.clusters.items.get(f"{namespace_of(item)}/{dig(item, 'spec', 'clusterName')}")

    def is_paused(self, item: Json) -> bool:
        return PAUSED in annotations_of(item) or bool(dig(self.cluster_of(item), "spec", "paused"))

    async def with_replicas(self, cache: Cache, group: Json) -> Json:
        """The group with `spec.replicas` set, as Cluster API's admission would have left it."""
        if dig(group, "spec", "replicas") is not None:
            return group
        lowest, highest = (
            annotations_of(group).get(self.capi.key(f"cluster-api-autoscaler-node-group-{end}-size"), "")
            for end in ("min", "max")
        )
        replicas = int(lowest) if lowest.isdecimal() and highest.isdecimal() else 1
        return await cache.ensure(group, {"spec": {"replicas": replicas}})

    async def report(
        self,
        cache: Cache,
        group: Json,
        conditions: Sequence[Json] = (),
        deprecated_conditions: Sequence[Json] = (),
        **status: object,
    ) -> None:
        """Write a group's status, with its Paused condition. A paused group reports nothing else."""
        if self.is_paused(group):
            wanted = with_conditions(group, [condition("Paused", True, "Paused")])
        else:
            conditions = [condition("Paused", False, "NotPaused"), *conditions]
            wanted = with_conditions(group, conditions, deprecated_conditions)
            wanted |= {**status, "observedGeneration": group["metadata"]["generation"]}
        await cache.ensure(group, {"status": wanted}, "status")

    async def has_lost_owner(self, item: Json, owners: Cache) -> bool:
        """The real garbage collector takes half a minute to notice a new CRD, and need not be running."""
        reference = owner_of(item, owners.resource.kind)
        if reference is None:
            return False
        if (
            dig(owners.items.get(owner_key(item, owners.resource.kind)), "metadata", "uid")
            == reference["uid"]
        ):
            return False
        try:
            owner = await self.api.get(owners.resource.path(namespace_of(item), reference["name"]))
        except NotFound:
            return True
        return bool(owner["metadata"]["uid"] != reference["uid"])

    async def infrastructure_of(self, group: Json) -> Json:
        """The object behind the group's `infrastructureRef`, of any kind. Empty if there is none."""
        reference = dig(group, "spec", "template", "spec", "infrastructureRef") or {}
        api_group = reference.get("apiGroup") or reference.get("apiVersion", "").rpartition("/")[0]
        if not (api_group and reference.get("kind") and reference.get("name")):
            return {}
        kind = (api_group, reference["kind"])
        if known := self._served.get(kind):
            with suppress(NotFound):
                return await self.api.get(known.path(namespace_of(group), reference["name"]))
        with suppress(NotFound):
            self._served[kind] = await self._discover(*kind)
            return await self.api.get(self._served[kind].path(namespace_of(group), reference["name"]))
        return {}

    async def _discover(self, api_group: str, kind: str) -> Resource:
        for version in (await self.api.get(f"/apis/{api_group}"))["versions"]:
            for served in (await self.api.get(f"/apis/{version['groupVersion']}"))["resources"]:
                if served["kind"] == kind and "/" not in served["name"]:
                    return Resource(version["groupVersion"], served["name"], kind)
        raise NotFound(f"{api_group} serves no {kind}", 404)


def wake_owner(queue: WorkQueue, kind: str) -> Callable[[Json], None]:
    return lambda item: queue.add(owner_key(item, kind))


def selector_text(group: Json) -> str:
    labels = dig(group, "spec", "selector", "matchLabels") or {}
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def scaling_up(desired: int, existing: int, obstacle: str = "") -> Json:
    if existing >= desired:
        return condition("ScalingUp", False, "NotScalingUp")
    message = f"Scaling up from {existing} to {desired} replicas"
    blocked = f" is blocked because:\n* {obstacle}" if obstacle else ""
    return condition("ScalingUp", True, "ScalingUp", message + blocked)


def scaling_phase(desired: int, existing: int) -> str:
    return "Running" if desired == existing else "ScalingUp" if desired > existing else "ScalingDown"
