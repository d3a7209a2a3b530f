"""Cluster API's objects, v1beta1 and v1beta2 alike, cut down to what matters here.

What is left out cannot wake the loop: two states of an object that differ only there are equal.
"""

import hashlib

import msgspec

from nodetide.model.frozen import FrozenMap, Value, empty_map
from nodetide.model.groups import ObjectRef
from nodetide.model.quantity import Resources
from nodetide.model.selectors import Labels, Selector, matches
from nodetide.model.taints import Taint
from nodetide.providers.clusterapi.names import MACHINE_API

Encoded = msgspec.Raw | bytes
Cluster = tuple[str, str]
"""A workload cluster's namespace and name."""


class RemovalMark(Value, frozen=True):
    """The value of our annotation on a Machine, as JSON."""

    version: int
    replicas: int
    """The count that the removal lowers the group to."""
    mark: str | None = None
    """The value that we gave `delete-machine`. None if someone else had set it."""


class Machine(Value, frozen=True):
    id: str
    """`namespace/name`, or the provider id of a bare one."""
    namespace: str
    name: str = ""
    uid: str = ""
    cluster_name: str = ""
    labels: Labels = empty_map()
    owner: tuple[str, str] | None = None
    """Kind and name."""
    created: float | None = None
    deleting: bool = False
    deleted: float | None = None
    """When its deletion began."""
    provider_id: str = ""
    node_ref: str = ""
    had_node: bool = False
    failure: str = ""
    terminal: bool = False
    """Cluster API has given up on it. Since 1.9 a failure is only a message, and may pass."""
    delete_mark: bool = False
    ties_with_marked: bool = False
    """OpenShift deletes a Machine with an error as readily as a marked one."""
    removal: RemovalMark | None = None
    """Set where the delete mark is part of a removal of ours."""
    unreadable: str = ""

    @property
    def bare(self) -> bool:
        """Only an entry in a MachinePool's `providerIDList`, with no object behind it."""
        return not self.name


class InfrastructureRef(Value, frozen=True):
    group: str
    version: str
    """Empty in v1beta2, which leaves it to discovery."""
    kind: str
    namespace: str
    name: str


class MachineTemplate(Value, frozen=True):
    labels: Labels = empty_map()
    taints: tuple[Taint, ...] = ()
    infrastructure: InfrastructureRef | str = "spec.template.spec.infrastructureRef is missing"
    """The reference, or what is wrong with it. It is empty where the API has none."""
    node_labels: Labels = empty_map()
    """These all reach the Node, unlike `labels`."""
    build: tuple[str, ...] = ()
    """The parts whose change makes Cluster API replace Machines."""
    digest: str = ""


class Scalable(Value, frozen=True):
    """A MachineDeployment, MachineSet or MachinePool."""

    ref: ObjectRef
    cluster_name: str = ""
    labels: Labels = empty_map()
    annotations: FrozenMap[str, str] = empty_map()
    """Bounds, options and capacity."""
    deployment: str = ""
    """The MachineDeployment that owns this set."""
    age_rank: tuple[int, float] = (0, 0.0)
    """Revision, then creation time: highest in a deployment's newest set."""
    replicas: int | None = None
    selector: Labels = empty_map()
    expressions: Selector = ()
    """The rest of its selector."""
    template: MachineTemplate = MachineTemplate()
    halted: str = ""
    """Why Cluster API would not act on a new replica count."""
    rollouts_paused: bool = False
    blocked: str = ""
    """Why its controller makes no Machine, as its conditions tell."""
    observed: bool = True
    """Its controller has seen the latest spec."""
    replicas_manager: str = ""
    """The field manager that wrote `spec.replicas` last."""
    occupied: bool = False
    """Its status counts Machines."""
    behind: bool = False
    """Its status counts Machines that are not up to date."""
    provider_ids: tuple[str, ...] = ()
    node_refs: int = 0
    unreadable: str = ""

    @property
    def id(self) -> str:
        return f"{self.ref.kind}/{self.ref.namespace}/{self.ref.name}"

    @property
    def of_machine_api(self) -> bool:
        return self.ref.api_version.startswith(f"{MACHINE_API}/")

    @property
    def cluster(self) -> Cluster:
        return self.ref.namespace, self.cluster_name

    def selects(self, machine: Machine) -> bool:
        """An absent cluster name contradicts none."""
        return (
            len({self.cluster_name, machine.cluster_name} - {""}) < 2
            and self.selector.items() <= machine.labels.items()
            and matches(self.expressions, machine.labels)
        )


class Infrastructure(Value, frozen=True):
    """What an infrastructure template says about its machines."""

    capacity: Resources = empty_map()
    architecture: str = ""
    operating_system: str = ""
    error: str = ""
    """Why it could not be read."""
    known: bool = True
    """False while it may well say more than this: it is being read, or the server is failing."""


PENDING = Infrastructure(known=False)


def digest(content: object) -> str:
    """The same in every process."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]
