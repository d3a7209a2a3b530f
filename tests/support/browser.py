"""Real Chromium, driven over the DevTools protocol."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import shutil
import signal

import aiohttp
import pytest

from tests.support.waiting import eventually

REQUIRED = "NODETIDE_TEST_REQUIRE_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
)


def find_chromium():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        stop = pytest.fail if os.environ.get(REQUIRED) else pytest.skip
        stop("the live page is tested in Chromium; put chromium on PATH, or set CHROMIUM to it")
    return program


@contextlib.asynccontextmanager
async def open_browser(program, profile):
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # It does not start as root otherwise.
    process = await asyncio.create_subprocess_exec(
        *(program, *_FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        port_file = profile / "DevToolsActivePort"
        port, *_ = await eventually(lambda: port_file.exists() and port_file.read_text().split())
        async with aiohttp.ClientSession() as http:

            async def tabs():
                async with http.get(f"http://127.0.0.1:{port}/json") as reply:
                    return [each for each in await reply.json() if each["type"] == "page"]

            tab, *_ = await eventually(tabs)
            async with http.ws_connect(tab["webSocketDebuggerUrl"], max_msg_size=0) as socket:
                browser = Browser(socket)
                for domain in ("Runtime", "Log", "Network"):
                    await browser.call(f"{domain}.enable")
                yield browser
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


class Browser:
    """One tab. Make one call at a time."""

    def __init__(self, socket):
        self.faults = []
        """Uncaught exceptions, and whatever the content security policy refused."""
        self.requested = []
        self._socket = socket
        self._ids = itertools.count(1)

    async def call(self, method, **params):
        number = next(self._ids)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (message := await self._socket.receive_json()).get("id") != number:
            self._note(message.get("method"), message.get("params"))
        assert "error" not in message, message
        return message["result"]

    def _note(self, event, params):
        if event == "Network.requestWillBeSent":
            self.requested.append(params["request"]["url"])
        elif event == "Runtime.exceptionThrown" or (
            event == "Log.entryAdded" and params["entry"]["source"] == "security"
        ):
            self.faults.append(params)

    async def open(self, url, *, width=1360, height=900, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self.call("Emulation.setDeviceMetricsOverride", **size)
        await self.prefer(scheme)
        await self.call("Page.navigate", url=url)

    async def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        await self.call("Emulation.setEmulatedMedia", features=features)

    async def evaluate(self, expression):
        reply = await self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    async def count(self, selector):
        return await self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")

    async def text(self, selector):
        """What can be seen of the first match."""
        found = f"document.querySelector({json.dumps(selector)})"
        return await self.evaluate(f"{found}?.checkVisibility() ? {found}.innerText : ''")

    async def shows(self, selector, *texts):
        async def shown():
            seen = await self.text(selector)
            assert all(text in seen for text in texts), seen
            return True

        await eventually(shown)

    async def click(self, selector):
        await self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    async def type(self, text):
        for key in text:
            await self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key)
            await self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    async def screenshot(self, path):
        path.write_bytes(base64.b64decode((await self.call("Page.captureScreenshot"))["data"]))
