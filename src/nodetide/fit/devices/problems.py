"""From claims, and the devices that a node reaches, to a Problem."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from nodetide.fit.devices.search import Alternative, Problem
from nodetide.fit.devices.selection import Evaluations
from nodetide.model.devices import (
    MOST_DEVICES,
    Attribute,
    ClaimSpec,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    Slice,
    Traits,
    pools_of,
)
from nodetide.model.frozen import Value
from nodetide.model.selectors import NodeSelector


class Layout(Value, frozen=True):
    """A node's devices without their names, so that nodes which are alike share one."""

    traits: tuple[Traits, ...]
    unmodelled: tuple[str, ...]
    shared: tuple[tuple[int, DeviceId], ...]
    """The devices that other nodes reach too, with their numbers here."""
    incomplete: str
    """The driver of a pool that lacks some of its slices."""
    invalid: str
    """The driver of a pool that has two devices of one name."""


class Reach(NamedTuple):
    """The devices that a node reaches. Its own come first."""

    layout: Layout
    ids: tuple[DeviceId, ...]
    nodes: tuple[NodeSelector | None, ...]
    """The nodes that reach each device, or None if it is this node's own."""

    @property
    def own(self) -> tuple[DeviceId, ...]:
        return self.ids[: len(self.ids) - len(self.layout.shared)]

    @classmethod
    def of(cls, slices: tuple[Slice, ...]) -> Self:
        pools = pools_of(slices)
        members = sorted(
            (each for pool in pools for each in pool.slices), key=lambda each: each.nodes is not None
        )
        placed = [(each, device) for each in members for device in each.devices]
        ids = tuple((each.driver, each.pool, device.name) for each, device in placed)
        layout = Layout(
            tuple(device.traits for _, device in placed),
            tuple(device.unmodelled for _, device in placed),
            tuple((number, ids[number]) for number, (each, _) in enumerate(placed) if each.nodes is not None),
            next((pool.driver for pool in pools if not pool.complete), ""),
            next(
                (
                    pool.driver
                    for pool in pools
                    if len({each.name for each in pool.devices}) < len(pool.devices)
                ),
                "",
            ),
        )
        return cls(layout, ids, tuple(each.nodes for each, _ in placed))


class Selection(NamedTuple):
    """What one request's selectors make of a layout."""

    devices: int
    failing: int
    failure: str
    unmodelled: str
    """A feature of some selected device, which is left out of `devices` for it."""


def selection(
    request: DeviceRequest, classes: Mapping[str, DeviceClass], layout: Layout, evaluations: Evaluations
) -> Selection:
    expressions = classes[request.device_class].selectors + request.selectors
    devices, failing, failure, unmodelled = 0, 0, "", ""
    for number, traits in enumerate(layout.traits):
        answer = evaluations.select(expressions, traits)
        if answer is True and layout.unmodelled[number]:
            unmodelled = layout.unmodelled[number]
        elif answer is True:
            devices |= 1 << number
        elif answer:
            failing |= 1 << number
            failure = f"a selector of request {request.name} fails on a device of {traits.driver}: {answer}"
    return Selection(0 if unmodelled and request.count is None else devices, failing, failure, unmodelled)


def pose(
    specs: Sequence[ClaimSpec], classes: Mapping[str, DeviceClass], layout: Layout, evaluations: Evaluations
) -> tuple[Problem, str]:
    """Returns the problem, and any unmodelled feature for which devices were left out of it.

    Raises TooCostly.
    """
    requests: list[tuple[int, tuple[Alternative, ...]]] = []
    values: list[tuple[int, ...]] = []
    faults, unmodelled = [], ""
    for claim, spec in enumerate(specs):
        matches = list(enumerate(spec.matches, start=len(values)))
        values += [_values(match.attribute, layout) for match in spec.matches]
        least = 0
        for alternatives in spec.requests:
            options = []
            for request in alternatives:
                found = selection(request, classes, layout, evaluations)
                unmodelled = unmodelled or found.unmodelled
                constraints = tuple(number for number, match in matches if match.binds(request))
                options.append(
                    Alternative(
                        found.devices, request.count, request.admin, constraints, found.failing, found.failure
                    )
                )
                if request.count is None and layout.incomplete:
                    faults.append(f"it asks for all devices, and a pool of {layout.incomplete} is incomplete")
                faults += [found.failure] if request.count is None and found.failing else []
            requests.append((claim, tuple(options)))
            least += min(option.count or option.devices.bit_count() for option in options)
        if least > MOST_DEVICES:
            faults.append(f"a claim asks for {least} devices, and may have only {MOST_DEVICES}")
    if layout.invalid and requests:
        faults.append(f"a pool of {layout.invalid} has two devices of one name")
    return Problem(tuple(requests), tuple(values), next(iter(faults), "")), unmodelled


def _values(attribute: str, layout: Layout) -> tuple[int, ...]:
    numbers: dict[Attribute | None, int] = {None: -1}
    return tuple(numbers.setdefault(each.attributes.get(attribute), len(numbers)) for each in layout.traits)
