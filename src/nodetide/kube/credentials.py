"""Finds the credentials for each cluster, and keeps them current as they expire or rotate on disk.

Each function here reads its files at once, and raises UserError if they cannot serve.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import structlog

from nodetide.kube.access import Access, ConnectionSettings, Credentials
from nodetide.kube.errors import Unauthorized
from nodetide.kube.kubeconfig import ClusterEntry, CredentialError, Files, Profile, UserEntry, read_profile
from nodetide.kube.login import Login
from nodetide.model.errors import UserError

log = structlog.get_logger()

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CHECK_INTERVAL = 1.0
_RENEW_AHEAD = 10.0

Source = Callable[[Files, str], Profile]
"""Reads a profile. The string is the context in use, which is empty at the first reading."""


def workload_credentials(settings: ConnectionSettings) -> Credentials:
    if settings.kubeconfig:
        return _from_kubeconfig("--kubeconfig", [Path(settings.kubeconfig)])
    if settings.url:
        return _Reloading("--kubernetes", lambda files, context: _from_url(settings.url, files, context))
    return _Reloading("in-cluster credentials", lambda *_: _in_cluster("--kubeconfig"))


def management_credentials(settings: ConnectionSettings) -> Credentials:
    if settings.management_kubeconfig:
        return _from_kubeconfig("--cloud-config", [Path(settings.management_kubeconfig)])
    if settings.kubeconfig and not settings.management_apart:
        return workload_credentials(settings)
    return _Reloading(
        "in-cluster credentials for the management cluster", lambda *_: _in_cluster("--cloud-config")
    )


def load_kubeconfig(path: Path | str | None, context: str | None = None) -> Credentials:
    """Without a path, look where kubectl does: in the files of KUBECONFIG, or else in ~/.kube/config."""
    return _from_kubeconfig("kubeconfig", _kubeconfig_paths(path), context or "")


@dataclass(frozen=True, slots=True)
class Clusters:
    """The two clusters that a command reads, which are often one."""

    workload: Credentials
    management: Credentials
    context: str = ""
    namespace: str = ""
    """The context's default."""


def find_clusters(settings: ConnectionSettings, context: str = "", management_context: str = "") -> Clusters:
    """For a command that a person runs: `run`'s flags first, then where kubectl looks, then the pod's own."""
    paths = _kubeconfig_paths(settings.kubeconfig)
    named = settings.kubeconfig or context
    if not named and (settings.url or not any(path.exists() for path in paths)):
        if not (settings.url or os.environ.get("KUBERNETES_SERVICE_HOST")):
            raise UserError(f"no cluster to read: {paths[0]} does not exist; set KUBECONFIG or --kubeconfig")
        workload, namespace = workload_credentials(settings), ""
    else:
        workload = load_kubeconfig(settings.kubeconfig, context)
        profile = read_profile(Files(), paths, context)
        context, namespace = profile.context, profile.namespace
    apart = management_context or settings.management_kubeconfig or settings.management_apart
    management = find_management(settings, management_context) if apart else workload
    return Clusters(workload, management, context, namespace)


def find_management(settings: ConnectionSettings, context: str = "") -> Credentials:
    """The same for a management cluster that is not the workload cluster."""
    if context:
        return load_kubeconfig(settings.management_kubeconfig or settings.kubeconfig, context)
    return management_credentials(settings)


def _kubeconfig_paths(path: Path | str | None) -> list[Path]:
    listed = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
    present = [each for each in listed if each.exists()]
    return [Path(path)] if path else present or listed or [Path.home() / ".kube" / "config"]


def _from_kubeconfig(label: str, paths: list[Path], wanted: str = "") -> Credentials:
    def source(files: Files, in_use: str) -> Profile:
        # A later `kubectl config use-context` must not move a running process to another user.
        return read_profile(files, paths, wanted or in_use, or_current=not wanted)

    return _Reloading(f"{label} {os.pathsep.join(map(str, paths))}", source)


