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

Draw = tuple[tuple[int, int], ...]
"""An amount of each of some stocks, by number. A stock is a pool's counter, or a shared device's capacity."""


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
    barred: int = 0
    """It may have none of these, for their taints. A request for all devices then fails."""
    shares: tuple[Draw, ...] = ()
    """What it takes of each device that several may have."""


class Problem(Value, frozen=True):
    requests: tuple[tuple[int, tuple[Alternative, ...]], ...]
    """Each request has the number of its claim, and its alternatives."""
    values: tuple[tuple[int, ...], ...]
    """A number for the attribute's value, by constraint and device, or -1 where the device has none."""
    fault: str = ""
    distinct: frozenset[int] = frozenset()
    """Under these constraints the values must differ."""
    multiple: int = 0
    """The devices that several may have."""
    counters: tuple[Draw, ...] = ()
    """What each device takes once, for as long as anyone has it."""
    borrows: bool = False
    """The scheduler has the fault of 1.34 with fallbacks that ask for all devices."""


class Stock(NamedTuple):
    """What is left besides whole devices."""

    left: tuple[int, ...] = ()
    sharing: int = 0
    """The devices of which someone has a share."""

    def less(self, draw: Draw, sharing: int = 0) -> "Stock":
        left = list(self.left)
        for number, amount in draw:
            left[number] -= amount
        return Stock(tuple(left), self.sharing | sharing)


class Pick(NamedTuple):
    claim: int
    devices: int
    option: Alternative


class _State(NamedTuple):
    stock: Stock
    pins: dict[int, frozenset[int]]
    """The values that the devices chosen so far have, by constraint."""


def solve(
    problem: Problem, taken: int, budget: WorkBudget | None = None, stock: Stock | None = None
) -> tuple[Pick, ...] | None:
    """Its steps are taken from the budget afterwards. Raises Fault."""

    def run(*, as_1_34: bool) -> tuple[Pick, ...] | None:
        search = _Search(problem, as_1_34=as_1_34)
        try:
            return search.run(taken, _State(stock or Stock(), {}))
        except RecursionError:
            raise Fault(TOO_HARD) from None
        finally:
            if budget:
                budget.spend(search.steps)

    if problem.fault:
        raise Fault(problem.fault)
    later = (option for _, options in problem.requests for option in options[1:])
    if problem.borrows and any(option.count is None for option in later) and run(as_1_34=True) is None:
        return None
    return run(as_1_34=False)


def after_taking(problem: Problem, option: Alternative, device: int, stock: Stock) -> Stock | None:
    """Returns None if the device takes more than is left."""
    shared = problem.multiple & 1 << device
    draw = problem.counters[device] if problem.counters and not stock.sharing & shared else ()
    draw += option.shares[device] if shared else ()
    if not (draw or shared):
        return stock
    rest = stock.less(draw, shared)
    return rest if all(rest.left[number] >= 0 for number, _ in draw) else None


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
        self, used: int, state: _State, request: int = 0, own: int = 0, count: int = 0
    ) -> tuple[Pick, ...] | None:
        """The present claim has `count` devices, and `own` of them whole. `used` includes those."""
        requests = self._problem.requests
        if request == len(requests):
            return ()
        claim, options = requests[request]
        if request and requests[request - 1][0] != claim:
            own = count = 0
        for option in options:
            self._spend(1)
            if self._as_1_34 and option.count is None and option is not options[0]:
                choices = self._choices_in_1_34(option, options[0], used, own, state)
            elif count + (option.count or option.devices.bit_count()) <= MOST_DEVICES:
                choices = self._choices(option, used, own, state)
            else:
                continue
            for chosen, after in choices:
                whole = chosen & ~self._problem.multiple
                rest = self.run(used | whole, after, request + 1, own | whole, count + chosen.bit_count())
                if rest is not None:
                    return Pick(claim, chosen, option), *rest
        return None

    def _choices(
        self, option: Alternative, used: int, own: int, state: _State
    ) -> Iterator[tuple[int, _State]]:
        in_use = own if option.admin else used
        if option.count is None:
            if option.devices:
                yield from self._every(option, option.devices, in_use, state)
        elif option.failing & ~in_use:
            raise Fault(option.failure)
        else:
            yield from self._some(
                option, option.devices & ~(in_use | option.barred), option.count, used, state
            )

    def _choices_in_1_34(
        self, option: Alternative, preferred: Alternative, used: int, own: int, state: _State
    ) -> Iterator[tuple[int, _State]]:
        """After one device of a fallback that asks for all, 1.34 goes on with the first alternative."""
        first = option.devices & -option.devices
        for _, after in self._every(option, first, own if option.admin else used, state) if first else ():
            free = preferred.devices & ~(used | first)
            if preferred.count is not None:
                rest = self._some(preferred, free, preferred.count - 1, used, after)
            elif preferred.devices:
                rest = self._every(
                    preferred, preferred.devices & (preferred.devices - 1), used | first, after
                )
            else:
                return
            yield from ((first | chosen, final) for chosen, final in rest)

    def _every(
        self, option: Alternative, devices: int, in_use: int, state: _State
    ) -> Iterator[tuple[int, _State]]:
        for device in members(devices):
            self._spend(1 + len(option.constraints))
            if (in_use | option.barred) >> device & 1:
                return
            stock = after_taking(self._problem, option, device, state.stock)
            if stock is None:
                return
            pinned = self._pin(option, device, state._replace(stock=stock))
            if pinned is None:
                raise Fault("it asks for all devices, and they do not meet its constraint on an attribute")
            state = pinned
        yield devices, state

    def _some(
        self, option: Alternative, free: int, count: int, used: int, state: _State
    ) -> Iterator[tuple[int, _State]]:
        if not count:
            yield 0, state
            return
        tried = set()
        for device in members(free):
            self._spend(self._steps_per_try)
            if free.bit_count() < count:
                return
            free ^= 1 << device
            stock = after_taking(self._problem, option, device, state.stock)
            # A device that no request can tell from one already tried would lead to the same dead end.
            if stock and (likeness := self._likeness(device, used)) not in tried:
                tried.add(likeness)
                if pinned := self._pin(option, device, state._replace(stock=stock)):
                    for rest, final in self._some(option, free, count - 1, used, pinned):
                        yield rest | 1 << device, final

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise Fault(TOO_HARD)

    def _likeness(self, device: int, used: int) -> object:
        problem = self._problem
        if problem.multiple >> device & 1:
            return device
        accepted = (((each.devices >> device & 1), each.barred >> device & 1) for each in self._options)
        counters = problem.counters[device] if problem.counters else ()
        return used >> device & 1, counters, *accepted, *(values[device] for values in problem.values)

    def _pin(self, option: Alternative, device: int, state: _State) -> _State | None:
        pins = state.pins
        for constraint in option.constraints:
            value, seen = self._problem.values[constraint][device], pins.get(constraint, frozenset())
            if value < 0 or (seen and (value in seen) == (constraint in self._problem.distinct)):
                return None
            pins = pins | {constraint: seen | {value}}
        return state._replace(pins=pins) if option.constraints else state
