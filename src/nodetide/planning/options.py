"""A group's own settings, where it has any, over the flags."""

from dataclasses import dataclass
from typing import TypeVar

from nodetide.model.groups import NodeGroup
from nodetide.model.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Options:
    utilization_threshold: float
    gpu_utilization_threshold: float
    unneeded_time: float
    unready_time: float
    provision_time: float
    startup_time: float
    ignore_daemon_utilization: bool


def options_of(group: NodeGroup, settings: Settings) -> Options:
    own, down, health = group.options, settings.scale_down, settings.health
    return Options(
        _either(own.utilization_threshold, down.utilization_threshold),
        _either(own.gpu_utilization_threshold, down.gpu_utilization_threshold),
        _either(own.unneeded_time, down.unneeded_time),
        _either(own.unready_time, down.unready_time),
        _either(own.provision_time, health.provision_time),
        _either(own.startup_time, health.startup_time),
        _either(own.ignore_daemon_utilization, down.ignore_daemon_utilization),
    )


def _either(own: T | None, flag: T) -> T:
    return flag if own is None else own
