"""How often requests may be sent, and how long to pause after a failure."""

import asyncio
import random
import time
from collections.abc import Awaitable


def loop_time() -> float:
    """Read the monotonic clock that sleeps and timeouts follow, so that a virtual event loop drives all."""
    return asyncio.get_running_loop().time()


class RateLimit:
    """A token bucket. Callers go in the order in which they asked."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._credit = max(burst - 1, 0) * self._interval
        self._next_turn = float("-inf")

    def reserve(self, now: float) -> float:
        """Take a token, and return how long to wait before using it."""
        turn = max(self._next_turn, now - self._credit)
        self._next_turn = turn + self._interval
        return max(turn - now, 0.0)

    async def acquire(self) -> None:
        if wait := self.reserve(time.monotonic()):
            await asyncio.sleep(wait)


class RetryPause:
    """Doubling pauses, with jitter so that many watches do not return to a server at once."""

    def __init__(self, first: float = 0.25, longest: float = 10.0) -> None:
        self._first = self._next = first
        self._longest = longest

    def take(self) -> float:
        pause, self._next = self._next, min(self._next * 2, self._longest)
        return pause * random.uniform(0.5, 1.0)

    def reset(self) -> None:
        self._next = self._first


async def wait_at_most(seconds: float | None, work: Awaitable[object]) -> bool:
    """Whether the work ended in time. Python 3.11's `wait_for` loses a cancellation that comes as it ends."""
    try:
        async with asyncio.timeout(seconds):
            await work
    except TimeoutError:
        return False
    return True
