"""A node must reach the devices of a pod's allocated claims, and have devices free for its other claims."""

from functools import partial

import numpy as np

from nodetide.fit import masks
from nodetide.fit.arrays import PLENTY, Ints, Mask
from nodetide.fit.devices.allocations import ClaimState, Steps, unmodelled
from nodetide.fit.devices.allocator import AllocationCache, Specs
from nodetide.fit.devices.problems import selection
from nodetide.fit.devices.search import TOO_HARD
from nodetide.fit.devices.selection import Evaluations
from nodetide.fit.rule import Rule, Undo
from nodetide.fit.verdict import Verdict
from nodetide.fit.work import TooCostly
from nodetide.model.devices import NEW_POOL, DeviceRequest
from nodetide.model.pod import Pod, PodShape
from nodetide.model.reasons import RefusalReason

_MOST_CONSUMERS = 256


class DeviceClaims(Rule):
    plugin = "DynamicResources"

    def tracks(self, shape: PodShape) -> bool:
        return bool(shape.device_claims or self.devices.inventory.extended_requests(shape))

    def concerns(self, pod: Pod) -> bool:
        return self.tracks(pod.shape)

    def check(self, pod: Pod, verdict: Verdict) -> None:
        needs = self.devices.needs(pod)
        if needs.fault and pod.shape.device_claims:
            verdict.refuse(True, needs.fault)
            return
        for key, state in needs.shared.items():
            self._join(pod, key, state, verdict)
        for extended, where in self._by_extended_resources(pod.shape).items():
            needs = self.devices.needs(pod, extended) if extended else needs
            if needs.fault and extended:
                verdict.refuse(where[verdict.rows], needs.fault)
            elif needs.fresh:
                self._allocate(pod, needs.specs, verdict, where)

    def _by_extended_resources(self, shape: PodShape) -> dict[tuple[str, ...], Mask]:
        """Splits all rows by the resources that they serve from slices. Those that serve none come first."""
        found: dict[tuple[str, ...], Mask] = {(): np.ones(len(self.columns), np.bool_)}
        for name in self.devices.inventory.extended_requests(shape):
            offered = self.columns.offering(name)
            parts = (
                (key, part)
                for names, rows in found.items()
                for key, part in ((names, rows & offered), ((*names, name), rows & ~offered))
            )
            found = {names: rows for names, rows in parts if rows.any()}
        return found

    def recheck(self, pod: Pod, nominees: list[Pod], verdict: Verdict) -> None:
        """The scheduler sets no device aside for a nominated pod."""

    def occupy(self, pod: Pod, row: int, count: int) -> Undo | None:
        return partial(_undo, self.devices.occupy(pod, row, count))

    def vacate(self, pod: Pod, row: int, count: int) -> Undo | None:
        return partial(_undo, self.devices.vacate(pod, row, count))

    def forget_unused(self) -> None:
        self.devices.allocator.forget_unused()

    def _join(self, pod: Pod, key: str, state: ClaimState, verdict: Verdict) -> None:
        verdict.one_at_a_time = True
        consumers = len(state.holders) + state.guests
        if consumers >= _MOST_CONSUMERS and pod.name not in state.holders:
            verdict.refuse(
                True,
                RefusalReason.DEVICE_CLAIM_FULL,
                lambda _: f"{key} has {consumers} consumers, the most allowed",
            )
        elif (nodes := state.nodes) is not None:
            verdict.refuse(
                ~masks.selected(self.columns, nodes, verdict.rows),
                RefusalReason.DEVICE_CLAIM_ELSEWHERE,
                lambda row: f"{key} is allocated, and {masks.explain_mismatch(self.columns, nodes, row)}",
            )
        verdict.next_rule()

    def _allocate(self, pod: Pod, specs: Specs, verdict: Verdict, where: Mask) -> None:
        allocator = self.devices.allocator
        cache, case_of_row = allocator.cases_for(specs)
        if cache.doubtful and (
            stopper := self._stopper(pod, specs, cache, np.where(where, case_of_row, -1), verdict)
        ):
            if stopper[1] == TOO_HARD:
                raise TooCostly(TOO_HARD)
            verdict.refuse(True, unmodelled(stopper[1]), lambda _: f"on node {stopper[0]}")
            return
        # The last entry is for the rows that are not concerned.
        cases = np.where(where, case_of_row, -1)[verdict.rows]
        room = np.full(len(cache.cases) + 1, PLENTY, np.int64)
        for number in np.bincount(cases[cases >= 0]).nonzero()[0].tolist():
            case = cache.cases[number]
            solution = allocator.solution(case)
            room[number] = solution.room
            verdict.one_at_a_time |= bool(case.shared)
            if solution.fault == TOO_HARD and verdict.fits[cases == number].any():
                raise TooCostly(TOO_HARD)
            if solution.fault:
                verdict.refuse(cases == number, unmodelled(solution.fault))
            elif case.unmodelled and not solution.room:
                verdict.refuse(
                    cases == number, unmodelled(f"a device that it selects uses {case.unmodelled}")
                )
        verdict.next_rule()
        verdict.limit(room[cases], RefusalReason.NO_FREE_DEVICES, partial(self._shortfall, specs))

    def _stopper(
        self, pod: Pod, specs: Specs, cache: AllocationCache, case_of_row: Ints, verdict: Verdict
    ) -> tuple[str, str] | None:
        """A fault on one real node that the scheduler gets to makes it give up on the pod everywhere."""
        columns, allocator = self.columns, self.devices.allocator
        numbers = np.bincount(case_of_row[case_of_row >= 0]).nonzero()[0].tolist()
        solutions = {each: allocator.paid_solution(specs, cache.cases[each]) for each in numbers}
        faults = {each: solution.fault for each, solution in solutions.items() if solution.fault}
        if not faults:
            return None
        suspect = np.isin(case_of_row, list(faults)) & columns.present_mask()
        suspect[verdict.rows] &= verdict.fits
        rows = np.flatnonzero(suspect)
        rows = rows[masks.selected(columns, pod.shape.node_selector, rows)]
        rows = rows[masks.tolerated(columns, pod.shape.tolerations, rows)]
        real = [
            row
            for row in rows.tolist()
            if not any(each.pool.startswith(NEW_POOL) for each in columns.nodes[row].slices)
        ]
        return min(((columns.names[row], faults[case_of_row[row]]) for row in real), default=None)

    def _shortfall(self, specs: Specs, row: int) -> str:
        requests = [
            [self._supply(request, row) for request in alternatives]
            for spec in specs
            for alternatives in spec.requests
        ]
        if short := [each for each in requests if not any(enough for enough, _ in each)]:
            return "; or ".join(text for _, text in short[0])
        rules = [
            f"{'a different' if match.distinct else 'the same'} {match.attribute}"
            for spec in specs
            for match in spec.matches
        ]
        has_stocks = self.devices.allocator.reach(row).layout.totals
        together = "within the capacity that is left" if has_stocks else "all at once"
        together = f"with {' and '.join(rules)}" if rules else together
        return "; ".join(each[0][1] for each in requests) + f"; but not {together}"

    def _supply(self, request: DeviceRequest, row: int) -> tuple[bool, str]:
        """Returns whether the row could meet this request alone, and the numbers."""
        allocator = self.devices.allocator
        layout = allocator.reach(row).layout
        found = selection(request, self.devices.inventory.classes, layout, Evaluations())
        devices = found.devices
        matching, free = (
            devices.bit_count(),
            (devices & ~found.barred & ~(0 if request.admin else allocator.taken(row))).bit_count(),
        )
        amount = (
            "all devices" if request.count is None else f"{request.count} device{'s' * (request.count != 1)}"
        )
        node = "the node" if self.columns.present.values[row] else "a new node"
        if not layout.devices:
            has = "has no devices"
        elif not matching and (driver := layout.incomplete or layout.invalid):
            has = f"has a pool of {driver} that is {'incomplete' if layout.incomplete else 'invalid'}"
        elif found.barred:
            has = f"has {free} free of {matching} matching, with {found.barred.bit_count()} tainted"
        elif matching:
            has = f"has {free} free of {matching} matching"
        else:
            has = f"has 0 matching among {layout.usable.bit_count()}"
        return free >= (
            request.count or max(matching, 1)
        ), f"needs {amount} of class {request.device_class}, {node} {has}"


def _undo(steps: Steps) -> None:
    for step in reversed(steps):
        step()
