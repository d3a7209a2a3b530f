"""Turns a kubeconfig's cluster and user into what a request needs: headers, TLS and a proxy."""

import asyncio
import base64
import contextlib
import ipaddress
import os
import re
import ssl
import tempfile
import urllib.request
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from yarl import URL

from nodetide.kube.access import Access
from nodetide.kube.kubeconfig import CredentialError, Files, Profile, UserEntry, read_pem
from nodetide.kube.plugins import IssuedCredential, ask_auth_provider, run_exec_plugin


class Login:
    """One reading of a profile and the files that it names. Raises CredentialError."""

    def __init__(self, profile: Profile, files: Files) -> None:
        cluster, user = self._cluster, self._user = profile.cluster, profile.user
        self.context = profile.context
        self.server = _address(cluster.server, "the server")
        self._proxy = _proxy(cluster.proxy_url, self.server)
        self._authority = read_pem(
            files, "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority
        )
        if self._authority and cluster.insecure_skip_tls_verify:
            raise CredentialError("it sets both a certificate authority and insecure-skip-tls-verify")
        self._stated = IssuedCredential(
            files.read(Path(user.token_file)).decode(errors="replace") if user.token_file else user.token,
            read_pem(files, "client-certificate", user.client_certificate_data, user.client_certificate),
            read_pem(files, "client-key", user.client_key_data, user.client_key),
        )
        self._stated_access = self._access(self._stated)

    @property
    def anonymous(self) -> bool:
        return not (self._states_identity or self.has_issuer)

    @property
    def has_issuer(self) -> bool:
        return bool(self._user.exec or self._user.auth_provider)

    @property
    def _states_identity(self) -> bool:
        return bool(self._stated.token or self._stated.certificate or self._user.username)

    async def obtain(self) -> tuple[Access, float]:
        """The access, and when it expires in Unix seconds."""
        if self._user.auth_provider:
            issued = await asyncio.to_thread(ask_auth_provider, self._user.auth_provider)
        elif self._user.exec and not self._states_identity:
            issued = await run_exec_plugin(self._user.exec, self._cluster, self._authority)
        else:
            return self._stated_access, self._stated.expires
        return self._access(issued), issued.expires

    def _access(self, issued: IssuedCredential) -> Access:
        if self.server.scheme == "http":
            # A token in clear text must not leave this machine.
            headers = _headers(self._user, issued.token) if _is_loopback(self.server) else {}
            return Access(str(self.server), headers, proxy=self._proxy)
        holder = issued if issued.certificate else self._stated
        tls = _tls(self._authority, self._cluster.insecure_skip_tls_verify, holder.certificate, holder.key)
        server_name = self._cluster.tls_server_name or None
        return Access(str(self.server), _headers(self._user, issued.token), tls, server_name, self._proxy)


def _address(text: str, what: str, default_scheme: str = "https") -> URL:
    with contextlib.suppress(ValueError):
        url = URL(text if "://" in text else f"{default_scheme}://{text}")
        if url.host and url.port and url.scheme in ("http", "https"):
            return url
    raise CredentialError(f"{what} is not an http:// or https:// address")


def _headers(user: UserEntry, token: str) -> dict[str, str]:
    if len(user.as_groups) > 1 or user.as_user_extra:
        raise CredentialError("as-user-extra, and as-groups with several groups, are not supported")
    headers = {
        "Impersonate-User": user.as_user,
        "Impersonate-Uid": user.as_uid,
        "Impersonate-Group": "".join(user.as_groups),
    }
    if token:
        headers["Authorization"] = f"Bearer {token.strip()}"
    elif user.username:
        headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        )
    if not all(value.isprintable() for value in headers.values()):
        raise CredentialError("the token or user name holds a line break or another control character")
    return {name: value for name, value in headers.items() if value}


@lru_cache(maxsize=4)  # Connections are pooled by context, so they outlive a change of token.
def _tls(authority: str, insecure: bool, certificate: str, key: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=authority or None)
    except (ssl.SSLError, ValueError):
        raise CredentialError("the certificate authority is not a PEM certificate") from None
    # As lenient as Go, whose clients and servers the certificates were made for.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate or key:
        try:
            with _as_file(f"{certificate}\n{key}") as path:
                context.load_cert_chain(path, password=lambda: b"")
        except ssl.SSLError:
            raise CredentialError(
                "the client certificate and key are not a matching, unencrypted PEM pair"
            ) from None
    return context


@contextlib.contextmanager
def _as_file(content: str) -> Iterator[str]:
    """OpenSSL reads keys from files only. On Linux this one is memory, so a read-only root will do."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("client-key"), "w") as memory:
            print(content, file=memory, flush=True)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile("w") as file:
            print(content, file=file, flush=True)
            yield file.name


def _proxy(stated: str, server: URL) -> str | None:
    """`proxy-url`, or else what Go clients take from HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""
    if stated:
        return str(_address(stated, "proxy-url", "http"))
    proxies = urllib.request.getproxies_environment()
    exempt = re.split(r"[,\s]+", proxies.get("no", "").lower())
    if server.scheme not in proxies or _is_loopback(server) or any(_covers(each, server) for each in exempt):
        return None
    return str(_address(proxies[server.scheme], f"{server.scheme.upper()}_PROXY", "http"))


def _is_loopback(server: URL) -> bool:
    return any(_covers(each, server) for each in ("127.0.0.0/8", "::1")) or server.host == "localhost"


def _covers(pattern: str, server: URL) -> bool:
    host = server.host or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(pattern, strict=False)
    domain = pattern.removesuffix(f":{server.port}").lstrip("*.").strip("[]")
    return pattern == "*" or bool(domain and f".{host}".endswith(f".{domain}"))
