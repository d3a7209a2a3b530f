"""Each permission that the autoscaler needs. Tests hold this table to the chart and to a real run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES
from nodetide.capacity.buffers.resource_quotas import RESOURCE_QUOTAS
from nodetide.capacity.buffers.workloads import BUILT_IN
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.doctor.setup import Setup
from nodetide.kube import resources
from nodetide.kube.client import Json
from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.kube.decode.readers import READERS
from nodetide.kube.resources import Resource
from nodetide.model.kinds import CONTROLLER_KINDS, Kind
from nodetide.providers.clusterapi.names import MACHINE

_FOLLOW = ("list", "watch")
_WITHOUT = {
    Kind.NODE: "nothing is scaled",
    Kind.POD: "nothing is scaled",
    Kind.DAEMON_SET: "a new node's room is misjudged",
    **dict.fromkeys(set(CONTROLLER_KINDS) - {Kind.DAEMON_SET}, "nodes that run their pods are kept"),
    Kind.DISRUPTION_BUDGET: "no node is drained",
    Kind.DEVICE_CLAIM_TEMPLATE: "the newest claim that was made from a template stands in for it",
}


@dataclass(frozen=True, slots=True)
class Need:
    resource: Resource
    verbs: tuple[str, ...]
    without: str
    """What happens without it."""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    optional: bool = False
    instead: "Need | None" = None
    """Another permission that does as well."""

    @property
    def path(self) -> str:
        """As a rule's `resources` has it."""
        return "/".join(filter(None, (self.resource.plural, self.subresource)))

    def attributes(self, verb: str) -> Json:
        return {
            "verb": verb,
            "group": self.resource.group,
            "resource": self.resource.plural,
            "subresource": self.subresource,
            "namespace": self.namespace,
            "name": self.name,
        }


@dataclass(frozen=True, slots=True)
class Usage:
    """What the clusters hold that calls for a permission."""

    kinds: Sequence[Resource] = ()
    """Cluster API's that are served."""
    scaled: Sequence[tuple[Resource, str]] = ()
    """The kind and namespace of each group."""
    templates: Sequence[tuple[Resource, str, bool]] = ()
    """The same of its infrastructure template, and whether the group can do without reading that."""
    followed: Sequence[tuple[Resource, str]] = ()
    """The same of each workload that a buffer follows."""
    serves_devices: bool = False
    uses_devices: bool = False


def workload_needs(setup: Setup, usage: Usage) -> list[Need]:
    needs = [*_to_decide(setup, usage), *_for_buffers(setup, usage), *_for_batches(setup)]
    if not setup.dry_run:
        needs += [*_to_act(setup), *_to_keep_buffers(setup)]
    return _merged(needs)


def management_needs(setup: Setup, usage: Usage) -> list[Need]:
    scopes = setup.cluster_api.namespaces

    def scope(namespace: str) -> str:
        return "" if "" in scopes else namespace

    needs = []
    for kind in usage.kinds:
        without = "no group is scaled" if kind.kind == MACHINE else f"no {kind.kind} is seen"
        needs += [Need(kind, _FOLLOW, without, namespace=each) for each in scopes]
    for kind, namespace, optional in usage.templates:
        without = "only annotations describe a new node" if optional else "a group cannot grow from zero"
        needs.append(Need(kind, _FOLLOW, without, namespace=scope(namespace), optional=optional))
    if setup.dry_run:
        return _merged(needs)
    machines = [kind for kind in usage.kinds if kind.kind == MACHINE]
    for kind, namespace in usage.scaled:  # A write goes to the group's namespace, however wide discovery is.
        patch = Need(kind, ("patch",), f"no {kind.kind} is resized", "scale", namespace)
        stuck = "a removal that is called off at its last step keeps its node tainted"
        needs += [
            replace(patch, instead=replace(patch, verbs=("update",))),
            replace(patch, without=stuck, optional=True, instead=Need(kind, ("update",), "", "", namespace)),
            *(
                Need(each, ("get", "update"), "no machine is removed", namespace=namespace)
                for each in machines
            ),
            Need(resources.EVENTS, ("create",), "groups get no Events", namespace=namespace, optional=True),
        ]
    return _merged(needs)


