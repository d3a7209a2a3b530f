"""The flags that say which clusters to reach, and how fast."""

from dataclasses import dataclass, field

from nodetide.kube.pacing import RateLimit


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
