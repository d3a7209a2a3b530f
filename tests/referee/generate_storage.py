"""Generated storage classes, CSINodes, volumes and claims, and the pod volumes that use them."""

from tests.referee.dice import (
    BETA_REGION,
    BETA_ZONE,
    GI,
    HOSTNAME,
    MI,
    REGION,
    REGIONS,
    ZONE,
    ZONES,
    expression,
    manifest,
)

STORAGE = "storage.k8s.io/v1"
DISK, FILE, METERED = "disk.example.com", "file.example.com", "metered.example.com"
IN_TREE = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
DRIVER_ZONE_LABELS = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]
DELETED_AT = "2030-01-01T00:00:00Z"
_WAITING_CLASSES = ["anywhere", "zonal", "metered", "local", "local", "mixed", "ebs", "portworx"]
_AZURE_DISKS = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/"


class Storage:
    """Whatever a returned pod volume refers to is added to `objects`."""

    def __init__(self, dice, node_names):
        self.objects = []
        self._dice = dice
        self._nodes = node_names
        self._claims = {}
        self._volumes = []
        self._add_classes()
        for _ in node_names:
            self._static_volume()

    def csi_node(self, name):
        dice = self._dice
        drivers = [
            {"name": driver, "nodeID": name}
            | dice.maybe(0.85, allocatable={"count": dice.choice([0, 1, 1, 2, 2, 3, 4])})
            for driver in (DISK, FILE, METERED, *IN_TREE.values())
            if dice.chance(0.85)
        ]
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(dice.some(IN_TREE, 5))}
        metadata = dice.maybe(0.6, annotations=migrated)
        return manifest(STORAGE, "CSINode", name, metadata, spec={"drivers": drivers})

    def attachment(self, name):
        dice = self._dice
        spec = {
            "attacher": dice.choice([DISK, DISK, FILE, "ebs.csi.aws.com"]),
            "nodeName": dice.choice(self._nodes),
            "source": {"persistentVolumeName": dice.choice([*self._volumes, "gone"])},
        }
        return manifest(STORAGE, "VolumeAttachment", name, spec=spec)

    # Pod volumes

    def bound_claim(self, namespace):
        return _mount(self._claim(namespace, bound=True))

    def waiting_claim(self, namespace):
        return _mount(self._claim(namespace, bound=False))

    def shared_claim(self, namespace):
        """One of the first few, so that many pods have it."""
        known = self._claims.get(namespace, [])[: len(self._nodes) // 3 + 2]
        return _mount(self._dice.choice(known)) if known else self.bound_claim(namespace)

    def single_pod_claim(self, namespace):
        name = f"single-{self._dice.randrange(len(self._nodes) // 8 + 2)}"
        if name not in self._claims.get(namespace, ()):
            self._claim(namespace, bound=True, name=name)
            self.objects[-1]["spec"]["accessModes"] = ["ReadWriteOncePod"]
        return _mount(name)

    def unusable_claim(self, namespace):
        fault = self._dice.choice(["missing", "immediate", "no class", "lost", "deleting", "half", "orphan"])
        if fault == "missing":
            return _mount("missing")
        name = self._claim(namespace, bound=fault not in ("immediate", "no class"), shared=False)
        claim = self.objects[-1]
        if fault in ("immediate", "no class"):
            claim["metadata"].pop("annotations", None)
            claim["spec"]["storageClassName"] = "at-once" if fault == "immediate" else "unknown"
        elif fault == "lost":
            claim["status"] = {"phase": "Lost"}
        elif fault == "deleting":
            claim["metadata"]["deletionTimestamp"] = DELETED_AT
        elif fault == "half":
            del claim["metadata"]["annotations"]
        else:
            claim["spec"]["volumeName"] = "gone"
        return _mount(name)

    def ephemeral(self, namespace, pod_name, volume_name, **owned_by):
        dice = self._dice
        if dice.chance(0.9):
            self._claim(namespace, bound=dice.chance(0.5), name=f"{pod_name}-{volume_name}", shared=False)
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "controller": True}
            self.objects[-1]["metadata"]["ownerReferences"] = [owner | owned_by]
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}

    def inline_disk(self):
        dice, number = self._dice, self._dice.randrange(2)
        if dice.chance(0.6):
            return self._in_tree_source(number)
        read_only = {"readOnly": dice.chance(0.5)}
        iscsi = {"targetPortal": "192.0.2.1:3260", "iqn": f"iqn.2001-04.com.example:d{number}", "lun": 0}
        rbd = {"monitors": dice.some(["192.0.2.1", "192.0.2.2"]), "image": f"image-{number}"}
        rbd |= dice.maybe(0.4, pool=dice.choice(["rbd", "fast"]))
        harmless = [{"csi": {"driver": DISK}}, {"emptyDir": {}}]
        return dice.choice([{"iscsi": iscsi | read_only}, {"rbd": rbd | read_only}] * 3 + harmless)

    # What they refer to

    def _in_tree_source(self, number):
        dice = self._dice
        ebs = dice.choice(["", "", "aws://eu-east-a/", "aws:///"]) + f"vol-{number}"
        azure = {"diskName": f"d{number}", "diskURI": f"{_AZURE_DISKS}d{number}", "kind": "Managed"}
        return dice.choice(
            [
                {"awsElasticBlockStore": {"volumeID": ebs, "readOnly": dice.chance(0.5)}},
                {"gcePersistentDisk": {"pdName": f"pd-{number}", "readOnly": dice.chance(0.5)}},
            ]
            * 2
            + [
                {"azureDisk": azure},
                {"cinder": {"volumeID": f"vol-{number}"}},
                {"portworxVolume": {"volumeID": f"vol-{number}"}},
            ]
        )

    def _add_classes(self):
        dice = self._dice

        def topologies():
            terms = [
                [{"key": ZONE, "values": dice.some(ZONES, 3)}],
                [{"key": "pool", "values": ["small", "spot"]}, {"key": REGION, "values": dice.some(REGIONS)}],
            ]
            return {"allowedTopologies": [{"matchLabelExpressions": term} for term in dice.some(terms)]}

        for name, provisioner, fields in [
            ("at-once", DISK, {"volumeBindingMode": "Immediate"}),
            ("anywhere", FILE, {}),
            ("zonal", DISK, topologies()),
            ("metered", METERED, {}),
            ("local", "kubernetes.io/no-provisioner", {}),
            ("mixed", METERED, topologies()),
            ("ebs", "kubernetes.io/aws-ebs", {}),
            ("portworx", "kubernetes.io/portworx-volume", {}),
        ]:
            fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
            self.objects.append(manifest(STORAGE, "StorageClass", name, **fields))
        for driver in (DISK, METERED):
            spec = {"storageCapacity": driver == METERED}
            self.objects.append(manifest(STORAGE, "CSIDriver", driver, spec=spec))
        for number in range(14):
            place = dice.choice([{ZONE: dice.choice(ZONES)}] * 4 + [{HOSTNAME: dice.choice(self._nodes)}])
            fields = dice.maybe(0.9, nodeTopology={"matchLabels": place if dice.chance(0.95) else {}})
            fields |= dice.maybe(0.9, capacity=dice.size(dice.randint(1, 8) * GI))
            fields |= dice.maybe(0.3, maximumVolumeSize=dice.size(dice.randint(1, 8) * GI))
            fields["storageClassName"] = dice.choice(["metered", "metered", "mixed", "zonal"])
            metadata = {"namespace": "default"}
            self.objects.append(manifest(STORAGE, "CSIStorageCapacity", f"c-{number}", metadata, **fields))

    def _claim(self, namespace, *, bound, name=None, shared=True):
        dice, name = self._dice, name or f"claim-{len(self.objects)}"
        metadata, storage_class = {"namespace": namespace}, dice.choice(_WAITING_CLASSES)
        spec = {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteMany" if dice.chance(0.15) else "ReadWriteOnce"],
            "resources": {"requests": {"storage": dice.size(dice.randint(1, 8) * GI)}},
        }
        if bound:
            spec["volumeName"] = self._bound_volume({"namespace": namespace, "name": name})
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        else:
            spec |= self._volume_traits() | dice.maybe(0.15, selector={"matchLabels": {"speed": "fast"}})
            if dice.chance(0.1):
                metadata["annotations"] = {"volume.kubernetes.io/selected-node": dice.choice(self._nodes)}
            elif dice.chance(0.1):
                metadata["annotations"] = {"volume.beta.kubernetes.io/storage-class": storage_class}
                del spec["storageClassName"]
            if dice.chance(0.15):
                earlier = dice.maybe(0.2, uid="an-earlier-claim")
                claim = {"namespace": namespace, "name": name} | earlier
                self._static_volume(storageClassName=storage_class, claimRef=claim)
        self.objects.append(manifest("v1", "PersistentVolumeClaim", name, metadata, spec=spec))
        if shared:
            self._claims.setdefault(namespace, []).append(name)
        return name

    def _volume_traits(self):
        dice = self._dice
        return dice.maybe(0.1, volumeMode="Block") | dice.maybe(0.07, volumeAttributesClassName="gold")

    def _bound_volume(self, claim):
        dice, number = self._dice, self._dice.randrange(2) if self._dice.chance(0.3) else len(self.objects)
        in_tree = dice.chance(0.35)
        if in_tree:
            source = self._in_tree_source(number)
        elif dice.chance(0.9):
            driver = dice.choice([DISK, DISK, FILE, "ebs.csi.aws.com"])
            source = {"csi": {"driver": driver, "volumeHandle": f"vol-{number}"}}
        else:
            source = {"nfs": {"server": "192.0.2.1", "path": "/"}}
        labels = {}
        for keys, values in (((ZONE, BETA_ZONE), ZONES[:3]), ((REGION, BETA_REGION), REGIONS)):
            if dice.chance(0.35 if values is not REGIONS else 0.15):
                labels[dice.choice(keys)] = "__".join(dice.some(values))
        if dice.chance(0.4):
            in_zones = expression(dice.choice([ZONE, BETA_ZONE]), "In", *dice.some(ZONES[:3], 3))
            terms = {"nodeSelectorTerms": [{"matchExpressions": [in_zones]}]}
            source["nodeAffinity"] = {"required": terms if dice.chance(0.5) else dice.node_terms(self._nodes)}
        return self._volume({"labels": labels}, source | {"claimRef": claim})["metadata"]["name"]

    def _static_volume(self, **spec):
        dice = self._dice
        places = [expression(HOSTNAME, "In", *dice.some(self._nodes)), expression("rack", "In", "r1", "r2")]
        terms = [{"matchExpressions": [dice.choice([*places, places[0], places[0], dice.node_expression()])]}]
        stated = {
            "storageClassName": dice.choice(["local", "local", "mixed"]),
            "accessModes": ["ReadWriteOnce"] + ["ReadWriteMany"] * dice.chance(0.3),
            "csi": {"driver": FILE, "volumeHandle": f"static-{len(self.objects)}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        }
        metadata = dice.maybe(0.4, labels={"speed": "fast"}) | dice.maybe(0.05, deletionTimestamp=DELETED_AT)
        volume = self._volume(metadata, stated | self._volume_traits() | spec)
        volume["status"] = {"phase": "Available" if dice.chance(0.9) else "Released"}

    def _volume(self, metadata, spec):
        # No two sizes are equal, since the scheduler breaks such a tie by the order of a Go map.
        size = self._dice.randint(1, 8) * GI + len(self._volumes) * (MI // 1024)
        spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": str(size)}} | spec
        self._volumes.append(f"volume-{len(self._volumes)}")
        self.objects.append(manifest("v1", "PersistentVolume", self._volumes[-1], metadata, spec=spec))
        return self.objects[-1]


def _mount(claim_name):
    return {"persistentVolumeClaim": {"claimName": claim_name}}
