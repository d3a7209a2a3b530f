"""Which Machines make up a group, and what Cluster API is about to do with them.

The listing and the writes both judge by this, the one on cached objects and the other on live ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from nodetide.model.errors import first_few
from nodetide.model.frozen import Value
from nodetide.model.groups import Hold, HoldKind
from nodetide.providers.clusterapi.names import MACHINE_DEPLOYMENT, MACHINE_POOL, MACHINE_SET, Keys
from nodetide.providers.clusterapi.objects import Machine, RemovalMark, Scalable

_Key = tuple[str, str, str]


class Members(Value, frozen=True):
    group: Scalable
    machines: tuple[Machine, ...] = ()
    sets: tuple[Scalable, ...] = ()
    """A MachineDeployment's, oldest first. Empty also where they may not be read."""
    strays: int = 0
    """Live Machines that it selects, but that belong to no known group. A lower count might take them."""

    @property
    def replicas(self) -> int:
        return self.group.replicas or 0

    @property
    def live(self) -> list[Machine]:
        return [machine for machine in self.machines if not machine.deleting]

    @property
    def machineless(self) -> bool:
        return bool(self.machines) and all(machine.bare for machine in self.machines)

    def leaving(self) -> set[str]:
        """The Machines that we marked, and that the lowered count is about to take."""
        live = self.live
        marked = sorted((machine for machine in live if machine.delete_mark), key=lambda machine: machine.id)
        return {
            machine.id
            for machine in marked[: max(len(live) - self.replicas, 0)]
            if machine.removal and self.replicas <= machine.removal.replicas
        }

    def overtaken(self, machine: Machine) -> bool:
        """Whether the count was lowered for this Machine, and another left instead."""
        return machine.removal is not None and len(self.live) <= self.replicas <= machine.removal.replicas

    def shrinking(self) -> bool:
        """Whether Cluster API is about to choose a Machine to delete, outside a rollout."""
        wanted = min(self.replicas, sum(owned.replicas or 0 for owned in self.sets) or self.replicas)
        return len(self.live) > wanted and not self._rolling_out()

    def outdated(self, machine: Machine) -> bool:
        if not self.sets or not machine.owner or self.group.rollouts_paused:
            return False
        newest = self.sets[-1]
        # For a moment after an edit, the set that will replace the newest does not exist yet.
        superseded = newest.template.build not in ((), self.group.template.build)
        if machine.owner[1] == newest.ref.name:
            return superseded
        return any(machine.owner[1] == owned.ref.name for owned in self.sets)

    def halt(self) -> Hold | None:
        """What forbids every write."""
        if self.group.halted:
            return Hold(HoldKind.PAUSED, self.group.halted)
        if self.sets and (newest := self.sets[-1]).halted:
            return Hold(HoldKind.PAUSED, f"MachineSet {newest.ref.name}: {newest.halted}")
        if self.group.replicas is None and self.machines:
            return Hold(HoldKind.PAUSED, "it has Machines, but no spec.replicas")
        return None

    def rollout(self) -> Hold | None:
        if self.group.rollouts_paused:
            return Hold(HoldKind.ROLLOUT, "it is paused by spec.paused")
        if self._rolling_out():
            return Hold(HoldKind.ROLLOUT, "a rollout is replacing its Machines")
        return None

    def unsettled(self, ignored: Iterable[str] = ()) -> Hold | None:
        """Why a lower count might not take the Machines that we mark. `ignored` ones may have any mark."""
        live, allowed = self.live, set(ignored)
        for machine in live:
            if machine.unreadable:
                return Hold(HoldKind.SETTLING, f"Machine {machine.id} does not parse: {machine.unreadable}")
        if first := [each for each in live if _goes_first(each) and each.id not in allowed]:
            ids = frozenset(each.id for each in first)
            return Hold(
                HoldKind.SETTLING,
                f"Machine {first[0].id} has a delete-machine annotation that Nodetide did not set, "
                "so it would go first; delete that Machine or remove the annotation"
                if first[0].delete_mark
                else f"Machine {first[0].id} has failed, so it might go first; delete that Machine",
                first_to_go=ids if not allowed and self.unsettled(ignored=ids) is None else frozenset(),
            )
        if (staying := len(live) - len(self.leaving())) != self.replicas:
            return Hold(HoldKind.SETTLING, f"spec.replicas is {self.replicas}, but machines number {staying}")
        return None

    def obstacles(self) -> list[str]:
        """What holds every removal and will not pass by itself, each with its fix."""
        live = self.live
        found = [
            f"scale-down is held, as Machine {machine.id} does not parse: {machine.unreadable}; "
            "correct or delete it"
            for machine in live
            if machine.unreadable
        ]
        marked = sorted(machine.id for machine in live if machine.delete_mark and not machine.removal)
        # Whoever marks Machines and lowers the count for them is doing nothing wrong.
        if marked and not (self.shrinking() and len(marked) <= len(live) - self.replicas):
            found.append(
                "scale-down is held, as Cluster API would first take what someone else annotated "
                f"delete-machine: {first_few(marked, 5)}; "
                "remove the annotation from each such Machine, or delete the Machine"
            )
        return found

    def _rolling_out(self) -> bool:
        if self.group.ref.kind != MACHINE_DEPLOYMENT:
            return False
        owners = {machine.owner[1] for machine in self.live if machine.owner}
        if len(owners) > 1 or (self.group.behind and not self.sets):
            return True
        return any(old.replicas or old.occupied or old.ref.name in owners for old in self.sets[:-1])


