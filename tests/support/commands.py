"""Running a command that reads a cluster, so that it can find none but the one it is given."""

import asyncio
import io
import json
import os
import sys
from typing import NamedTuple
from unittest import mock

from structlog.testing import capture_logs

from nodetide.cli import sources
from nodetide.cli.main import main


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def document(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line of a command that failed."""
        assert (self.status != 0, self.out, self.err.count("\n")) == (True, "", 1), self
        return self.err


def command(*arguments, kubeconfig="/nonexistent/kubeconfig", stdin=""):
    """In this process, which spares the imports. Logging is left as the other tests expect it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    streams = {
        name: io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
        for name, text in (("stdin", stdin), ("stdout", ""), ("stderr", ""))
    }
    with (
        mock.patch.dict(os.environ, {**environment, "KUBECONFIG": str(kubeconfig)}, clear=True),
        mock.patch.multiple(sys, **streams),
        mock.patch.object(sources, "configure_logging"),
        capture_logs(),  # The simulator shares this process, and its lines would land in the output.
    ):
        status = main(list(map(str, arguments)))
    return Ended(status, *(streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr")))


async def nodetide(*arguments, **options):
    """Off the event loop, on which the simulator runs."""
    return await asyncio.to_thread(command, *arguments, **options)
