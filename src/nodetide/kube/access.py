"""What the client needs in order to reach a server, and the flags that say which one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import Protocol

from nodetide.kube.pacing import RateLimit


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


@dataclass(frozen=True, slots=True)
class ConnectionSettings:
    kubeconfig: str = ""
    url: str = field(default="", repr=False)
    """The workload cluster's address, where there is no kubeconfig."""
    management_kubeconfig: str = ""
    management_apart: bool = False
    """Never use the workload kubeconfig for the management cluster."""
    qps: float = 100.0
    burst: int = 200
    read_only: bool = False

    def rate_limit(self) -> RateLimit | None:
        """A new limit, for one cluster. As in Go clients, 0 means the default and a negative rate none."""
        usual = ConnectionSettings()
        return None if self.qps < 0 else RateLimit(self.qps or usual.qps, self.burst or usual.burst)
