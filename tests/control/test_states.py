"""Every path through the table of a removal's states."""

import pytest

from nodetide.control.removal.states import TRANSITIONS, State, after

FORWARD = [State.TAINTING, State.CHECKING, State.DRAINING, State.WAITING, State.DELETING]


def paths(marked, state=State.TAINTING, steps=()):
    """Each path's steps, with whether they succeeded, and its end."""
    if state not in TRANSITIONS:
        yield steps, state
        return
    assert state not in dict(steps), "a removal never returns to a state"
    for succeeded in (True, False):
        yield from paths(
            marked, after(state, succeeded=succeeded, marked=marked), (*steps, (state, succeeded))
        )


@pytest.mark.parametrize("resumed", [False, True])
def test_every_way_out_undoes_what_was_done_or_says_that_it_could_not(resumed):
    for steps, end in paths(resumed):
        tainted, marked = resumed, resumed
        for state, succeeded in steps:
            # A write that failed may have applied all the same.
            tainted |= state is State.TAINTING
            marked |= state is State.DELETING
            if state is State.UNTAINTING:
                assert not marked, "pods must not be let onto a machine that may still go"
                tainted = not succeeded
            if state is State.UNMARKING:
                marked = not succeeded
        if end is State.CALLED_OFF:
            assert not tainted
            assert not marked
        elif end is State.ORPHANED:
            assert steps[-1] in [(State.UNMARKING, False), (State.UNTAINTING, False)]
            assert tainted, "the taint is how the next decision finds it"


@pytest.mark.parametrize("resumed", [False, True])
def test_a_machine_is_asked_for_only_after_every_step_before_has_succeeded(resumed):
    for steps, end in paths(resumed):
        if State.DELETING in dict(steps):
            assert list(steps[:4]) == [(state, True) for state in FORWARD[:4]]
        assert (end is State.REMOVED) == (steps[-1] == (State.DELETING, True))


def test_every_state_is_reached():
    assert {state for steps, end in paths(False) for state in (*dict(steps), end)} == set(State)
