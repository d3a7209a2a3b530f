"""The autoscaler that is being examined."""

from dataclasses import dataclass

from nodetide.capacity.buffers.settings import BufferSettings
from nodetide.model.settings import Settings
from nodetide.providers.clusterapi.settings import ClusterApiSettings


@dataclass(frozen=True, slots=True)
class Setup:
    """The flags that bear on what it needs."""

    settings: Settings
    cluster_api: ClusterApiSettings
    buffers: BufferSettings
    namespace: str
    lease: str
    """Empty if it takes none."""
    status: str
    """The ConfigMap's name. Empty if it writes none."""
    dry_run: bool

    @property
    def uses_priorities(self) -> bool:
        return "priority" in self.settings.scale_up.expanders

    @property
    def uses_buffers(self) -> bool:
        return self.buffers.controller or self.buffers.injection
