import signal

import pytest

from tests.support.autoscaler import Autoscaler


@pytest.fixture
async def launch(request):
    """Starts autoscalers on the cluster's provider. They are killed afterwards, and must not have crashed."""
    started = []

    async def start(*flags, **options):
        provider = request.getfixturevalue("cluster").flags if "cluster" in request.fixturenames else ()
        started.append(Autoscaler(*provider, *flags, **options))
        return await started[-1].start()

    yield start
    for each in started:
        await each.stop(signal.SIGKILL)
        print(*each.lines, sep="\n")
    assert not [line for each in started for line in each.logged("Traceback") + each.logged("loop failed")]


@pytest.fixture
async def autoscale(cluster, launch):
    """Starts an autoscaler for `cluster`."""

    async def start(*flags, **options):
        return await launch(f"--kubeconfig={cluster.kubeconfig}", *flags, **options)

    return start
