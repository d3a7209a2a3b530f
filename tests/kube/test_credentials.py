import asyncio
import base64
import json
import sys
import tempfile
import time
from datetime import UTC, datetime

import pytest
import yaml
from structlog.testing import capture_logs
from yarl import URL

from nodetide.kube import credentials, plugins
from nodetide.kube.access import ConnectionSettings
from nodetide.kube.client import ApiClient
from nodetide.kube.credentials import load_kubeconfig, management_credentials, workload_credentials
from nodetide.kube.errors import Unauthorized, Unreachable
from nodetide.model.errors import UserError
from nodetide.sandbox.control_plane import ControlPlane
from tests.support.waiting import consistently, eventually

SECRET = "hunter2-secret"
EXEC_VERSION = "client.authentication.k8s.io/v1"
PLUGIN = """\
import os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
with (folder / "calls").open("a") as calls:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=calls)
while (folder / "wait").exists():
    time.sleep(0.05)
if not (folder / "reply").exists():
    sys.exit("noise\\n" + os.environ["COMPLAINT"])
print((folder / "reply").read_text())
"""


@pytest.fixture(autouse=True)
def _quick_checks(monkeypatch):
    monkeypatch.setattr(credentials, "CHECK_INTERVAL", 0.05)


def document(cluster, user, name="one"):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def reaching(plane, **fields):
    return {"server": plane.url, "certificate-authority": str(plane.folder / "ca.crt"), **fields}


@pytest.fixture
def kubeconfig(tmp_path):
    def write(cluster, user, name="config"):
        (tmp_path / name).write_text(yaml.safe_dump(document(cluster, user)))
        return tmp_path / name

    return write


async def who(source):
    async with ApiClient(source) as client:
        review = await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


@pytest.fixture
def pod(control_plane, tmp_path, monkeypatch):
    """The folder and environment that a kubelet gives a pod, here for user-c."""
    folder = tmp_path / "serviceaccount"
    folder.mkdir()
    (folder / "token").write_text(control_plane.tokens["user-c"])
    (folder / "ca.crt").symlink_to(control_plane.folder / "ca.crt")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", URL(control_plane.url).host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(control_plane.url).port))
    return folder


class Plugin:
    def __init__(self, folder):
        self.folder = folder
        (folder / "plugin").write_text(f"#!{sys.executable}\n{PLUGIN}")
        (folder / "plugin").chmod(0o755)
        self.user = {
            "exec": {
                "apiVersion": EXEC_VERSION,
                "command": "./plugin",
                "args": [str(folder)],
                "env": [{"name": "COMPLAINT", "value": "login required"}],
                "provideClusterInfo": True,
                "interactiveMode": "Never",
            }
        }

    def issues(self, lifetime=3600, **status):
        status["expirationTimestamp"] = datetime.fromtimestamp(time.time() + lifetime, UTC).isoformat()
        (self.folder / "next").write_text(json.dumps({"apiVersion": EXEC_VERSION, "status": status}))
        (self.folder / "next").replace(self.folder / "reply")

    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


async def test_the_five_arrangements(control_plane, pod, monkeypatch):
    workload, management = (str(control_plane.kubeconfig_for(user)) for user in ("user-a", "user-b"))
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    for flags, expected in [
        ({}, ("user-c", "user-c")),
        ({"management_kubeconfig": management}, ("user-c", "user-b")),
        ({"kubeconfig": workload}, ("user-a", "user-a")),
        ({"kubeconfig": workload, "management_apart": True}, ("user-a", "user-c")),
        ({"kubeconfig": workload, "management_kubeconfig": management}, ("user-a", "user-b")),
    ]:
        settings = ConnectionSettings(**flags)
        assert (
            await who(workload_credentials(settings)),
            await who(management_credentials(settings)),
        ) == expected


async def test_the_options_of_a_server_url(control_plane, pod):
    for query, user in [
        ("", "user-c"),
        (f"?inClusterConfig=false&auth={control_plane.kubeconfig_for('user-a')}", "user-a"),
        ("?inClusterConfig=false&insecure=true&useServiceAccount=true", "user-c"),
    ]:
        assert await who(workload_credentials(ConnectionSettings(url=control_plane.url + query))) == user


