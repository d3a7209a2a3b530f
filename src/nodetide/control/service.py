"""One autoscaler process: watch, stand by, lead, hand over."""

import asyncio
import contextlib
import gc

from nodetide.control.loop import Loop
from nodetide.kube.lease import Leadership, LeadershipLost
from nodetide.report.reporter import Reporter


async def serve(loop: Loop, leadership: Leadership, reporter: Reporter, stop: asyncio.Event) -> None:
    """Returns once `stop` is set. Raises LeadershipLost, or a UserError, in an exception group."""
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(loop.watch())
        working = tasks.create_task(_work(loop, leadership, reporter))
        try:
            await stop.wait()
            working.cancel()
            await asyncio.wait([working])
            with contextlib.suppress(LeadershipLost):
                await loop.wind_down()
            await reporter.flush()
        finally:
            working.cancel()
            await leadership.release()
        watching.cancel()


async def _work(loop: Loop, leadership: Leadership, reporter: Reporter) -> None:
    await loop.synced()
    reporter.synced()
    gc.freeze()  # The caches hold no cycles, and walking them would stall the event loop.
    await leadership.acquire()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(leadership.hold())
        tasks.create_task(reporter.run())
        tasks.create_task(loop.lead())
