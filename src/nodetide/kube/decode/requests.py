"""What a pod takes from its node, by the scheduler's formula."""

from collections.abc import Iterable, Mapping

import msgspec

from nodetide.kube.decode.wire import Quantities, Wire
from nodetide.model.quantity import CPU, MEMORY, Resources, add_resources, from_milli, to_milli

_Milli = dict[str, int]


class Requirements(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


class Port(Wire):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class Container(Wire):
    name: str = ""
    resources: Requirements | None = None
    ports: list[Port] | None = None
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Wire):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


def pod_requests(
    containers: Iterable[Container],
    init_containers: Iterable[Container],
    statuses: Iterable[ContainerStatus],
    *,
    pod_level: Requirements | None,
    overhead: Quantities | None,
    resize_infeasible: bool,
) -> Resources:
    """Raises ValueError for a quantity that does not parse."""
    reported = {status.name: status for status in statuses}

    def held_by(container: Container) -> _Milli:
        # During a resize the node holds the larger of old and new, unless the new was turned down.
        status = reported.get(container.name)
        if status is None or status.resources is None:
            return _asked_by(container)
        held = [_milli(status.resources.requests), _milli(status.allocated_resources)]
        return _peak(held if resize_infeasible else [*held, _asked_by(container)])

    sidecars: _Milli = {}
    phases = []
    for container in init_containers:
        if container.is_sidecar:
            sidecars = add_resources([sidecars, held_by(container)])
        else:
            phases.append(add_resources([sidecars, _asked_by(container)]))
    phases.append(add_resources([sidecars, *map(held_by, containers)]))
    total = _peak(phases)
    if pod_level:
        total = _at_pod_level(pod_level.limits) | total | _at_pod_level(pod_level.requests)
    return from_milli(add_resources([total, _milli(overhead)]))


def _asked_by(container: Container) -> _Milli:
    """A limit stands in for a missing request, as the API server has it when it creates the pod."""
    resources = container.resources or Requirements()
    return _milli(resources.limits) | _milli(resources.requests)


def _at_pod_level(quantities: Quantities | None) -> _Milli:
    amounts = _milli(quantities).items()
    return {name: milli for name, milli in amounts if name in (CPU, MEMORY) or name.startswith("hugepages-")}


def _milli(quantities: Quantities | None) -> _Milli:
    return {name: to_milli(text) for name, text in (quantities or {}).items()}


def _peak(phases: Iterable[Mapping[str, int]]) -> _Milli:
    peak: _Milli = {}
    for phase in phases:
        for name, amount in phase.items():
            peak[name] = max(peak.get(name, 0), amount)
    return peak