def _in_cluster(alternative: str) -> Profile:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        raise CredentialError(
            f"this is not a pod (KUBERNETES_SERVICE_HOST is unset); pass {alternative}=FILE"
        )
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = ClusterEntry(server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Profile(cluster, UserEntry(token_file=str(SERVICE_ACCOUNT / "token")))


def _from_url(text: str, files: Files, context: str) -> Profile:
    try:
        url = urlsplit(text)
    except ValueError:
        raise CredentialError("it is not a URL") from None
    options = dict(parse_qsl(url.query))

    def switch(name: str, default: str) -> bool:
        value = options.get(name, default).lower()
        if value not in ("1", "t", "true", "0", "f", "false"):
            raise CredentialError(f"its option {name} must be true or false")
        return value in ("1", "t", "true")

    if switch("inClusterConfig", "true"):
        profile = _in_cluster("inClusterConfig=false in its query, or --kubeconfig")
    elif "auth" in options:
        profile = read_profile(files, [Path(options["auth"])], context, or_current=True)
    else:
        profile = Profile(ClusterEntry(), UserEntry())
    if url.scheme and url.netloc:
        profile.cluster.server = f"{url.scheme}://{url.netloc}"
    if switch("insecure", "false"):
        profile.cluster.insecure_skip_tls_verify = True
        profile.cluster.certificate_authority = profile.cluster.certificate_authority_data = ""
    if switch("useServiceAccount", "false"):
        profile.user.token_file = str(SERVICE_ACCOUNT / "token")
    return profile


class _Reloading:
    """While the present access is good, a new one is fetched behind it, so that no request waits."""

    def __init__(self, label: str, source: Source) -> None:
        self._label = label
        self._source = source
        self._files = Files()
        try:
            self._login = Login(source(self._files, ""), self._files)
        except CredentialError as error:
            raise UserError(f"cannot use {label}: {error}") from None
        self._access: Access | None = None
        self._expires = math.inf
        self._refused = False
        self._failure = ""
        self._file_fault = ""
        self._next_check = -math.inf
        self._renewal: asyncio.Task[None] | None = None

    async def current(self) -> Access:
        if self._renewal is None and self._due():
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal and (self._access is None or self._refused or time.time() >= self._expires):
            await asyncio.shield(self._renewal)
        if self._access is None:
            raise Unauthorized(f"cannot use {self._label}: {self._failure}")
        return self._access

    def refused(self) -> None:
        self._refused = True

    def _due(self) -> bool:
        if self._refused and not self._failure:
            return True
        if time.monotonic() < self._next_check:
            return False
        self._next_check = time.monotonic() + CHECK_INTERVAL
        return bool(self._access is None or self._failure or self._expiring or self._files.changed())

    @property
    def _expiring(self) -> bool:
        return time.time() >= self._expires - _RENEW_AHEAD

    async def _renew(self) -> None:
        try:
            reread = self._reread()
            if reread or self._access is None or self._refused or self._failure or self._expiring:
                self._access, self._expires = await self._login.obtain()
                self._failure, self._refused = "", False
        except CredentialError as error:
            if str(error) != self._failure:
                log.warning("cannot obtain credentials", source=self._label, error=str(error))
            self._failure = str(error)
            if self._refused or time.time() >= self._expires:
                self._access = None
        finally:
            self._next_check = time.monotonic() + CHECK_INTERVAL
            self._renewal = None

    def _reread(self) -> bool:
        """Take up changed files. One that is broken may be half written, so the old reading stays."""
        if not (self._files.changed() or (self._refused and not self._login.has_issuer)):
            return False
        files = Files()
        try:
            login = Login(self._source(files, self._login.context), files)
            if login.server != self._login.server:
                raise CredentialError("it names another server now; restart to move there")
            if login.anonymous and not self._login.anonymous:
                raise CredentialError("its user has no credentials now")
        except CredentialError as error:
            if str(error) != self._file_fault:
                log.warning("keeping the earlier credentials", source=self._label, error=str(error))
            self._file_fault = str(error)
            return False
        if self._files.changed():
            log.info("credentials reloaded", source=self._label)
        self._login, self._files, self._file_fault = login, files, ""
        return True
