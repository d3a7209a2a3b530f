"""A CSI provisioner: each waiting claim gets a volume, tied to the zone of the node chosen for its pod."""

from contextlib import suppress

from nodetide.kube.errors import Conflict
from nodetide.kube.resources import CLAIMS, NODES
from nodetide.sandbox.manifests import CSI_DRIVER, ZONE_LABEL, create, manifest
from nodetide.sandbox.simulation.objects import annotations_of, is_deleting, key_of, labels_of
from nodetide.sandbox.simulation.reconciling import Cache, WorkQueue


class Provisioner:
    def __init__(self, nodes: Cache) -> None:
        self.claims = Cache(nodes.api, CLAIMS)
        self.queue = WorkQueue(self._reconcile)
        self._api = nodes.api
        self.claims.on_change(lambda claim: self.queue.add(key_of(claim)))

    async def _reconcile(self, key: str) -> None:
        claim = self.claims.items.get(key)
        if claim is None or is_deleting(claim) or claim["spec"].get("volumeName"):
            return
        # The volume binder writes this once the claim is due, which may be after a node has been chosen.
        driver = annotations_of(claim).get("volume.kubernetes.io/storage-provisioner", "")
        if not driver.endswith(CSI_DRIVER):
            return
        name = f"pvc-{claim['metadata']['uid']}"
        spec = {
            "capacity": claim["spec"]["resources"]["requests"],
            **{field: claim["spec"][field] for field in ("accessModes", "storageClassName", "volumeMode")},
            "claimRef": {field: claim["metadata"][field] for field in ("namespace", "name", "uid")},
            "csi": {"driver": driver, "volumeHandle": name},
        }
        if node_name := annotations_of(claim).get("volume.kubernetes.io/selected-node"):
            node = await self._api.get(NODES.path(name=node_name))
            if zone := labels_of(node).get(ZONE_LABEL):
                term = {"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]}
                spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        with suppress(Conflict):
            await create(self._api, manifest("v1", "PersistentVolume", name, spec=spec))
