"""The next step of a removal, judged from the group's state alone.

Cluster API has no call that removes a chosen Machine and lowers the count with it. It takes two
writes: mark the Machine, then lower `spec.replicas`, upon which the controller deletes its surplus,
marked Machines first. That takes the right ones only if the surplus is exactly the marked set, so:

- the count is lowered only when it equals the number of live Machines, and only ours are marked;
- it is lowered to "live minus marked", never "by one", so repeating any step changes nothing;
- a mark is taken back only when the controller has no surplus to choose for.

No step depends on what this process did before, so any process can finish what another began.
"""

from dataclasses import dataclass

from nodetide.providers.clusterapi.members import Members
from nodetide.providers.clusterapi.objects import Machine


@dataclass(frozen=True, slots=True)
class Done:
    pass


@dataclass(frozen=True, slots=True)
class Wait:
    reason: str


@dataclass(frozen=True, slots=True)
class Mark:
    machines: list[Machine]
    replicas: int


@dataclass(frozen=True, slots=True)
class Unmark:
    machines: list[Machine]


@dataclass(frozen=True, slots=True)
class Lower:
    replicas: int


@dataclass(frozen=True, slots=True)
class Refuse:
    """Take back the marks on `machines`, and give up."""

    reason: str
    machines: list[Machine]
    lowered: bool = False


Step = Done | Wait | Mark | Unmark | Lower | Refuse

_CHOOSING = Wait("Cluster API has yet to act on a lower count")


def next_step(members: Members, ids: frozenset[str], minimum: int, objection: str = "") -> Step:
    """`objection` is the caller's own reason, if it has one, not to go on."""
    live, leaving = members.live, members.leaving()
    asked = [machine for machine in live if machine.id in ids]
    if all(machine.id in leaving for machine in asked):
        return Done()
    marked = [machine for machine in asked if machine.removal and machine.id not in leaving]
    if hold := members.halt() or members.rollout():
        objection = objection or hold.detail
    if objection:
        return _CHOOSING if marked and members.shrinking() else Refuse(objection, marked)
    if hold := members.unsettled(ignored=ids):
        return Wait(hold.detail)
    if leaving:
        return _CHOOSING
    step = _step_when_settled(members, asked, minimum)
    return _CHOOSING if isinstance(step, Refuse | Unmark) and step.machines and members.shrinking() else step


def _step_when_settled(members: Members, asked: list[Machine], minimum: int) -> Step:
    live, ids = members.live, {machine.id for machine in asked}
    marked = [machine for machine in asked if machine.removal]
    if any(map(members.overtaken, marked)):
        return Refuse("its count was lowered, but another machine left instead", marked, lowered=True)
    replicas = len(live) - len(asked)
    if replicas < minimum:
        return Refuse(f"{replicas} would be below its minimum of {minimum}", marked)
    if strays := [machine for machine in live if machine.removal and machine.id not in ids]:
        return Unmark(strays)
    unmarked = [machine for machine in asked if not machine.removal or machine.removal.replicas != replicas]
    return Mark(unmarked, replicas) if unmarked else Lower(replicas)


def next_step_to_unmark(members: Members, machine_id: str) -> Done | Wait | Unmark | Refuse:
    machine = next((machine for machine in members.live if machine.id == machine_id), None)
    if machine is None or machine_id in members.leaving():
        return Refuse("it is leaving", [])
    if not machine.removal:
        return Done()
    return _CHOOSING if members.shrinking() else Unmark([machine])
