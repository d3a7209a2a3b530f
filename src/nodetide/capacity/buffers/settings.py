"""The flags that switch buffers on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BufferSettings:
    controller: bool = False
    injection: bool = False
    dry_run: bool = True
    local: bool = False
    """Whether statuses and managed templates stay in this process, and no pod is tried on the server."""