def test_outside_a_pod_the_error_names_the_flag_to_use(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(UserError, match="pass --kubeconfig"):
        workload_credentials(ConnectionSettings())
    with pytest.raises(UserError, match="pass --cloud-config"):
        management_credentials(ConnectionSettings())


async def test_a_projected_token_rotates(control_plane, pod):
    source = workload_credentials(ConnectionSettings())
    assert await who(source) == "user-c"
    (pod / "new").write_text(control_plane.tokens["user-a"] + "\n")
    (pod / "new").replace(pod / "token")
    await eventually(lambda: who(source), equals="user-a")


async def test_a_401_reloads_at_once(control_plane, kubeconfig, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "CHECK_INTERVAL", 3600)
    (tmp_path / "ca.crt").symlink_to(control_plane.folder / "ca.crt")
    (tmp_path / "token").write_text("revoked")
    cluster = {"server": control_plane.url, "certificate-authority": "ca.crt"}
    source = load_kubeconfig(kubeconfig(cluster, {"tokenFile": "token"}))
    await source.current()
    (tmp_path / "token").write_text(control_plane.tokens["user-a"])
    assert await who(source) == "user-a"


async def test_a_kubeconfig_rotates_and_a_bad_one_keeps_the_old_credentials(control_plane, kubeconfig):
    first, second = ({"token": control_plane.tokens[user]} for user in ("user-a", "user-b"))
    path = kubeconfig(reaching(control_plane), first)
    source, whole = load_kubeconfig(path), path.read_text()
    elsewhere = reaching(control_plane, server=control_plane.url.replace("127.0.0.1", "localhost"))
    spoilers = [
        lambda: path.write_text(whole.partition("users:")[0]),
        lambda: path.write_text(whole.partition("token:")[0]),
        lambda: path.write_text(""),
        lambda: kubeconfig(elsewhere, second),
        path.unlink,
    ]
    with capture_logs() as logs:

        async def warnings():
            assert await who(source) == "user-a"
            return len(logs)

        for count, spoil in enumerate(spoilers, start=1):
            spoil()
            await eventually(warnings, equals=count)
    assert {line["event"] for line in logs} == {"keeping the earlier credentials"}
    kubeconfig(reaching(control_plane), second)
    await eventually(lambda: who(source), equals="user-b")


async def test_contexts_merge_as_in_kubectl_and_stay_put(control_plane, tmp_path, monkeypatch):
    paths = {user: tmp_path / user for user in ("user-a", "user-b")}
    documents = {
        user: document(reaching(control_plane), {"token": control_plane.tokens[user]}, user) for user in paths
    }
    for user, path in paths.items():
        path.write_text(yaml.safe_dump(documents[user]))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{paths['user-a']}:{paths['user-b']}")
    assert await who(load_kubeconfig(None, "user-b")) == "user-b"
    source = load_kubeconfig(None)
    assert await who(source) == "user-a"
    paths["user-a"].write_text(yaml.safe_dump(documents["user-a"] | {"current-context": "user-b"}))
    await consistently(lambda: who(source), equals="user-a", seconds=0.3)
    with pytest.raises(UserError, match=r"no context 'typo' \(its contexts: "):
        load_kubeconfig(None, "typo")


async def test_an_exec_plugin_runs_once_and_again_after_a_401(control_plane, kubeconfig, plugin):
    plugin.issues(token="revoked")
    source = load_kubeconfig(kubeconfig(reaching(control_plane), plugin.user))
    await asyncio.gather(*(source.current() for _ in range(5)))
    plugin.issues(token=control_plane.tokens["user-a"])
    await consistently(lambda: who(source), equals="user-a", seconds=0.3)
    assert [call["spec"]["cluster"]["server"] for call in plugin.calls()] == [control_plane.url] * 2


async def test_an_expiring_token_serves_while_a_slow_plugin_renews_it(
    control_plane, kubeconfig, plugin, monkeypatch
):
    monkeypatch.setattr(credentials, "_RENEW_AHEAD", 1000)
    plugin.issues(lifetime=500, token=control_plane.tokens["user-a"])
    source = load_kubeconfig(kubeconfig(reaching(control_plane), plugin.user))
    await source.current()
    (plugin.folder / "wait").touch()
    plugin.issues(token=control_plane.tokens["user-b"])

    async def calls():
        assert await who(source) == "user-a"
        return len(plugin.calls())

    await eventually(calls, equals=2)
    (plugin.folder / "wait").unlink()
    await eventually(lambda: who(source), equals="user-b")


async def test_a_failing_plugin_is_reported_and_tried_again(control_plane, kubeconfig, plugin, monkeypatch):
    source = load_kubeconfig(kubeconfig(reaching(control_plane), plugin.user))

    async def outcome():
        try:
            await source.current()
        except Unauthorized as error:
            assert SECRET not in str(error)  # noqa: PT017
            return str(error).rpartition("/plugin ")[2].partition(": JSON")[0]
        return await who(source)

    assert await outcome() == "exited with status 1: login required"
    (plugin.folder / "reply").write_text(SECRET)
    await eventually(outcome, equals="printed no ExecCredential")
    (plugin.folder / "wait").touch()
    with monkeypatch.context() as hurried:
        hurried.setattr(plugins, "PLUGIN_TIMEOUT", 0.2)
        await eventually(outcome, equals="gave no answer within 0.2 s")
    plugin.issues(token=control_plane.tokens["user-a"])
    (plugin.folder / "wait").unlink()
    await eventually(outcome, equals="user-a")


async def test_a_missing_plugin_shows_its_install_hint(control_plane, kubeconfig):
    user = {
        "exec": {"apiVersion": EXEC_VERSION, "command": "./absent", "installHint": "Ask\nops.", "args": None}
    }
    with pytest.raises(Unauthorized, match=r"absent cannot be run: No such file or directory\. Ask ops"):
        await load_kubeconfig(kubeconfig(reaching(control_plane), user)).current()


async def test_an_oidc_provider_gives_its_token(control_plane, kubeconfig):
    claims = (
        base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + 3600}).encode()).decode().rstrip("=")
    )
    user = {"auth-provider": {"name": "oidc", "config": {"id-token": f"a.{claims}.c"}}}
    access = await load_kubeconfig(kubeconfig(reaching(control_plane), user)).current()
    assert access.headers == {"Authorization": f"Bearer a.{claims}.c"}
    with pytest.raises(Unauthorized, match="use an exec plugin"):
        await load_kubeconfig(
            kubeconfig(reaching(control_plane), {"auth-provider": {"name": "azure"}})
        ).current()


