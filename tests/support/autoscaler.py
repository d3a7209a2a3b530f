"""The real `nodetide run`, as a child process."""

import asyncio
import json
import os
import signal
import sys
from contextlib import contextmanager

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually

QUICK = {
    "cloud-provider": "clusterapi",
    "address": "127.0.0.1:0",
    "page-address": "127.0.0.1:0",
    "logging-format": "json",
    "scan-interval": "200ms",
    "scale-down-unneeded-time": "300ms",
    "scale-down-delay-after-add": "0s",
    "node-delete-delay-after-taint": "200ms",
}
NO_SCALE_DOWN = "--scale-down-enabled=false"


class Autoscaler:
    """Flags that are given win over QUICK, which shortens every wait."""

    def __init__(self, *flags, environment=None, program=("-m", "nodetide")):
        self.lines = []
        self.process = None
        self._program = program
        self._flags = [f"--{name}={value}" for name, value in QUICK.items()] + list(flags)
        self._environment = {**os.environ, **(environment or {})}

    async def start(self, timeout=None):
        """Returns once it serves HTTP, or has exited."""
        self.process = await asyncio.create_subprocess_exec(
            sys.executable,
            *(*self._program, "run", *self._flags),
            env=self._environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=2**20,
        )
        self._reading = asyncio.create_task(self._read())
        await eventually(lambda: self.logged("serving metrics") or self._reading.done(), timeout=timeout)
        return self

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(line.decode().rstrip())

    def logged(self, *texts):
        """The log lines that hold all the texts."""
        return [line for line in self.lines if all(text in line for text in texts)]

    async def get(self, path):
        address = json.loads(self.logged("serving metrics")[0])["address"]
        async with aiohttp.ClientSession() as http, http.get(f"http://{address}{path}") as reply:
            return reply.status, await reply.text()

    async def page_url(self):
        (line,) = await eventually(lambda: self.logged("serving the live page"))
        return json.loads(line)["url"]

    async def snapshot(self):
        """The latest decision. Needs --debugging-snapshot-enabled."""
        return json.loads((await self.get("/snapshotz"))[1])

    async def metric(self, name, **labels):
        """The sum of the matching samples. Without a prefix, `cluster_autoscaler_` is meant."""
        name = name if name.startswith("nodetide_") else f"cluster_autoscaler_{name}"
        _, text = await self.get("/metrics")
        lines = "".join(f"{line}\n" for line in text.splitlines() if line.startswith(name))
        samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )

    async def loops(self, count=3):
        """Wait until so many more loops have finished: the way to show that something does not happen."""

        async def finished():
            assert self.process.returncode is None, "the autoscaler has exited"
            return await self.metric("function_duration_seconds_count", function="main")

        target = await finished() + count

        async def reached():
            return await finished() >= target

        await eventually(reached)

    async def keeps(self, reason, count=1):
        """Wait until exactly so many nodes are kept for this reason."""
        await eventually(lambda: self.metric("nodetide_kept_nodes", reason=reason), equals=count)

    def send(self, number):
        self.process.send_signal(number)

    @contextmanager
    def paused(self):
        """What happens meanwhile reaches it all at once, however slow the machine."""
        self.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send(signal.SIGCONT)

    async def exited(self):
        await eventually(self._reading.done)
        return await self.process.wait()

    async def stop(self, number=signal.SIGTERM):
        """Returns its exit status."""
        if self.process.returncode is None:
            self.send(number)
        return await self.exited()
