"""Finding devices for one pod's claims on one node.

Devices are numbered, and a set of them is a bit mask. A Problem holds no names, so nodes that are alike pose
the same one. The search backtracks, and finds the allocation that the scheduler would find first.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from nodetide.fit.work import WorkBudget
from nodetide.model.devices import MOST_DEVICES
from nodetide.model.frozen import Value

TOO_HARD = "its claims have too many combinations of devices to try"

_MOST_STEPS = 100_000
"""One pod on one node gets this many: 20,000 tries of a device, or fewer with many requests."""
_STEPS_PER_TRY = 5

_Pins = dict[int, int]
"""The value that the devices chosen so far have, by constraint."""


class Fault(Exception):
    """The scheduler would give up on the pod, rather than go on to the next node."""


class Alternative(Value, frozen=True):
    """One way to meet a request."""

    devices: int
    """The devices that its selectors accept, free or not."""
    count: int | None
    admin: bool
    constraints: tuple[int, ...]
    failing: int = 0
    """The devices on which a selector fails."""
    failure: str = ""


class Problem(Value, frozen=True):
    requests: tuple[tuple[int, tuple[Alternative, ...]], ...]
    """Each request has the number of its claim, and its alternatives."""
    values: tuple[tuple[int, ...], ...]
    """A number for the attribute's value, by constraint and device, or -1 where the device has none."""
    fault: str = ""


class Pick(NamedTuple):
    claim: int
    devices: int
    admin: bool


def solve(problem: Problem, taken: int, budget: WorkBudget | None = None) -> tuple[Pick, ...] | None:
    """Its steps are taken from the budget afterwards. Raises Fault."""

    def run(*, as_1_34: bool) -> tuple[Pick, ...] | None:
        search = _Search(problem, as_1_34=as_1_34)
        try:
            return search.run(taken)
        except RecursionError:
            raise Fault(TOO_HARD) from None
        finally:
            if budget:
                budget.spend(search.steps)

    if problem.fault:
        raise Fault(problem.fault)
    later = (option for _, options in problem.requests for option in options[1:])
    if any(option.count is None for option in later) and run(as_1_34=True) is None:
        return None
    return run(as_1_34=False)


def members(devices: int) -> Iterator[int]:
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest


class _Search:
    def __init__(self, problem: Problem, *, as_1_34: bool) -> None:
        self._problem = problem
        self._as_1_34 = as_1_34
        self._options = list(chain.from_iterable(options for _, options in problem.requests))
        self._steps_per_try = _STEPS_PER_TRY + (len(self._options) + len(problem.values)) // 8
        self.steps = 0

    def run(
        self, used: int, request: int = 0, own: int = 0, pins: _Pins | None = None
    ) -> tuple[Pick, ...] | None:
        """`own` are the devices of the present claim, and `used` includes them."""
        requests = self._problem.requests
        if request == len(requests):
            return ()
        claim, options = requests[request]
        if request and requests[request - 1][0] != claim:
            own = 0
        for option in options:
            self._spend(1)
            if self._as_1_34 and option.count is None and option is not options[0]:
                choices = self._choices_in_1_34(option, options[0], used, own, pins or {})
            else:
                choices = self._choices(option, used, own, pins or {})
            for chosen, pinned in choices:
                if (rest := self.run(used | chosen, request + 1, own | chosen, pinned)) is not None:
                    return Pick(claim, chosen, option.admin), *rest
        return None

    def _choices(self, option: Alternative, used: int, own: int, pins: _Pins) -> Iterator[tuple[int, _Pins]]:
        barred = own if option.admin else used
        if own.bit_count() + (option.count or option.devices.bit_count()) > MOST_DEVICES:
            return
        if option.count is None:
            if option.devices:
                yield from self._every(option, option.devices, barred, pins)
        elif option.failing & ~barred:
            raise Fault(option.failure)
        else:
            yield from self._some(option, option.devices & ~barred, option.count, used, pins)

    def _choices_in_1_34(
        self, option: Alternative, preferred: Alternative, used: int, own: int, pins: _Pins
    ) -> Iterator[tuple[int, _Pins]]:
        """After one device of a fallback that asks for all, 1.34 goes on with the first alternative."""
        first = option.devices & -option.devices
        for _, pinned in self._every(option, first, own if option.admin else used, pins) if first else ():
            free = preferred.devices & ~(used | first)
            if preferred.count is not None:
                rest = self._some(preferred, free, preferred.count - 1, used, pinned)
            elif preferred.devices:
                rest = self._every(
                    preferred, preferred.devices & (preferred.devices - 1), used | first, pinned
                )
            else:
                return
            yield from ((first | chosen, final) for chosen, final in rest)

    def _every(
        self, option: Alternative, devices: int, barred: int, pins: _Pins
    ) -> Iterator[tuple[int, _Pins]]:
        for device in members(devices):
            self._spend(1 + len(option.constraints))
            if barred >> device & 1:
                return
            pinned = self._pin(option, device, pins)
            if pinned is None:
                raise Fault("it asks for all devices, and they do not meet its matchAttribute")
            pins = pinned
        yield devices, pins

    def _some(
        self, option: Alternative, free: int, count: int, used: int, pins: _Pins
    ) -> Iterator[tuple[int, _Pins]]:
        if not count:
            yield 0, pins
            return
        tried = set()
        for device in members(free):
            self._spend(self._steps_per_try)
            if free.bit_count() < count:
                return
            free ^= 1 << device
            # A device that no request can tell from one already tried would lead to the same dead end.
            if (likeness := self._likeness(device, used)) not in tried:
                tried.add(likeness)
                if (pinned := self._pin(option, device, pins)) is not None:
                    for rest, final in self._some(option, free, count - 1, used, pinned):
                        yield rest | 1 << device, final

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise Fault(TOO_HARD)

    def _likeness(self, device: int, used: int) -> tuple[int, ...]:
        accepted = (option.devices >> device & 1 for option in self._options)
        return used >> device & 1, *accepted, *(values[device] for values in self._problem.values)

    def _pin(self, option: Alternative, device: int, pins: _Pins) -> _Pins | None:
        for constraint in option.constraints:
            value = self._problem.values[constraint][device]
            if value < 0 or pins.get(constraint, value) != value:
                return None
            pins = pins | {constraint: value}
        return pins
