import os
from contextlib import asynccontextmanager

import pytest

from nodetide.cli.flags.options import parse_run_flags


@pytest.fixture
def connect():
    """Gives the provider that `nodetide run` would have with these flags."""

    @asynccontextmanager
    async def connected(*flags, before_write=lambda: None):
        options = parse_run_flags(flags, os.environ)
        async with options.provider.connect(options.connection, before_write) as provider:
            yield provider

    return connected
