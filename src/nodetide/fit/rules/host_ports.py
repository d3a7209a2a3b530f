"""Two pods on a node cannot listen on the same host port, protocol and address."""

from dataclasses import dataclass, field

from nodetide.fit.pod_index import HolderIndex
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import ANY_ADDRESS, Pod, PodShape
from nodetide.model.reasons import RefusalReason

_SOME_ADDRESS = ""


@dataclass
class HostPorts(Rule):
    plugin = "NodePorts"

    _taken: HolderIndex[tuple[int, str, str]] = field(default_factory=HolderIndex)

    def tracks(self, shape: PodShape) -> bool:
        return bool(shape.host_ports)

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        for port in pod.shape.host_ports:
            for address in (port.address, _SOME_ADDRESS):
                self._taken.add((port.port, port.protocol, address), row, count)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.shape.host_ports)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        rivals = [
            (port.port, port.protocol, address)
            for port in pod.shape.host_ports
            for address in ((_SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS))
        ]
        verdict.refuse(
            self._taken.held_on(rivals, verdict.rows, len(self.columns)),
            RefusalReason.HOST_PORTS,
            lambda _: "needs host port " + ", ".join(str(port.port) for port in pod.shape.host_ports),
        )
        verdict.limit(1)
