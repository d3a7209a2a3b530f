"""The time of one decision."""


class Clock:
    """Notes the nearest deadline that it was asked about, so the loop knows when to decide again."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.next_deadline = float("inf")

    def passed(self, deadline: float) -> bool:
        if self.now >= deadline:
            return True
        self.next_deadline = min(self.next_deadline, deadline)
        return False
