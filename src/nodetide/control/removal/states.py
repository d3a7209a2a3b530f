"""The life of one removal.

A removal goes forward one step at a time, and any step may fail. Each state has exactly two exits, so
the table below is all that can happen.

Until the provider has been asked for the machine, all that we have changed is the node's taints and
cordon, and UNTAINTING takes those back. Once it has been asked, the machine may be marked or already
leaving, and only the provider can tell: SPARING asks it to take the mark back, and the node is untainted
only if it does. Where undoing itself fails, the removal is ADRIFT, exactly as if this process had died.
The next decision finds what is left and finishes or undoes it, so no state needs to be stored.
"""

from enum import Enum, auto
from typing import NamedTuple


class State(Enum):
    TAINTING = auto()
    CHECKING = auto()
    """Rehearsing the writes while the scheduler notices the taint, then judging the node afresh."""
    DRAINING = auto()
    LINGERING = auto()
    """Waiting out delay-deletion annotations, then looking one last time."""
    DELETING = auto()
    SPARING = auto()
    UNTAINTING = auto()

    REMOVED = auto()
    CALLED_OFF = auto()
    ADRIFT = auto()


class Exits(NamedTuple):
    done: State
    failed: State


TRANSITIONS = {
    State.TAINTING: Exits(State.CHECKING, State.UNTAINTING),
    State.CHECKING: Exits(State.DRAINING, State.UNTAINTING),
    State.DRAINING: Exits(State.LINGERING, State.UNTAINTING),
    State.LINGERING: Exits(State.DELETING, State.UNTAINTING),
    State.DELETING: Exits(State.REMOVED, State.SPARING),
    State.SPARING: Exits(State.UNTAINTING, State.ADRIFT),
    State.UNTAINTING: Exits(State.CALLED_OFF, State.ADRIFT),
}

UNDOING = (State.SPARING, State.UNTAINTING)


class CalledOff(Exception):
    """A step found a reason not to go on."""


def after(state: State, *, succeeded: bool, marked: bool) -> State:
    """A removal that began with its machine `marked` can be undone only through SPARING."""
    exits = TRANSITIONS[state]
    if succeeded:
        return exits.done
    return State.SPARING if marked and exits.failed is State.UNTAINTING else exits.failed
