import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from nodetide.kube.resources import CONFIG_MAPS, NODES, PODS
from nodetide.sandbox import control_plane as control_plane_module
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import LOOPBACK, ControlPlane
from nodetide.sandbox.errors import StartFailure
from nodetide.sandbox.programs import find_programs
from tests.support.cluster_wipe import wipe
from tests.support.waiting import eventually

# Holds the programs' place, so that each way of dying does not cost a whole start.
WORKSPACE_OWNER = """
import json, shutil, time
from pathlib import Path
from nodetide.sandbox.processes import Workspace
workspace = Workspace()
workspace.start(Path(shutil.which("sleep")), ["600"])
print(json.dumps(workspace.process_ids), flush=True)
time.sleep(600)
"""
PLANE_OWNER = """
import asyncio, json
from nodetide.sandbox.control_plane import ControlPlane
async def main():
    async with ControlPlane() as plane:
        print(json.dumps(plane.process_ids), flush=True)
        await asyncio.sleep(600)
asyncio.run(main())
"""
# The test run may itself have been started with these ignored, as by nohup or a shell's `&`.
USUAL_SIGNALS = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
"""


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def listening_addresses(process_id):
    sockets = set()
    for descriptor in Path(f"/proc/{process_id}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(str(descriptor.readlink()))
    tables = [path for name in ("tcp", "tcp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        pytest.param(PLANE_OWNER, signal.SIGINT, id="plane-SIGINT"),
        pytest.param(PLANE_OWNER, signal.SIGKILL, id="plane-SIGKILL"),
        pytest.param(WORKSPACE_OWNER, signal.SIGINT, id="unclosed-SIGINT"),
        pytest.param(WORKSPACE_OWNER, signal.SIGTERM, id="unclosed-SIGTERM"),
        pytest.param(WORKSPACE_OWNER, signal.SIGHUP, id="unclosed-SIGHUP"),
    ],
)
async def test_nothing_outlives_the_owner(tmp_path, script, ending):
    owner = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        USUAL_SIGNALS + script,
        stdout=asyncio.subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    )
    try:
        children = json.loads(await owner.stdout.readline()).values()
        assert all(map(is_running, children))
        assert list(tmp_path.iterdir())
    finally:
        owner.send_signal(ending)
    assert await owner.wait() == -ending
    if ending is signal.SIGKILL:
        await eventually(lambda: not any(map(is_running, children)))
    else:
        assert not any(map(is_running, children))
        assert not list(tmp_path.iterdir())


@pytest.mark.server
async def test_a_program_that_dies_at_start_is_quoted_and_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    plane = ControlPlane(api_server_flags=["--no-such-flag"])
    with pytest.raises(StartFailure, match=r"(?s)kube-apiserver exited .*unknown flag: --no-such-flag"):
        await plane.start()
    assert (plane.process_ids, list(tmp_path.iterdir())) == ({}, [])


@pytest.mark.server
async def test_a_file_that_is_no_program_is_named(tmp_path):
    for name in ("etcd", "kube-apiserver"):
        (tmp_path / name).touch(mode=0o755)
    with pytest.raises(StartFailure, match=r"cannot run .*etcd: Exec format error"):
        await ControlPlane(programs_folder=tmp_path).start()


@pytest.mark.long
@pytest.mark.server
async def test_a_port_lost_to_another_process_is_replaced(monkeypatch):
    free_port = control_plane_module._free_port
    with socket.socket() as rival:
        rival.bind((LOOPBACK, 0))
        taken = rival.getsockname()[1]
        # etcd asks for two ports at each attempt; the API server's comes next.
        choices = iter([taken, None, None, None, taken])
        monkeypatch.setattr(control_plane_module, "_free_port", lambda: next(choices, None) or free_port())
        async with ControlPlane() as plane:
            assert (await plane.api.get("/version"))["minor"] == "34"
            assert not plane.url.endswith(f":{taken}")


@pytest.mark.server
async def test_the_scheduler_takes_the_callers_configuration():
    async with ControlPlane(scheduler={"profiles": [{"schedulerName": "referee"}]}) as plane:
        await manifests.create(
            plane.api, manifests.node("n"), manifests.pod("p", spec={"schedulerName": "referee"})
        )

        async def node_name():
            return (await plane.api.get(PODS.path("default", "p")))["spec"].get("nodeName")

        await eventually(node_name, equals="n")


async def test_all_four_programs_listen_on_loopback_only(cluster):
    loopback = f"{int.from_bytes(socket.inet_aton(LOOPBACK), sys.byteorder):08X}"
    addresses = [listening_addresses(process_id) for process_id in cluster.plane.process_ids.values()]
    assert addresses == [{loopback}] * 4


async def test_kubectl_works_with_the_kubeconfig_and_is_audited(control_plane, tmp_path):
    kubectl = await asyncio.create_subprocess_exec(
        (await find_programs(["kubectl"]))["kubectl"],
        f"--kubeconfig={control_plane.kubeconfig}",
        f"--cache-dir={tmp_path}",
        *("create", "configmap", "note"),
    )
    assert await kubectl.wait() == 0

    def writes():
        return [(e.user, e.verb, e.resource, e.name) for e in control_plane.audit.entries() if e.is_write]

    await eventually(lambda: ("admin", "create", "configmaps", "note") in writes())


async def test_a_wipe_removes_what_a_test_made_and_nothing_built_in(api):
    async def names(path):
        return {item["metadata"]["name"] for item in (await api.get(path))["items"]}

    roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
    built_in = await names(roles)
    stubborn = manifests.manifest("v1", "ConfigMap", "stubborn", "extra")
    stubborn["metadata"]["finalizers"] = ["example.com/never"]
    role = manifests.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "extra")
    pod = manifests.pod("p", namespace="extra", node_name="n")
    await manifests.create(api, manifests.namespace("extra"), stubborn, role, manifests.node("n"), pod)
    await wipe(api)
    assert await names(roles) == built_in >= {"cluster-admin"}
    assert await names("/api/v1/namespaces") == {"default", "kube-node-lease", "kube-public", "kube-system"}
    assert "stubborn" not in await names(CONFIG_MAPS.path())
    assert await names(NODES.path()) == await names("/api/v1/pods") == set()