def _to_decide(setup: Setup, usage: Usage) -> Iterator[Need]:
    for kind, reader in READERS.items():
        resource = reader.resource
        if kind is Kind.PRIORITIES:
            if setup.uses_priorities:
                without = "the priority expander has no priorities"
                yield Need(resource, _FOLLOW, without, namespace=setup.namespace, name=CONFIG_MAP)
        elif resource.group != resources.DEVICE_CLASSES.group:
            yield Need(resource, _FOLLOW, _WITHOUT.get(kind, "pods that depend on them cannot be judged"))
        elif usage.uses_devices or (usage.serves_devices and kind is not Kind.DEVICE_CLAIM_TEMPLATE):
            without = _WITHOUT.get(kind, "no pod with a device claim can be judged")
            optional = kind is Kind.DEVICE_CLAIM_TEMPLATE or not usage.uses_devices
            yield Need(resource, _FOLLOW, without, optional=optional)


def _to_act(setup: Setup) -> Iterator[Need]:
    yield Need(resources.NODES, ("get", "update"), "no node is tainted, freed of a taint or removed")
    yield Need(resources.EVENTS, ("create", "patch"), "pods and nodes get no Events")
    if setup.settings.scale_down.enabled:
        yield Need(resources.PODS, ("create",), "no node is drained", "eviction")
    for resource, name, without in (
        (resources.LEASES, setup.lease, "it never leads and nothing is scaled"),
        (resources.CONFIG_MAPS, setup.status, "there is no status, and a restart loses timers and templates"),
    ):
        if name:  # RBAC cannot hold `create` to a name.
            yield Need(resource, ("create",), without, namespace=setup.namespace)
            yield Need(resource, ("get", "update"), without, namespace=setup.namespace, name=name)


def _for_buffers(setup: Setup, usage: Usage) -> Iterator[Need]:
    if setup.uses_buffers:
        yield Need(BUFFERS, _FOLLOW, "buffers hold no room, and no node is removed")
        yield Need(POD_TEMPLATES, _FOLLOW, "buffers hold no room, and no node is removed while one exists")
    if not setup.buffers.controller:
        return
    yield Need(POD_TEMPLATES, ("get",), "buffers are not ready")
    yield Need(RESOURCE_QUOTAS, _FOLLOW, "buffers ignore ResourceQuotas", optional=True)
    for kind, namespace in usage.followed:
        without = f"a buffer that follows a {kind.kind} is not ready"
        if kind in BUILT_IN.values():
            yield Need(kind, _FOLLOW, without)
        else:
            yield Need(kind, ("get",), without, "scale", namespace)
            yield Need(kind, _FOLLOW, f"a buffer polls the {kind.kind} that it follows", optional=True)


def _to_keep_buffers(setup: Setup) -> Iterator[Need]:
    if setup.uses_buffers:
        yield Need(BUFFERS, ("update",), "buffers' statuses stay as they are", "status")
    if setup.buffers.controller:
        yield Need(POD_TEMPLATES, ("create", "update"), "buffers are not ready")
        if setup.buffers.dry_run:
            without = "buffers' pods are sized without LimitRanges, priorities and webhooks"
            yield Need(resources.PODS, ("create",), without, optional=True)


def _for_batches(setup: Setup) -> Iterator[Need]:
    if setup.settings.limits.quotas:
        yield Need(QUOTAS[0], _FOLLOW, "no quota is applied")
        if not setup.dry_run:
            yield Need(QUOTAS[0], ("update",), "quotas' statuses stay as they are", "status")
    if setup.settings.requests.enabled:
        yield Need(REQUESTS[0], _FOLLOW, "no request is answered")
        yield Need(POD_TEMPLATES, _FOLLOW, "no request is answered")
        if not setup.dry_run:
            yield Need(REQUESTS[0], ("patch",), "no request gets its answer", "status")
            yield Need(REQUESTS[0], ("delete",), "requests that are over pile up", optional=True)


def _merged(needs: list[Need]) -> list[Need]:
    """Where one permission is wanted twice, it is optional only if it is so both times."""
    merged: dict[Need, Need] = {}
    for need in needs:
        same = replace(need, without="", optional=False)
        if same not in merged or (merged[same].optional and not need.optional):
            merged[same] = need
    return list(merged.values())
