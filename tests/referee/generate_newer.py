"""What Kubernetes 1.37 serves and 1.34 does not, added to a generated cluster."""

from tests.referee.dice import NODE_LABELS, expression, manifest
from tests.referee.generate_devices import API, DEVICE_TRAITS, GPU, Devices, on_node

RESTART_ALL = "RestartAllContainersOnContainerExits"
MIG, SHARED, BLADE = "mig.example.com", "shared.example.com", "blade.example.com"
BY_CLASS = "example.com/accelerator"

NEWER_DEVICE_TRAITS = DEVICE_TRAITS | {
    "tolerating": 4,
    "partitions": 5,
    "shares": 6,
    "distinct_attribute": 3,
    "blades": 2,
    "extended_resource": 4,
}
NEWER_PARTS = """
    declaredFeatures restartPolicyRules preventPodSchedulingIfMissing DeviceTaintRule consumesCounters
    allowMultipleAllocations requestPolicy consumedCapacity extendedResourceName perDeviceNodeSelection
""".split()  # noqa: SIM905

_TAINTS = [
    {"key": key, "value": "a", "effect": effect}
    for key in ("hot", "worn")
    for effect in ("NoSchedule", "NoExecute", "None")
]
_POLICIES = [
    {},
    {"requestPolicy": {"default": "2", "validValues": ["2", "4", "7"]}},
    {"requestPolicy": {"default": "3", "validRange": {"min": "1", "step": "2", "max": "7"}}},
    {"requestPolicy": {"default": "1", "validRange": {"min": "1"}}},
    {"requestPolicy": {"default": "500m", "validRange": {"min": "500m", "step": "250m"}}},
]


def modernize(dice, objects):
    """Changes the nodes, pods and CSI drivers in place.

    A newer scheduler keeps the nomination of a pod that it refuses only if that pod may not preempt.
    """
    objects.append(manifest("scheduling.k8s.io/v1", "PriorityClass", "plain", value=0, globalDefault=True))
    for each in objects:
        spec = each.get("spec", {})
        if each["kind"] == "Node":
            each["status"] |= dice.maybe(0.6, declaredFeatures=sorted(dice.some(["Other", RESTART_ALL])))
            for amounts in (each["status"].get(side, {}) for side in ("capacity", "allocatable")):
                amounts |= {BY_CLASS: "2"} if each["metadata"]["name"].endswith("3") else {}
        elif each["kind"] == "PriorityClass":
            each["preemptionPolicy"] = "Never"
        elif each["kind"] == "CSIDriver":
            spec["preventPodSchedulingIfMissing"] = dice.chance(0.6)
        elif each["kind"] == "Pod":
            _modernize_pod(dice, each)


def _modernize_pod(dice, pod):
    spec = pod["spec"]
    spec["preemptionPolicy"] = "Never"
    if dice.chance(0.1):
        action = dice.choice(["RestartAllContainers", "RestartAllContainers", "Restart"])
        rule = {"action": action, "exitCodes": {"operator": "In", "values": [1]}}
        container = dice.choice(spec["containers"] + spec.get("initContainers", []))
        container |= {"restartPolicy": container.get("restartPolicy", "Never"), "restartPolicyRules": [rule]}

    def amounts():
        return {"cpu": dice.cores(250 * dice.randint(1, 16)), "memory": f"{dice.randint(1, 4)}Gi"}

    # A manifest alone does not tell what the server makes of limits, or of requests that are left out.
    stated = spec.get("resources", {"requests": {"cpu": 0, "memory": 0}}).get("requests", {})
    if "nodeName" in spec and len(stated) == 2 and dice.chance(0.7 if "resources" in spec else 0.1):
        held = dice.maybe(0.8, resources={"requests": amounts()}) | dice.maybe(
            0.8, allocatedResources=amounts()
        )
        pod["status"] = {"phase": "Running"} | pod.get("status", {}) | held


