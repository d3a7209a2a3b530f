"""Running the planner off the event loop, in a way that never holds up the end of the process."""

import asyncio
import contextlib
import threading
from collections.abc import Callable

from nodetide.model.plan import Plan


def start(decide: Callable[[], Plan]) -> asyncio.Future[Plan]:
    """The thread is a daemon, since Python waits for an executor's threads before it exits."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Plan] = loop.create_future()

    def run() -> None:
        with contextlib.suppress(RuntimeError):  # The event loop may have closed meanwhile.
            try:
                decided = decide()
            except Exception as error:
                loop.call_soon_threadsafe(future.set_exception, error)
            else:
                loop.call_soon_threadsafe(future.set_result, decided)

    threading.Thread(target=run, name="planner", daemon=True).start()
    return future
