"""What `nodetide run` does with a wrong set-up, an absent server, and SIGTERM at any stage."""

import asyncio
import signal

import pytest

from nodetide.sandbox.control_plane import AUTOSCALER, LOOPBACK
from tests.support.autoscaler import Autoscaler
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually


async def refusal(autoscaler):
    """Its exit status, and its only line."""
    status = await autoscaler.exited()
    (line,) = autoscaler.lines
    assert line.startswith("nodetide: ")
    return status, line


@pytest.mark.parametrize(
    ("flag", "status", "said"),
    [
        ("--scan-intervall=1s", 2, "did you mean --scan-interval?"),
        ("--max-nodes-total=many", 2, "--max-nodes-total"),
        ("--kubeconfig={folder}/absent", 1, "--kubeconfig {folder}/absent"),
        ("--kubeconfig={folder}/garbled", 1, "--kubeconfig {folder}/garbled"),
    ],
)
async def test_a_wrong_flag_or_file_is_one_line(flag, status, said, launch, tmp_path):
    (tmp_path / "garbled").write_bytes(b"clusters: [\n\t\xff")

    ended_with, line = await refusal(await launch(flag.format(folder=tmp_path)))

    assert ended_with == status
    assert said.format(folder=tmp_path) in line


async def test_a_cluster_without_cluster_api_is_one_line(control_plane, launch):
    # The second flag has no effect, which a process that does start would mention.
    status, line = await refusal(await launch(f"--kubeconfig={control_plane.kubeconfig}", "--profiling"))

    assert status == 1
    assert "install Cluster API" in line


class Door:
    """A loopback port of our own, which refuses connections until it is opened onto a server."""

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._relay, LOOPBACK, 0, start_serving=False)
        self.url = f"https://{LOOPBACK}:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()

    async def open_onto(self, url):
        self._port = int(url.rpartition(":")[2])
        await self._listener.start_serving()

    async def _relay(self, from_client, to_client):
        async def copy(reader, writer):
            try:
                while chunk := await reader.read(2**16):
                    writer.write(chunk)
            finally:
                writer.close()

        from_server, to_server = await asyncio.open_connection(LOOPBACK, self._port)
        await asyncio.gather(
            copy(from_client, to_server), copy(from_server, to_client), return_exceptions=True
        )


@pytest.mark.cluster_api_only("it spoils requests to its objects")
async def test_work_starts_once_the_server_is_reachable_and_all_is_read(cluster, launch, tmp_path):
    async with Door() as door, FaultProxy(cluster.plane) as proxy:
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(cluster.plane.kubeconfig_text(AUTOSCALER, door.url))
        await cluster.add_group("md", replicas=1)
        await cluster.deploy("web", 5, cpu="900m")
        patient, impatient = await asyncio.gather(*(launch(f"--kubeconfig={kubeconfig}") for _ in range(2)))

        for autoscaler in (patient, impatient):
            await eventually(lambda each=autoscaler: each.logged("cannot reach", "retrying"))
            assert await autoscaler.get("/health-check") == (200, "OK")
        assert await impatient.stop() == 0

        # Without the pods, the one node would look empty.
        pods = proxy.on("GET", "/pods$", times=None).hold()
        await door.open_onto(proxy.url)
        await pods.reached()
        for resource in ("/nodes", "/machines", "/machinedeployments"):
            await eventually(
                lambda end=resource: any(r.method == "WATCH" and r.path.endswith(end) for r in proxy.requests)
            )
        assert await patient.get("/health-check") == (200, "OK")
        assert await patient.metric("function_duration_seconds_count", function="main") == 0
        assert {request.method for request in proxy.requests} == {"GET", "WATCH"}

        pods.release()
        await cluster.wait_for_running("web", 5)
        await eventually(cluster.scale_writes, equals=[("md", 2)])
        assert await patient.stop() == 0


async def test_sigterm_during_imports_exits_0(tmp_path):
    class Importing(Autoscaler):
        async def _read(self):
            while b"structlog" not in await self.process.stdout.readuntil():
                pass
            self.send(signal.SIGTERM)
            await super()._read()

    # It would exit 1 over this file, if it got so far.
    flag = f"--kubeconfig={tmp_path}/absent"
    autoscaler = await Importing(flag, environment={"PYTHONPROFILEIMPORTTIME": "1"}).start()

    assert await autoscaler.exited() == 0


async def test_sigterm_exits_0_while_connecting_listing_or_campaigning(cluster):
    async def stopped_while_waiting_for(path):
        async with FaultProxy(cluster.plane) as proxy:
            held = proxy.on("GET", path, times=None).hold()
            autoscaler = Autoscaler(f"--kubeconfig={proxy.kubeconfig}")
            starting = asyncio.create_task(autoscaler.start())
            await held.reached()
            status = await autoscaler.stop()
            await starting
            return status, autoscaler.logged("Traceback")

    stages = ("^/apis/cluster.x-k8s.io$", "/nodes$", "/leases/")

    assert await asyncio.gather(*map(stopped_while_waiting_for, stages)) == [(0, [])] * len(stages)
