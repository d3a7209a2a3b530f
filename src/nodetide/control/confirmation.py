"""Proof, just before a decision that removes something, that no watch is silent or behind."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence

_LASTS = 3.0
_KEEPS_UNUSED = 30.0


class Confirmation:
    def __init__(
        self, caches: Sequence[Callable[[], Awaitable[bool]]], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Each of `caches` answers whether it holds every change made before it was asked."""
        self._caches = caches
        self._clock = clock
        self._given_at = -math.inf
        self._used = True

    async def seek(self) -> bool:
        confirmed = all(await asyncio.gather(*(confirm() for confirm in self._caches)))
        self._given_at, self._used = (self._clock(), False) if confirmed else (-math.inf, True)
        return confirmed

    def covers_turn(self, *, scan: bool) -> bool:
        """It keeps longer for the first scan after it, or slow turns would let every one of them lapse."""
        lasts = _LASTS if self._used else _KEEPS_UNUSED
        self._used |= scan
        return self._clock() < self._given_at + lasts
