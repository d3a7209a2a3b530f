"""What only some providers can do.

A provider offers one of these protocols by having its methods. The loop calls the function of the same name,
which does the best that the core protocol allows where the method is absent.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Protocol, runtime_checkable

from prometheus_client.registry import Collector

from nodetide.model.groups import GroupListing, InstanceState, NodeGroup
from nodetide.providers.protocol import Outdated, Provider, Unavailable


@runtime_checkable
class SupportsRehearsal(Protocol):
    """The provider can try a write without making it. Otherwise only the write itself meets a refusal."""

    async def rehearse(self, group_id: str, target: int) -> None:
        """Raise ProviderError if a raise to `target` is sure to be refused."""

    async def rehearse_removal(self, group_id: str, instance_id: str) -> None:
        """Raise ProviderError if a write that `remove` needs would be refused."""


@runtime_checkable
class SupportsUnmark(Protocol):
    """A removal marks its machine first. After an error, a `marked` one needs `remove` or `unmark` again."""

    async def unmark(self, group_id: str, instance_id: str, *, needed: bool = False) -> bool:
        """Take back the mark of an unfinished removal. Return False if the machine is leaving regardless.

        For a machine that is `needed` and `recallable`, the target is put back as well.
        """


@runtime_checkable
class SupportsRetraction(Protocol):
    async def retract(self, group_id: str, floor: int, count: int, older: Collection[str]) -> int:
        """Take back a raise by `count`, as far as the target is above `floor`. Return how many stay.

        Those machines stay that have gained a node. No machine among the `older` is touched.
        """


@runtime_checkable
class SupportsLostNodes(Protocol):
    async def find_lost(self, confirm_nodes: Callable[[], Awaitable[bool]]) -> None:
        """Settle whether machines whose Nodes no listing has shown are `lost`, or the cache only lags.

        `confirm_nodes` answers whether the cache of Nodes holds every change made before it was called.
        """


@runtime_checkable
class SupportsEvents(Protocol):
    async def warn(self, listing: GroupListing) -> None:
        """Tell the owners of groups about the listing's problems, once each. This never raises."""


@runtime_checkable
class SupportsAnnotations(Protocol):
    reads_annotations: bool
    """The Nodes that it is given must have all of their annotations, and not only Cluster API's."""


@runtime_checkable
class SupportsMetrics(Protocol):
    def collectors(self) -> Sequence[Collector]:
        """Return the provider's own metrics."""


class Journal(Protocol):
    """It holds one text that outlasts the process. Its methods raise ProviderError."""

    async def read(self) -> str: ...

    async def write(self, text: str) -> None: ...


@runtime_checkable
class SupportsJournal(Protocol):
    def keep_journal(self, journal: Journal) -> None:
        """Record there each write that a new leader must not repeat."""


def reads_annotations(provider: object) -> bool:
    return isinstance(provider, SupportsAnnotations) and provider.reads_annotations


def collectors(provider: object) -> Sequence[Collector]:
    return provider.collectors() if isinstance(provider, SupportsMetrics) else ()


def keep_journal(provider: Provider, journal: Journal) -> None:
    if isinstance(provider, SupportsJournal):
        provider.keep_journal(journal)


async def rehearse(provider: Provider, group_id: str, target: int) -> None:
    if isinstance(provider, SupportsRehearsal):
        await provider.rehearse(group_id, target)


async def rehearse_removal(provider: Provider, group_id: str, instance_id: str) -> None:
    if isinstance(provider, SupportsRehearsal):
        await provider.rehearse_removal(group_id, instance_id)


async def unmark(provider: Provider, group_id: str, instance_id: str, *, needed: bool = False) -> bool:
    """Without marks there is nothing to take back, but a removal whose reply was lost may have applied."""
    if isinstance(provider, SupportsUnmark):
        return await provider.unmark(group_id, instance_id, needed=needed)
    instances = (await _read_back(provider, group_id)).instances
    return any(each.id == instance_id and each.state is not InstanceState.DELETING for each in instances)


async def retract(provider: Provider, group_id: str, floor: int, count: int, older: Collection[str]) -> int:
    """Machines that do not exist yet are cancelled first. Then the newest without a node are removed."""
    if isinstance(provider, SupportsRetraction):
        return await provider.retract(group_id, floor, count, older)
    group = await _read_back(provider, group_id)
    live = [each for each in group.instances if each.state is not InstanceState.DELETING]
    owed = max(min(count, group.target - floor), 0)
    if unmade := min(max(group.target - len(live), 0), owed):
        await provider.resize(group_id, group.target, group.target - unmade)
    fresh = [each for each in live if each.id not in older and each.state is not InstanceState.RUNNING]
    newest = sorted(fresh, key=lambda each: each.created or 0, reverse=True)[: owed - unmade]
    if newest:
        await provider.remove(group_id, [each.id for each in newest], unregistered=True)
    return owed - unmade - len(newest)


async def find_lost(provider: Provider, confirm_nodes: Callable[[], Awaitable[bool]]) -> None:
    if isinstance(provider, SupportsLostNodes):
        await provider.find_lost(confirm_nodes)


async def warn(provider: Provider, listing: GroupListing) -> None:
    if isinstance(provider, SupportsEvents):
        await provider.warn(listing)


async def _read_back(provider: Provider, group_id: str) -> NodeGroup:
    if not await provider.confirm():
        raise Unavailable(f"{group_id}: its present state cannot be read")
    for group in provider.listing().groups:
        if group.id == group_id:
            return group
    raise Outdated(f"{group_id}: it is not a node group")
