"""The only way from a command to a provider. A provider's code is imported when it is chosen."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from nodetide.kube.access import ConnectionSettings
from nodetide.providers.protocol import Provider

if TYPE_CHECKING:  # `run` loads neither package.
    from nodetide.doctor.provider import ProviderDoctor
    from nodetide.offline.provider import OfflineProvider

DEFAULT = "clusterapi"

_PLUGINS = {DEFAULT: "nodetide.providers.clusterapi.plugin:configure"}
"""Each is written as an entry point is, and names a function from flags and environment to a Plugin."""


@dataclass(frozen=True, slots=True)
class ProviderFlags:
    discovery: tuple[str, ...] = ()
    """Each provider parses these values of `--node-group-auto-discovery` in its own way."""
    shrink_machineless_pools: bool = False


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


def load(name: str, flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    """Raises UserError if the provider cannot use these flags."""
    plugin: Plugin = resolve_name(_PLUGINS[name])(flags, environ)
    return plugin
