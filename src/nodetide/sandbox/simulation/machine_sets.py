"""A MachineSet keeps its number of Machines, and chooses which to delete as Cluster API does."""

import asyncio
import random
from collections.abc import Sequence
from datetime import datetime

from nodetide.kube.client import Json
from nodetide.sandbox.manifests import manifest
from nodetide.sandbox.simulation.conditions import condition, find_condition, is_false
from nodetide.sandbox.simulation.management import ManagementCaches, scaling_up, selector_text, wake_owner
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    owner_key,
    reference_to,
)
from nodetide.sandbox.simulation.reconciling import WorkQueue

FINALIZER = "machine.cluster.x-k8s.io"
_CREATED_AT_ONCE = 16
SKIP_PREFLIGHT_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
_CHECK = "ControlPlaneIsStable"


def choose_victims(machines: Sequence[Json], replicas: int, order: str, delete_mark: str) -> list[Json]:
    """The Machines to delete. Those already deleting count towards the surplus, and so absorb it."""

    def rank(machine: Json) -> tuple[bool, bool, bool, bool, float, str]:
        created = datetime.fromisoformat(machine["metadata"]["creationTimestamp"]).timestamp()
        return (
            not is_deleting(machine),
            delete_mark not in annotations_of(machine),
            dig(machine, "status", "phase") != "Updating",
            is_healthy(machine),
            {"Oldest": created, "Newest": -created}.get(order, 0.0),
            name_of(machine),
        )

    surplus = max(len(machines) - replicas, 0)
    return [machine for machine in sorted(machines, key=rank)[:surplus] if not is_deleting(machine)]


def is_healthy(machine: Json) -> bool:
    failing = any(is_false(machine, kind) for kind in ("NodeHealthy", "HealthCheckSucceeded"))
    return bool(dig(machine, "status", "nodeRef")) and not failing


def member_name(owner: Json) -> str:
    """It also names the Node, so it must fit in the hostname label."""
    return f"{name_of(owner)[:56].rstrip('.')}-{''.join(random.choices('bcdfghjklmnpqrstvwxz2456789', k=6))}"


async def keep_count(management: ManagementCaches, owner: Json, cached: Sequence[Json], labels: Json) -> None:
    """Create or delete Machines of a set or pool until there are `spec.replicas`."""
    api, capi, spec = management.api, management.capi, owner["spec"]
    order = dig(spec, "deletion", "order") or spec.get("deletePolicy", "Random")

    def victims(machines: Sequence[Json]) -> list[Json]:
        return choose_victims(machines, spec["replicas"], order, capi.key("delete-machine"))

    if len(cached) >= spec["replicas"] and not victims(cached):
        return
    # The cache may lack a Machine just created, or a mark written just before the resize.
    path = capi.machines.path(namespace_of(owner))
    listed = await api.get(path, {"labelSelector": selector_text(owner)})
    machines = [item for item in listed["items"] if owner_key(item, owner["kind"]) == key_of(owner)]
    for victim in victims(machines):
        await management.machines.delete(victim)
    for missing in range(spec["replicas"] - len(machines), 0, -_CREATED_AT_ONCE):
        batch = [_new_machine(management, owner, labels) for _ in range(min(missing, _CREATED_AT_ONCE))]
        # Every request ends before a failure is raised, so that the next attempt counts them all.
        outcomes = await asyncio.gather(*(api.create(path, new) for new in batch), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome


def _new_machine(management: ManagementCaches, owner: Json, labels: Json) -> Json:
    capi, template = management.capi, owner["spec"]["template"]
    machine = manifest(
        capi.machines.api_version,
        "Machine",
        member_name(owner),
        namespace_of(owner),
        {
            **labels_of(template),
            **(dig(owner, "spec", "selector", "matchLabels") or {}),
            capi.key("cluster-name"): owner["spec"]["clusterName"],
            **labels,
        },
        annotations_of(template),
        spec=template["spec"],
    )
    machine["metadata"] |= {"ownerReferences": [reference_to(owner)], "finalizers": [FINALIZER]}
    return machine


def count_ready(machines: Sequence[Json]) -> int:
    staying = (machine for machine in machines if is_healthy(machine) and not is_deleting(machine))
    return sum(find_condition(machine, "NodeHealthy").get("status") == "True" for machine in staying)


class MachineSets:
    def __init__(self, management: ManagementCaches) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        management.follow(management.sets, self.queue)
        management.machines.on_change(wake_owner(self.queue, "MachineSet"))
        management.deployments.on_change(lambda item: self.queue.add_each(management.sets_of(key_of(item))))
        management.control_planes.on_change(lambda _: self.queue.add_each(management.sets.items.values()))

    async def _reconcile(self, key: str) -> None:
        management = self._management
        machine_set = management.sets.items.get(key)
        if machine_set is None or is_deleting(machine_set):
            return
        if await management.has_lost_owner(machine_set, management.deployments):
            await management.sets.delete(machine_set)
            return
        machine_set = await management.with_replicas(management.sets, machine_set)
        machines = management.machines_of_set(key)
        desired, obstacle = machine_set["spec"]["replicas"], preflight_failure(management, machine_set)
        is_held = bool(obstacle) and len(machines) < desired
        if not (management.is_paused(machine_set) or obstacle):
            await self._remediate(machines)
        if not (management.is_paused(machine_set) or is_held):
            label = {management.capi.key("set-name"): name_of(machine_set)[:63].rstrip("-.")}
            await keep_count(management, machine_set, machines, label)
        ready = count_ready(machines)
        await management.report(
            management.sets,
            machine_set,
            [scaling_up(desired, len(machines), obstacle)],
            [_machines_created(obstacle if is_held else "")],
            replicas=len(machines),
            readyReplicas=ready,
            availableReplicas=ready,
            selector=selector_text(machine_set) or None,
        )

    async def _remediate(self, machines: Sequence[Json]) -> None:
        for machine in machines:
            if is_false(machine, "OwnerRemediated") and not is_deleting(machine):
                await self._management.machines.delete(machine)


def _machines_created(obstacle: str) -> Json:
    if not obstacle:
        return {"type": "MachinesCreated", "status": "True"}
    return {**condition("MachinesCreated", False, "PreflightCheckFailed", obstacle), "severity": "Error"}


def preflight_failure(management: ManagementCaches, machine_set: Json) -> str:
    """The result is Cluster API's message, or empty if Machines may be created."""
    skipped = {name.strip() for name in annotations_of(machine_set).get(SKIP_PREFLIGHT_CHECKS, "").split(",")}
    name = dig(management.cluster_of(machine_set), "spec", "controlPlaneRef", "name")
    control_plane = management.control_planes.items.get(f"{namespace_of(machine_set)}/{name}")
    if control_plane is None or skipped & {"All", _CHECK}:
        return ""
    if dig(control_plane, "spec", "version") == dig(control_plane, "status", "version"):
        return ""
    return f'{control_plane["kind"]} {key_of(control_plane)} is upgrading ("{_CHECK}" preflight check failed)'
