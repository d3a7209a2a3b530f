"""What a dry run has to say. Each value is the message of a log line."""

from enum import Enum

from nodetide.model.frozen import Value


class Verdict(Enum):
    WOULD_GROW = "would scale up"
    WOULD_NOT_GROW = "would no longer scale up"
    WOULD_REMOVE = "would remove node"
    WOULD_KEEP = "would no longer remove node"
    WOULD_DISCARD = "would remove a machine that never had a node"
    WOULD_LOWER = "would lower a target whose machines never came"

    SAME_RESIZE = "agrees: group was resized as it would have been"
    SAME_REMOVAL = "agrees: node was removed as it would have been"

    UNEXPECTED_RESIZE = "differs: group was resized, and would not have been"
    OTHER_SIZE = "differs: group was resized to another size"
    MISSING_RESIZE = "differs: group has not been resized"
    UNEXPECTED_REMOVAL = "differs: node was removed, and would have been kept"
    MISSING_REMOVAL = "differs: node has not been removed"


DIFFERENCES = {
    Verdict.UNEXPECTED_RESIZE: "unexpectedResize",
    Verdict.OTHER_SIZE: "otherSize",
    Verdict.MISSING_RESIZE: "missingResize",
    Verdict.UNEXPECTED_REMOVAL: "unexpectedRemoval",
    Verdict.MISSING_REMOVAL: "missingRemoval",
}
"""With the label that each has in the metric."""


class Finding(Value, frozen=True):
    verdict: Verdict
    facts: dict[str, str | int | float]
