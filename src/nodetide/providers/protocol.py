"""What the loop needs of every provider. `optional` has what only some can do.

The protocol asks for no watch and no conditional write. A provider may poll its cloud, and may have only
relative writes. It then reads the group before a write, and never repeats a write whose reply was lost.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from nodetide.model.groups import GroupListing
from nodetide.model.node import Node


class ProviderError(Exception):
    """The change failed. The message names the group and the cause."""


class Outdated(ProviderError):
    """The group is no longer as the decision saw it, and nothing was changed: decide again."""


class Unavailable(ProviderError):
    """The provider did not answer, or answered that it is unwell. It may be no fault of this group."""

    def __init__(self, message: str, *, may_apply: bool = True) -> None:
        super().__init__(message)
        self.may_apply = may_apply
        """It is False where a write is known to have been turned away."""


class Provider(Protocol):
    """All calls come from the event loop's thread. Writes act on the groups of the latest `listing`."""

    async def check(self) -> None:
        """Look once, in silence, and raise UserError if it is plain that `run` can never work."""

    async def run(self, on_change: Callable[[], None]) -> None:
        """Keep the groups current until cancelled. Call `on_change` when `listing` or `stale` changes.

        Raises UserError where it can never work, and outlasts every other failure.
        """

    async def synced(self) -> None:
        """Return once a listing is complete enough to decide on."""

    def stale(self) -> list[str]:
        """Name the caches that cannot be believed just now."""

    async def confirm(self) -> bool:
        """Catch up, and say whether the listing now holds every change made before this call."""

    def listing(self, nodes: Mapping[str, Node] | None = None) -> GroupListing:
        """Return the groups without I/O, matched to `nodes` or else to the last ones given.

        The listing shows this provider's own finished writes at once.
        """

    async def resize(self, group_id: str, current: int, target: int) -> None:
        """Move the target from `current`, or raise Outdated. It never costs the group a machine.

        After a ProviderError the write may still have applied; the listing will tell.
        """

    async def remove(
        self,
        group_id: str,
        instance_ids: Collection[str],
        *,
        below_minimum: bool = False,
        unregistered: bool = False,
        objection: Callable[[str], str] = lambda instance_id: "",
    ) -> None:
        """Remove exactly these machines and lower the target with them.

        Machines said to be `unregistered` stay if they have gained a node since. Before it writes, the call
        asks for an `objection` to each machine, and raises Outdated on one.
        Repeating a call, or finishing one that another process began, lowers the target only once.
        """
