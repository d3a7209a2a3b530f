"""Makes a whole Plugin of a way to open a Cloud."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from nodetide.kube.access import ConnectionSettings
from nodetide.model.groups import GroupKeys
from nodetide.providers.polled.cloud import Cloud
from nodetide.providers.polled.provider import PolledProvider
from nodetide.providers.protocol import Provider

if TYPE_CHECKING:
    from nodetide.doctor.provider import ProviderDoctor
    from nodetide.offline.provider import OfflineProvider


@dataclass(frozen=True)
class PolledPlugin:
    name: str
    open_cloud: Callable[[], AbstractAsyncContextManager[Cloud]] = field(compare=False)
    """It raises UserError for a bad configuration. A snapshot is planned without calling it."""
    keys: GroupKeys = field(default_factory=GroupKeys)

    @asynccontextmanager
    async def connect(
        self, connection: ConnectionSettings, before_write: Callable[[], None]
    ) -> AsyncIterator[Provider]:
        async with self.open_cloud() as cloud:
            yield PolledProvider(cloud, self.keys, before_write)

    def offline(self) -> "OfflineProvider":
        from nodetide.providers.polled.offline import OfflineCloud

        return OfflineCloud(self.open_cloud, self.keys)

    def doctor(self) -> "ProviderDoctor":
        from nodetide.providers.polled.doctor import diagnose

        return partial(diagnose, self.name, self.open_cloud, self.keys)
