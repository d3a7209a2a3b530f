"""What `doctor` answers. The JSON is a promise: fields, checks and reasons are only ever added.

Every `message`, `fix` and `command` is for people, and may be reworded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from nodetide.report.documents import Document

VERSION = 1

Role = Literal["Workload", "Management"]


class Check(StrEnum):
    """In the order in which they are shown."""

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
    """For a POSIX shell. A word in capitals stands for a value that only its reader knows."""


class CheckResult(Document, frozen=True):
    name: Check
    status: Literal["Passed", "Failed", "Incomplete"]
    findings: list[Finding]
    unchecked: list[str]
    """What it could not look at, and why."""


class Connection(Document, frozen=True):
    roles: list[Role]
    server: str
    user: str
    """Whose permissions were checked. Empty if the server does not tell."""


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


def some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
