"""The rule behind /health-check."""

from collections.abc import Callable

from nodetide.model.duration import format_duration
from nodetide.report.settings import ReportSettings


class Liveness:
    """A standby is always alive. A leader is while its loops keep starting and succeeding."""

    def __init__(self, settings: ReportSettings, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._clock = clock
        self._leading = False
        self._has_succeeded = False
        self._active_at = self._succeeded_at = 0.0

    def leading(self) -> None:
        self._leading = True
        self._active_at = self._succeeded_at = self._clock()

    def active(self) -> None:
        self._active_at = self._clock()

    def succeeded(self) -> None:
        self._has_succeeded = True
        self._active_at = self._succeeded_at = self._clock()

    def fault(self) -> str:
        """Why the process should be restarted, or an empty string."""
        most_idle, most_failing = self._settings.max_inactivity, self._settings.max_failing_time
        if not self._has_succeeded:
            most_idle = most_failing = max(self._settings.max_startup_time, most_idle, most_failing)
        idle, failing = self._clock() - self._active_at, self._clock() - self._succeeded_at
        if not self._leading or (idle <= most_idle and failing <= most_failing):
            return ""
        return f"last activity {format_duration(idle)} ago, last success {format_duration(failing)} ago"