def gather(
    scalables: Iterable[Scalable],
    machines: Iterable[Machine],
    keys: Keys,
    bare_removals: Mapping[str, RemovalMark],
) -> list[Members]:
    """One for each object that is not a deployment's set. `bare_removals` is by provider id."""
    groups: dict[_Key, Scalable] = {}
    sets: defaultdict[_Key, list[Scalable]] = defaultdict(list)
    homes: dict[_Key, _Key] = {}
    for scalable in scalables:
        key = home = (scalable.ref.namespace, scalable.ref.kind, scalable.ref.name)
        if scalable.deployment:
            home = (scalable.ref.namespace, MACHINE_DEPLOYMENT, scalable.deployment)
            sets[home].append(scalable)
        else:
            groups[key] = scalable
        homes[key] = home

    found: defaultdict[_Key | None, list[Machine]] = defaultdict(list)
    for machine in machines:
        owner_home = homes.get((machine.namespace, *machine.owner)) if machine.owner else None
        found[owner_home or _home_by_labels(machine, groups, keys)].append(machine)

    return [
        Members(
            group,
            (*found[key], *_bare_machines(group, found[key], bare_removals)),
            tuple(sorted(sets[key], key=lambda owned: owned.age_rank)),
            _count_selected(group, found[None]),
        )
        for key, group in sorted(groups.items())
    ]


def _goes_first(machine: Machine) -> bool:
    """Whether a lower count might take it in place of one that we mark."""
    return (machine.delete_mark or machine.ties_with_marked) and not machine.removal


def _count_selected(group: Scalable, machines: list[Machine]) -> int:
    if not (group.selector or group.expressions):
        return 0
    return sum(
        machine.namespace == group.ref.namespace and not machine.deleting and group.selects(machine)
        for machine in machines
    )


def _home_by_labels(machine: Machine, groups: Mapping[_Key, Scalable], keys: Keys) -> _Key | None:
    """For a Machine that waits to be adopted, or whose set is too new or may not be read."""
    if machine.owner and machine.owner[0] != MACHINE_SET:
        return None
    if name := machine.labels.get(keys.deployment_name):
        named = (machine.namespace, MACHINE_DEPLOYMENT, name)
        candidates: Iterable[_Key] = [named] if named in groups else []
    else:
        candidates = (key for key in groups if key[0] == machine.namespace)
    homes = [
        key
        for key in candidates
        if (group := groups[key]).selects(machine)
        and not (machine.owner and key[1] == MACHINE_SET)
        and (name or group.selector or group.expressions)
    ]
    return homes[0] if len(homes) == 1 else None


def _bare_machines(
    pool: Scalable, machines: list[Machine], removals: Mapping[str, RemovalMark]
) -> list[Machine]:
    if pool.ref.kind != MACHINE_POOL:
        return []
    taken = {machine.provider_id for machine in machines}
    if "" in taken:  # That Machine may be any of the listed ids.
        return []
    return [
        Machine(
            id=provider_id,
            namespace=pool.ref.namespace,
            cluster_name=pool.cluster_name,
            provider_id=provider_id,
            had_node=pool.node_refs >= len(pool.provider_ids),
            delete_mark=provider_id in removals,
            removal=removals.get(provider_id),
        )
        for provider_id in pool.provider_ids
        if provider_id not in taken
    ]
