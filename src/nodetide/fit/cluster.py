"""The cluster as the scheduler sees it, and trials on it that leave no trace."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodetide.fit.arrays import Floats, Mask, Rows, as_rows
from nodetide.fit.columns import UNKNOWN_NODE, Columns
from nodetide.fit.devices.allocations import Allocations
from nodetide.fit.pod_index import PodIndex
from nodetide.fit.rule import Rule, Undo
from nodetide.fit.rules import RULES
from nodetide.fit.rules.pod_affinity import PodAffinity
from nodetide.fit.rules.resources import Resources
from nodetide.fit.storage_index import StorageIndex
from nodetide.fit.verdict import Rejection, Verdict
from nodetide.fit.work import TooCostly, Work
from nodetide.model import versions
from nodetide.model.devices import DeviceClass
from nodetide.model.frozen import FOR_A_WHOLE_CLUSTER, Memo
from nodetide.model.node import Node, NodeTemplate
from nodetide.model.pod import Pod, PodShape
from nodetide.model.quantity import CPU, MEMORY, PODS, add_resources
from nodetide.model.reasons import Cause, RefusalReason
from nodetide.model.storage import CsiNode
from nodetide.model.taints import Taint

_CLAIM_FAULTS = (
    RefusalReason.CLAIM_UNUSABLE,
    RefusalReason.CLAIM_NOT_CREATED,
    RefusalReason.CLAIM_UNBOUND,
    RefusalReason.VOLUME_NOT_FOUND,
)


class Footprint(NamedTuple):
    """What placing a pod of some shape touches."""

    needs: tuple[tuple[int, int], ...]
    """The amount of each resource, with its index in `Columns.free`."""
    trackers: tuple[Rule, ...]


class Cluster:
    """`put_*`, `bind` and `unbind` follow the real cluster. All other changes belong inside `trial()`."""

    def __init__(self, rules: Sequence[type[Rule]] = RULES) -> None:
        self.columns = Columns()
        self.pod_index = PodIndex(self.columns)
        self.storage = StorageIndex()
        self.devices = Allocations(self.columns)
        self.work = Work()
        self.row_of: dict[str, int] = {}
        self.footprints: Memo[PodShape, Footprint] = Memo(self._footprint, FOR_A_WHOLE_CLUSTER)
        self._rules = [rule(self.columns, self.pod_index, self.storage, self.devices) for rule in rules]
        self._beyond_room = [
            rule for rule in self._rules if not (rule.reads_node_only or isinstance(rule, Resources))
        ]
        self.affinities = next(
            (rule for rule in self._rules if isinstance(rule, PodAffinity)),
            PodAffinity(self.columns, self.pod_index, self.storage, self.devices),
        )
        self._spare_rows: list[int] = []
        self._undo: list[tuple[Pod, int, int] | Undo] = []

    # Following the real cluster

    def put_node(self, name: str, node: Node | None) -> None:
        row = self._row_for(name)
        self._write(row, node or UNKNOWN_NODE, self.columns.csi_nodes[row])
        self._release_if_unused(row)

    def put_csi_node(self, name: str, csi_node: CsiNode | None) -> None:
        row = self._row_for(name)
        self._write(row, self.columns.nodes[row], csi_node)
        self._release_if_unused(row)

    def bind(self, pod: Pod) -> None:
        self._move(pod, self._row_for(pod.node_name), 1)

    def unbind(self, pod: Pod) -> None:
        row = self.row_of[pod.node_name]
        self._move(pod, row, -1)
        self._release_if_unused(row)

    def set_version(self, minor: int) -> None:
        if minor == self.columns.minor:
            return
        residents = enumerate(self.columns.residents)
        resized = [
            (pod, row) for row, pods in residents for pod in pods if pod.shape.summed_requests is not None
        ]
        for pod, row in resized:
            self._move(pod, row, -1)
        self.columns.minor = minor
        self.pod_index.forget_answers()
        self.footprints.clear()
        self.storage.revision += 1
        self.devices.inventory.supply_revision += 1
        for pod, row in resized:
            self._move(pod, row, 1)

    def put_device_class(self, name: str, device_class: DeviceClass | None) -> None:
        self.devices.inventory.put_class(name, device_class)
        self.footprints.clear()  # A class decides which pods take devices.

    def forget_unused(self) -> None:
        self.work.reset()
        self.footprints.forget_if_large()
        self.columns.forget_unused()
        self.pod_index.forget_unused()
        for rule in self._rules:
            rule.forget_unused()

    # Asking

    def check(
        self, pod: Pod, rows: Rows, *, explain: bool = False, passed_over: Mask | None = None
    ) -> Verdict:
        """A pod that has exceeded its work budget fits nowhere. Rows that are `passed_over` get no reason."""
        budget = self.work.charge_check(pod, len(self.columns.nodes))
        if not budget.exceeded:
            try:
                verdict = Verdict(rows, explain=explain)
                if passed_over is not None:
                    verdict.room[passed_over] = 0
                return self._apply_rules(pod, verdict)
            except TooCostly as error:
                budget.refuse(str(error))
        verdict = Verdict(rows, explain=explain)
        verdict.refuse(True, Cause(RefusalReason.TOO_COSTLY, message=budget.exceeded))
        return verdict

    def every_rejection(self, pod: Pod, rows: Rows) -> list[Rejection]:
        """Asks each rule, where the scheduler stops at the first that refuses a row."""
        first = self.check(pod, rows, explain=True).rejections or []
        if any(each.cause.reason in (RefusalReason.TOO_COSTLY, RefusalReason.UNMODELLED) for each in first):
            return first
        found: list[Rejection] = []
        for rule in self._rules_for(pod):
            # The other rules about volumes have nothing to go by without the claims.
            lacks_claims = any(each.cause.reason in _CLAIM_FAULTS for each in found)
            if rule.concerns(pod) and not (lacks_claims and "Volume" in rule.plugin):
                verdict = Verdict(rows, explain=True)
                with suppress(TooCostly):
                    rule.check(pod, verdict)
                found += verdict.rejections or ()
        return found

    def _rules_for(self, pod: Pod) -> list[Rule]:
        profile = self.columns.profiles.get(pod.shape.scheduler)
        disabled = profile.disabled if profile else ()
        return [rule for rule in self._rules if rule.plugin not in disabled] if disabled else self._rules

    def _apply_rules(self, pod: Pod, verdict: Verdict) -> Verdict:
        self.footprints[pod.shape]  # Tells the pod index which labels this pod's selectors read.
        for rule in self._rules_for(pod):
            if rule.concerns(pod):
                verdict.next_rule()
                rule.check(pod, verdict)
                if not np.count_nonzero(verdict.room):
                    break
        return verdict

    def recheck(self, pod: Pod, row: int, nominees: list[Pod]) -> Verdict:
        """Explain a row that `check` accepts, as if the pods nominated for it had arrived."""
        verdict = Verdict(np.array([row]), explain=True)
        with self.trial():
            for nominee in nominees:
                self.place(nominee, row, reserve=False)
            for rule in self._rules_for(pod):
                if rule.concerns(pod) and verdict.fits[0]:
                    rule.recheck(pod, nominees, verdict)
        return verdict

    def admitting(self, pod: Pod, rows: Rows) -> Mask:
        """Returns the rows that would take the pod if there were no other pods to consider."""
        if self.work.charge_check(pod, len(self.columns.nodes)).exceeded:
            return np.zeros(len(rows), np.bool_)
        verdict = Verdict(rows, explain=False)
        for rule in self._rules_for(pod):
            if rule.reads_node_only and rule.concerns(pod):
                rule.check(pod, verdict)
        return verdict.fits

    def needs_only_room(self, pod: Pod) -> bool:
        """Returns whether the pod fits on any admitting row that has its footprint free."""
        return self._has_plain_needs(pod) and not any(rule.concerns(pod) for rule in self._beyond_room)

    def surely_takes(self, pod: Pod, row: int) -> bool:
        """A shortcut for a row that admits the pod. True means that it fits there, False nothing."""
        return (
            self.columns.present.values.item(row)
            and self.has_room(pod, row)
            and self._has_plain_needs(pod)
            and not self.work.charge_check(pod, len(self.columns.nodes)).exceeded
            and all(rule.surely_admits(pod, row) for rule in self._beyond_room if rule.concerns(pod))
        )

    def _has_plain_needs(self, pod: Pod) -> bool:
        return not (self.columns.yields_to_expendable_pods(pod.shape) or self._is_lenient(pod))

    def is_bound_by_requests(self, pod: Pod) -> bool:
        """Returns whether the pod fits on no row that lacks its requests, and takes them where it goes."""
        by_devices = any(name in self.devices.inventory.extended for name in pod.shape.requests)
        is_expendable = pod.shape.priority < self.columns.expendable_below
        yields = self.columns.yields_to_expendable_pods(pod.shape)
        return not (by_devices or is_expendable or yields or self._is_lenient(pod))

    def _is_lenient(self, pod: Pod) -> bool:
        profile = self.columns.profiles.get(pod.shape.scheduler)
        return profile is not None and (
            Resources.plugin in profile.disabled or any(map(profile.ignores, pod.shape.requests))
        )

    def amounts(self, shapes: Sequence[PodShape], rows: Rows) -> tuple[list[str], Floats, Floats]:
        """Returns resources, CPU and memory first, with what each shape asks and each row has free."""
        names = list(dict.fromkeys([CPU, MEMORY, PODS, *(name for each in shapes for name in each.requests)]))
        indexes = as_rows([self.columns.resource(name) for name in names])
        asked = [[each.requests.get(name, name == PODS) for name in names] for each in shapes]
        free = np.maximum(self.columns.free[np.ix_(indexes, rows)].T, 0)
        return names, np.array(asked, np.float64).reshape(-1, len(names)), free.astype(np.float64)

    def has_room(self, pod: Pod, row: int) -> bool:
        needs = self.footprints[pod.shape].needs
        return _take(self.columns.free[:, row].tolist(), needs, 1)

    # Trying

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes, on leaving, all that was changed inside. Trials nest."""
        mark = self.mark()
        try:
            yield
        finally:
            self.roll_back(mark)

    def mark(self) -> int:
        return len(self._undo)

    def roll_back(self, mark: int) -> None:
        undo, move = self._undo, self._move
        while len(undo) > mark:
            step = undo.pop()
            if isinstance(step, tuple):
                move(*step)
            else:
                step()

    def place(self, pod: Pod, row: int, count: int = 1, *, reserve: bool = True) -> None:
        """Without `reserve` the pod takes room, but no volume is set aside for its unbound claims."""
        for rule in self.footprints[pod.shape].trackers:
            if reserve and (undo := rule.assume(pod, row)):
                self._undo.append(undo)
            if undo := rule.occupy(pod, row, count):
                self._undo.append(undo)
        self._move(pod, row, count)
        self._undo.append((pod, row, -count))

    def pour(self, queue: deque[tuple[Pod, int]], row: int) -> bool:
        """Place pods that need only room from the front of the queue. Returns whether any had room."""
        footprints, poured = self.footprints, dict[Pod, int]()
        free = self.columns.free[:, row].tolist()
        while queue:
            pod, count = queue[0]
            if not _take(free, footprints[pod.shape].needs, count):
                break
            poured[pod] = poured.get(pod, 0) + count
            queue.popleft()
        if poured:
            residents = self.columns.residents[row]
            again = {pod: poured[pod] + residents[pod] for pod in poured.keys() & residents.keys()}
            self._resettle(row, residents | poured | again, free, poured, 1)
        return bool(poured)

    def lift(self, pod: Pod, row: int, count: int = 1) -> None:
        for rule in self.footprints[pod.shape].trackers:
            if undo := rule.vacate(pod, row, count):
                self._undo.append(undo)
        self._move(pod, row, -count)
        self._undo.append((pod, row, count))

    def clear(self, row: int) -> list[tuple[Pod, int]]:
        """Lift all pods off the row, and return them. Those that no rule tracks go in one step."""
        columns, footprints = self.columns, self.footprints
        leaving = list(columns.residents[row].items())
        for pod, count in leaving:
            if footprints[pod.shape].trackers:
                self.lift(pod, row, count)
        self._resettle(row, {}, columns.allocatable(row), columns.residents[row], -1)
        return leaving

    def taint(self, row: int, taint: Taint) -> None:
        node = self.columns.nodes[row]
        self._undo.append(partial(self.columns.retaint, row, node))
        self.columns.retaint(row, replace(node, taints=(*node.taints, taint)))

    def overlay(self, row: int, node: Node, csi_node: CsiNode | None) -> None:
        """Treat a real node as if it were `node`."""
        self._undo.append(partial(self._write, row, self.columns.nodes[row], self.columns.csi_nodes[row]))
        self._write(row, node, csi_node)

    def hide(self, row: int) -> None:
        """Treat a real node as if it were gone, so that it is no topology domain."""
        node, csi_node = self.columns.nodes[row], self.columns.csi_nodes[row]
        self._undo.append(partial(self._write, row, node, csi_node))
        self.columns.write(range(row, row + 1), node, csi_node, present=False)

    def add_nodes(self, template: NodeTemplate, names: Sequence[str], *, template_row: bool = False) -> range:
        """A template row can be asked about, but no other row sees it."""
        rows = self.columns.append(names)
        if rows:
            self._undo.append(partial(self.columns.truncate, rows.start))
            self.columns.write(rows, template.node, template.csi_node, present=not template_row)
            for pod in template.pods:
                for row in rows:
                    self.place(pod, row, reserve=False)
        return rows

    def _footprint(self, shape: PodShape) -> Footprint:
        self.pod_index.note_selectors(shape)
        summed = shape.summed_requests if self.columns.minor >= versions.SUMS_BEFORE_PEAK else None
        needs = add_resources([shape.requests if summed is None else summed, {PODS: 1}]).items()
        return Footprint(
            tuple((self.columns.resource_taken_by(shape, name), amount) for name, amount in needs),
            tuple(rule for rule in self._rules if rule.tracks(shape)),
        )

    def _move(self, pod: Pod, row: int, count: int) -> None:
        needs, trackers = self.footprints[pod.shape]
        columns = self.columns
        for index, amount in needs:
            cells = columns.free_cells[index]
            free = cells[row] - amount * count
            try:
                cells[row] = free
            except ValueError:  # Absurd requests wrap, as in the scheduler, and unwrap when they leave.
                cells[row] = (free + 2**63) % 2**64 - 2**63
        residents = columns.residents[row]
        if total := residents.get(pod, 0) + count:
            residents[pod] = total
        else:
            del residents[pod]
        if self.pod_index.counting:
            self.pod_index.pod_moved(pod, row, count)
        for rule in trackers:
            rule.pod_moved(pod, row, count)

    def _resettle(
        self, row: int, residents: dict[Pod, int], free: list[int], moved: dict[Pod, int], sign: int
    ) -> None:
        """Move many pods that no rule tracks, given what that makes of the row."""
        columns = self.columns
        before = columns.residents[row], columns.free[:, row].tolist()
        self._undo.append(partial(self._swap, row, *before, moved, -sign))
        self._swap(row, residents, free, moved, sign)

    def _swap(
        self, row: int, residents: dict[Pod, int], free: list[int], moved: dict[Pod, int], sign: int
    ) -> None:
        self.columns.residents[row] = residents
        self.columns.free[: len(free), row] = free
        if self.pod_index.counting:
            for pod, count in moved.items():
                self.pod_index.pod_moved(pod, row, sign * count)

    def _write(self, row: int, node: Node, csi_node: CsiNode | None) -> None:
        self.columns.write(range(row, row + 1), node, csi_node, present=node is not UNKNOWN_NODE)

    def _row_for(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            row = self.row_of[name] = (
                self._spare_rows.pop() if self._spare_rows else self.columns.append([name])[0]
            )
            self.columns.names[row] = name
        return row

    def _release_if_unused(self, row: int) -> None:
        columns = self.columns
        if columns.nodes[row] is UNKNOWN_NODE and not columns.csi_nodes[row] and not columns.residents[row]:
            del self.row_of[columns.names[row]]
            self._spare_rows.append(row)


def _take(free: list[int], needs: tuple[tuple[int, int], ...], count: int) -> bool:
    """Take all that `count` pods need, or nothing."""
    for index, amount in needs:
        if index >= len(free) or free[index] < amount * count:
            return False
    for index, amount in needs:
        free[index] -= amount * count
    return True
