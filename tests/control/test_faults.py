"""A fault in one job or batch stays there."""

import asyncio

import pytest
from structlog.testing import capture_logs

from nodetide.control.background import Background
from nodetide.control.removal.batches import Batches
from nodetide.kube.lease import LeadershipLost
from tests.support.waiting import consistently


class BreakingProvider:
    async def remove(self, group_id, instance_ids, objection):
        raise KeyError("a bug")


async def nothing():
    pass


def raising(error):
    async def job():
        raise error

    return job


async def test_a_job_that_fails_is_logged_and_frees_its_key():
    background = Background()
    with capture_logs() as logs:
        async with background.running():
            background.start("job", raising(KeyError("a bug")))
            background.start("job", raising(KeyError("not started, as the key is busy")))
    assert [entry["exc_info"].args for entry in logs] == [("a bug",)]
    assert not background.is_busy("job")


async def test_a_job_that_finds_the_lease_lost_ends_all_the_others():
    background = Background()
    with pytest.RaisesGroup(LeadershipLost):
        async with background.running():
            background.start("endless", asyncio.Event().wait)
            background.start("job", raising(LeadershipLost()))


async def test_every_member_of_a_batch_learns_that_it_failed():
    batches = Batches(BreakingProvider(), 0)
    outcomes = await asyncio.gather(
        *(batches.remove("md", each, nothing, str) for each in "ab"), return_exceptions=True
    )
    assert [type(outcome) for outcome in outcomes] == [KeyError, KeyError]


async def test_machines_that_wait_for_an_earlier_batch_go_together():
    calls, first_sent, answered = [], asyncio.Event(), asyncio.Event()

    class SlowProvider:
        async def remove(self, group_id, instance_ids, objection):
            calls.append(instance_ids)
            first_sent.set()
            await answered.wait()

    batches = Batches(SlowProvider(), 0)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(batches.remove("md", "a", nothing, str))
        await first_sent.wait()
        tasks.create_task(batches.remove("md", "b", nothing, str))
        await consistently(lambda: calls, equals=[["a"]], seconds=0.1)
        tasks.create_task(batches.remove("md", "c", nothing, str))
        answered.set()
    assert calls == [["a"], ["b", "c"]]


async def test_no_member_of_an_interrupted_batch_takes_it_for_done():
    batches = Batches(BreakingProvider(), 3600)
    sender, member = (asyncio.create_task(batches.remove("md", each, nothing, str)) for each in "ab")
    await asyncio.sleep(0)
    sender.cancel()
    await asyncio.wait([sender, member])
    assert member.cancelled()
