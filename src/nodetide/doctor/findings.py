"""What `doctor` answers. The JSON is a promise: fields, checks and reasons are only ever added.

Every `message`, `fix` and `command` is for people, and may be reworded.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import yaml

from nodetide.kube.client import Json
from nodetide.model.groups import ObjectRef
from nodetide.report.documents import Document

VERSION = 1

Role = Literal["Workload", "Management"]


class Check(StrEnum):
    """Checks are shown in this order."""

    CONNECTION = "Connection"
    PERMISSIONS = "Permissions"
    APIS = "APIs"
    DISCOVERY = "Discovery"
    GROUPS = "Groups"
    FROM_ZERO = "ScaleFromZero"
    PRIORITIES = "Priorities"
    ANNOTATIONS = "NodeAndPodAnnotations"
    DEVICES = "Devices"
    CAPACITY = "CapacityObjects"


class Severity(StrEnum):
    FAULT = "Fault"
    """Something will not work as it was set up to."""
    NOTE = "Note"


class Finding(Document, frozen=True):
    severity: Severity
    reason: str
    subject: str
    message: str
    fix: str
    command: str = ""
    """It is for a POSIX shell. A word in capitals stands for a value that only its reader knows."""


class CheckResult(Document, frozen=True):
    name: Check
    status: Literal["Passed", "Failed", "Incomplete"]
    findings: list[Finding]
    unchecked: list[str]
    """These say what it could not look at, and why."""


class Connection(Document, frozen=True):
    roles: list[Role]
    server: str
    user: str
    """This user's permissions were checked. The name is empty if the server does not tell."""


class Diagnosis(Document, frozen=True, tag_field="kind", tag="Diagnosis"):
    version: int
    faults: int
    notes: int
    namespace: str
    clusters: list[Connection]
    groups: list[str]
    checks: list[CheckResult]


@dataclass(frozen=True, slots=True)
class Unchecked:
    why: str


Results = Iterator[Finding | Unchecked]


def fault(reason: str, subject: str, message: str, fix: str, command: str = "") -> Finding:
    return Finding(Severity.FAULT, reason, subject, message, fix, command)


def note(reason: str, subject: str, message: str, fix: str, command: str = "") -> Finding:
    return Finding(Severity.NOTE, reason, subject, message, fix, command)


@dataclass(frozen=True, slots=True)
class Kubectl:
    """It writes commands for a person to paste into a POSIX shell, and quotes what came from a cluster."""

    flags: tuple[str, ...] = ()
    """These select the cluster."""

    def __call__(self, *words: str) -> str:
        return shlex.join(("kubectl", *self.flags, *words))

    def on(self, verb: str, ref: ObjectRef, *words: str) -> str:
        group = ref.api_version.rpartition("/")[0]
        kind = ".".join(filter(None, (ref.kind.lower(), group)))
        return self(*(("-n", ref.namespace) if ref.namespace else ()), verb, kind, ref.name, *words)

    def annotate(self, ref: ObjectRef, changes: Mapping[str, str | None]) -> str:
        """None removes a key. A value that a terminal cannot show faithfully is left to the reader."""
        words = [
            f"{key}-" if value is None else f"{key}={value if value.isprintable() else 'VALUE'}"
            for key, value in changes.items()
        ]
        return self.on("annotate", ref, "--overwrite", *words)

    def apply(self, objects: Sequence[Json]) -> str:
        """The document goes in quotes, since a here-document breaks when it is pasted with an indent."""
        whole = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
        text = yaml.dump(whole, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=200)
        return f"printf %s {shlex.quote(chr(10) + text)} | {self('apply', '-f', '-')}"


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """kubectl takes `y` and `1e3` for other than text, and a single quote would end the shell's."""
        style: str = super().choose_scalar_style()
        is_word = isinstance(self.event, yaml.ScalarEvent) and re.fullmatch(
            r"[A-Za-z][\w./-]+", self.event.value
        )
        return "" if is_word and not style else '"'
