"""The page's own listener. It answers GET alone, and changes nothing."""

import contextlib
import ipaddress
import socket
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

from nodetide.model.errors import UserError
from nodetide.report.page.state import PageState, Paginator
from nodetide.report.server import listen, listening
from nodetide.report.settings import PAGE_ADDRESS, Address

_FLAG = "--page-address"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.asynccontextmanager
async def serving_page(address: Address | None, state: PageState) -> AsyncIterator[str | None]:
    """Yields the page's URL, or None if it is off. Raises UserError, but never for the default address."""
    listener = _listen(address) if address else None
    if listener is None:
        yield None
        return
    local = _is_loopback(listener.getsockname()[0])
    async with listening(_application(state, local=local), listener) as bound:
        yield f"http://{bound}/"


def _listen(address: Address) -> socket.socket | None:
    if address != PAGE_ADDRESS:
        return listen(address, _FLAG)
    for attempt in (address, Address(address.host, 0)):
        with contextlib.suppress(UserError):
            return listen(attempt, _FLAG)
    return None


def _application(state: PageState, *, local: bool) -> web.Application:
    paginator = Paginator(state)
    assets = {each.name: each for each in (files(__package__) / "static").iterdir()}

    async def serve_state(request: web.Request) -> web.Response:
        return web.Response(body=await paginator.answer(request.query), content_type="application/json")

    async def serve_asset(request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in assets or not (kind := _TYPES.get(PurePath(name).suffix)):
            raise web.HTTPNotFound
        return web.Response(body=assets[name].read_bytes(), content_type=kind, charset="utf-8")

    app = web.Application(middlewares=[_refuse_foreign_hosts] if local else [])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/state", serve_state)
    app.router.add_get("/{name:[^/]*}", serve_asset)
    return app


@web.middleware
async def _refuse_foreign_hosts(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Without this, any web site could read the page, by pointing a name of its own at 127.0.0.1.

    The port is not compared, since `kubectl port-forward` may choose another.
    """
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if not _is_loopback((name if port.isdecimal() else host).strip("[]")):
        raise web.HTTPForbidden(text=f"Open this page as localhost, or serve it elsewhere with {_FLAG}.")
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
