"""Cluster API as the registry offers it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from nodetide.kube.access import ConnectionSettings
from nodetide.providers.clusterapi.names import DEFAULT_GROUP, MACHINE_API, MACHINE_API_NAMESPACE
from nodetide.providers.clusterapi.settings import ClusterApiSettings, parse_discovery_spec
from nodetide.providers.protocol import Provider
from nodetide.providers.registry import Plugin, ProviderFlags

if TYPE_CHECKING:
    from nodetide.doctor.provider import ProviderDoctor
    from nodetide.offline.provider import OfflineProvider

_ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x")


def configure(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    arch = environ.get("CAPI_SCALE_ZERO_DEFAULT_ARCH", "")
    settings = ClusterApiSettings(
        specs=tuple(map(parse_discovery_spec, flags.discovery)),
        group=environ.get("CAPI_GROUP") or DEFAULT_GROUP,
        version=environ.get("CAPI_VERSION", ""),
        default_arch=arch if arch in _ARCHITECTURES else "amd64",
        shrink_machineless_pools=flags.shrink_machineless_pools,
    )
    return ClusterApiPlugin(settings)


def configure_openshift(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    """Its groups are the MachineSets of one namespace, whatever is said about Cluster API."""
    return configure(
        replace(flags, discovery=(f"clusterapi:namespace={MACHINE_API_NAMESPACE}",)),
        {**environ, "CAPI_GROUP": MACHINE_API, "CAPI_VERSION": ""},
    )


@dataclass(frozen=True, slots=True)
class ClusterApiPlugin:
    settings: ClusterApiSettings

    @asynccontextmanager
    async def connect(
        self, connection: ConnectionSettings, before_write: Callable[[], None]
    ) -> AsyncIterator[Provider]:
        from nodetide.kube.client import ApiClient
        from nodetide.kube.credentials import management_credentials
        from nodetide.providers.clusterapi.provider import ClusterApiProvider

        credentials = management_credentials(connection)
        async with ApiClient(credentials, connection.rate_limit(), read_only=connection.read_only) as client:
            yield ClusterApiProvider(client.guarded(before_write), self.settings)

    def offline(self) -> "OfflineProvider":
        from nodetide.providers.clusterapi.offline import OfflineClusterApi

        return OfflineClusterApi(self.settings)

    def doctor(self) -> "ProviderDoctor":
        from nodetide.providers.clusterapi.doctor.checks import diagnose

        return partial(diagnose, self.settings)
