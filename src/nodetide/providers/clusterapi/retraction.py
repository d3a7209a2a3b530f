"""Taking back a raise. Cluster API makes Machines within moments, so a lower count alone will not do."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from nodetide.providers.clusterapi.members import Members
from nodetide.providers.clusterapi.next_machine import stall_of
from nodetide.providers.clusterapi.objects import Machine
from nodetide.providers.clusterapi.writes import Change
from nodetide.providers.protocol import Outdated

_MADE_WITHIN = 5.0
"""The deployment's controller and then the set's may each wait 1 s, and both have work to do besides."""
_LOOK_EVERY = 0.05
_MOST_SURPRISES = 5


@dataclass(frozen=True, slots=True)
class Retraction:
    change: Callable[[], Change]
    has_node: Callable[[Machine], bool]

    async def run(self, floor: int, count: int, older: Collection[str]) -> int:
        """Returns how many machines stay that should have gone."""
        members = await self.change().look()
        owed, surprises = max(min(count, members.replicas - floor), 0), 0
        made_by = time.monotonic() + _MADE_WITHIN
        while owed:
            unmade = members.replicas - len(members.live)
            try:
                if unmade > 0 and time.monotonic() < made_by and not _blocked(members):
                    # Lowering it while Machines are being made would let Cluster API pick the surplus.
                    await asyncio.sleep(_LOOK_EVERY)
                elif unmade > 0:
                    await self.change().resize(members.replicas, members.replicas - min(unmade, owed))
                    owed -= min(unmade, owed)
                elif newest := self._without_node(members, older)[:owed]:
                    await self.change().remove(frozenset(newest), False, self._veto)
                    owed -= len(newest)
                else:
                    break
            except Outdated:
                surprises += 1
                if surprises == _MOST_SURPRISES:
                    raise
            members = await self.change().look() if owed else members
        return owed

    def _without_node(self, members: Members, older: Collection[str]) -> list[str]:
        exempt = members.leaving().union(older)
        fresh = [each for each in members.live if each.id not in exempt and not self.has_node(each)]
        return [
            each.id for each in sorted(fresh, key=lambda each: (each.created or 0, each.id), reverse=True)
        ]

    def _veto(self, machine: Machine) -> str:
        return f"{machine.id} has gained a node" if self.has_node(machine) else ""


def _blocked(members: Members) -> bool:
    stall = stall_of(members)
    return stall is not None and not stall.leaving and not members.group.rollouts_paused
