"""What the client needs in order to reach a server, however it was obtained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: SSLContext | None = None
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)


class Credentials(Protocol):
    async def current(self) -> Access:
        """Called before every request, so it must be cheap. Raises Unauthorized if there are none."""

    def refused(self) -> None:
        """The server answered 401: load them afresh at the next call."""


@dataclass(frozen=True, slots=True)
class FixedCredentials:
    access: Access

    async def current(self) -> Access:
        return self.access

    def refused(self) -> None:
        """There is nowhere to reload them from."""
