"""When a Plan is reused, and what a failed decision leaves behind."""

import asyncio
import gc
import math
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from nodetide.capacity.service import Capacity
from nodetide.control.inputs import Inputs
from nodetide.control.pacing import Pacer
from nodetide.control.planner import Planner
from nodetide.control.prices import PriceFeed
from nodetide.control.settings import LoopSettings
from nodetide.control.view import ClusterView
from nodetide.model.groups import GroupListing
from nodetide.model.memory import Cooldowns, Memory
from nodetide.model.node import Node
from nodetide.model.plan import Removal, RemovalKind
from nodetide.model.settings import BufferSettings, Settings
from nodetide.planning.planner import plan

START, VALID_UNTIL = 1000.0, 2000.0


class Rig:
    """A planner of an empty cluster, on a clock that the test sets."""

    def __init__(self):
        self.now, self.memory, self.removing = START, Memory(), {}
        self.provider = Mock(**{"listing.return_value": GroupListing(), "stale.return_value": []})
        self.view = ClusterView(None, Settings(), LoopSettings())
        self.capacity = Capacity(None, Settings(), BufferSettings(), {})
        self.inputs = Inputs(self.view, self.provider, self.capacity, PriceFeed(None, LoopSettings()))
        self.pacer = Pacer(LoopSettings(scan_interval=3600))
        self.planner = Planner(self.inputs, Settings(), self.pacer, lambda: self.now, make_plan=self._plan)

    def _plan(self, *given, **options):
        decided = plan(*given, **options)
        return replace(decided, valid_until=VALID_UNTIL if self.now < VALID_UNTIL else math.inf)

    async def decide(self, scan=True):
        decided = await self.planner.decide(self.memory, self.removing, scan=scan)
        self.memory = replace(decided.memory.copy(), decided_at=self.now)
        return decided


def pause_requests(rig):
    with rig.capacity.requests.paused():
        pass


CHANGES = {
    "cluster": lambda rig: setattr(rig.view, "revision", rig.view.revision + 1),
    "groups": lambda rig: rig.inputs._groups_changed(),
    "capacity": pause_requests,
    "memory": lambda rig: rig.memory.cooldowns.update(md=Cooldowns(added_at=START)),
    "removals": lambda rig: rig.removing.update(a=Removal(Node("a"), "md", "a", RemovalKind.EMPTY)),
    "deadline": lambda rig: setattr(rig, "now", VALID_UNTIL),
    "clock set back": lambda rig: setattr(rig, "now", START - 1),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_plan_is_reused_until_an_input_changes(change):
    rig = Rig()
    without_a_search = await rig.decide()
    assert (first := await rig.decide()) is not without_a_search
    rig.now += 10
    assert await rig.decide() is first

    CHANGES[change](rig)

    assert await rig.decide() is not first


async def test_a_scale_up_pass_never_stands_in_for_a_scan():
    rig = Rig()
    await rig.decide()
    CHANGES["cluster"](rig)
    quick = await rig.decide(scan=False)
    assert await rig.decide() is not quick


async def test_a_failed_decision_wakes_those_who_wait_and_withdraws_the_one_before():
    rig = Rig()
    await rig.pacer.next_pass(rig.view.snapshot)
    assert await rig.decide() is rig.planner.latest
    waiting = asyncio.create_task(rig.planner.refresh())
    assert await rig.pacer.next_pass(rig.view.snapshot)
    rig.provider.listing.side_effect = KeyError("a bug")
    CHANGES["groups"](rig)

    with pytest.raises(KeyError):
        await rig.decide()

    await waiting
    assert rig.planner.latest is None


async def test_garbage_is_collected_again_after_a_decision_even_if_that_fails():
    rig = Rig()

    def fail(*_, **__):
        raise RuntimeError(f"collecting: {gc.isenabled()}")

    planner = Planner(rig.inputs, Settings(), rig.pacer, lambda: START, make_plan=fail)
    with pytest.raises(RuntimeError, match="collecting: False"):
        await planner.decide(Memory(), {}, scan=True)
    assert gc.isenabled()
