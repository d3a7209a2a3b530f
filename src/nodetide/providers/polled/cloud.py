"""What a polled provider needs of its cloud. The values are also the form in which snapshots store groups."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Protocol

import msgspec

from nodetide.model.groups import GroupOptions
from nodetide.model.node import Node
from nodetide.model.prices import LEAST_PRICE, MOST_PRICE
from nodetide.providers.protocol import ProviderError


class Misconfigured(ProviderError):
    """The cloud refuses a call for a reason that the user can mend."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}; {fix}")
        self.cause, self.fix = message, fix


class _Value(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    pass


_Price = Annotated[float, msgspec.Meta(ge=LEAST_PRICE, le=MOST_PRICE)]


class MachineState(StrEnum):
    RUNNING = "Running"
    """The cloud says this, or nothing. Whether it has a Node is for Nodetide to see."""
    CREATING = "Creating"
    FAILED = "Failed"
    LEAVING = "Leaving"
    """It is no longer part of the target."""


class Machine(_Value, frozen=True):
    id: str
    """It equals the `spec.providerID` of its Node."""
    state: MachineState = MachineState.RUNNING
    error_code: str = ""
    error: str = ""
    outdated: bool = False
    """It was made from an earlier definition."""


class Template(_Value, frozen=True):
    """The group's next node. Amounts are Kubernetes quantities, and taints read `key=value:Effect`."""

    capacity: dict[str, str]
    allocatable: dict[str, str] = {}
    """Where it is empty, the capacity stands for it."""
    labels: dict[str, str] = {}
    taints: list[str] = []
    version: str = ""
    """It names whatever else shapes a node, such as an image. A change drops what was learned."""


class Problem(_Value, frozen=True):
    message: str
    fix: str
    is_fault: bool = True
    """`doctor` fails on a fault, and only notes the rest."""


class Group(_Value, frozen=True):
    id: str
    min_size: int
    max_size: int
    target: int = 0
    machines: tuple[Machine, ...] = ()
    nodes: tuple[str, ...] = ()
    """The cloud says that these Nodes belong to it, whether or not their ids are among its machines."""
    template: Template | None = None
    no_template: str = "it has no template"
    """It says why `template` is None."""
    options: GroupOptions = GroupOptions()
    frozen: str = ""
    """It says why the group must not be changed at all."""
    cannot_grow: str = ""
    cannot_shrink: str = ""
    problems: tuple[Problem, ...] = ()
    hourly_price: _Price | None = None
    """The group's owner states this for one node. It wins over the price list."""
    quoted_price: _Price | None = None
    """The cloud states this. The price list wins over it."""


class Unreadable(_Value, frozen=True):
    """A group that exists and could not be read."""

    id: str
    problem: Problem


class Inventory(_Value, frozen=True):
    groups: tuple[Group | Unreadable, ...] = ()
    gpu_label: str = ""
    problems: tuple[Problem, ...] = ()
    rates: dict[str, float] = {}
    """The hourly price of what pods request: of a millicore, a byte and a GPU."""


class Cloud(Protocol):
    """Every call raises ProviderError if it fails, and Unavailable if it is not known whether it applied.

    A write is sent once. The provider has read the group just before, and has checked its bounds.
    """

    poll_interval: float
    """All groups are read this often, in seconds. Those that are changing are read more often."""
    applies_within: float
    """A write that got no answer is taken to be lost if it has not shown after this many seconds."""

    async def read_all(self, nodes: Mapping[str, Node]) -> Inventory:
        """One group that cannot be read must not fail the rest."""

    async def read(self, group_id: str, nodes: Mapping[str, Node]) -> Group | None:
        """Read it past every cache. Return None if it is not a node group."""

    async def increase(self, group: Group, target: int) -> None: ...

    async def decrease(self, group: Group, target: int) -> None:
        """Give up machines that do not exist yet, and cost the group none that does."""

    async def delete(self, group: Group, machines: Sequence[tuple[Machine, Node | None]]) -> None:
        """Delete exactly these machines, and lower the target by as many."""
