"""What a pod takes from its node, by the scheduler's formula."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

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


class _RestartRule(Wire):
    action: str = ""


class _Mount(Wire, omit_defaults=True):
    bind_mount_options: list[str] | None = None


class Container(Wire):
    name: str = ""
    resources: Requirements | None = None
    ports: list[Port] | None = None
    restart_policy: str = ""
    restart_policy_rules: list[_RestartRule] | None = None
    volume_mounts: list[_Mount] | None = None

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Wire):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class Holdings(Wire):
    """What a bound pod's status says that it has been given. In mid-resize that differs from its spec."""

    containers: list[ContainerStatus] = []
    resources: Requirements | None = None
    allocated: Quantities | None = None
    infeasible: bool = False
    """The new size was turned down, so the node does not hold it."""


@dataclass(frozen=True, slots=True)
class PodRequests:
    """Its methods raise ValueError for a quantity that does not parse."""

    containers: list[Container]
    init_containers: list[Container]
    pod_level: Requirements | None
    overhead: Quantities | None
    held: Holdings

    def by_container(self) -> Resources:
        """Up to Kubernetes 1.36, each container counts with the largest of its old and new sizes."""
        reported = {status.name: status for status in self.held.containers}

        def largest(container: Container) -> _Milli:
            status = reported.get(container.name)
            if status is None or status.resources is None:
                return _asked_by(container)
            return self._largest(_asked_by(container), status.resources.requests, status.allocated_resources)

        return self._for_the_pod(self._sum(largest, _asked_by))

    def by_sum(self) -> Resources:
        """From 1.37, the old and the new sizes are each summed first."""
        held, reported = self.held, {status.name: status for status in self.held.containers}

        def given(container: Container, *, in_effect: bool) -> _Milli:
            status = reported.get(container.name, ContainerStatus())
            requests = status.resources.requests if in_effect and status.resources else None
            stated = requests or status.allocated_resources
            return _milli(stated) if stated or held.infeasible else _asked_by(container)

        if held.allocated and held.resources and held.resources.requests:
            sums = [_milli(held.allocated), _milli(held.resources.requests)]
        else:
            sizes = (partial(given, in_effect=in_effect) for in_effect in (False, True))
            sums = [self._sum(size, size) for size in sizes]
        return self._for_the_pod(_peak(sums if held.infeasible else [*sums, self._sum(_asked_by, _asked_by)]))

    def _largest(self, asked: _Milli, *given: Quantities | None) -> _Milli:
        return _peak([*map(_milli, given), {} if self.held.infeasible else asked])

    def _sum(self, lasting: Callable[[Container], _Milli], passing: Callable[[Container], _Milli]) -> _Milli:
        sidecars: _Milli = {}
        phases = []
        for container in self.init_containers:
            if container.is_sidecar:
                sidecars = add_resources([sidecars, lasting(container)])
            else:
                phases.append(add_resources([sidecars, passing(container)]))
        return _peak([*phases, add_resources([sidecars, *map(lasting, self.containers)])])

    def _for_the_pod(self, total: _Milli) -> Resources:
        if level := self.pod_level:
            asked = _at_pod_level(_milli(level.requests))
            if asked and self.held.resources:
                asked = _at_pod_level(self._largest(asked, self.held.resources.requests, self.held.allocated))
            total = _at_pod_level(_milli(level.limits)) | total | asked
        return from_milli(add_resources([total, _milli(self.overhead)]))


def _asked_by(container: Container) -> _Milli:
    """A limit stands in for a missing request, as the API server has it when it creates the pod."""
    resources = container.resources or Requirements()
    return _milli(resources.limits) | _milli(resources.requests)


def _at_pod_level(amounts: _Milli) -> _Milli:
    return {
        name: each for name, each in amounts.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def _milli(quantities: Quantities | None) -> _Milli:
    return {name: to_milli(text) for name, text in (quantities or {}).items()}


def _peak(phases: Iterable[Mapping[str, int]]) -> _Milli:
    peak: _Milli = {}
    for phase in phases:
        for name, amount in phase.items():
            peak[name] = max(peak.get(name, 0), amount)
    return peak
