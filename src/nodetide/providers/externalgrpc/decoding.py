"""From the server's messages to a cloud's values. New fields are read first, and then the old ones."""

from google.protobuf.message import DecodeError

from nodetide.model.groups import GroupOptions
from nodetide.model.node import HOSTNAME
from nodetide.model.settings import Settings
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.providers.polled.cloud import Machine, MachineState, Template
from nodetide.rpc import objects_pb2 as objects

_STATES = {2: MachineState.CREATING, 3: MachineState.LEAVING}
_DURATIONS = ("unneeded_time", "unready_time", "provision_time")


def machine(instance: wire.Instance) -> Machine:
    state, error = _STATES.get(instance.status.state, MachineState.RUNNING), instance.status.error
    if state is MachineState.CREATING and error.code:
        return Machine(instance.id, MachineState.FAILED, error.code, error.message[:1000])
    return Machine(instance.id, state)


def template(reply: wire.TemplateReply) -> Template | str:
    """Returns the template, or why there is none."""
    try:
        node = objects.Node.FromString(reply.node or reply.old_node)
    except DecodeError:
        return "the server's template is not a Node in protobuf"
    if not (node.status.capacity or node.status.allocatable):
        return "the server's template states no capacity"
    allocatable = {name: each.text for name, each in node.status.allocatable.items()}
    # A server makes up a new name for each reply, which must not pass for a new definition.
    own_names = {node.metadata.name, node.metadata.labels.get(HOSTNAME, "")} - {""}
    return Template(
        allocatable | {name: each.text for name, each in node.status.capacity.items()},
        allocatable,
        {key: value for key, value in node.metadata.labels.items() if value not in own_names},
        [f"{each.key}={each.value}:{each.effect}" for each in node.spec.taints],
    )


def defaults(settings: Settings) -> wire.Options:
    down = settings.scale_down
    options = wire.Options(
        utilization_threshold=down.utilization_threshold,
        gpu_utilization_threshold=down.gpu_utilization_threshold,
        ignore_daemon_utilization=down.ignore_daemon_utilization,
    )
    times = (down.unneeded_time, down.unready_time, settings.health.provision_time)
    for name, nanoseconds in zip(_DURATIONS, (round(each * 1e9) for each in times), strict=True):
        getattr(options, f"old_{name}").count = nanoseconds
        getattr(options, name).seconds, getattr(options, name).nanos = divmod(nanoseconds, 10**9)
    return options


def group_options(options: wire.Options) -> GroupOptions:
    """Zero cannot be told from absent, so for either the flag applies."""

    def seconds(name: str) -> float | None:
        new = getattr(options, name)
        found = new.seconds + new.nanos / 1e9 or getattr(options, f"old_{name}").count / 1e9
        return found if found > 0 else None

    def share(threshold: float) -> float | None:
        return threshold if 0 < threshold <= 1 else None

    return GroupOptions(
        share(options.utilization_threshold),
        share(options.gpu_utilization_threshold),
        seconds("unneeded_time"),
        seconds("unready_time"),
        seconds("provision_time"),
        ignore_daemon_utilization=options.ignore_daemon_utilization or None,
        zero_or_max=options.zero_or_max,
    )
