"""What a removal undoes when it is interrupted, or hits a bug."""

from unittest.mock import AsyncMock, Mock

import pytest
from structlog.testing import capture_logs

from nodetide.control.removal.states import State
from nodetide.control.removal.steps import RemovalRun
from nodetide.kube.errors import ApiError, NotFound
from nodetide.kube.lease import LeadershipLost
from nodetide.model.node import Node
from nodetide.model.plan import Removal, RemovalKind


def start(state=State.TAINTING, taint_error=None, spared=True):
    means = Mock(marks=AsyncMock(), provider=AsyncMock())
    means.marks.condemn.side_effect = taint_error
    means.provider.unmark = AsyncMock(return_value=spared)
    run = RemovalRun(Removal(Node("node"), "md", "machine", RemovalKind.EMPTY), means)
    run.state = state
    return run, means


@pytest.mark.parametrize(
    ("error", "cooldown", "logged"),
    [(KeyError("a bug"), True, 1), (ApiError("unwell", 500), True, 0), (NotFound("gone", 404), False, 0)],
)
async def test_any_error_in_a_step_calls_the_removal_off(error, cooldown, logged):
    run, means = start(taint_error=error)
    with capture_logs() as logs:
        await run.run()
    assert (run.state, means.marks.pardon.await_count) == (State.CALLED_OFF, 1)
    assert (run.calls_for_cooldown, len(logs)) == (cooldown, logged)


async def test_without_the_lease_not_even_undoing_is_tried():
    run, means = start(taint_error=LeadershipLost())
    with pytest.raises(LeadershipLost):
        await run.run()
    means.marks.pardon.assert_not_awaited()


@pytest.mark.parametrize("state", list(State)[:7], ids=lambda state: state.name)
async def test_stopping_undoes_a_removal_in_every_state(state):
    run, means = start(state)
    await run.abandon("stopping")
    assert (run.state, means.marks.pardon.await_count) == (State.CALLED_OFF, 1)
    assert means.provider.unmark.await_count == (state in (State.DELETING, State.SPARING))


async def test_a_machine_that_is_leaving_all_the_same_keeps_its_taint():
    run, means = start(State.DELETING, spared=False)
    with capture_logs() as logs:
        await run.abandon("stopping")
    assert (run.state, means.marks.pardon.await_count) == (State.ADRIFT, 0)
    assert [entry["cause"] for entry in logs] == ["its machine is leaving all the same"]
