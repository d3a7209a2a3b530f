"""What a group still owes: the nodes that its target asks for, and since when.

A raise is judged by the nodes that it delivers. Machines come and go under it, as a health check or a
rollout replaces them, so the clock belongs to the raise and no new machine restarts it. Each node that
starts pays off the oldest raise.
"""

from collections import deque

from nodetide.model.memory import Raise


class Raises:
    """Counts the nodes that are still awaited, oldest first, and those that were given up on."""

    def __init__(self, awaited: tuple[Raise, ...], written_off: int) -> None:
        self.written_off = written_off
        self._awaited = deque(awaited)

    @property
    def open(self) -> tuple[Raise, ...]:
        return tuple(self._awaited)

    @property
    def awaited(self) -> int:
        return sum(each.count for each in self._awaited)

    @property
    def owed(self) -> int:
        return self.awaited + self.written_off

    def add(self, count: int, now: float) -> None:
        if count > 0:
            self._awaited.append(Raise(now, count))

    def deliver(self, count: int) -> None:
        count = max(count, 0)
        self.written_off = max(self.written_off - (count - self._take(count, oldest=True)), 0)

    def cancel(self, count: int) -> None:
        """A lower target takes what was written off first, and then the latest raises."""
        forgiven = min(max(count, 0), self.written_off)
        self.written_off -= forgiven
        self._take(count - forgiven, oldest=False)

    def write_off(self, count: int) -> int:
        """Stops waiting for the oldest. Returns how many there were."""
        taken = self._take(count, oldest=True)
        self.written_off += taken
        return taken

    def restart(self, count: int, now: float) -> None:
        self.add(self._take(count, oldest=True), now)

    def _take(self, count: int, *, oldest: bool) -> int:
        end, taken = 0 if oldest else -1, 0
        while self._awaited and taken < count:
            entry = self._awaited[end]
            part = min(entry.count, count - taken)
            taken += part
            if part == entry.count:
                del self._awaited[end]
            else:
                self._awaited[end] = Raise(entry.since, entry.count - part)
        return taken
