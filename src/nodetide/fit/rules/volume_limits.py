"""A node attaches only so many volumes of each CSI driver.

Pods share volumes, so a row's use is the size of a set of handles. It is counted when the row is next
asked about, and again after its pods, its node or any storage object changed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nodetide.fit.arrays import PLENTY, Mask, Rows
from nodetide.fit.columns import Column
from nodetide.fit.pod_index import HolderIndex
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model import versions
from nodetide.model.pod import Pod, PodShape
from nodetide.model.reasons import Cause, RefusalReason
from nodetide.model.storage import CsiNode, Handle

_PORTWORX = "kubernetes.io/portworx-volume"


@dataclass
class VolumeLimits(Rule):
    plugin = "NodeVolumeLimits"

    _in_use: HolderIndex[tuple[str, str]] = field(default_factory=HolderIndex)
    _handles_on: dict[int, set[tuple[str, str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        new_column = partial(self.columns.derived, np.int64)
        self._counted_at = new_column()  # The index's revision at the time.
        # By driver: the free slots less PLENTY, so that 0 means no limit.
        self._slots: defaultdict[str, Column[np.int64]] = defaultdict(new_column)

    def tracks(self, shape: PodShape) -> bool:
        return shape.has_volumes

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:
        self._counted_at.values[row] = 0

    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes

    def check(self, pod: Pod, verdict: Verdict) -> None:
        by_driver: dict[str, dict[str, Handle]] = {}
        for handle in self.storage.handles_of(pod):
            known = by_driver.setdefault(handle.driver, {})
            if handle.id not in known or not handle.in_tree_plugin:
                known[handle.id] = handle
        if not by_driver:
            return
        rows = verdict.rows
        for row in rows[
            (self._counted_at.values[rows] != self.storage.revision) & (verdict.room > 0)
        ].tolist():
            self._count(row)
        for driver, handles in by_driver.items():
            self._require_driver(driver, verdict)
            new = sum((self._is_new(handle, rows) for handle in handles.values()), start=np.int32(0))
            free = np.maximum(self._slots[driver].values[rows] + PLENTY, 0)
            verdict.refuse(new > free, RefusalReason.VOLUME_LIMIT, partial(self._shortfall, driver))
            if pod.claims_apiece:
                verdict.limit(np.where(new, free // np.maximum(new, 1), PLENTY))

    def _require_driver(self, driver: str, verdict: Verdict) -> None:
        known = self.storage.drivers.get(driver)
        if known and known.required_on_node:
            csi_nodes = (self.columns.csi_nodes[row] for row in verdict.rows.tolist())
            missing = np.array([each is None or driver not in each.limits for each in csi_nodes], np.bool_)
            verdict.refuse(missing, Cause(RefusalReason.CSI_DRIVER_MISSING, driver))

    def _is_new(self, handle: Handle, rows: Rows) -> Mask:
        new = ~self._in_use.held_on([(handle.driver, handle.id)], rows, self.columns.capacity)
        if handle.in_tree_plugin == _PORTWORX:
            new &= np.array(
                [self._counts_on(handle, self.columns.csi_nodes[row]) for row in rows.tolist()], np.bool_
            )
        return new

    def _count(self, row: int) -> None:
        for column in self._slots.values():
            column.values[row] = 0
        self._counted_at.values[row] = self.storage.revision
        csi_node = self.columns.csi_nodes[row]
        limits = (
            {name: limit for name, limit in csi_node.limits.items() if limit is not None} if csi_node else {}
        )
        used, drivers = set[tuple[str, str]](), list[str]()
        for pod, count in self.columns.residents[row].items() if limits else ():
            for each in self.storage.handles_of(pod) if pod.volumes else ():
                if not self._counts_on(each, csi_node):
                    continue
                if pod.claims_apiece:
                    drivers += [each.driver] * count
                else:
                    used.add((each.driver, each.id))
        for handle in used ^ self._handles_on.get(row, set()):
            self._in_use.add(handle, row, 1 if handle in used else -1)
        self._handles_on[row] = used
        drivers += (driver for driver, _ in used | set(self._attached(row)))
        for driver, limit in limits.items():
            self._slots[driver].values[row] = limit - drivers.count(driver) - PLENTY

    def _attached(self, row: int) -> Iterator[tuple[str, str]]:
        """A slot stays taken after its pod has gone, until the VolumeAttachment goes too."""
        for attachment in self.storage.attachments_by_node.get(self.columns.names[row], {}).values():
            volume = self.storage.volumes.get(attachment.volume_name)
            if volume and volume.handle and not volume.handle.in_tree_plugin:
                yield attachment.driver, volume.handle.id

    def _shortfall(self, driver: str, row: int) -> str:
        limit = (self.columns.csi_nodes[row] or CsiNode()).limits.get(driver)
        free = max(int(self._slots[driver].values[row]) + PLENTY, 0)
        return f"{free} of {limit} attachments of {driver} are free"

    def _counts_on(self, handle: Handle, csi_node: CsiNode | None) -> bool:
        """Of the in-tree plugins, only Portworx has needed the node to say that it has migrated."""
        if handle.in_tree_plugin != _PORTWORX or self.columns.minor >= versions.COUNTS_PORTWORX:
            return True
        return csi_node is not None and _PORTWORX in csi_node.migrated_plugins
