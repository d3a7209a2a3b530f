"""From one reply of DescribeAutoScalingGroups to a cloud's values."""

from collections.abc import Iterator

from nodetide.model.node import INSTANCE_TYPE, REGION, ZONE
from nodetide.providers.aws.api import Reply
from nodetide.providers.aws.instance_types import MachineType
from nodetide.providers.aws.tags import Declared
from nodetide.providers.polled.cloud import Machine, MachineState, Problem, Template

_PLACEHOLDER = "unlaunched:"
_LEAVING = ("Terminat", "Detach")
_NOT_CAPACITY = ("EnteringStandby", "Standby", "Warmed:")


def tags_of(group: Reply) -> dict[str, str]:
    return {each["Key"]: each.get("Value", "") for each in group.get("Tags", ())}


def instance_id(machine: Machine) -> str:
    return machine.id.rpartition("/")[2]


def machines_of(group: Reply) -> tuple[Machine, ...]:
    """Instances on standby or in a warm pool are no part of the target, and are left alone."""
    machines = []
    for each in group.get("Instances", ()):
        lifecycle = each["LifecycleState"]
        if not lifecycle.startswith(_NOT_CAPACITY):
            state = MachineState.CREATING if lifecycle.startswith("Pending") else MachineState.RUNNING
            provider_id = f"aws:///{each['AvailabilityZone']}/{each['InstanceId']}"
            machines.append(
                Machine(provider_id, MachineState.LEAVING if lifecycle.startswith(_LEAVING) else state)
            )
    return tuple(sorted(machines, key=lambda each: each.id))


def unlaunched(group: Reply) -> int:
    live = sum(each.state is not MachineState.LEAVING for each in machines_of(group))
    return max(int(group["DesiredCapacity"]) - live, 0)


def placeholders(count: int, activity: Reply) -> tuple[Machine, ...]:
    """They stand for the instances that this activity failed to launch."""
    cause = (activity.get("StatusMessage") or "the launch failed")[:1000]
    return tuple(
        Machine(
            f"{_PLACEHOLDER}{activity['ActivityId']}-{number}", MachineState.FAILED, "launchFailed", cause
        )
        for number in range(min(count, 10_000))
    )


def is_placeholder(machine: Machine) -> bool:
    return machine.id.startswith(_PLACEHOLDER)


def why_frozen(group: Reply) -> Problem | None:
    overrides = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {}).get("Overrides", ())
    if group.get("Status"):
        return Problem("it is being deleted", "wait for that, or stop naming it", is_fault=False)
    weighted = any(each.get("WeightedCapacity", "1") != "1" for each in overrides)
    if weighted or group.get("DesiredCapacityType", "units") != "units":
        return Problem(
            "its desired capacity is not a count of instances, so it is left alone",
            "remove the weights, and set DesiredCapacityType to units",
        )
    return None


def why_suspended(group: Reply, process: str) -> str:
    suspended = any(each["ProcessName"] == process for each in group.get("SuspendedProcesses", ()))
    return f"its {process} process is suspended" if suspended else ""


def warnings_of(group: Reply) -> Iterator[Problem]:
    for why in filter(None, (why_suspended(group, "Launch"), why_suspended(group, "Terminate"))):
        yield Problem(why, "resume it with `aws autoscaling resume-processes`", is_fault=False)
    if len(group.get("AvailabilityZones", ())) > 1 and not why_suspended(group, "AZRebalance"):
        fix = "suspend AZRebalance, or use one group for each zone"
        yield Problem("it spans zones, and AWS rebalances them without a drain", fix, is_fault=False)


def template_of(group: Reply, machine: MachineType | None, declared: Declared, region: str) -> Template:
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": machine.arch if machine else "amd64",
        REGION: region,
    }
    labels |= {INSTANCE_TYPE: machine.name} if machine and machine.name else {}
    for zone in group.get("AvailabilityZones", ())[:1]:
        labels |= {ZONE: zone, "topology.ebs.csi.aws.com/zone": zone}
    capacity = (machine.capacity if machine else {}) | declared.resources
    return Template(
        capacity, {}, labels | declared.labels, declared.taints, machine.version if machine else ""
    )
