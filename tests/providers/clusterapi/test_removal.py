"""The removal's steps, interleaved at random with a model of the MachineSet controller."""

import random

from msgspec.structs import replace

from nodetide.model.groups import ObjectRef
from nodetide.providers.clusterapi.members import Members
from nodetide.providers.clusterapi.objects import Machine, RemovalMark, Scalable
from nodetide.providers.clusterapi.removal import Lower, Mark, Refuse, Unmark, next_step, next_step_to_unmark

MINIMUM = 2


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.replicas, self.version = 6, 0
        self.machines = {}
        self.ids = frozenset()
        self.drained = set()
        self.in_flight = []
        self.removed = 0
        self.reconcile()

    def members(self):
        group = Scalable(ObjectRef("v1", "MachineSet", "default", "ms"), replicas=self.replicas)
        return Members(group, tuple(self.machines.values()))

    def pick(self):
        return self.random.choice(sorted(self.machines))

    def change(self, name, **fields):
        self.machines[name] = replace(self.machines[name], **fields)

    def reconcile(self):
        while len(self.machines) < self.replicas:
            name = f"{self.random.getrandbits(48):012x}"
            self.machines[name] = Machine(name, "default", name)
            self.version += 1  # A new Machine shows in the group's status.
        ranked = sorted(
            self.machines.values(), key=lambda one: (not one.deleting, not one.delete_mark, one.id)
        )
        for victim in ranked[: len(ranked) - self.replicas]:
            if not victim.deleting:
                assert victim.id in self.drained
                self.removed += 1
                self.change(victim.id, deleting=True)

    def finish_deletions(self):
        self.machines = {name: one for name, one in self.machines.items() if not one.deleting}
        self.reconcile()

    def remediate(self):
        self.change(self.pick(), deleting=True)

    def mark_by_hand(self):
        self.change(self.pick(), delete_mark=True)

    def raise_count(self):
        self.replicas, self.version = self.replicas + 1, self.version + 1

    def decide_anew(self):
        self.ids = frozenset(self.pick() for _ in range(2))
        self.drained |= self.ids

    def take(self, step):
        match step:
            case Mark(machines, replicas):
                # A crash may cut the batch short.
                for one in machines[: self.random.randint(1, 2)]:
                    self.change(one.id, delete_mark=True, removal=RemovalMark(1, replicas))
            case Unmark(machines) | Refuse(_, machines) if machines:
                self.version += 1
                for one in machines:
                    self.change(one.id, delete_mark=False, removal=None)
            case Lower(replicas):
                self.in_flight.append((self.version, replicas))

    def step(self):
        self.take(next_step(self.members(), self.ids, MINIMUM))

    def unmark(self):
        step = next_step_to_unmark(self.members(), name := self.pick())
        self.take(step)
        if isinstance(step, Unmark):
            self.drained.discard(name)
            self.ids -= {name}

    def deliver(self):
        if self.in_flight:
            version, replicas = self.in_flight.pop(self.random.randrange(len(self.in_flight)))
            if version == self.version:
                assert replicas >= MINIMUM
                self.replicas, self.version = replicas, version + 1


def test_only_drained_machines_are_ever_chosen():
    moves = {
        World.step: 20,
        World.deliver: 8,
        World.reconcile: 5,
        World.finish_deletions: 5,
        World.decide_anew: 3,
        World.unmark: 6,
        World.raise_count: 1,
        World.remediate: 1,
    }
    removed = 0
    for seed in range(400):
        world = World(seed)
        if seed % 4 == 0:
            world.mark_by_hand()
        for move in world.random.choices(list(moves), list(moves.values()), k=200):
            move(world)
        removed += world.removed
    assert removed > 1000
