"""A MachineDeployment and its controllers on a World's clock. The provider's own Lister reads it."""

import itertools
from dataclasses import dataclass

from msgspec.structs import replace

from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import ObjectRef
from nodetide.model.kinds import Kind
from nodetide.model.pod import Stage
from nodetide.providers.clusterapi.listing import Lister, Objects
from nodetide.providers.clusterapi.objects import (
    Infrastructure,
    InfrastructureRef,
    Machine,
    MachineTemplate,
    Scalable,
)
from tests.providers.clusterapi.builders import KEYS, settings
from tests.support.world import template

MAX_SIZE = 30


@dataclass
class MachineSet:
    name: str
    cpu: int
    revision: int
    replicas: int = 0


@dataclass
class Host:
    machine: Machine
    cpu: int
    boots_at: float | None
    gone_at: float | None = None


class SharedDeployment:
    """Set its attributes to interfere, and call `reconcile` as time passes."""

    def __init__(self, world, name, cpu):
        self.id = f"MachineDeployment/default/{name}"
        self.replicas = 0
        self.cpu, self.revision = cpu, 1
        self.paused = self.held = False
        self.boot_time = 90.0
        """None for machines that never get a node."""
        self.startup_timeout = None
        self.hosts = {}
        self._world, self._name = world, name
        self._sets = []
        self._written, self._manager = 0, ""
        self._serial = itertools.count()
        self._lister = Lister(settings("clusterName=sandbox"))
        world.groups[self.id] = self

    def resize(self, replicas, manager="nodetide"):
        self.replicas, self._manager = replicas, manager
        if manager == "nodetide":
            self._written = replicas

    def edit(self, cpu):
        self.cpu, self.revision = cpu, self.revision + 1

    def delete(self, machine_id, takes=30.0):
        host, world = self.hosts[machine_id], self._world
        if host.machine.deleting:
            return
        host.machine = replace(host.machine, deleting=True, deleted=world.now)
        host.boots_at, host.gone_at = None, world.now + takes
        if host.machine.name in world.snapshot.nodes:
            world.change_node(host.machine.name, cordoned=True)
        for key, pod in list(world.snapshot.pods.items()):
            if pod.node_name == host.machine.name:
                world.change_pod(key, node_name="", stage=Stage.UNSCHEDULABLE)

    def remove(self, machine_id):
        self.delete(machine_id)
        self.resize(self.replicas - 1)

    @property
    def live(self):
        return [host.machine for host in self.hosts.values() if not host.machine.deleting]

    @property
    def at_rest(self):
        return len(self.hosts) == self.replicas == sum(each.had_node for each in self.live)

    def reconcile(self):
        self._advance_hosts()
        self._scale_sets()
        for each in self._sets:
            owned = [host.machine for host in self.hosts.values() if host.machine.owner[1] == each.name]
            for _ in range(0 if self.held else each.replicas - len(owned)):
                self._create(each)
            owned.sort(key=lambda machine: (not machine.deleting, machine.had_node, -machine.created))
            for machine in owned[: max(len(owned) - each.replicas, 0)]:
                self.delete(machine.id)

    def listed(self):
        bounds = FrozenMap({KEYS.min_size: "0", KEYS.max_size: str(MAX_SIZE)})
        group = replace(
            self._scalable("MachineDeployment", self._name, self.cpu, self.revision, self.replicas),
            annotations=bounds,
            rollouts_paused=self.paused,
            replicas_manager=self._manager,
        )
        sets = [
            replace(
                self._scalable("MachineSet", each.name, each.cpu, each.revision, each.replicas),
                deployment=self._name,
                blocked="the control plane is upgrading" if self.held and self._lacks(each) else "",
            )
            for each in self._sets
        ]
        sizes = {
            each.template.infrastructure: Infrastructure(
                template(each.template.infrastructure.name).node.capacity
            )
            for each in (group, *sets)
        }
        machines = [host.machine for host in self.hosts.values()]
        objects = Objects([group, *sets], machines, sizes, written={self.id: self._written})
        return self._lister.listing(objects, self._world.snapshot.nodes).groups[0]

    def _lacks(self, machine_set):
        return (
            sum(host.machine.owner[1] == machine_set.name for host in self.hosts.values())
            < machine_set.replicas
        )

    def _scalable(self, kind, name, cpu, revision, replicas):
        ref = InfrastructureRef("infrastructure", "", "Template", "default", str(cpu))
        return Scalable(
            ObjectRef("v1beta2", kind, "default", name),
            "sandbox",
            age_rank=(revision, 0),
            replicas=replicas,
            template=MachineTemplate(infrastructure=ref, build=(str(revision),), digest=str(revision)),
        )

    def _advance_hosts(self):
        world = self._world
        for key, host in list(self.hosts.items()):
            machine = host.machine
            if host.gone_at is not None and host.gone_at <= world.now:
                del self.hosts[key]
                for kind in (Kind.NODE, Kind.CSI_NODE):
                    world.snapshot.put(kind, machine.name, None)
            elif host.boots_at is not None and host.boots_at <= world.now:
                world.node(machine.name, template(str(host.cpu)), created=world.now, provider_id=key)
                host.machine = replace(machine, provider_id=key, node_ref=machine.name, had_node=True)
                host.boots_at = None
            elif (
                self.startup_timeout
                and not machine.had_node
                and machine.created + self.startup_timeout <= world.now
            ):
                self.delete(key)

    def _scale_sets(self):
        if not (self._sets and (self.paused or self._sets[-1].revision == self.revision)):
            self._sets.append(MachineSet(f"{self._name}-{self.revision}", self.cpu, self.revision))
        owners = {host.machine.owner[1] for host in self.hosts.values()}
        self._sets = [each for each in self._sets[:-1] if each.replicas or each.name in owners] + self._sets[
            -1:
        ]
        *old, new = self._sets
        if self.paused:
            active = [each for each in self._sets if each.replicas] or [new]
            others = sum(each.replicas for each in active[:-1])
            active[-1].replicas = max(self.replicas - others, 0)
            return
        # One more than asked for may exist, and none fewer may be ready.
        ready = sum(each.had_node for each in self.live if each.owner[1] == new.name)
        keep = max(self.replicas - ready, 0)
        for each in reversed(old):
            with_node = sum(one.had_node for one in self.live if one.owner[1] == each.name)
            each.replicas = min(each.replicas, with_node, keep)
            keep -= each.replicas
        new.replicas = min(self.replicas, self.replicas + 1 - sum(each.replicas for each in old))

    def _create(self, machine_set):
        name, now = f"{machine_set.name}-{next(self._serial)}", self._world.now
        machine = Machine(
            f"default/{name}",
            "default",
            name,
            name,
            "sandbox",
            owner=("MachineSet", machine_set.name),
            created=now,
        )
        self.hosts[machine.id] = Host(machine, machine_set.cpu, self.boot_time and now + self.boot_time)