class NewerDevices(Devices):
    def __init__(self, dice, node_names):
        self._shareable = []
        super().__init__(dice, node_names)
        for driver in (MIG, SHARED, BLADE):
            selectors = [{"cel": {"expression": f'device.driver == "{driver}"'}}]
            self.objects.append(
                manifest(API, "DeviceClass", driver.partition(".")[0], spec={"selectors": selectors})
            )
        (by_class,) = (each for each in self.objects if each["metadata"]["name"] == "gpu")
        by_class["spec"]["extendedResourceName"] = BY_CLASS
        for number in range(2 + len(node_names) // 8):
            selector = {"driver": GPU, "pool": dice.choice(node_names)} | dice.maybe(0.5, device="gpu-0")
            spec = {"taint": dice.choice(_TAINTS)} | dice.maybe(0.9, deviceSelector=selector)
            self.objects.append(manifest(API, "DeviceTaintRule", f"rule-{number}", spec=spec))
        self._blade_pool()
        for _ in node_names:
            self._hold_a_share()

    # Supply

    def _gpu(self, index, tiered):
        dice = self.dice
        late = {
            "bindingConditions": ["attached"],
            "bindingFailureConditions": ["failed"],
            "bindsToNode": True,
        }
        return (
            super()._gpu(index, tiered)
            | dice.maybe(0.15, taints=[dice.choice(_TAINTS)])
            | dice.maybe(0.1, **late)
        )

    def _equip(self, name):
        super()._equip(name)
        dice, here = self.dice, {"nodeName": name}
        if dice.chance(0.6):
            parts = [
                self._partition(n, ("a", "b", "b", "b", "lost")[: dice.choice([2] * 9 + [5])])
                for n in range(dice.randint(2, 5))
            ]
            self._counted_pool(MIG, name, parts, here)
            self._free += [({"driver": MIG, "pool": name, "device": "part-0"}, on_node(name))]
        if dice.chance(0.6):
            devices = [self._shared_device(n) for n in range(dice.randint(1, 2))]
            self._slice(SHARED, {"name": name, "generation": 1, "resourceSliceCount": 1}, devices, here)
            self._shareable += [(name, each["name"]) for each in devices if each["allowMultipleAllocations"]]
        if name in self._updating[:1]:
            for _ in range(2):
                self._slice(
                    GPU,
                    {"name": f"twins-{name}", "generation": 1, "resourceSliceCount": 2},
                    [self._gpu(0, True)],
                    here,
                )

    def _partition(self, index, sets):
        dice = self.dice
        counters = {"memory": {"value": dice.choice(["10Gi", "20Gi", "40Gi"])}}
        counters |= dice.maybe(0.5, cores={"value": dice.choice(["1", "2500m", "4"])})
        uses = [{"counterSet": dice.choice(sets), "counters": counters}]
        return {"name": f"part-{index}", "attributes": self._numa(), "consumesCounters": uses}

    def _counted_pool(self, driver, name, devices, where):
        pool = {"name": name, "generation": 1, "resourceSliceCount": 2}
        sets = [
            {"name": each, "counters": {"memory": {"value": "40Gi"}, "cores": {"value": "5"}}}
            for each in "ab"
        ]
        self._slice(driver, pool, devices, where)
        self._slice(driver, pool, [], where | {"sharedCounters": sets})

    def _shared_device(self, index):
        multiple = self.dice.chance(0.8)
        capacity = {"lanes": {"value": "8"} | (self.dice.choice(_POLICIES) if multiple else {})}
        fields = {"allowMultipleAllocations": multiple, "capacity": capacity, "attributes": self._numa()}
        return {"name": f"link-{index}"} | fields

    def _blade_pool(self):
        dice = self.dice

        def where():
            racks = {
                "nodeSelectorTerms": [
                    {"matchExpressions": [expression("rack", "In", *dice.some(NODE_LABELS["rack"]))]}
                ]
            }
            return dice.choice([{"nodeName": dice.choice(self._node_names)}, {"nodeSelector": racks}])

        blades = [self._partition(n, "ab") | where() for n in range(6)]
        self._counted_pool(BLADE, "chassis", blades, {"perDeviceNodeSelection": True})

    def _hold_a_share(self):
        if self._shareable:
            node, device = self.dice.choice(self._shareable)
            share = {
                "shareID": f"00000000-0000-4000-8000-{next(self._serial):012}",
                "consumedCapacity": {"lanes": self.dice.choice("1234")},
            }
            result = {"request": "r0", "driver": SHARED, "pool": node, "device": device} | share
            allocation = {"devices": {"results": [result]}, "nodeSelector": on_node(node)}
            self._claim({"deviceClassName": "shared"})["status"] = {"allocation": allocation}

    # Traits

    def _tolerating(self, pod):
        dice = self.dice
        exact = {"key": dice.choice(["hot", "worn"]), "operator": "Equal", "value": dice.choice("aab")}
        toleration = dice.choice([exact, {"operator": "Exists"}, {"key": "hot", "operator": "Exists"}])
        ask = self._ask(("gpu",), 4) | {"tolerations": [toleration | dice.maybe(0.4, effect="NoExecute")]}
        return [self._claim(dice.choice([ask, [ask, self._ask()]]))]

    def _partitions(self, pod):
        asks = [self._ask(("mig",)) for _ in range(self.dice.choice([1, 1, 2]))]
        return [
            self._claim(*asks, constraints=[{"matchAttribute": "example.com/numa"}] * self.dice.chance(0.3))
        ]

    def _share(self):
        lanes = self.dice.choice(["1", "2", "3", "5", "7", "8", "9", "600m", "2500m"])
        return self._ask(("shared",), 2) | self.dice.maybe(0.8, capacity={"requests": {"lanes": lanes}})

    def _shares(self, pod):
        claims = self.dice.choice([[1], [1], [2], [3], [1, 1]])
        return [self._claim(*(self._share() for _ in range(count))) for count in claims]

    def _distinct_attribute(self, pod):
        dice = self.dice
        asks = dice.choice(
            [[self._share(), self._share()], [self._ask(("gpu",))], [self._ask(most=1), self._ask(most=2)]]
        )
        attribute = dice.choice(["example.com/numa", "example.com/numa", f"{GPU}/model"])
        return [self._claim(*asks, constraints=[{"distinctAttribute": attribute}])]

    def _blades(self, pod):
        return [self._claim(self._ask(("blade",), 2))]

    def _extended_resource(self, pod):
        dice = self.dice
        for container in pod["spec"]["containers"]:
            name = dice.choice([BY_CLASS, BY_CLASS, "deviceclass.resource.kubernetes.io/nic"])
            container["resources"].setdefault("limits", {})[name] = str(dice.randint(1, 3))
        return [self._claim(self._ask(most=1))] if dice.chance(0.3) else []
