"""How long to let a taint spread before trusting that no more pods will come."""

from collections import deque

from nodetide.control.settings import RemovalSettings

_HISTORY = 3600.0


class TaintDelay:
    def __init__(self, settings: RemovalSettings) -> None:
        self._settings = settings
        self._latencies: deque[tuple[float, float]] = deque()

    def after(self, latency: float, now: float) -> float:
        """`latency` is how long this taint took to come back to us through the watch."""
        if not self._settings.dynamic_delay_after_taint:
            return self._settings.delay_after_taint
        while self._latencies and self._latencies[0][0] < now - _HISTORY:
            self._latencies.popleft()
        self._latencies.append((now, latency))
        return 2 * max(seen for _, seen in self._latencies)
