"""A node must match the node affinity of each volume that the pod's claims are bound to."""

from functools import partial

import numpy as np

from nodetide.fit import masks
from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import RefusalReason
from nodetide.model.selectors import ANY_NODE, NodeSelector
from nodetide.model.storage import Volume


class VolumeAffinity(Rule):
    plugin = "VolumeBinding"

    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes

    def check(self, pod: Pod, verdict: Verdict) -> None:
        rows = verdict.rows
        for claim in self.storage.claims_of(pod):
            volume = self.storage.volumes.get(claim.volume_name) if claim.bound else None
            if volume is None or (volume.node_selector == ANY_NODE and volume.migrated_node_selector is None):
                continue
            reachable = masks.selected(self.columns, volume.node_selector, rows)
            if volume.migrated_node_selector is not None:
                migrated = np.array([self._has_migrated(volume, row) for row in rows.tolist()], np.bool_)
                reachable[migrated] = masks.selected(
                    self.columns, volume.migrated_node_selector, rows[migrated]
                )
            verdict.refuse(~reachable, RefusalReason.VOLUME_AFFINITY, partial(self._mismatch, volume))
            verdict.next_rule()

    def _has_migrated(self, volume: Volume, row: int) -> bool:
        csi_node = self.columns.csi_nodes[row]
        return bool(csi_node and volume.handle and volume.handle.in_tree_plugin in csi_node.migrated_plugins)

    def _mismatch(self, volume: Volume, row: int) -> str:
        selector: NodeSelector = volume.node_selector
        if volume.migrated_node_selector is not None and self._has_migrated(volume, row):
            selector = volume.migrated_node_selector
        return f"volume {volume.name} {masks.explain_mismatch(self.columns, selector, row)}"
