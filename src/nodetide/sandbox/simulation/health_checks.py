"""A MachineHealthCheck marks the Machines that their MachineSet is to replace."""

import time
from datetime import datetime

from nodetide.kube.client import Json
from nodetide.model.duration import parse_duration
from nodetide.sandbox.simulation.conditions import condition, find_condition, is_false, with_conditions
from nodetide.sandbox.simulation.management import ManagementCaches
from nodetide.sandbox.simulation.objects import (
    annotations_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    namespace_of,
)
from nodetide.sandbox.simulation.reconciling import WorkQueue

REMEDIATE = "cluster.x-k8s.io/remediate-machine"
_DEFAULT_STARTUP_TIMEOUT = 600.0


class HealthChecks:
    """Its queue holds the keys of Machines. Of a check's rules, only the startup timeout is read."""

    def __init__(self, management: ManagementCaches) -> None:
        self.queue = WorkQueue(self._reconcile)
        self._management = management
        management.follow(management.machines, self.queue)
        management.health_checks.on_change(lambda _: self.queue.add_each(management.machines.items.values()))

    async def _reconcile(self, key: str) -> None:
        management = self._management
        machine = management.machines.items.get(key)
        if machine is None or is_deleting(machine) or is_false(machine, "HealthCheckSucceeded"):
            return
        for check in management.health_checks.items.values():
            if not _selects(check, machine) or management.is_paused(machine):
                continue
            if reason := self._failure(check, machine):
                marks = [
                    condition("HealthCheckSucceeded", False, reason, "Health check failed"),
                    condition("OwnerRemediated", False, "WaitingForRemediation", "Waiting for remediation"),
                ]
                await management.machines.ensure(
                    machine, {"status": with_conditions(machine, marks)}, "status"
                )
                return

    def _failure(self, check: Json, machine: Json) -> str:
        if REMEDIATE in annotations_of(machine):
            return "HasRemediateAnnotation"
        if dig(machine, "status", "nodeRef"):
            has_lost_node = find_condition(machine, "NodeHealthy").get("reason") == "NodeDeleted"
            return "NodeDeleted" if has_lost_node else ""
        if not (timeout := _startup_timeout(check)):
            return ""
        created = datetime.fromisoformat(machine["metadata"]["creationTimestamp"]).timestamp()
        # The timestamp is cut to the second, and no Machine should get less than the timeout.
        if (seconds_left := created + 1 + timeout - time.time()) > 0:
            self.queue.add_after(seconds_left, key_of(machine))
            return ""
        return "NodeStartupTimeout"


def _selects(check: Json, machine: Json) -> bool:
    wanted = dig(check, "spec", "selector", "matchLabels") or {}
    return (
        namespace_of(check) == namespace_of(machine)
        and check["spec"]["clusterName"] == dig(machine, "spec", "clusterName")
        and wanted.items() <= labels_of(machine).items()
    )


def _startup_timeout(check: Json) -> float:
    """Zero switches the rule off."""
    if text := check["spec"].get("nodeStartupTimeout"):
        return parse_duration(text)
    seconds = dig(check, "spec", "checks", "nodeStartupTimeoutSeconds")
    return _DEFAULT_STARTUP_TIMEOUT if seconds is None else float(seconds)
