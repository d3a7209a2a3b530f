"""The rule behind /health-check."""

from collections.abc import Callable

from nodetide.model.duration import format_duration
from nodetide.report.settings import ReportSettings

OVERRUN_AFTER = 10.0


class Liveness:
    """A standby is always alive. A leader is while its loops keep starting and succeeding."""

    def __init__(self, settings: ReportSettings, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._clock = clock
        self._leading = False
        self._has_succeeded = False
        self._active_at = self._succeeded_at = 0.0
        self._deciding_since: float | None = None
        self.overrun_after = min(OVERRUN_AFTER, settings.max_decision_time or OVERRUN_AFTER)

    def leading(self) -> None:
        self._leading = True
        self._active_at = self._succeeded_at = self._clock()

    def active(self) -> None:
        self._active_at = self._clock()

    def succeeded(self) -> None:
        self._has_succeeded = True
        self._active_at = self._succeeded_at = self._clock()

    def deciding(self, *, running: bool) -> None:
        self._deciding_since = self._clock() if running else None

    def decision_time(self) -> float:
        """Returns how long the present decision has run. It is 0 between decisions."""
        return 0.0 if self._deciding_since is None else self._clock() - self._deciding_since

    def overrun(self) -> str:
        """Describes a decision that is running for too long. Otherwise it returns an empty string."""
        if (seconds := self.decision_time()) <= self.overrun_after:
            return ""
        return f"a decision has been running for {format_duration(seconds)}"

    def fault(self) -> str:
        """Returns why the process should be restarted, or an empty string."""
        if 0 < self._settings.max_decision_time < self.decision_time():
            return self.overrun()
        most_idle, most_failing = self._settings.max_inactivity, self._settings.max_failing_time
        if not self._has_succeeded:
            most_idle = most_failing = max(self._settings.max_startup_time, most_idle, most_failing)
        idle, failing = self._clock() - self._active_at, self._clock() - self._succeeded_at
        if not self._leading or (idle <= most_idle and failing <= most_failing):
            return ""
        return f"last activity {format_duration(idle)} ago, last success {format_duration(failing)} ago"
