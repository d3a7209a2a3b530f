"""What the loop needs of whatever owns the machines."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Protocol

from nodetide.model.groups import GroupListing
from nodetide.model.node import Node


class ProviderError(Exception):
    """The change failed. The message names the group and the cause."""


class Outdated(ProviderError):
    """The group is no longer as the decision saw it, and nothing was changed: decide again."""


class Unavailable(ProviderError):
    """The provider did not answer, or answered that it is unwell. It may be no fault of this group."""


class Provider(Protocol):
    async def check(self) -> None:
        """Look once, in silence, and raise UserError if it is plain that `run` can never work."""

    async def run(self, on_change: Callable[[], None]) -> None:
        """Keep the groups current until cancelled. Call `on_change` when `listing` or `stale` changes.

        Raises UserError where it can never work, and outlasts every other failure.
        """

    async def synced(self) -> None:
        """Return once a listing is complete enough to decide on."""

    def stale(self) -> list[str]:
        """The caches that cannot be believed just now."""

    async def confirm(self) -> bool:
        """Whether the listing now holds every change made before this call."""

    def listing(self, nodes: Mapping[str, Node]) -> GroupListing:
        """The groups, without I/O. It shows this provider's own finished writes at once."""

    async def find_lost(self, confirm_nodes: Callable[[], Awaitable[bool]]) -> None:
        """Settle whether machines whose Nodes no listing has shown are `lost`, or the cache only lags.

        `confirm_nodes` answers whether the cache of Nodes holds every change made before it was called.
        """

    async def resize(self, group_id: str, current: int, target: int) -> None:
        """Move the target from `current`, or raise Outdated. It never costs the group a machine.

        After a ProviderError the write may still have applied; the listing will tell.
        """

    async def rehearse(self, group_id: str, target: int) -> None:
        """Raise ProviderError if a raise to `target` is sure to be refused. It changes nothing."""

    async def rehearse_removal(self, group_id: str, instance_id: str) -> None:
        """Raise ProviderError if a write that `remove` needs would be refused. It changes nothing."""

    async def retract(self, group_id: str, floor: int, count: int, older: Collection[str]) -> int:
        """Take back a raise by `count`, as far as the target is above `floor`. Returns how many stay.

        Those machines stay that have gained a node. No machine among the `older` is touched.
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

        Machines said to be `unregistered` stay if they have gained a node since. While the call waits, it
        asks for an `objection` to each machine, and raises Outdated on one.
        Repeating a call, or finishing one that another process began, lowers the target only once.
        After an error, a machine that the listing shows as `marked` needs `remove` or `spare` again.
        """

    async def spare(self, group_id: str, instance_id: str, *, needed: bool = False) -> bool:
        """Take back the mark of an unfinished removal. False if the machine is leaving regardless.

        For a machine that is `needed` and `recallable`, the target is put back as well.
        """

    async def warn(self, listing: GroupListing) -> None:
        """Tell the owners of groups about the listing's problems, once each. Never raises."""
