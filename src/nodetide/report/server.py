"""/health-check, /metrics and /snapshotz, on leaders and standbys alike."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from nodetide.model.errors import UserError
from nodetide.report.settings import Address

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@asynccontextmanager
async def serving(
    address: Address,
    fault: Callable[[], str],
    metrics: Callable[[], bytes],
    snapshot: Callable[[], bytes | None] | None,
    warning: Callable[[], str] = str,
) -> AsyncIterator[Address]:
    """Yields the address that was bound. Raises UserError if it cannot be."""
    one_snapshot_at_a_time = asyncio.Lock()

    async def serve_health(_: web.Request) -> web.Response:
        if reason := fault():
            return web.Response(status=500, text=f"Error: {reason}")
        return web.Response(text=f"Warning: {reason}" if (reason := warning()) else "OK")

    async def serve_metrics(_: web.Request) -> web.Response:
        return web.Response(body=metrics(), headers={"Content-Type": _METRICS_TYPE})

    async def serve_snapshot(_: web.Request) -> web.Response:
        if snapshot is None:
            return web.Response(status=404, text="Start with --debugging-snapshot-enabled to serve this.")
        async with one_snapshot_at_a_time:
            body = await asyncio.to_thread(snapshot)
        if body is None:
            return web.Response(status=503, text="Nothing has been decided yet, or this is a standby.")
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.router.add_get("/health-check", serve_health)
    app.router.add_get("/metrics", serve_metrics)
    app.router.add_get("/snapshotz", serve_snapshot)
    async with listening(app, listen(address, "--address")) as bound:
        yield bound


@asynccontextmanager
async def listening(app: web.Application, listener: socket.socket) -> AsyncIterator[Address]:
    """Serve `app` on the socket, and close that afterwards."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    with listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield Address(*listener.getsockname()[:2])
        finally:
            await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request is answered with 400, and needs no traceback in the log."""
    return not (record.exc_info and getattr(record.exc_info[1], "code", None) == 400)


def listen(address: Address, flag: str) -> socket.socket:
    """Raises UserError, which names the flag."""
    try:
        if address.host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(("", address.port), family=socket.AF_INET6, dualstack_ipv6=True)
        found = socket.getaddrinfo(address.host or "0.0.0.0", address.port, type=socket.SOCK_STREAM)
        family, _, _, _, where = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(where, family=family)
    except (socket.gaierror, UnicodeError):
        cause = "the host is unknown"
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
    raise UserError(f"cannot listen on {flag}={address}: {cause}; choose another, or port 0 for any free one")
