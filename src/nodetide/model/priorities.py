"""The priority expander's configuration."""

from nodetide.model.frozen import Value
from nodetide.model.patterns import Pattern


class Priorities(Value, frozen=True):
    tiers: tuple[tuple[int, tuple[Pattern, ...]], ...] = ()
    fault: str = ""
    """Why the ConfigMap is invalid. Any tiers are then those of its last valid version."""
    uid: str = ""

    def of(self, group_id: str) -> int | None:
        """Returns the highest number with a pattern found in the id. Numbers under -1 never win."""
        matched = (
            number for number, patterns in self.tiers if any(each.search(group_id) for each in patterns)
        )
        return max((number for number in matched if number >= -1), default=None)
