"""The devices that a node reaches, numbered in the order in which the scheduler tries them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from msgspec.structs import replace

from nodetide.fit.devices.search import Draw, Stock, members
from nodetide.model.devices import Device, DeviceId, Pool, Slice, pools_of
from nodetide.model.frozen import Value
from nodetide.model.selectors import NodeSelector

EVERY_DEVICE = -1

Shares = tuple[tuple[int, tuple[tuple[str, int], ...]], ...]
"""What has been given out of each device that is being shared, by number."""


class View(NamedTuple):
    """One slice, as a node sees it."""

    slice: Slice
    reached: int = EVERY_DEVICE
    """The others matter only for the counters that they take."""
    spans_nodes: bool = False
    """What is taken of its devices shows on other nodes too."""


class Layout(Value, frozen=True):
    """A node's devices without their names, so that nodes which are alike share one."""

    devices: tuple[Device, ...]
    usable: int
    """It reaches these, and their pools are in order."""
    shared: tuple[tuple[int, DeviceId], ...]
    """The devices that other nodes reach too, with their numbers here."""
    totals: tuple[int, ...]
    """The size of each stock."""
    counters: tuple[Draw, ...]
    """What each device takes of the stocks. It is empty where none takes any."""
    capacities: tuple[tuple[tuple[str, int], ...], ...]
    """The stock that each capacity of a device is, if several may have that device."""
    incomplete: str
    """The driver of a pool that lacks some of its slices."""
    invalid: str
    """The driver of a pool that has two devices of one name, or lacks a counter that a device takes."""

    def stock(self, taken: int, shares: Shares) -> Stock:
        left, sharing = list(self.totals), sum(1 << number for number, _ in shares)
        for device in members(taken | sharing) if self.counters else ():
            for number, amount in self.counters[device]:
                left[number] -= amount
        for device, amounts in shares:
            numbers = dict(self.capacities[device])
            for name, amount in amounts:
                if name in numbers:
                    left[numbers[name]] -= amount
        return Stock(tuple(left), sharing)


class Reach(NamedTuple):
    layout: Layout
    ids: tuple[DeviceId, ...]
    nodes: tuple[NodeSelector | None, ...]
    """Where a claim with each device can be used, or None if on this node alone."""
    own: tuple[tuple[int, DeviceId], ...]
    """No other node reaches these."""

    @classmethod
    def of(cls, views: Iterable[View], complete: frozenset[tuple[str, str]], *, skip_broken: bool) -> Self:
        """`complete` names the pools that have all their slices, though not all are in view."""
        seen = {view.slice: view for view in views}
        pools = sorted(pools_of(seen), key=lambda pool: any(each.binds_late for each in pool.devices))
        broken = _Broken(pools, complete)
        devices, ids, nodes, shared, usable = list[Device](), list[DeviceId](), [], [], 0
        stocks: dict[tuple[object, ...], int] = {}
        totals, counters, capacities = list[int](), list[Draw](), []

        def stock(key: tuple[object, ...], total: int) -> int:
            if key not in stocks:
                stocks[key] = len(totals)
                totals.append(total)
            return stocks[key]

        for pool in pools:
            limits, skipped = pool.counters, skip_broken and pool in broken
            for view in (seen[each] for each in pool.slices):
                for index, device in enumerate(view.slice.devices):
                    number = len(devices)
                    ids.append((pool.driver, pool.name, device.name))
                    devices.append(replace(device, name="", nodes=None))
                    nodes.append(None if device.binds_to_node else device.nodes or view.slice.nodes)
                    shared += [(number, ids[-1])] if view.spans_nodes or view.slice.nodes is not None else []
                    usable |= (view.reached >> index & (not skipped)) << number
                    counters.append(
                        tuple(
                            (stock((*ids[-1][:2], name), limits.get(name, 0)), amount)
                            for name, amount in device.counters.items()
                        )
                    )
                    parts = device.consumables.items() if device.traits.multiple else ()
                    capacities.append(
                        tuple((name, stock((number, name), each.total)) for name, each in parts)
                    )
        layout = Layout(
            tuple(devices),
            usable,
            tuple(shared),
            tuple(totals),
            tuple(counters) if any(counters) else (),
            tuple(capacities),
            next((pool.driver for pool in broken.incomplete), ""),
            next((pool.driver for pool in broken.invalid), ""),
        )
        return cls(layout, tuple(ids), tuple(nodes), tuple(sorted(set(enumerate(ids)).difference(shared))))


class _Broken:
    def __init__(self, pools: list[Pool], complete: frozenset[tuple[str, str]]) -> None:
        self.incomplete = [
            pool for pool in pools if not (pool.complete or (pool.driver, pool.name) in complete)
        ]
        self.invalid = list(filter(_is_invalid, pools))

    def __contains__(self, pool: Pool) -> bool:
        return pool in self.incomplete or pool in self.invalid


def _is_invalid(pool: Pool) -> bool:
    devices, counters = pool.devices, pool.counters
    sets = Counter(name for each in pool.slices for name in {key.partition("/")[0] for key in each.counters})
    return (
        len({device.name for device in devices}) < len(devices)
        or max(sets.values(), default=0) > 1
        or not all(device.counters.keys() <= counters.keys() for device in devices)
    )
