"""The kubeconfig format. No error raised here quotes a file, since any line of it may be a secret."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml


class CredentialError(Exception):
    """The credentials cannot be used. The message holds no secret."""


class Files:
    """Reads files, and tells later whether one of them has changed."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, int, int] | None] = {}

    def read(self, path: Path) -> bytes:
        self._stamps[path] = _stamp(path)  # First, so that a write during the read counts as a change.
        try:
            content = path.read_bytes()
        except OSError as error:
            raise CredentialError(f"cannot read {path}: {error.strerror}") from None
        if not content.strip():
            raise CredentialError(f"{path} is empty")
        return content

    def changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


class ClusterEntry(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class UserEntry(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: dict[str, Any] = {}
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, Any] = {}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    name: str = ""
    cluster: ClusterEntry = msgspec.field(default_factory=ClusterEntry)
    user: UserEntry = msgspec.field(default_factory=UserEntry)
    context: _Context = msgspec.field(default_factory=_Context)


class _Document(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    contexts: list[_Entry] = []
    clusters: list[_Entry] = []
    users: list[_Entry] = []


@dataclass(frozen=True, slots=True, repr=False)
class Profile:
    """One cluster and one user. All paths in them are absolute."""

    cluster: ClusterEntry
    user: UserEntry
    context: str = ""
    namespace: str = ""
    """The context's default."""


def read_profile(
    files: Files, paths: Sequence[Path], context: str = "", *, or_current: bool = False
) -> Profile:
    """The named context, or else the current one. Among several files, the first to define a name wins."""
    documents = [_read_document(files, path) for path in reversed(paths)]
    contexts = {entry.name: entry.context for document in documents for entry in document.contexts}
    clusters = {entry.name: entry.cluster for document in documents for entry in document.clusters}
    users = {entry.name: entry.user for document in documents for entry in document.users}
    if not context or (or_current and context not in contexts):
        context = next((each.current_context for each in reversed(documents) if each.current_context), "")
    if context not in contexts:
        fault = f"it has no context {context!r}" if context else "it sets no current-context"
        raise CredentialError(f"{fault} (its contexts: {', '.join(contexts) or 'none'})")
    chosen = contexts[context]
    if chosen.cluster not in clusters:
        raise CredentialError(f"context {context!r} names cluster {chosen.cluster!r}, which is not defined")
    if chosen.user and chosen.user not in users:
        raise CredentialError(f"context {context!r} names user {chosen.user!r}, which is not defined")
    return Profile(clusters[chosen.cluster], users.get(chosen.user, UserEntry()), context, chosen.namespace)


def read_pem(files: Files, field: str, data: str, path: str) -> str:
    """What a pair of fields such as `client-key-data` and `client-key` holds."""
    try:
        content = base64.b64decode(data) if data else files.read(Path(path)) if path else b""
    except ValueError:
        raise CredentialError(f"{field}-data is not base64") from None
    return content.decode("ascii", errors="ignore")


def _read_document(files: Files, path: Path) -> _Document:
    try:
        document = msgspec.convert(_without_nulls(yaml.safe_load(files.read(path))), _Document)
    except msgspec.ValidationError as error:
        raise CredentialError(f"it is not a kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise CredentialError(f"it is not valid YAML{f' (line {mark.line + 1})' if mark else ''}") from None
    _anchor_paths(document, path.absolute().parent)
    return document


def _without_nulls(value: object) -> object:
    """kubectl writes `null` for an empty list."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _anchor_paths(document: _Document, folder: Path) -> None:
    def anchored(path: str) -> str:
        return str(folder / path) if path else ""

    for cluster in (entry.cluster for entry in document.clusters):
        cluster.certificate_authority = anchored(cluster.certificate_authority)
    for user in (entry.user for entry in document.users):
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.exec and os.sep in user.exec.command:  # A bare name is looked up in PATH.
            user.exec.command = anchored(user.exec.command)
