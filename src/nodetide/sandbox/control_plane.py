"""Real etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import asyncio
import base64
import json
import secrets
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Self

import yaml

from nodetide.kube.access import Access, FixedCredentials
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import ApiError
from nodetide.sandbox.audit import AuditLog, audit_policy
from nodetide.sandbox.errors import MissingExtra, PortTaken
from nodetide.sandbox.processes import Workspace
from nodetide.sandbox.programs import Progress, find_programs, print_progress

LOOPBACK = "127.0.0.1"
ETCD = "etcd"
API_SERVER = "kube-apiserver"
SCHEDULER = "kube-scheduler"
CONTROLLER_MANAGER = "kube-controller-manager"

# These may do anything. They are separate users so that the audit log tells them apart.
ADMIN = "admin"
AUTOSCALER = "autoscaler"
SIMULATOR = "simulator"
_PRIVILEGED_USERS = (ADMIN, AUTOSCALER, SIMULATOR, SCHEDULER, CONTROLLER_MANAGER)
# These may do nothing until RBAC says so.
PLAIN_USERS = ("user-a", "user-b", "user-c")

# Without the node lifecycle controller, nodes stay Ready with no heartbeat.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "replicationcontroller",
    "resourceclaim",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)
_CLIENT_QPS = 2000
# A restarted API server meets all its clients at once, and a busy machine makes that slow.
_START_TIMEOUT = 300.0
_PROBE_TIMEOUT = 15.0
_PORT_ATTEMPTS = 5


class ControlPlane:
    """Use as `async with ControlPlane() as plane`, which also opens `plane.api` as the admin.

    To share one between event loops, call `start` and `stop` instead, and `connect` in each loop.
    `scheduler` is True, or the fields of a KubeSchedulerConfiguration that replace the defaults.
    """

    api: ApiClient
    url: str
    etcd: Access

    def __init__(
        self,
        *,
        scheduler: bool | Json = False,
        controller_manager: bool = False,
        audit: bool = False,
        api_server_flags: Sequence[str] = (),
        programs_folder: Path | None = None,
        progress: Progress = print_progress,
    ) -> None:
        self._scheduler = scheduler
        self._controller_manager = controller_manager
        self._audited = audit
        self._api_server_flags = api_server_flags
        self._programs_folder = programs_folder
        self._progress = progress
        self.tokens = {user: secrets.token_hex(16) for user in (*_PRIVILEGED_USERS, *PLAIN_USERS)}
        self._ports: dict[str, int] = {}

    async def __aenter__(self) -> Self:
        await self.start()
        self.api = self.connect()
        return self

    async def __aexit__(self, *error: object) -> None:
        self.stop()
        await self.api.__aexit__(*error)

    async def start(self) -> None:
        names = [ETCD, API_SERVER]
        names += [SCHEDULER] if self._scheduler is not False else []
        names += [CONTROLLER_MANAGER] if self._controller_manager else []
        self._programs = await find_programs(names, self._programs_folder, self._progress)
        self._workspace = Workspace()
        try:
            self._write_credentials()
            await self._on_free_port(ETCD, self._start_etcd)
            await self._on_free_port(API_SERVER, self.start_api_server)
            if self._controller_manager:
                await self._on_free_port(CONTROLLER_MANAGER, self._start_controller_manager)
            if self._scheduler is not False:
                await self._on_free_port(SCHEDULER, self._start_scheduler)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._workspace.close()

    @property
    def folder(self) -> Path:
        """Holds each program's log, `ca.crt`, and the loopback certificate `tls.crt` with `tls.key`."""
        return self._workspace.folder

    @property
    def process_ids(self) -> dict[str, int]:
        return self._workspace.process_ids

    @property
    def audit(self) -> AuditLog:
        """The requests of everyone but the control plane's own programs and the simulator."""
        if not self._audited:
            raise RuntimeError("this control plane was started without audit=True")
        return self._audit_log

    @property
    def kubeconfig(self) -> Path:
        return self.kubeconfig_for(ADMIN)

    def kubeconfig_for(self, user: str) -> Path:
        return self.folder / f"{user}.kubeconfig"

    def kubeconfig_text(self, user: str, server: str | None = None) -> str:
        authority = base64.b64encode(self._authority.encode()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        return yaml.safe_dump(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "sandbox",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": self.tokens[user]}}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            }
        )

    def access(self, user: str = ADMIN) -> Access:
        return Access(self.url, {"Authorization": f"Bearer {self.tokens[user]}"}, self._tls)

    def connect(self, user: str = ADMIN) -> ApiClient:
        """A new client for the running event loop. Close it with `async with`."""
        return ApiClient(FixedCredentials(self.access(user)))

    async def restart_api_server(self) -> None:
        self.stop_api_server()
        await self.start_api_server()

    def stop_api_server(self) -> None:
        self._workspace.stop(API_SERVER)

    async def start_api_server(self) -> None:
        """Start it at its former address, with its former data."""
        self.url = self._url_of(API_SERVER)
        for user in self.tokens:
            self._workspace.write(self.kubeconfig_for(user).name, self.kubeconfig_text(user))
        flags = [
            *self._serving_flags(API_SERVER),
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            f"--etcd-servers={self._url_of(ETCD)}",
            "--etcd-cafile=ca.crt",
            "--etcd-certfile=tls.crt",
            "--etcd-keyfile=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=signing.key",
            "--service-account-signing-key-file=signing.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged=true",
            # Each would wait on a controller that need not be running.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *(self._audit_flags() if self._audited else ()),
            *self._api_server_flags,
        ]
        access = self.access()
        await self._run(API_SERVER, flags, access, "/readyz", "/api/v1/namespaces/default")

    async def start_scheduler(self, configuration: bool | Json = True) -> None:
        """Start it late. It reads all that exists before it judges the first pod."""
        self._scheduler = configuration
        self._programs |= await find_programs([SCHEDULER], self._programs_folder, self._progress)
        await self._on_free_port(SCHEDULER, self._start_scheduler)

    def stop_scheduler(self) -> None:
        self._workspace.stop(SCHEDULER)

    def _write_credentials(self) -> None:
        try:
            from nodetide.sandbox.certificates import issue_certificates
        except ImportError as error:
            raise MissingExtra("cryptography") from error

        issued, write = issue_certificates(), self._workspace.write
        self._authority = issued.authority
        self._tls = ssl.create_default_context(cadata=issued.authority)
        write("ca.crt", issued.authority)
        write("tls.crt", issued.certificate)
        write("tls.key", issued.key)
        write("signing.key", issued.token_signing_key)
        rows = (
            f"{token},{user},{user}{',system:masters' if user in _PRIVILEGED_USERS else ''}\n"
            for user, token in self.tokens.items()
        )
        write("tokens.csv", "".join(rows))
        self._audit_log = AuditLog(write("audit.jsonl", ""))

    def _audit_flags(self) -> list[str]:
        policy = audit_policy([SCHEDULER, CONTROLLER_MANAGER, SIMULATOR])
        return [
            f"--audit-policy-file={self._workspace.write('audit-policy.json', json.dumps(policy))}",
            f"--audit-log-path={self._audit_log.path}",
            "--audit-log-maxsize=1000000",  # Megabytes: the reader does not follow a rotation.
        ]

    async def _start_etcd(self) -> None:
        url, peer_url = self._url_of(ETCD), f"https://{LOOPBACK}:{_free_port()}"
        # Certificates keep other users of this machine out, and tell our etcd from another on the same port.
        tls = ("cert-file=tls.crt", "key-file=tls.key", "trusted-ca-file=ca.crt", "client-cert-auth")
        flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            # Bookmarks then keep up with etcd. A shorter interval costs idle CPU.
            "--experimental-watch-progress-notify-interval=5s",
            "--logger=zap",
            "--log-level=warn",
            f"--quota-backend-bytes={8 * 2**30}",
            # A lone member has nobody to wait for before it elects itself.
            "--heartbeat-interval=50",
            "--election-timeout=250",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
        ]
        as_client = ssl.create_default_context(cadata=self._authority)
        as_client.load_cert_chain(self.folder / "tls.crt", self.folder / "tls.key")
        self.etcd = Access(url, tls=as_client)
        await self._run(ETCD, flags, self.etcd, "/health")

    async def _start_scheduler(self) -> None:
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
            **(self._scheduler if isinstance(self._scheduler, dict) else {}),
            "clientConnection": {
                "kubeconfig": str(self.kubeconfig_for(SCHEDULER)),
                "qps": _CLIENT_QPS,
                "burst": _CLIENT_QPS,
            },
        }
        path = self._workspace.write("scheduler.json", json.dumps(configuration))
        flags = [*self._serving_flags(SCHEDULER), f"--config={path}"]
        await self._run(SCHEDULER, flags, Access(self._url_of(SCHEDULER), tls=self._tls), "/readyz")

    async def _start_controller_manager(self) -> None:
        flags = [
            *self._serving_flags(CONTROLLER_MANAGER),
            f"--kubeconfig={self.kubeconfig_for(CONTROLLER_MANAGER)}",
            "--leader-elect=false",
            f"--controllers={','.join(f'{name}-controller' for name in _CONTROLLERS)}",
            f"--kube-api-qps={_CLIENT_QPS}",
            f"--kube-api-burst={_CLIENT_QPS}",
        ]
        access = Access(self._url_of(CONTROLLER_MANAGER), tls=self._tls)
        await self._run(CONTROLLER_MANAGER, flags, access, "/healthz")

    def _serving_flags(self, name: str) -> list[str]:
        return [
            f"--bind-address={LOOPBACK}",
            f"--secure-port={self._ports[name]}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
        ]

    def _url_of(self, name: str) -> str:
        return f"https://{LOOPBACK}:{self._ports[name]}"

    async def _on_free_port(self, name: str, start: Callable[[], Awaitable[None]]) -> None:
        for attempt in range(1, _PORT_ATTEMPTS + 1):
            self._ports[name] = _free_port()
            try:
                await start()
                return
            except PortTaken:
                if attempt == _PORT_ATTEMPTS:
                    raise

    async def _run(self, name: str, flags: Sequence[str], access: Access, *ready_paths: str) -> None:
        self._workspace.start(self._programs[name], flags)
        deadline = time.monotonic() + _START_TIMEOUT
        async with ApiClient(FixedCredentials(access), timeout=_PROBE_TIMEOUT) as client:
            while True:
                self._workspace.check(name)
                try:
                    for path in ready_paths:
                        await client.request("GET", path, attempts=1)
                    return
                except ApiError as error:
                    if time.monotonic() > deadline:
                        what = f"was not ready after {_START_TIMEOUT:.0f} s"
                        raise self._workspace.failure(name, what) from error
                await asyncio.sleep(0.1)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
