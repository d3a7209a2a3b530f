"""Seeded device classes, slices and claims, and the pods that use them."""

import itertools

from tests.referee.dice import NODE_LABELS, ZONE, expression, manifest
from tests.referee.generate_storage import DELETED_AT

API = "resource.k8s.io/v1"
NAMESPACE = "devices"
GPU, NIC, FABRIC = "gpu.example.com", "nic.example.com", "fabric.example.com"

DEVICE_TRAITS = {
    "exact_count": 5,
    "all_devices": 3,
    "first_available": 4,
    "match_attribute": 5,
    "several_claims": 3,
    "admin_access": 2,
    "network_devices": 2,
    "allocated_claim": 2,
    "shared_device_claim": 1,
    "failing_selector": 1,
    "unusable_device_claim": 1,
}
"""Each is a method of Devices, with its weight. A pod has one."""

MAY_END_IN_ERROR = {"all_devices", "failing_selector"}
"""The scheduler gives up on such a pod, on every node, once one node makes its allocator fail."""
NEVER_QUEUED = "unusable_device_claim"

_ATTRIBUTES = f'device.attributes["{GPU}"]'
_MEMORY = f'device.capacity["{GPU}"].memory'
GPU_SELECTORS = [
    f'{_ATTRIBUTES}.model == "A100"',
    f'{_ATTRIBUTES}.model in ["H100", "L4"]',
    f'{_ATTRIBUTES}.model.lowerAscii().startsWith("a") || {_ATTRIBUTES}.ecc',
    f'{_ATTRIBUTES}.model.matches("^[AH]1") && {_ATTRIBUTES}.index < 2.5',
    f'{_ATTRIBUTES}.model.find("[0-9]+") == "100"',
    f'{_ATTRIBUTES}.model.findAll("0").size() == 2 && {_ATTRIBUTES}.model.indexOf("1") == 1',
    f"[2, 0, 2].lastIndexOf(int({_ATTRIBUTES}.index)) >= 1",
    f"[int({_ATTRIBUTES}.index), 1].sum() <= 2",
    f"[1, int({_ATTRIBUTES}.index), 3].isSorted()",
    f'sets.contains(["A100", "L4"], [string({_ATTRIBUTES}.model)])',
    f'{_ATTRIBUTES}.exists(name, name == "link")',
    f'{_ATTRIBUTES}.exists(name, value, name == "ecc" && value == true)',
    f"{_ATTRIBUTES}.model == 100 || {_ATTRIBUTES}.index == 0",
    f"has({_ATTRIBUTES}.link)",
    f"{_ATTRIBUTES}.?link.orValue(0) == 1",
    'has(device.attributes["other.example.com"].x) || device.attributes["example.com"].?numa.orValue(0) == 0',
    '"example.com" in device.attributes && device.attributes["example.com"].numa == 1',
    f"cel.bind(gpu, {_ATTRIBUTES}, gpu.ecc && gpu.index != 1)",
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0',
    f'{_MEMORY}.isGreaterThan(quantity("42G"))',
    f'{_MEMORY}.isLessThan(quantity("40960Mi"))',
    f'{_MEMORY} == quantity("40960Mi")',
    f'{_MEMORY}.sub(quantity("16Gi")).add(1).asApproximateFloat() > 1e10',
    f'isQuantity("1.5Gi") && !isQuantity("1GB") && {_MEMORY}.asInteger() > 30000000000',
    f'{_ATTRIBUTES}.firmware.isGreaterThan(semver("1.9.0"))',
    f'{_ATTRIBUTES}.firmware.compareTo(semver("2.0.0")) < 0',
    f'{_ATTRIBUTES}.firmware == semver("v2", true)',
    f'{_ATTRIBUTES}.firmware.isLessThan(semver("2.0.0-rc.10")) && {_ATTRIBUTES}.firmware.major() == 2',
    f'isSemver("1.0.0") && !isSemver("1.0") && {_ATTRIBUTES}.firmware.minor() == 10',
]
_CLASSES = {
    "gpu": [f'device.driver == "{GPU}"'],
    "large-gpu": [f'device.driver == "{GPU}"', f'{_MEMORY}.isGreaterThan(quantity("30Gi"))'],
    "nic": [f'device.driver == "{NIC}"'],
    "fabric": [f'device.driver == "{FABRIC}"'],
    "local": [f'device.driver != "{FABRIC}"'],
    "anything": [],
}


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def on_node(node_name):
    return {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", node_name)]}]}


class Devices:
    def __init__(self, dice, node_names):
        self.dice = dice
        self._node_names = node_names
        self._serial = itertools.count()
        self._free = []
        """Devices that no claim has, each with the nodes that reach it."""
        self._updating = dice.some(node_names)
        self._untiered = dice.some(node_names)
        self._shared = []
        labels = {"resource.kubernetes.io/admin-access": "true"}
        self.objects = [manifest("v1", "Namespace", NAMESPACE, {"labels": labels})]
        self.objects += [
            manifest(API, "DeviceClass", name, spec={"selectors": _selectors(expressions)})
            for name, expressions in _CLASSES.items()
        ]
        for name in node_names:
            self._equip(name)
        self._pool(FABRIC, "everywhere", [self._port(0)], {"allNodes": True}, None)
        for key in (ZONE, "rack", "rack"):
            nodes = {
                "nodeSelectorTerms": [
                    {"matchExpressions": [expression(key, "In", *dice.some(NODE_LABELS[key]))]}
                ]
            }
            ports = [self._port(n) for n in range(dice.randint(1, 4))]
            self._pool(FABRIC, f"switch-{next(self._serial)}", ports, {"nodeSelector": nodes}, nodes)
        dice.shuffle(self._free)

    # Supply

    def _equip(self, name):
        dice, here = self.dice, {"nodeName": name}
        if dice.chance(0.85):
            gpus = [self._gpu(n, name not in self._untiered) for n in range(dice.choice([1, 2, 4, 4, 6]))]
            self._pool(GPU, name, gpus, here, on_node(name), missing=name in self._updating)
            if dice.chance(0.25):
                outdated = [self._gpu(n, True) for n in range(10, 14)]
                self._slice(GPU, {"name": name, "generation": 1, "resourceSliceCount": 1}, outdated, here)
        if dice.chance(0.6):
            self._pool(NIC, name, [self._port(n) for n in range(dice.randint(0, 3))], here, on_node(name))

    def _pool(self, driver, name, devices, where, nodes, missing=False):
        parts = [devices[:1], devices[1:]] if self.dice.chance(0.3) else [devices]
        for part in parts:
            pool = {"name": name, "generation": 2, "resourceSliceCount": len(parts) + missing}
            self._slice(driver, pool, part, where)
        self._free += [({"driver": driver, "pool": name, "device": each["name"]}, nodes) for each in devices]

    def _slice(self, driver, pool, devices, where):
        spec = {"driver": driver, "pool": pool} | ({"devices": devices} if devices else {}) | where
        self.objects.append(manifest(API, "ResourceSlice", f"slice-{next(self._serial)}", spec=spec))

    def _gpu(self, index, tiered):
        dice = self.dice
        firmware = dice.choice(["1.2.3", "1.10.0", "2.0.0-rc.2", "2.0.0", "2.0.0+build.5"])
        attributes = {
            dice.choice(["model", f"{GPU}/model"]): {"string": dice.choice(["A100", "A100", "H100", "L4"])},
            "index": {"int": index},
            "ecc": {"bool": dice.chance(0.6)},
            "firmware": {"version": firmware},
        }
        attributes |= dice.maybe(0.6, link=dice.choice([{"int": 1}, {"int": 0}, {"bool": True}]))
        attributes |= {"tier": {"int": dice.randint(1, 2)}} if tiered else {}
        capacity = {"memory": {"value": dice.choice(["24Gi", "40Gi", "42949672960", "80G"])}}
        return {"name": f"gpu-{index}", "attributes": attributes | self._numa(), "capacity": capacity}

    def _port(self, index):
        return {"name": f"port-{index}", "attributes": self._numa()}

    def _numa(self):
        return {"example.com/numa": {"int": self.dice.randint(0, 1)}} if self.dice.chance(0.85) else {}

    # Claims

    def _ask(self, classes=("gpu", "gpu", "large-gpu", "nic", "local"), most=3):
        dice = self.dice
        ask = {"deviceClassName": dice.choice(classes)} | dice.maybe(0.7, count=dice.randint(1, most))
        if ask["deviceClassName"].endswith("gpu") and dice.chance(0.7):
            ask["selectors"] = _selectors(dice.some(GPU_SELECTORS, dice.choice([1, 1, 1, 2])))
        return ask

    def _every(self):
        return {key: value for key, value in self._ask().items() if key != "count"} | {
            "allocationMode": "All"
        }

    def _claim(self, *asks, constraints=()):
        requests = [
            {"name": f"r{n}"}
            | (
                {"firstAvailable": [{"name": f"s{m}"} | each for m, each in enumerate(ask)]}
                if isinstance(ask, list)
                else {"exactly": ask}
            )
            for n, ask in enumerate(asks)
        ]
        spec = {"devices": {"requests": requests, "constraints": list(constraints)}}
        self.objects.append(
            manifest(API, "ResourceClaim", f"claim-{next(self._serial)}", {"namespace": NAMESPACE}, spec=spec)
        )
        return self.objects[-1]

    def allocated(self, node_name=None):
        """A claim that holds a free device, perhaps only for admin access."""
        admin = self.dice.maybe(0.2, adminAccess=True)
        claim = self._claim({"deviceClassName": "anything"} | admin)
        if found := next(
            (each for each in self._free if node_name is None or each[1] == on_node(node_name)), None
        ):
            self._free.remove(found)
            device, nodes = found
            allocation = {"devices": {"results": [{"request": "r0"} | device | admin]}}
            claim["status"] = {"allocation": allocation | ({"nodeSelector": nodes} if nodes else {})}
        return claim

    def use(self, pod, claim, *, generated):
        metadata, name = claim["metadata"], claim["metadata"]["name"]
        entries = pod["spec"].setdefault("resourceClaims", [])
        if not generated:
            entries.append({"name": name, "resourceClaimName": name})
            return
        entries.append({"name": name, "resourceClaimTemplateName": "deleted-since"})
        statuses = pod.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
        statuses.append({"name": name, "resourceClaimName": name})
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "controller": True}
        metadata["ownerReferences"] = [owner]

    def give(self, pod, trait):
        pod["metadata"]["namespace"] = NAMESPACE
        for claim in getattr(self, f"_{trait}")(pod):
            self.use(pod, claim, generated=claim not in self._shared and self.dice.chance(0.6))

    def _mostly_avoid(self, pod, node_names):
        if self.dice.chance(0.75):
            term = {"matchFields": [expression("metadata.name", "NotIn", name) for name in node_names]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            pod["spec"]["affinity"] = {"nodeAffinity": required}

    # Traits

    def _exact_count(self, pod):
        asks = [self._ask() for _ in range(self.dice.choice([1, 1, 1, 2, 3]))]
        return [self._claim(*asks, *([{"deviceClassName": "gone"}] if self.dice.chance(0.04) else []))]

    def _all_devices(self, pod):
        self._mostly_avoid(pod, self._updating)
        every, one = self._every(), self._ask(most=1)
        asks = self.dice.choice([[every], [every], [one, every], [every, one], [[every, one]]])
        return [self._claim(*asks)]

    def _first_available(self, pod):
        choices = [self._ask(most=4) for _ in range(self.dice.randint(2, 3))]
        return [self._claim(choices, *([self._ask(most=2)] if self.dice.chance(0.5) else []))]

    def _match_attribute(self, pod):
        dice = self.dice
        asks = [[self._ask(most=2), self._ask(most=2)], self._ask(most=2), self._ask(most=1)][
            : dice.randint(1, 3)
        ]
        names = ["r0", "r0/s0", "r0/s1", "r1", "r2"][: len(asks) + 2]
        attributes = [
            "example.com/numa",
            "example.com/numa",
            f"{GPU}/model",
            f"{GPU}/link",
            f"{GPU}/firmware",
        ]
        constraints = [
            {"matchAttribute": attribute} | dice.maybe(0.5, requests=dice.some(names, 3))
            for attribute in dice.some(attributes)
        ]
        return [self._claim(*asks, constraints=constraints)]

    def _several_claims(self, pod):
        if self.dice.chance(0.3):
            pod["spec"]["resourceClaims"] = [{"name": "unneeded", "resourceClaimTemplateName": "none"}]
            pod["status"] = {"resourceClaimStatuses": [{"name": "unneeded"}]}
        return [self._claim(self._ask(most=2)) for _ in range(2)]

    def _admin_access(self, pod):
        admin, one = self._ask(most=4) | {"adminAccess": True}, self._ask(most=1)
        claims = self.dice.choice([[[admin]], [[admin]], [[admin, one]], [[one], [admin]], [[admin], [one]]])
        return [self._claim(*asks) for asks in claims]

    def _network_devices(self, pod):
        return [self._claim(self._ask(("fabric", "fabric", "anything"), 4))]

    def _allocated_claim(self, pod):
        return [self.allocated(), *([self._claim(self._ask(most=1))] if self.dice.chance(0.3) else [])]

    def _shared_device_claim(self, pod):
        if len(self._shared) < 3:
            self._shared.append(self._claim(self._ask()) if self._shared else self.allocated())
        return [self.dice.choice(self._shared)]

    def _failing_selector(self, pod):
        self._mostly_avoid(pod, self._untiered)
        return [
            self._claim({"deviceClassName": "gpu", "selectors": _selectors([f"{_ATTRIBUTES}.tier == 1"])})
        ]

    def _unusable_device_claim(self, pod):
        claim, flaw = self._claim(self._ask(most=1)), self.dice.choice(["missing", "deleting", "foreign"])
        self.use(pod, claim, generated=flaw == "foreign")
        if flaw == "missing":
            self.objects.remove(claim)
        elif flaw == "deleting":
            claim["metadata"]["deletionTimestamp"] = DELETED_AT
        else:
            claim["metadata"]["ownerReferences"][0]["uid"] = "an-earlier-pod"
        return []
