"""A StatefulSet that keeps its pods in order recreates one only when all before it are Ready."""

from nodetide.model.pod import Pod, Stage
from nodetide.model.workloads import Controller
from nodetide.planning.snapshot import Snapshot


class OrderedSets:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._unready: dict[str, list[tuple[int, str, Pod | None]]] = {}

    def set_of(self, pod: Pod) -> Controller | None:
        controller = self._snapshot.controller_of(pod)
        return controller if controller and controller.first_ordinal is not None else None

    def awaited_by(self, pod: Pod, *, unless_on: str) -> str:
        """Returns the key of a pod that is not Ready, and that this one's replacement would wait for.

        One that runs on the node `unless_on` is passed over, since moving it may be just what it needs.
        """
        ordered, ordinal = self.set_of(pod), pod.name.rpartition("-")[2]
        if ordered is None or not (ordinal.isdecimal() and int(ordinal) in _ordinals(ordered)):
            return ""
        for earlier, key, found in self._unready_in(ordered):
            if earlier < int(ordinal) and not (found and found.node_name == unless_on and not found.gone_by):
                return key
        return ""

    def _unready_in(self, ordered: Controller) -> list[tuple[int, str, Pod | None]]:
        if ordered.key not in self._unready:
            unready = self._unready[ordered.key] = []
            for ordinal in _ordinals(ordered):
                pod = self._snapshot.pods.get(key := f"{ordered.key}-{ordinal}")
                if pod is None or pod.stage is not Stage.READY or pod.gone_by:
                    unready.append((ordinal, key, pod))
                if pod is None:
                    break
        return self._unready[ordered.key]


def _ordinals(ordered: Controller) -> range:
    first = ordered.first_ordinal or 0
    return range(first, first + (ordered.replicas or 0))
