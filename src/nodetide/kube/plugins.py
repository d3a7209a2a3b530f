"""Credentials that another party issues on request: exec plugins, and the older auth providers."""

import asyncio
import base64
import contextlib
import math
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from nodetide.kube.kubeconfig import ClusterEntry, CredentialError, Exec

PLUGIN_TIMEOUT = 60.0
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_PROVIDER_RECHECK = 120.0


@dataclass(frozen=True, slots=True, repr=False)
class IssuedCredential:
    token: str = ""
    certificate: str = ""
    key: str = ""
    expires: float = math.inf
    """Unix seconds."""


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


async def run_exec_plugin(plugin: Exec, cluster: ClusterEntry, authority: str) -> IssuedCredential:
    """The `kubernetes` package's own runner has no time limit, and leaves issued keys in files."""
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    try:
        return _issued(await _output(plugin, environment, interactive), plugin.api_version)
    except CredentialError as error:
        raise CredentialError(f"the exec plugin {plugin.command} {error}") from None


async def _output(plugin: Exec, environment: dict[str, str], interactive: bool) -> bytes:
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            stderr=None if interactive else PIPE,
        )
    except OSError as error:
        hint = " ".join(plugin.install_hint.split())
        raise CredentialError(f"cannot be run: {error.strerror}. {hint}".rstrip(". ")) from None
    try:
        async with asyncio.timeout(None if interactive else PLUGIN_TIMEOUT):
            output, complaints = await process.communicate()
    except TimeoutError:
        raise CredentialError(f"gave no answer within {PLUGIN_TIMEOUT:g} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        last_line = (complaints or b"").decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise CredentialError(f"exited with status {process.returncode}: {last_line}".rstrip(": "))
    return output


def _issued(output: bytes, api_version: str) -> IssuedCredential:
    try:
        reply = msgspec.json.decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CredentialError(f"printed no ExecCredential: {error}") from None
    if reply.api_version != api_version:
        raise CredentialError(f"answers in {reply.api_version}, but the kubeconfig asks for {api_version}")
    status = reply.status
    if not status.token and not (status.client_certificate_data and status.client_key_data):
        raise CredentialError("returned neither a token nor a certificate with its key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return IssuedCredential(
        status.token or "", status.client_certificate_data or "", status.client_key_data or "", expires
    )


def _cluster_info(cluster: ClusterEntry, authority: str) -> dict[str, Any]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority.encode()).decode(),
        "proxy-url": cluster.proxy_url,
        "config": {each.get("name"): each.get("extension") for each in cluster.extensions}.get(
            _EXEC_EXTENSION
        ),
    }
    return {key: value for key, value in info.items() if value}


def ask_auth_provider(provider: dict[str, Any]) -> IssuedCredential:
    """Blocks. Renews the token if it is about to expire, and keeps the new one in `provider`."""
    # Only such kubeconfigs pay for this import: 0.3 s and 19 MB.
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader
    from requests.utils import DEFAULT_CA_BUNDLE_PATH  # type: ignore[import-untyped,unused-ignore]

    name = provider.get("name")
    configuration = Configuration()
    try:
        # Given no authority, the package would not verify the issuer at all.
        provider.setdefault("config", {}).setdefault("idp-certificate-authority", DEFAULT_CA_BUNDLE_PATH)
        KubeConfigLoader(  # type: ignore[no-untyped-call,unused-ignore]
            {
                "current-context": "only",
                "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
                "clusters": [{"name": "only", "cluster": {}}],
                "users": [{"name": "only", "user": {"auth-provider": provider}}],
            }
        ).load_and_set(configuration)
    except Exception as error:  # Its errors have no common base, and their texts may quote tokens.
        raise CredentialError(f"the auth-provider {name!r} failed with {type(error).__name__}") from None
    if not configuration.api_key:
        raise CredentialError(f"the auth-provider {name!r} gave no token; use an exec plugin in its place")
    (header,) = configuration.api_key.values()
    return IssuedCredential(header.removeprefix("Bearer "), expires=time.time() + _PROVIDER_RECHECK)
