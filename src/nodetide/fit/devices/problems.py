"""From claims, and the devices that a node reaches, to a Problem."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nodetide.fit.devices.layouts import Layout
from nodetide.fit.devices.search import Alternative, Draw, Problem, members
from nodetide.fit.devices.selection import Evaluations
from nodetide.model import versions
from nodetide.model.devices import (
    MOST_DEVICES,
    Attribute,
    ClaimSpec,
    Device,
    DeviceClass,
    DeviceRequest,
)
from nodetide.model.taints import first_untolerated


class Selection(NamedTuple):
    """What one request's selectors make of a layout."""

    devices: int
    failing: int
    failure: str
    unmodelled: str
    """A feature of some selected device, which is left out of `devices` for it."""
    barred: int
    shares: tuple[Draw, ...]


def selection(
    request: DeviceRequest, classes: Mapping[str, DeviceClass], layout: Layout, evaluations: Evaluations
) -> Selection:
    expressions = classes[request.device_class].selectors + request.selectors
    devices, barred, failing, failure, unmodelled = 0, 0, 0, "", ""
    shares: list[Draw] = [()] * len(layout.devices)
    for number in members(layout.usable):
        device = layout.devices[number]
        answer = evaluations.select(expressions, device.traits)
        if answer is True and device.unmodelled:
            unmodelled = device.unmodelled
        elif answer is True and (amounts := _amounts(request, device)) is not None:
            devices |= 1 << number
            barred |= bool(device.taints and first_untolerated(device.taints, request.tolerations)) << number
            shares[number] = tuple((stock, amounts[name]) for name, stock in layout.capacities[number])
        elif answer is not True and answer:
            failing |= 1 << number
            failure = (
                f"a selector of request {request.name} fails on a device of {device.traits.driver}: {answer}"
            )
    devices = 0 if unmodelled and request.count is None else devices
    return Selection(devices, failing, failure, unmodelled, barred, tuple(shares))


def _amounts(request: DeviceRequest, device: Device) -> dict[str, int] | None:
    """Returns what the request takes of each capacity, or None if even the whole device is too small."""
    if not request.capacity.keys() <= device.consumables.keys():
        return None
    amounts = {}
    for name, consumable in device.consumables.items():
        share = consumable.share_for(request.capacity.get(name))
        if share is None or share > consumable.total:
            return None
        amounts[name] = share
    return amounts


def pose(
    specs: Sequence[ClaimSpec],
    classes: Mapping[str, DeviceClass],
    layout: Layout,
    evaluations: Evaluations,
    minor: int,
) -> tuple[Problem, str]:
    """Returns the problem, and any unmodelled feature for which devices were left out of it.

    Raises TooCostly.
    """
    requests: list[tuple[int, tuple[Alternative, ...]]] = []
    values: list[tuple[int, ...]] = []
    faults, unmodelled, distinct = [], "", set[int]()
    multiple = sum(device.traits.multiple << number for number, device in enumerate(layout.devices))
    for claim, spec in enumerate(specs):
        matches = list(enumerate(spec.matches, start=len(values)))
        values += [_values(match.attribute, layout) for match in spec.matches]
        distinct.update(number for number, match in matches if match.distinct)
        least = 0
        for alternatives in spec.requests:
            options = []
            for request in alternatives:
                found = selection(request, classes, layout, evaluations)
                unmodelled = unmodelled or found.unmodelled
                constraints = tuple(number for number, match in matches if match.binds(request))
                options.append(
                    Alternative(
                        found.devices,
                        request.count,
                        request.admin,
                        constraints,
                        found.failing,
                        found.failure,
                        found.barred,
                        found.shares if multiple else (),
                    )
                )
                if request.count is None and (driver := layout.incomplete or layout.invalid):
                    state = "incomplete" if layout.incomplete else "invalid"
                    faults.append(f"it asks for all devices, and a pool of {driver} is {state}")
                faults += [found.failure] if request.count is None and found.failing else []
            requests.append((claim, tuple(options)))
            least += min(option.count or option.devices.bit_count() for option in options)
        if least > MOST_DEVICES:
            faults.append(f"a claim asks for {least} devices, and may have only {MOST_DEVICES}")
    if layout.invalid and requests and minor < versions.SKIPS_BROKEN_POOLS:
        faults.append(f"a pool of {layout.invalid} has two devices of one name")
    fault, borrows = next(iter(faults), ""), minor < versions.TRIES_WHOLE_FALLBACKS
    problem = Problem(
        tuple(requests), tuple(values), fault, frozenset(distinct), multiple, layout.counters, borrows
    )
    return problem, unmodelled


def _values(attribute: str, layout: Layout) -> tuple[int, ...]:
    numbers: dict[Attribute | None, int] = {None: -1}
    return tuple(
        numbers.setdefault(each.traits.attributes.get(attribute), len(numbers)) for each in layout.devices
    )