@pytest.mark.server
async def test_client_certificates_work_and_leave_no_file(kubeconfig, plugin, tmp_path, monkeypatch):
    async with ControlPlane(api_server_flags=["--client-ca-file=ca.crt"]) as plane:
        certificate, key = plane.folder / "tls.crt", plane.folder / "tls.key"
        plugin.issues(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
        scratch = tmp_path / "scratch"
        scratch.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(scratch))
        for user in [
            {"client-certificate": str(certificate), "client-key": str(key)},
            {
                "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
                "client-key-data": base64.b64encode(key.read_bytes()).decode(),
            },
            plugin.user,
        ]:
            assert await who(load_kubeconfig(kubeconfig(reaching(plane), user))) == "nodetide sandbox"
        assert not list(scratch.iterdir())


async def test_the_server_is_verified_under_the_stated_name(control_plane, kubeconfig):
    def source(cluster):
        return load_kubeconfig(kubeconfig(cluster, {"token": control_plane.tokens["admin"], "as": "someone"}))

    assert await who(source(reaching(control_plane, **{"tls-server-name": "localhost"}))) == "someone"
    assert await who(source({"server": control_plane.url, "insecure-skip-tls-verify": True})) == "someone"
    for cluster in (
        reaching(control_plane, **{"tls-server-name": "other.invalid"}),
        {"server": control_plane.url},
    ):
        with pytest.raises(Unreachable, match="certificate verify failed"):
            await who(source(cluster))


async def test_requests_go_through_proxy_url(control_plane, kubeconfig):
    server, tunnels, requests = URL(control_plane.url), [], []

    async def copy(reader, writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection(server.host, server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        cluster = reaching(
            control_plane, **{"proxy-url": f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        )
        assert (
            await who(load_kubeconfig(kubeconfig(cluster, {"token": control_plane.tokens["user-a"]})))
            == "user-a"
        )
        await asyncio.gather(*tunnels)
    assert requests[0].startswith(f"CONNECT {server.host}:{server.port} ")


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("https://api.invalid", "", True),
        ("https://api.invalid", "other, .invalid", False),
        ("https://api.invalid", "pi.invalid", True),
        ("https://192.0.2.1:6443", "192.0.2.0/24", False),
        ("https://127.0.0.1:6443", "", False),
    ],
)
async def test_the_environment_chooses_a_proxy(server, exempt, proxied, kubeconfig, monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", exempt)
    access = await load_kubeconfig(kubeconfig({"server": server}, {})).current()
    assert access.proxy == ("http://proxy.invalid:3128" if proxied else None)


@pytest.mark.parametrize(("host", "sent"), [("api.invalid", False), ("127.0.0.1", True)])
async def test_no_token_leaves_the_machine_in_clear_text(host, sent, kubeconfig):
    access = await load_kubeconfig(kubeconfig({"server": f"http://{host}"}, {"token": SECRET})).current()
    assert ("Authorization" in access.headers) is sent


def with_user(**user):
    return yaml.safe_dump(document({"server": "https://api.invalid"}, user))


def with_cluster(**cluster):
    return yaml.safe_dump(document({"server": "https://api.invalid", **cluster}, {"token": SECRET}))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "No such file"),
        ("", "is empty"),
        (f"token: {SECRET}: [", "not valid YAML (line 1)"),
        ("\x00", "not valid YAML"),
        (SECRET, "not a kubeconfig"),
        ("clusters: null\nusers: null", "sets no current-context"),
        (with_user(token=[SECRET]), "users[0].user.token"),
        (with_user(token=f"{SECRET}\nX: y"), "line break"),
        (with_user(tokenFile="absent"), "absent: No such file"),
        (with_user(**{"client-key-data": base64.b64encode(SECRET.encode()).decode()}), "matching"),
        (with_user(**{"client-key-data": SECRET}), "client-key-data is not base64"),
        (with_cluster(server=""), "the server is not an"),
        (with_cluster(**{"certificate-authority-data": "AAAA"}), "not a PEM certificate"),
        (with_cluster(**{"proxy-url": f"socks5://me:{SECRET}@proxy.invalid:1"}), "proxy-url is not an http"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_an_unusable_kubeconfig_is_one_line_without_secrets(content, said, tmp_path):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content)
    with pytest.raises(UserError) as raised:
        workload_credentials(ConnectionSettings(kubeconfig=str(path)))
    (line,) = str(raised.value).splitlines()
    assert f"--kubeconfig {path}" in line
    assert said in line
    assert SECRET not in line
