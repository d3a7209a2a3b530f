"""Which devices each row has free, and how many pods with given claims that makes room for.

Two steps keep this quick. A row is a code for its layout and the devices taken there. For some claims, each
code is a Case, and as a Case holds no names, a cluster has few of them. Only Cases are ever searched.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nodetide.fit import masks
from nodetide.fit.arrays import PLENTY, Ints, Rows
from nodetide.fit.columns import Columns
from nodetide.fit.devices.inventory import DeviceInventory, add_share
from nodetide.fit.devices.layouts import EVERY_DEVICE, Layout, Reach, Shares, View
from nodetide.fit.devices.problems import pose
from nodetide.fit.devices.search import Fault, Pick, Problem, Stock, after_taking, members, solve
from nodetide.fit.devices.selection import Evaluations
from nodetide.fit.work import TooCostly, WorkBudget
from nodetide.model import versions
from nodetide.model.devices import Allocation, Amounts, ClaimSpec, DeviceId, Slice, pools_of
from nodetide.model.frozen import FrozenMap, Memo, Value
from nodetide.model.selectors import ANY_NODE, NODE_NAME, NodeSelector, Operator, Requirement

Specs = tuple[ClaimSpec, ...]

_EVERY_ROW = -1
_MOST_STEPS_PER_CASE = 300_000
# Ordinary claims stay within these, so that no size of cluster makes them too costly.
_FREE_SELECTOR_STEPS_PER_DEVICE = 1000
_FREE_SEARCH_STEPS = 2000
_FREE_SEARCH_STEPS_PER_POD = 100
_STEPS_PER_PARTITION = 10
_MOST_PODS = 256
"""Room for more is found once these have been placed."""
_OVER_BUDGET = "matching its claims to the cluster's devices takes too many steps"


class Case(Value, frozen=True):
    problem: Problem
    unmodelled: str
    taken: int
    shared: tuple[tuple[int, DeviceId], ...]
    """The devices that the claims could take and that other rows reach too. They are not in `taken`."""
    shares: Shares = ()
    layout: Layout | None = None
    """It is set where there are stocks."""


class Solution(Value, frozen=True):
    pods: tuple[tuple[Pick, ...], ...]
    """What one pod after another would get."""
    endless: bool = False
    """Whether the last pod takes nothing, so that any number can follow."""
    fault: str = ""
    steps: int = 0
    """The steps that the search took, beyond the free ones."""

    @property
    def room(self) -> int:
        return PLENTY if self.endless else len(self.pods)


class Grant(NamedTuple):
    """What a trial gave to one claim."""

    own: tuple[DeviceId, ...]
    shared: tuple[DeviceId, ...]
    reached_by: tuple[NodeSelector | None, ...]
    """The nodes that reach each device, those for admin access included."""
    shares: tuple[tuple[DeviceId, Amounts, bool], ...] = ()
    """Each says whether other nodes reach the device too."""

    def nodes(self, node_name: str) -> NodeSelector:
        """Returns where other pods can use the claim."""
        nodes = ANY_NODE
        for selector in dict.fromkeys(self.reached_by):
            terms = selector or ((Requirement(NODE_NAME, Operator.IN, (node_name,)),),)
            nodes = tuple(one + other for one in nodes for other in terms)
        return nodes


Grants = tuple[Grant, ...]
"""The grants to the claims of one pod."""


@dataclass(slots=True)
class AllocationCache:
    """The cases that one set of claims has met so far."""

    by_code: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Each row code has an index into `cases`, or -1."""
    cases: list[Case] = field(default_factory=list)
    numbers: dict[Case, int] = field(default_factory=dict)
    doubtful: bool = False
    """Whether any case may end in a fault, or takes steps."""
    selector_steps: dict[int, int] = field(default_factory=dict)
    """The steps that the selectors take beyond the free ones, by row code."""
    too_costly: dict[int, str] = field(default_factory=dict)
    """Why the selectors were not run to the end, by row code."""


