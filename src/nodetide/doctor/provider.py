"""What `doctor` needs of a provider."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from nodetide.doctor.connection import CheckedCluster, Listed
from nodetide.doctor.findings import Check, Results
from nodetide.doctor.needs import Permission
from nodetide.doctor.workload import Setup
from nodetide.model.groups import NodeGroup
from nodetide.model.node import Node

Fix = tuple[str, str]
"""It holds what to do, and the command that does it or an empty string."""


class CheckedGroup(Protocol):
    """`doctor` compares a group's declared template with its nodes, and the provider words the fixes."""

    @property
    def group(self) -> NodeGroup: ...

    @property
    def template_gap(self) -> str:
        """Say why a part of the declaration could not be read, if that is so."""

    def check_template(self, real: Sequence[Node]) -> Results:
        """Report what keeps the group from declaring a template at all. `real` are its started nodes."""

    def declare(self, part: Literal["labels", "taints", "csi-driver"], entries: list[str]) -> str:
        """Return the command that adds these entries to the declaration."""

    def declare_devices(self, driver: str, count: int) -> str: ...

    def declare_resource(self, name: str, count: int) -> Fix: ...

    def correct_declaration(self) -> Fix: ...


@dataclass(frozen=True, slots=True)
class ProviderReport:
    gpu_label: str = ""
    groups: Sequence[CheckedGroup] = ()
    gaps: Sequence[str] = ()
    """These say why there may be more groups."""
    machine_gaps: Sequence[str] = ()
    """These say why the groups' machines and nodes are not known."""
    permissions: Sequence[Permission] = ()
    """The autoscaler needs these in the management cluster."""
    checks: dict[Check, Results] = field(default_factory=dict)


ProviderDoctor = Callable[[Setup, CheckedCluster | str, Listed[Node]], Awaitable[ProviderReport]]
"""It is given the management cluster, or why that was not reached, and the workload cluster's nodes."""


def may_be_empty(group: NodeGroup) -> bool:
    return not (group.min_size and group.target)
