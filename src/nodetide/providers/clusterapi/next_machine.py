"""What Cluster API does with a higher count: whether it makes a Machine at all, and from which template."""

from collections.abc import Iterable

from msgspec.structs import replace

from nodetide.model.errors import first_few
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import Stall
from nodetide.providers.clusterapi.members import Members
from nodetide.providers.clusterapi.names import CAPACITY, MACHINE_POOL
from nodetide.providers.clusterapi.objects import Scalable

_NOT_OF_THE_MACHINE = (f"{CAPACITY}labels", f"{CAPACITY}taints")


def scaled_sets(members: Members) -> list[Scalable]:
    """The MachineSets that take a deployment's raise. A paused one makes no new set for an edit."""
    sets, group = members.sets, members.group
    if not group.rollouts_paused:
        return list(sets[-1:])
    active = [each for each in sets if each.replicas]
    current = [each for each in sets if each.template.build == group.template.build]
    return active or current[-1:] or list(sets[-1:])


def paused_sets(groups: Iterable[Scalable], everything: Iterable[Scalable]) -> list[Scalable]:
    """The sets whose infrastructure templates matter, beside those of these groups."""
    paused = {(each.ref.namespace, each.ref.name) for each in groups if each.rollouts_paused}
    return [each for each in everything if (each.ref.namespace, each.deployment) in paused]


def source_of(members: Members) -> tuple[Scalable, str]:
    """The group with the template that its next Machine is made from, and why that is not its own."""
    group = members.group
    earlier = [each for each in scaled_sets(members) if each.template.build not in ((), group.template.build)]
    if not (group.rollouts_paused and earlier):
        return group, ""
    template, annotations = earlier[-1].template, group.annotations
    if template.infrastructure != group.template.infrastructure:
        # Whoever edited the template has probably stated the new size too.
        annotations = FrozenMap(
            (key, text)
            for key, text in annotations.items()
            if not key.startswith(CAPACITY) or key in _NOT_OF_THE_MACHINE
        )
    cause = (
        f"it is paused by spec.paused, so new Machines come from MachineSet {earlier[-1].ref.name} "
        "and not from its edited template; unpause it to get the new kind"
    )
    return replace(group, template=template, annotations=annotations), cause


def stall_of(members: Members) -> Stall | None:
    group, scaled = members.group, scaled_sets(members)
    for each in (group, *scaled):
        if each.blocked:
            return Stall(f"Cluster API makes no Machine for {each.ref.kind} {each.ref.name}: {each.blocked}")
    if len({each.template.infrastructure for each in scaled}) > 1:
        return Stall(
            "it is paused by spec.paused in the middle of a rollout, so a new Machine may be of either kind; "
            "unpause it"
        )
    # A pool, and OpenShift's MachineSet, do not wait for a deletion to end.
    if group.ref.kind == MACHINE_POOL or group.of_machine_api or members.replicas <= len(members.live):
        return None
    owners = {each.ref.name for each in scaled}
    deleting = [
        each
        for each in members.machines
        if each.deleting and (not owners or (each.owner is not None and each.owner[1] in owners))
    ]
    if not deleting:
        return None
    names = sorted(each.id for each in deleting)
    return Stall(
        f"Cluster API makes no Machine in place of {first_few(names)} "
        "until the deletion ends; if it is stuck, see the Machine's Deleting condition",
        leaving=len(deleting),
        since=max(each.deleted or 0.0 for each in deleting),
        current=group.observed,
    )