class Allocator:
    def __init__(self, columns: Columns, inventory: DeviceInventory) -> None:
        self._columns = columns
        self._inventory = inventory
        self._assumed: dict[int, set[DeviceId]] = {}
        """What trials have taken, by row."""
        self._assumed_shares: dict[int, dict[DeviceId, Counter[str]]] = {}
        self._freed_shares: dict[DeviceId, Counter[str]] = {}
        self._freed: set[DeviceId] = set()
        """What trials have taken back from real claims."""
        self._reach_codes = columns.derived(np.int64)
        self._codes = columns.derived(np.int64)
        self._solutions = Memo(_solution)
        self._budgets: dict[Specs, WorkBudget] = {}
        self._paid: set[tuple[Specs, Hashable]] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._revisions = self._inventory.supply_revision, self._inventory.allocation_revision
        self._reach_codes.values[:] = self._codes.values[:] = 0
        # Both kinds of code start at 1, as a derived column returns to 0 when its node is written.
        self._reaches = [Reach.of((), frozenset(), skip_broken=False)]
        self._reach_code_of: dict[tuple[View, ...], int] = {}
        self._states: list[tuple[Layout, int, Shares]] = [(self._reaches[0].layout, 0, ())]
        self._code_of: dict[tuple[Layout, int, Shares], int] = {}
        self._offers = Memo(self._offer, size=2000)
        self._caches: Memo[Specs, AllocationCache] = Memo(lambda specs: AllocationCache(), size=1000)

    def forget_unused(self) -> None:
        self._budgets, self._paid = {}, set()
        if max(len(self._states), len(self._reaches)) > 8 * self._columns.capacity:
            self._start_afresh()

    # Asking

    def reach(self, row: int) -> Reach:
        if not self._is_current() or not self._reach_codes.values[row]:
            self._refresh()
        return self._reaches[self._reach_codes.values.item(row)]

    def taken(self, row: int) -> int:
        reach = self.reach(row)
        return self._taken(row, enumerate(reach.ids)) | self._taken(_EVERY_ROW, reach.layout.shared)

    def assumed(self, row: int) -> set[DeviceId]:
        """Returns the row's own devices that trials have taken, whole or in part."""
        return self._assumed.get(row, set()).union(self._assumed_shares.get(row, ()))

    def cases_for(self, specs: Specs) -> tuple[AllocationCache, Ints]:
        """Returns the claims' cache, and each row's case in it. Raises TooCostly."""
        if self._budgets and (budget := self._budgets.get(specs)) and budget.exceeded:
            raise TooCostly(budget.exceeded)
        self._refresh()
        cache, codes = self._caches[specs], self._codes.values[: len(self._columns)]
        self._make_room(cache)
        if cache.selector_steps or cache.too_costly:
            for code in sorted({*cache.selector_steps, *cache.too_costly}.intersection(codes.tolist())):
                self._pay_for_selectors(cache, specs, code)
        cases = cache.by_code[codes]
        if len(cases) and cases.min() < 0:
            for code in sorted(set(codes[cases < 0].tolist())):
                self._enter(cache, specs, code)
                self._pay_for_selectors(cache, specs, code)
                self.paid_solution(specs, cache.cases[cache.by_code[code]])
            cases = cache.by_code[codes]
        return cache, cases

    def paid_solution(self, specs: Specs, case: Case) -> Solution:
        """Raises TooCostly."""
        solution = self.solution(case)
        if solution.steps:
            self._pay(specs, (case, solution), solution.steps)
        return solution

    def solution(self, case: Case) -> Solution:
        if not case.shared:
            return self._solutions[case, 0, ()]
        return self._solutions[
            case, self._taken(_EVERY_ROW, case.shared), self._shares(_EVERY_ROW, case.shared)
        ]

    # Trying

    def offer(self, specs: Specs, row: int) -> tuple[Grants, ...]:
        """Returns what the row would give to one such pod after another. It may have more after those."""
        self.reach(row)
        cache, code = self._caches[specs], self._codes.values.item(row) or self._code(row)
        self._make_room(cache)
        if cache.by_code[code] < 0:
            self._enter(cache, specs, code)
        solution = self.solution(cache.cases[cache.by_code[code]])
        return self._offers[self._reach_codes.values.item(row), solution, len(specs)]

    def hold(self, row: int, pods: Sequence[Grants], held: bool) -> None:
        self._codes.values[row] = 0
        change = set.update if held else set.difference_update
        own, shared = self._assumed.setdefault(row, set()), self._assumed.setdefault(_EVERY_ROW, set())
        for grants in pods:
            for grant in grants:
                change(own, grant.own)
                change(shared, grant.shared)
                for device, amounts, spans_nodes in grant.shares:
                    table = self._assumed_shares.setdefault(_EVERY_ROW if spans_nodes else row, {})
                    add_share(table, device, amounts, 1 if held else -1)

    def free(self, row: int, allocation: Allocation, freed: bool) -> None:
        """Treat what was really allocated of the devices that the row reaches as free, or stop doing so."""
        self._codes.values[row] = 0
        (self._freed.update if freed else self._freed.difference_update)(allocation.devices)
        for device, amounts in allocation.shares:
            add_share(self._freed_shares, device, amounts, 1 if freed else -1)

    # Counting the work. It is paid once in each decision, cached or not, so that caches change no Plan.

    def _pay_for_selectors(self, cache: AllocationCache, specs: Specs, code: int) -> None:
        if why := cache.too_costly.get(code):
            self._budgets.setdefault(specs, WorkBudget()).refuse(why)
            raise TooCostly(why)
        if steps := cache.selector_steps.get(code):
            self._pay(specs, self._states[code][0], steps)

    def _pay(self, specs: Specs, work: Hashable, steps: int) -> None:
        if (specs, work) not in self._paid:
            self._paid.add((specs, work))
            if not self._budgets.setdefault(specs, WorkBudget()).spend(steps, _OVER_BUDGET):
                raise TooCostly(_OVER_BUDGET)

    # Keeping the codes

    def _is_current(self) -> bool:
        return self._revisions == (self._inventory.supply_revision, self._inventory.allocation_revision)

    def _refresh(self) -> None:
        if self._revisions[0] != self._inventory.supply_revision:
            self._start_afresh()
        elif not self._is_current():
            self._revisions = self._revisions[0], self._inventory.allocation_revision
            self._codes.values[:] = 0
        stale = np.flatnonzero(self._codes.values[: len(self._columns)] == 0)
        if len(stale):
            self._find_reaches(stale[self._reach_codes.values[stale] == 0])
            self._codes.values[stale] = list(map(self._code, stale.tolist()))

    def _find_reaches(self, rows: Rows) -> None:
        if not len(rows):
            return
        inventory, nodes = self._inventory, self._columns.nodes
        visible = [[View(each) for each in nodes[row].slices] for row in rows.tolist()]
        for _, each in sorted(inventory.shared_slices.items()):
            near = np.flatnonzero(masks.selected(self._columns, each.nodes or (), rows))
            for index, reached in zip(near.tolist(), self._reached(each, rows[near]), strict=True):
                visible[index].append(View(each, reached))
        codes, skip_broken = [], self._columns.minor >= versions.SKIPS_BROKEN_POOLS
        for views in map(tuple, visible):
            if views not in self._reach_code_of:
                self._reach_code_of[views] = len(self._reaches)
                whole, complete = self._with_whole_pools(views) if skip_broken else (views, frozenset())
                self._reaches.append(Reach.of(whole, complete, skip_broken=skip_broken))
            codes.append(self._reach_code_of[views])
        self._reach_codes.values[rows] = codes

    def _reached(self, shared: Slice, rows: Rows) -> list[int]:
        if not (shared.devices and shared.devices[0].nodes is not None):
            return [EVERY_DEVICE] * len(rows)
        reached = [0] * len(rows)
        for number, device in enumerate(shared.devices):
            for index in np.flatnonzero(masks.selected(self._columns, device.nodes or (), rows)).tolist():
                reached[index] |= 1 << number
        return reached

    def _with_whole_pools(self, views: tuple[View, ...]) -> tuple[Iterable[View], frozenset[tuple[str, str]]]:
        """A pool may have slices that the node does not see. They complete it, and share its counters."""
        found, complete = {view.slice: view for view in views}, set()
        for pool in pools_of(found):
            whole = None if pool.complete else self._inventory.pool(pool.driver, pool.name)
            if whole and whole.slices[0].generation > pool.slices[0].generation:
                found = {
                    each: view
                    for each, view in found.items()
                    if (each.driver, each.pool) != (pool.driver, pool.name)
                }
            elif whole and whole.complete:
                complete.add((pool.driver, pool.name))
                for each in whole.slices if whole.counters else ():
                    found[each] = found.get(each, View(each, 0))._replace(spans_nodes=True)
        return found.values(), frozenset(complete)

    def _code(self, row: int) -> int:
        reach = self._reaches[self._reach_codes.values.item(row)]
        state = reach.layout, self._taken(row, reach.own), self._shares(row, reach.own)
        code = self._code_of.setdefault(state, len(self._states))
        if code == len(self._states):
            self._states.append(state)
        return code

    def _taken(self, scope: int, devices: Iterable[tuple[int, DeviceId]]) -> int:
        assumed, allocated, freed = self._assumed.get(scope, ()), self._inventory.allocated, self._freed
        return sum(
            1 << number
            for number, each in devices
            if each in assumed or (each in allocated and each not in freed)
        )

    def _shares(self, scope: int, devices: Iterable[tuple[int, DeviceId]]) -> Shares:
        real, assumed = self._inventory.shares, self._assumed_shares.get(scope, {})
        found = []
        for number, each in devices if real or assumed else ():
            if each in real or each in assumed:
                given = real.get(each, Counter()) + assumed.get(each, Counter())
                if given := given - self._freed_shares.get(each, Counter()):
                    found.append((number, tuple(sorted(given.items()))))
        return tuple(found)

    def _make_room(self, cache: AllocationCache) -> None:
        if (more := len(self._states) - len(cache.by_code)) > 0:
            cache.by_code = np.concatenate((cache.by_code, np.full(more + 64, -1)))

    def _enter(self, cache: AllocationCache, specs: Specs, code: int) -> None:
        (layout, taken, shares), evaluations = self._states[code], Evaluations()
        try:
            case = self._case(specs, layout, taken, shares, evaluations)
        except TooCostly as error:
            cache.too_costly[code] = str(error)
            case = Case(Problem((), (), str(error)), "", 0, ())
        if (steps := evaluations.steps - _FREE_SELECTOR_STEPS_PER_DEVICE * len(layout.devices)) > 0:
            cache.selector_steps[code] = steps
        if case not in cache.numbers:
            cache.numbers[case] = len(cache.cases)
            cache.cases.append(case)
            solution = self.solution(case)
            cache.doubtful |= bool(case.shared or solution.fault or solution.steps)
        cache.by_code[code] = cache.numbers[case]

    def _offer(self, facts: tuple[int, Solution, int]) -> tuple[Grants, ...]:
        reach_code, solution, claims = facts
        reach = self._reaches[reach_code]
        return tuple(tuple(_grant(reach, picks, claim) for claim in range(claims)) for picks in solution.pods)

    def _case(
        self, specs: Specs, layout: Layout, taken: int, shares: Shares, evaluations: Evaluations
    ) -> Case:
        problem, unmodelled = pose(specs, self._inventory.classes, layout, evaluations, self._columns.minor)
        wanted = 0
        for _, options in problem.requests:
            for option in options:
                wanted |= option.devices | option.failing
        drawing = sum(bool(draw) << number for number, draw in enumerate(layout.counters))
        wanted |= drawing if wanted & drawing else 0
        shared = tuple(each for each in layout.shared if wanted >> each[0] & 1)
        shares = tuple(each for each in shares if wanted >> each[0] & 1)
        has_stocks = wanted & (drawing | problem.multiple)
        return Case(problem, unmodelled, taken & wanted, shared, shares, layout if has_stocks else None)


