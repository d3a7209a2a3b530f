"""The only way from a command to a provider. A provider's code is imported when it is chosen."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from nodetide.kube.access import ConnectionSettings
from nodetide.model.errors import UserError
from nodetide.model.settings import Settings
from nodetide.providers.protocol import Provider

if TYPE_CHECKING:  # `run` loads neither package.
    from nodetide.doctor.provider import ProviderDoctor
    from nodetide.offline.provider import OfflineProvider

DEFAULT = "clusterapi"

ENTRY_POINTS = "nodetide.providers"

WITH_MANAGEMENT_CLUSTER = (DEFAULT, "openshift")

_BUILT_IN = {
    DEFAULT: "nodetide.providers.clusterapi.plugin:configure",
    "aws": "nodetide.providers.aws.plugin:configure",
    "externalgrpc": "nodetide.providers.externalgrpc.plugin:configure",
    "openshift": "nodetide.providers.clusterapi.plugin:configure_openshift",
}
"""Each is written as an entry point is, and names a function from flags and environment to a Plugin."""


@dataclass(frozen=True, slots=True)
class ProviderFlags:
    name: str = DEFAULT
    discovery: tuple[str, ...] = ()
    """Each provider parses these values of `--node-group-auto-discovery` in its own way."""
    nodes: tuple[str, ...] = ()
    """These are the values of `--nodes`."""
    cloud_config: str = ""
    shrink_machineless_pools: bool = False
    settings: Settings = field(default_factory=Settings)


class Plugin(Protocol):
    """A configured provider. Each method imports only what its command needs."""

    def connect(
        self, connection: ConnectionSettings, before_write: Callable[[], None]
    ) -> AbstractAsyncContextManager[Provider]:
        """Serve `run`. Call `before_write` before every write: it raises once leadership is lost."""

    def offline(self) -> "OfflineProvider":
        """Serve `plan`, `explain` and `snapshot`."""

    def doctor(self) -> "ProviderDoctor":
        """Serve `doctor`."""


def load(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    """Raises UserError if there is no such provider, or it cannot use these flags."""
    plugin: Plugin = resolve_name(_BUILT_IN.get(flags.name) or _installed(flags.name))(flags, environ)
    return plugin


def _installed(name: str) -> str:
    from importlib.metadata import entry_points  # It is slow to import, and built-in providers do without.

    found = {each.name: each.value for each in entry_points(group=ENTRY_POINTS)}
    if name not in found:
        raise UserError(
            f"--cloud-provider={name} is not supported; use {', '.join([*_BUILT_IN, *found])}, or run that "
            "cloud's provider behind --cloud-provider=externalgrpc, as docs/external-grpc.md shows"
        )
    return found[name]
