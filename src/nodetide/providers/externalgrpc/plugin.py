"""The external gRPC provider as the registry offers it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from nodetide.model.errors import UserError, needing_extra
from nodetide.model.groups import GroupKeys
from nodetide.providers.externalgrpc.config import read_config
from nodetide.providers.polled.cloud import Cloud, Misconfigured
from nodetide.providers.polled.plugin import PolledPlugin
from nodetide.providers.registry import Plugin, ProviderFlags

_TEMPLATE = "the server's template for the group"
_KEYS = GroupKeys(membership="have the server put the node in a group", labels=_TEMPLATE, max_pods=_TEMPLATE)


def configure(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    return PolledPlugin("externalgrpc", partial(_open, flags), _KEYS)


@asynccontextmanager
async def _open(flags: ProviderFlags) -> AsyncIterator[Cloud]:
    config = read_config(flags.cloud_config)
    with needing_extra("grpc"):
        from nodetide.providers.externalgrpc.channel import Channel
        from nodetide.providers.externalgrpc.cloud import GrpcCloud
        from nodetide.providers.externalgrpc.decoding import defaults
    try:
        channel = Channel(config)
    except Misconfigured as error:
        raise UserError(f"{flags.cloud_config}: {error}") from error
    try:
        yield GrpcCloud(channel, defaults(flags.settings), config.timeout)
    finally:
        # Cleanup is never sent: some servers delete their nodes on it, and a standby may lead next.
        await channel.close()