def _solution(facts: tuple[Case, int, Shares]) -> Solution:
    case, taken_elsewhere, shares_elsewhere = facts
    problem, taken, pods = case.problem, case.taken | taken_elsewhere, list[tuple[Pick, ...]]()
    stock = case.layout.stock(taken, case.shares + shares_elsewhere) if case.layout else Stock()
    budget, endless, fault = WorkBudget(_MOST_STEPS_PER_CASE), False, ""
    try:
        while len(pods) < _MOST_PODS and (picks := solve(problem, taken, budget, stock)) is not None:
            pods.append(picks)
            before = taken, stock
            for pick in (each for each in picks if not each.option.admin):
                taken |= pick.devices & ~problem.multiple
                for device in members(pick.devices) if case.layout else ():
                    stock = after_taking(problem, pick.option, device, stock) or stock
            endless = before == (taken, stock)
            # What a pod takes of shared devices changes the solution on other rows, so none follows it.
            if endless or case.shared or budget.exceeded:
                break
    except Fault as error:
        fault = "" if pods else str(error)
    free = _FREE_SEARCH_STEPS + _FREE_SEARCH_STEPS_PER_POD * len(pods)
    free += _STEPS_PER_PARTITION * len(problem.counters) * (len(pods) + 1)
    return Solution(tuple(pods), endless, fault, max(_MOST_STEPS_PER_CASE - budget.left - free, 0))


def _grant(reach: Reach, picks: tuple[Pick, ...], claim: int) -> Grant:
    layout, shared = reach.layout, dict(reach.layout.shared)
    given = [
        (number, pick.option) for pick in picks if pick.claim == claim for number in members(pick.devices)
    ]
    whole, shares = [], []
    for number, option in (each for each in given if not each[1].admin):
        if layout.devices[number].traits.multiple:
            parts = zip(layout.capacities[number], option.shares[number], strict=True)
            amounts = FrozenMap({name: amount for (name, _), (_, amount) in parts})
            shares.append((reach.ids[number], amounts, number in shared))
        else:
            whole.append(number)
    return Grant(
        tuple(reach.ids[number] for number in whole if number not in shared),
        tuple(reach.ids[number] for number in whole if number in shared),
        tuple(reach.nodes[number] for number, _ in given),
        tuple(shares),
    )
