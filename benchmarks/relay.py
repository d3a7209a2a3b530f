"""A TCP relay that goes on reading for a frozen process.

The API server drops a watch that nobody reads, and encodes the missed events only once it is asked again.
Through the relay they are all ready at the thaw.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from yarl import URL

from nodetide.sandbox.control_plane import ADMIN, LOOPBACK, ControlPlane


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(ConnectionError):
        while (data := await source.read(2**20)) and not sink.is_closing():
            sink.write(data)  # Never drained, so it queues without limit.


@contextlib.asynccontextmanager
async def relayed(plane: ControlPlane) -> AsyncIterator[Path]:
    """Gives a kubeconfig that leads through it."""

    async def serve(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(LOOPBACK, URL(plane.url).port)
        await asyncio.gather(_pipe(from_client, to_server), _pipe(from_server, to_client))

    with contextlib.closing(await asyncio.start_server(serve, LOOPBACK, 0)) as server:
        kubeconfig, port = plane.folder / "relayed.kubeconfig", server.sockets[0].getsockname()[1]
        kubeconfig.write_text(plane.kubeconfig_text(ADMIN, f"https://{LOOPBACK}:{port}"))
        yield kubeconfig
