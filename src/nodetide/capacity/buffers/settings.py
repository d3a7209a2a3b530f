"""The flags that switch buffers on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BufferSettings:
    controller: bool = False
    injection: bool = False
    dry_run: bool = True
