"""The node that a group declares, from its annotations and its infrastructure template."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from nodetide.model.devices import NEW_POOL, Attribute, Device, Slice, Traits
from nodetide.model.errors import quoted
from nodetide.model.frozen import FrozenMap, Value
from nodetide.model.node import HOSTNAME, KUBE_PROXY, OWN_NAME, Node, NodeTemplate
from nodetide.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, from_milli, to_milli
from nodetide.model.storage import CsiNode
from nodetide.model.taints import EFFECTS, Taint
from nodetide.providers.clusterapi.annotations import complaint, parse_count
from nodetide.providers.clusterapi.names import CAPACITY, MACHINE_API_CAPACITY, is_label_key, is_label_value
from nodetide.providers.clusterapi.objects import PENDING, Infrastructure, Scalable, digest

T = TypeVar("T")

_NODE_NAME = "template"
_DEFAULT_PODS = 110
_MOST_DEVICES = 1024
_QUANTITIES = {"cpu": CPU, "memory": MEMORY, "ephemeral-disk": EPHEMERAL_STORAGE}
_CAPACITY_KEYS = (CAPACITY, *MACHINE_API_CAPACITY.values())
_MANAGED_DOMAINS = (".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")


class Declaration(Value, frozen=True):
    template: NodeTemplate | None
    undeclared: str
    definition: str
    complaints: tuple[str, ...]


def declare(group: Scalable, infrastructure: Infrastructure, default_arch: str) -> Declaration:
    stated = _Stated(group)
    capacity = {PODS: _DEFAULT_PODS, **infrastructure.capacity, **stated.resources()}
    slices = stated.slices()
    malformed = "; ".join(stated.complaints)
    labels = {
        "kubernetes.io/arch": infrastructure.architecture or default_arch,
        "kubernetes.io/os": infrastructure.operating_system or "linux",
        **{key: value for key, value in group.template.labels.items() if _reaches_nodes(key)},
        **group.template.node_labels,
        **dict(stated.entries("labels", _parse_label)),
        HOSTNAME: OWN_NAME,
    }
    taints = {
        (taint.key, taint.effect): taint
        for taint in (*group.template.taints, *stated.entries("taints", _parse_taint))
    }
    drivers: dict[str, int | None] = {}
    for driver, limit in stated.entries("csi-driver", _parse_driver):
        drivers[driver] = limit or drivers.get(driver)
    if stated.get("gpu-count") and not (stated.gpu_type or stated.get("dra-driver")):
        stated.complain("gpu-count", f"ignored without {CAPACITY}gpu-type")
    for name in ("gpu-type", "dra-driver"):
        if stated.get(name) and not stated.get("gpu-count"):
            stated.complain(name, f"ignored without {CAPACITY}gpu-count")

    undeclared = malformed or _missing(capacity, infrastructure, group)
    resources = FrozenMap(sorted(capacity.items()))
    node = Node(_NODE_NAME, FrozenMap(labels), resources, resources, tuple(taints.values()), slices=slices)
    template = NodeTemplate(node, (KUBE_PROXY,), CsiNode(FrozenMap(drivers)) if drivers else None)
    return Declaration(
        template=None if undeclared else template,
        undeclared=undeclared,
        definition=_definition(group, infrastructure, default_arch),
        complaints=tuple(filter(None, (*stated.complaints, infrastructure.error))),
    )


def states_its_size(group: Scalable) -> bool:
    return all(map(_Stated(group).get, (CPU, MEMORY)))


def _missing(capacity: Mapping[str, int], infrastructure: Infrastructure, group: Scalable) -> str:
    if infrastructure == PENDING:
        return "its infrastructure template is still being read"
    missing = [name for name in (CPU, MEMORY) if name not in capacity]
    if not missing:
        return ""
    cause = infrastructure.error or "its infrastructure template has none in status.capacity"
    if group.of_machine_api:
        cause = "its platform's controller has stated none"
    keys = " and ".join(CAPACITY + name for name in missing)
    return f"a new node has no known {' or '.join(missing)} ({cause}): annotate the group with {keys}"


def _definition(group: Scalable, infrastructure: Infrastructure, default_arch: str) -> str:
    """Empty while it cannot be known, since a guess would pass for a change."""
    if not infrastructure.known:
        return ""
    return digest(
        [
            {key: value for key, value in group.annotations.items() if key.startswith(_CAPACITY_KEYS)},
            group.template.digest,
            dict(infrastructure.capacity),
            infrastructure.architecture or default_arch,
            infrastructure.operating_system,
        ]
    )


class _Stated:
    """Reads capacity annotations, and collects what is wrong with them."""

    def __init__(self, group: Scalable) -> None:
        self._annotations = group.annotations
        self.complaints: list[str] = []
        is_nvidia = group.of_machine_api and not self.get("dra-driver")
        self.gpu_type = self.get("gpu-type") or ("nvidia.com/gpu" if is_nvidia else "")

    def get(self, name: str) -> str:
        return self._annotations.get(self._key(name), "")

    def complain(self, name: str, cause: str) -> None:
        self.complaints.append(complaint(self._key(name), self.get(name), cause))

    def _key(self, name: str) -> str:
        key, older = CAPACITY + name, MACHINE_API_CAPACITY.get(name, "")
        return older if older in self._annotations and not self._annotations.get(key) else key

    def resources(self) -> Mapping[str, int]:
        milli = {resource: self._number(name, _parse_milli) for name, resource in _QUANTITIES.items()}
        if self._key("memory") == MACHINE_API_CAPACITY["memory"]:
            milli[MEMORY] = self._number("memory", parse_count) * 2**20 * 1000
        milli[PODS] = self._number("maxPods", parse_count) * 1000
        gpus = self._number("gpu-count", parse_count)
        if self.gpu_type:
            milli[self.gpu_type] = gpus * 1000
        return from_milli(milli)

    def slices(self) -> tuple[Slice, ...]:
        driver = self.get("dra-driver")
        # Where the count is malformed, `resources` has said so.
        count = self._number("gpu-count", parse_count) if driver and not self.complaints else 0
        if count > _MOST_DEVICES:
            self.complain("gpu-count", f"with {CAPACITY}dra-driver it must be at most {_MOST_DEVICES}")
        if not 0 < count <= _MOST_DEVICES:
            return ()
        traits = Traits(driver, FrozenMap({f"{driver}/type": Attribute("string", "gpu")}))
        return (Slice(driver, NEW_POOL, tuple(Device(f"gpu-{n}", traits) for n in range(count))),)

    def entries(self, name: str, parse: Callable[[str], T]) -> list[T]:
        parsed = []
        for entry in filter(str.strip, self.get(name).split(",")):
            try:
                parsed.append(parse(entry))
            except ValueError as error:
                self.complain(name, f"{quoted(entry)} is ignored, as it is not {error}")
        return parsed

    def _number(self, name: str, parse: Callable[[str], int]) -> int:
        try:
            return parse(self.get(name) or "0")
        except ValueError as error:
            self.complain(name, str(error))
            return 0


def _parse_milli(text: str) -> int:
    try:
        if (milli := to_milli(text)) >= 0:
            return milli
    except ValueError:
        pass
    raise ValueError("it must be a quantity such as 500m, 4 or 16Gi")


def _parse_label(entry: str) -> tuple[str, str]:
    key, equals, value = entry.partition("=")
    if not equals or not is_label_key(key):
        raise ValueError("key=value, without spaces")
    return key, value


def _parse_taint(entry: str) -> Taint:
    """An entry with no effect, or an unknown one, would repel no pod."""
    pair, _, effect = entry.partition(":")
    key, _, value = pair.partition("=")
    if effect not in EFFECTS or not is_label_key(key) or not is_label_value(value):
        raise ValueError(f"key=value:Effect or key:Effect, without spaces ({', '.join(EFFECTS)})")
    return Taint(key, value, effect)


def _parse_driver(entry: str) -> tuple[str, int]:
    driver, _, limit = map(str.strip, entry.partition("="))
    try:
        if driver:
            return driver, parse_count(limit)
    except ValueError:
        pass
    raise ValueError("driver=limit, with a whole number of volumes")


def _reaches_nodes(label: str) -> bool:
    """Whether Cluster API copies this label from a Machine to its Node."""
    domain = label.partition("/")[0]
    return domain == "node-role.kubernetes.io" or f".{domain}".endswith(_MANAGED_DOMAINS)
