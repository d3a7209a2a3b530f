"""Seeded clusters that mix every scheduling rule, as plain manifests. No server is needed.

The manifests state what only a server can set (`status`, `deletionTimestamp`) and leave out the UID of
an owning pod; `tests.referee.scheduler.install` brings a real server to that state.
"""

from tests.referee.dice import (
    BETA_REGION,
    BETA_ZONE,
    GI,
    HOSTNAME,
    MI,
    NAMESPACES,
    NODE_LABELS,
    REGION,
    ZONE,
    Dice,
    expression,
    manifest,
)
from tests.referee.generate_devices import DEVICE_TRAITS, NAMESPACE, Devices
from tests.referee.generate_newer import NEWER_DEVICE_TRAITS, NewerDevices, modernize
from tests.referee.generate_storage import DELETED_AT, DRIVER_ZONE_LABELS, Storage

TRAITS_ANNOTATION = "example.com/traits"

TRAITS = {
    "init_containers": (0.15, 0.15),
    "pod_level_resources": (0.08, 0.08),
    "overhead": (0.08, 0.08),
    "scarce_resources": (0.12, 0.12),
    "node_selector": (0.1, 0.05),
    "node_affinity": (0.2, 0.05),
    "tolerations": (0.5, 0.2),
    "host_ports": (0.12, 0.2),
    "affinity": (0.18, 0.05),
    "anti_affinity": (0.18, 0.06),
    "spread": (0.22, 0.05),
    "spread_over_busy_domains": (0.1, 0),
    "priority": (0.4, 0.3),
    "bound_claims": (0.15, 0.2),
    "waiting_claims": (0.15, 0.05),
    "shared_claims": (0.1, 0.2),
    "single_pod_claim": (0.04, 0.06),
    "ephemeral_volume": (0.06, 0.05),
    "inline_disks": (0.12, 0.25),
    "unusable_claim": (0.03, 0.03),
}
"""Each is a method of Generator, with its chance on a pending pod and on a bound one."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PRIORITIES = {"spare": -100, "low": -5, "high": 1000}
_OVERHEAD = {"cpu": "250m", "memory": "128Mi"}
_TAINT_KEYS = ["dedicated", "example.com/gpu", "node.kubernetes.io/unschedulable"]
_EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
_TOPOLOGY_KEYS = [HOSTNAME, HOSTNAME, ZONE, ZONE, "rack", "pool"]
_POD_LABELS = {"tier": ["web", "db", ""], "track": ["stable", "canary"], "revision": ["1", "2"]}


def generate(seed, *, nodes=30, pending=300, claiming=0, newer=False):
    """A cluster with about three bound pods to a node, and `claiming` more pods that want devices."""
    generator = Generator(seed, nodes)
    dice, names = generator.dice, generator.node_names
    objects = [generator.node(name) for name in names]
    objects += [generator.storage.csi_node(name) for name in names if dice.chance(0.85)]
    objects += [generator.bound_pod(f"bound-{n}", dice.choice([*names, "gone"])) for n in range(3 * nodes)]
    objects += [generator.unbound_pod(f"pending-{n}", nominated=n < nodes * 0.6) for n in range(pending)]
    objects += [generator.storage.attachment(f"attachment-{n}") for n in range(nodes)]
    objects += generator.with_devices(claiming, newer) if claiming else []
    objects = generator.foundations() + objects
    if newer:
        modernize(dice, objects)
    return objects


class Generator:
    def __init__(self, seed, nodes):
        self.dice = Dice(seed)
        self.node_names = [f"node-{number}" for number in range(nodes)]
        self.storage = Storage(self.dice, self.node_names)
        self._apps = [f"app-{number}" for number in range(self.dice.randint(4, 6 + nodes // 3))]

    def foundations(self):
        """All that the pods made so far refer to: namespaces, classes, volumes and claims."""
        return [
            *(
                manifest("v1", "Namespace", name, {"labels": labels})
                for name, labels in NAMESPACES.items()
                if name != "default"
            ),
            *(
                manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
                for name, value in _PRIORITIES.items()
            ),
            manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": _OVERHEAD}),
            *self.storage.objects,
        ]

    def node(self, name):
        dice = self.dice
        labels = {key: dice.choice(values) for key, values in NODE_LABELS.items() if dice.chance(0.88)}
        if zone := labels.get(ZONE):
            region = zone.rpartition("-")[0]
            implied = {REGION: region, BETA_REGION: region, BETA_ZONE: zone}
            implied |= dict.fromkeys(DRIVER_ZONE_LABELS, zone)
            labels |= {key: value for key, value in implied.items() if dice.chance(0.6)}
        if dice.chance(0.95):
            labels[HOSTNAME] = name if dice.chance(0.95) else dice.choice(self.node_names)
        room = {
            "cpu": dice.cores(250 * dice.randint(10, 48)),
            "memory": dice.size(256 * MI * dice.randint(10, 48)),
            "pods": dice.choice(["110", "110", "110", "1e2", "6", "4"]),
        }
        room |= {name: amount for name, amount in self._scarce(3).items() if dice.chance(0.7)}
        status = {"capacity": room | {"cpu": "64"}, "allocatable": room}
        taints = [
            {"key": key, "effect": dice.choice(_EFFECTS)} | dice.maybe(0.7, value=dice.choice("ab"))
            for key in (dice.some(_TAINT_KEYS) if dice.chance(0.2) else ())
        ]
        spec = {"taints": taints} | dice.maybe(0.08, unschedulable=True)
        status = status if dice.chance(0.9) else {"capacity": room}
        return manifest("v1", "Node", name, {"labels": labels}, spec=spec, status=status)

    def pod(self, name, traits=None, node_name=""):
        """A pod with the named TRAITS, or with a random few."""
        dice = self.dice
        if traits is None:
            traits = [trait for trait, chances in TRAITS.items() if dice.chance(chances[bool(node_name)])]
        labels = {key: dice.choice(values) for key, values in _POD_LABELS.items() if dice.chance(0.7)}
        metadata = {
            "namespace": dice.choice(["default", *NAMESPACES]),
            "labels": labels | {"app": dice.choice(self._apps)},
            "annotations": {TRAITS_ANNOTATION: ",".join(traits)},
        }
        spec = {"containers": [self._container(f"main-{n}") for n in range(dice.choice([1, 1, 2]))]}
        pod = manifest(
            "v1", "Pod", name, metadata, spec=spec | ({"nodeName": node_name} if node_name else {})
        )
        for trait in traits:
            getattr(self, f"_{trait}")(pod["spec"], pod["metadata"])
        return pod

    def bound_pod(self, name, node_name):
        """It is put on its node whether it fits or not. It may be resized, terminating or finished."""
        dice, pod = self.dice, self.pod(name, node_name=node_name)
        pod["metadata"] |= dice.maybe(0.12, deletionTimestamp=DELETED_AT)
        pod["spec"] |= dice.maybe(0.05, schedulerName="another")
        if dice.chance(0.06):
            pod["status"] = {"phase": dice.choice(["Succeeded", "Failed"])}
        elif dice.chance(0.25) and "limits" not in pod["spec"].get("resources", {}):
            # With such limits, the manifest alone would not tell what the server first made of them.
            pod["status"] = self._resized(pod["spec"])
        return pod

    def unbound_pod(self, name, *, nominated=False):
        """It may be gated, terminating or another scheduler's."""
        dice, pod = self.dice, self.pod(name)
        odds = 0.08 if nominated else 0.015
        # What a terminating nominee takes depends on whether the scheduler has come to it in its queue.
        pod["metadata"] |= dice.maybe(0 if nominated else odds, deletionTimestamp=DELETED_AT)
        pod["spec"] |= dice.maybe(odds, schedulingGates=[{"name": "example.com/wait"}])
        pod["spec"] |= dice.maybe(odds, schedulerName="another")
        if nominated:
            pod["status"] = {"nominatedNodeName": dice.choice([*self.node_names, "gone"])}
        elif dice.chance(0.01):  # On a pod that holds room, this makes the scheduler fail rather than judge.
            self._foreign_ephemeral_volume(pod["spec"], pod["metadata"])
        return pod

    def with_devices(self, pending, newer=False):
        """Devices for the nodes, claims on some of them, and pending pods that want more."""
        dice, devices, pods = self.dice, (NewerDevices if newer else Devices)(self.dice, self.node_names), []
        for name in self.node_names:
            pods.append(pod := self.pod(f"holder-{name}", [], name))
            pod["metadata"]["namespace"] = NAMESPACE
            pod["spec"]["containers"] = [{"name": "main", "image": "app"}]
            devices.use(pod, devices.allocated(name), generated=dice.chance(0.5))
        weights = NEWER_DEVICE_TRAITS if newer else DEVICE_TRAITS
        traits = [trait for trait, weight in weights.items() for _ in range(weight)]
        for number in range(pending):
            trait = traits[number % len(traits)]
            pods.append(pod := self.pod(f"claimant-{number}", ["tolerations"]))
            pod["metadata"]["annotations"][TRAITS_ANNOTATION] = trait
            devices.give(pod, trait)
        return devices.objects + pods

    # Requests

    def _amounts(self, most=4):
        dice = self.dice
        amounts = dice.maybe(0.8, cpu=dice.cores(250 * dice.randint(0, most)))
        return amounts | dice.maybe(0.8, memory=dice.size(256 * MI * dice.randint(1, most)))

    def _scarce(self, scale=1):
        dice = self.dice
        return {
            "example.com/gpu": str(dice.randint(0, 2) * scale),
            "hugepages-2Mi": f"{dice.randint(1, 2) * scale * 64}Mi",
            "ephemeral-storage": dice.size(dice.randint(1, 4) * scale * GI),
        }

    def _container(self, name, most=4):
        side = "limits" if self.dice.chance(0.15) else "requests"
        resources = {side: self._amounts(most)}
        if side == "requests" and self.dice.chance(0.15):
            resources["limits"] = {"cpu": "3"}
        return {"name": name, "image": "app", "resources": resources}

    def _init_containers(self, spec, _):
        spec["initContainers"] = [
            self._container(f"init-{n}", 3) | {"restartPolicy": "Always"}
            if self.dice.chance(0.5)
            else self._container(f"init-{n}", 10)
            for n in range(self.dice.randint(1, 3))
        ]

    def _pod_level_resources(self, spec, _):
        # The server wants the pod's amount to cover its containers'.
        dice = self.dice
        spec["containers"][0]["resources"] = dice.maybe(0.6, requests=self._amounts(2))
        for container in spec["containers"][1:] + spec.get("initContainers", []):
            container["resources"] = {}
        amounts = {"cpu": dice.cores(250 * dice.randint(3, 12)), "memory": dice.size(dice.randint(1, 3) * GI)}
        spec["resources"] = {dice.choice(["requests", "limits"]): dict(dice.some(amounts.items()))}

    def _overhead(self, spec, _):
        spec |= {"runtimeClassName": "vm", "overhead": _OVERHEAD}

    def _scarce_resources(self, spec, _):
        container = self.dice.choice(spec["containers"] + spec.get("initContainers", []))
        wanted = dict(self.dice.some(self._scarce().items()))
        if "resources" in spec:
            wanted.pop("hugepages-2Mi", None)
        else:  # Huge pages are refused without CPU or memory beside them.
            container["resources"].setdefault("requests", {}).setdefault("cpu", "0")
        container["resources"].setdefault("limits", {}).update(wanted)

    def _resized(self, spec):
        dice = self.dice

        def statuses(containers):
            return [
                {"name": each["name"], "image": "app", "imageID": "", "ready": True, "restartCount": 0}
                | dice.maybe(0.8, resources=dice.maybe(0.9, requests=self._amounts(6)))
                | dice.maybe(0.6, allocatedResources=self._amounts(6))
                for each in containers
            ]

        pending = {"type": "PodResizePending", "status": "True"}
        return {
            "phase": "Running",
            "containerStatuses": statuses(spec["containers"]),
            "initContainerStatuses": statuses(spec.get("initContainers", ())),
        } | dice.maybe(0.6, conditions=[pending | {"reason": dice.choice(["Infeasible", "Deferred"])}])

    # Nodes

    def _node_selector(self, spec, _):
        keys = self.dice.some(NODE_LABELS, self.dice.choice([1, 1, 2]))
        spec["nodeSelector"] = {key: self.dice.choice(NODE_LABELS[key]) for key in keys}

    def _node_affinity(self, spec, _):
        terms = self.dice.node_terms(self.node_names)
        spec.setdefault("affinity", {})["nodeAffinity"] = {_REQUIRED: terms}

    def _tolerations(self, spec, _):
        dice = self.dice

        def toleration():
            key = {"key": dice.choice(_TAINT_KEYS)}
            equal = key | dice.maybe(0.5, operator="Equal") | dice.maybe(0.7, value=dice.choice("ab"))
            chosen = dice.choice([equal, equal, key | {"operator": "Exists"}, {"operator": "Exists"}])
            return chosen | dice.maybe(0.5, effect=dice.choice(_EFFECTS))

        spec["tolerations"] = [toleration() for _ in range(dice.randint(1, 3))]

    def _host_ports(self, spec, _):
        dice = self.dice
        spec |= dice.maybe(0.2, hostNetwork=True)
        for number in dice.some([80, 443]):
            port = {"containerPort": number} | dice.maybe(0.8, hostPort=number)
            port |= dice.maybe(0.3, protocol=dice.choice(["TCP", "UDP", "SCTP"]))
            port |= dice.maybe(0.5, hostIP=dice.choice(["0.0.0.0", "192.0.2.1", "192.0.2.2", "::"]))
            container = dice.choice(spec["containers"] + spec.get("initContainers", []))
            container.setdefault("ports", []).append(port)

    def _priority(self, spec, _):
        name, value = self.dice.choice(list(_PRIORITIES.items()))
        spec |= {"priorityClassName": name, "priority": value}

    # Other pods

    def _pods(self, metadata, *, narrow=False):
        """A label selector, perhaps with `matchLabelKeys`. A narrow one names a single app."""
        dice, app = self.dice, metadata["labels"]["app"]
        own, other = {"matchLabels": {"app": app}}, {"matchLabels": {"app": dice.choice(self._apps)}}
        broad = [
            expression("app", "In", *dice.some(self._apps, 3)),
            expression("app", "NotIn", app),
            expression("tier", dice.choice(["In", "NotIn"]), *dice.some(_POD_LABELS["tier"])),
            expression("tier", dice.choice(["Exists", "DoesNotExist"])),
        ]
        selectors = [own, own, other, own | {"matchExpressions": broad[2:3]}]
        if not narrow:
            if dice.chance(0.04):
                return {}
            selectors += [{}, {"matchExpressions": dice.some(broad)}, {"matchExpressions": dice.some(broad)}]
        keys = dice.maybe(0.25, matchLabelKeys=dice.some(["revision", "unset"]))
        return {"labelSelector": dice.choice(selectors)} | keys

    def _terms(self, spec, metadata, field):
        dice = self.dice
        # A few broad terms on bound pods would shut every pending pod out of every zone.
        narrow = "nodeName" in spec
        terms = []
        for _ in range(dice.choice([1, 1, 1, 2])):
            term = self._pods(metadata, narrow=narrow) | {"topologyKey": dice.choice(_TOPOLOGY_KEYS)}
            term |= dice.maybe(0.15 * ("labelSelector" in term), mismatchLabelKeys=["track"])
            term |= dice.maybe(0.25, namespaces=dice.some([*NAMESPACES, "gone"]))
            among = [
                {},
                {"matchLabels": {"team": dice.choice(["red", "blue"])}},
                {"matchLabels": {"kubernetes.io/metadata.name": dice.choice(list(NAMESPACES))}},
                {"matchExpressions": [expression("tier", dice.choice(["Exists", "DoesNotExist"]))]},
            ]
            terms.append(term | dice.maybe(0.35, namespaceSelector=dice.choice(among)))
        spec.setdefault("affinity", {})[field] = {_REQUIRED: terms}

    def _affinity(self, spec, metadata):
        if "nodeName" not in spec and self.dice.chance(0.2):
            metadata["labels"]["app"] = "first-of-its-kind"
        self._terms(spec, metadata, "podAffinity")

    def _anti_affinity(self, spec, metadata):
        self._terms(spec, metadata, "podAntiAffinity")

    def _spread(self, spec, metadata):
        dice = self.dice

        def constraint(key):
            stated = {"topologyKey": key, "maxSkew": dice.choice([1, 1, 1, 2, 3])} | self._pods(metadata)
            stated |= dice.maybe(0.4, nodeAffinityPolicy=dice.choice(["Honor", "Ignore"]))
            stated |= dice.maybe(0.4, nodeTaintsPolicy=dice.choice(["Honor", "Ignore"]))
            if dice.chance(0.1):
                return stated | {"whenUnsatisfiable": "ScheduleAnyway"}
            domains = dice.maybe(0.3, minDomains=dice.randint(1, 7))
            return stated | domains | {"whenUnsatisfiable": "DoNotSchedule"}

        keys = dict.fromkeys(dice.some(_TOPOLOGY_KEYS))
        spec["topologySpreadConstraints"] = [constraint(key) for key in keys]

    def _spread_over_busy_domains(self, spec, metadata):
        """`minDomains` and the inclusion policies matter only where the emptiest domain is not empty."""
        dice = self.dice
        key, narrowed_by = dice.choice([ZONE, "pool"]), dice.choice([ZONE, "pool", "rack"])
        constraint = {
            "topologyKey": key,
            "maxSkew": dice.randint(1, 4),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchExpressions": [expression("app", "Exists")]},
            "nodeAffinityPolicy": dice.choice(["Honor", "Ignore"]),
            "nodeTaintsPolicy": dice.choice(["Honor", "Ignore"]),
        }
        metadata["labels"].setdefault("revision", "1")
        constraint |= dice.maybe(0.3, matchLabelKeys=["revision"])
        spec["topologySpreadConstraints"] = [constraint | dice.maybe(0.4, minDomains=dice.randint(3, 5))]
        if dice.chance(0.6):
            avoided = expression(narrowed_by, "NotIn", *dice.some(NODE_LABELS[narrowed_by]))
            terms = {"nodeSelectorTerms": [{"matchExpressions": [avoided]}]}
            spec.setdefault("affinity", {})["nodeAffinity"] = {_REQUIRED: terms}

    # Volumes

    def _mount(self, spec, source, most=1):
        volumes = spec.setdefault("volumes", [])
        for _ in range(self.dice.randint(1, most)):
            volumes.append({"name": f"data-{len(volumes)}"} | source())

    def _bound_claims(self, spec, metadata):
        self._mount(spec, lambda: self.storage.bound_claim(metadata["namespace"]), 2)

    def _waiting_claims(self, spec, metadata):
        self._mount(spec, lambda: self.storage.waiting_claim(metadata["namespace"]), 3)

    def _shared_claims(self, spec, metadata):
        self._mount(spec, lambda: self.storage.shared_claim(metadata["namespace"]), 2)

    def _single_pod_claim(self, spec, metadata):
        self._mount(spec, lambda: self.storage.single_pod_claim(metadata["namespace"]))

    def _unusable_claim(self, spec, metadata):
        self._mount(spec, lambda: self.storage.unusable_claim(metadata["namespace"]))

    def _inline_disks(self, spec, _):
        self._mount(spec, self.storage.inline_disk, 2)

    def _ephemeral_volume(self, spec, metadata):
        volume = self.storage.ephemeral(metadata["namespace"], metadata["name"], "scratch")
        spec.setdefault("volumes", []).append({"name": "scratch"} | volume)

    def _foreign_ephemeral_volume(self, spec, metadata):
        volume = self.storage.ephemeral(metadata["namespace"], metadata["name"], "old", uid="an-earlier-pod")
        spec.setdefault("volumes", []).append({"name": "old"} | volume)
