"""Two pods on a node may name the same in-tree disk only if both share it read-only."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nodetide.fit.pod_index import HolderIndex
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod, PodShape
from nodetide.model.reasons import RefusalReason
from nodetide.model.storage import Disk


@dataclass
class DiskConflicts(Rule):
    plugin = "VolumeRestrictions"

    _mounted: HolderIndex[tuple[str, bool]] = field(default_factory=HolderIndex)

    def tracks(self, shape: PodShape) -> bool:
        return shape.has_volumes

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        for mount in _mounts(pod):
            self._mounted.add(mount, row, count)

    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes and any(_mounts(pod))

    def check(self, pod: Pod, verdict: Verdict) -> None:
        exclusive = [device for device, shareable in _mounts(pod) if not shareable]
        rivals = [(device, False) for device, _ in _mounts(pod)] + [(device, True) for device in exclusive]
        verdict.refuse(
            self._mounted.held_on(rivals, verdict.rows, len(self.columns)), RefusalReason.DISK_CONFLICT
        )
        if exclusive:
            verdict.limit(1)


def _mounts(pod: Pod) -> Iterator[tuple[str, bool]]:
    for volume in pod.volumes:
        if isinstance(volume, Disk):
            yield from ((device, volume.shareable) for device in volume.devices)
