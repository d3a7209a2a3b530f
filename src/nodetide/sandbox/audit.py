"""The API server's own record of the requests that it was sent."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from nodetide.kube.client import Json

_WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")


@dataclass(frozen=True, slots=True)
class AuditEntry:
    """One request. `resource` is the plural, or empty for a path such as /apis. Only writes have a body."""

    time: datetime
    user: str
    verb: str
    uri: str
    resource: str
    subresource: str
    namespace: str
    name: str
    status: int
    body: Any

    @property
    def is_write(self) -> bool:
        return self.verb in _WRITE_VERBS


def audit_policy(unrecorded_users: Iterable[str]) -> Json:
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "omitManagedFields": True,
        "rules": [
            {"level": "None", "users": ["system:apiserver", *unrecorded_users]},
            {"level": "Metadata", "resources": [{"group": "", "resources": ["secrets"]}]},
            {"level": "Request", "verbs": list(_WRITE_VERBS)},
            {"level": "Metadata"},
        ],
    }


class AuditLog:
    """An entry is written as its reply is sent, so a client may see the reply a moment earlier."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        self._entries: list[AuditEntry] = []

    def entries(self) -> list[AuditEntry]:
        """Every request since the last `clear`. A watch appears when it starts."""
        for line in self._new_lines():
            event = msgspec.json.decode(line, type=Json)
            if not (event["verb"] == "watch" and event["stage"] == "ResponseComplete"):
                self._entries.append(_entry(event))
        return list(self._entries)

    def clear(self) -> None:
        self._new_lines()
        self._entries.clear()

    def _new_lines(self) -> list[bytes]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            *lines, _unfinished = file.read().split(b"\n")
        self._offset += sum(len(line) + 1 for line in lines)
        return lines


def _entry(event: Json) -> AuditEntry:
    target = event.get("objectRef", {})
    return AuditEntry(
        time=datetime.fromisoformat(event["requestReceivedTimestamp"]),
        user=event["user"].get("username", ""),
        verb=event["verb"],
        uri=event["requestURI"],
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        status=event.get("responseStatus", {}).get("code", 0),
        body=event.get("requestObject"),
    )
