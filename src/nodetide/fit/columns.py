"""Nodes as columns: one row to a node, one array to each thing that a rule compares.

A row is `present` when the rest of the cluster can see it. Two kinds of row are not:

- a template row, which shows what a group's next node would be without adding it;
- the row of a node that pods are bound to, but that has not been seen or is gone.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from nodetide.fit.arrays import Ints, Mask, Rows
from nodetide.model import versions
from nodetide.model.node import OWN_NAME, Node
from nodetide.model.pod import Pod, PodShape
from nodetide.model.profiles import SchedulerProfile
from nodetide.model.quantity import PODS
from nodetide.model.selectors import NODE_NAME
from nodetide.model.storage import CsiNode
from nodetide.model.taints import Taint

S = TypeVar("S", bound=np.generic)
H = TypeVar("H", bound=Hashable)

UNKNOWN_NODE = Node("")
_EXPENDABLE = "(expendable) "
_MANY_LABEL_KEYS = 200


class Column(Generic[S]):
    """An array with one value for each row. Growing the table replaces `values`, so do not keep it."""

    __slots__ = ("values",)

    def __init__(self, capacity: int, dtype: type[S]) -> None:
        self.values: NDArray[S] = np.zeros(capacity, dtype)


class Codes(Column[np.int64], Generic[H]):
    """A column of values replaced by small numbers. 0 stands for `blank`."""

    __slots__ = ("code_of", "meanings")

    def __init__(self, capacity: int, blank: H) -> None:
        super().__init__(capacity, np.int64)
        self.meanings = [blank]
        self.code_of = {blank: 0}

    def encode(self, value: H) -> int:
        code = self.code_of.setdefault(value, len(self.meanings))
        if code == len(self.meanings):
            self.meanings.append(value)
        return code


class Columns:
    def __init__(self) -> None:
        self.capacity = 64
        self.nodes: list[Node] = []
        self.names: list[str] = []
        self.csi_nodes: list[CsiNode | None] = []
        self.residents: list[dict[Pod, int]] = []
        """The pods on each row. One pod may stand for several alike."""
        self.present = Column(self.capacity, np.bool_)
        self.cordoned = Column(self.capacity, np.bool_)
        self.taints: Codes[tuple[Taint, ...]] = Codes(self.capacity, ())
        self.free: Ints = np.zeros((0, self.capacity), np.int64)
        """Allocatable less requests, by resource and row."""
        self.free_cells: list[memoryview] = []
        """The same memory, for reading one number at a time, which NumPy does slowly."""
        self.minor = versions.UNSTATED
        """The cluster's version of Kubernetes."""
        self.profiles: dict[str, SchedulerProfile] = {}
        self.expendable_below = -(2**63)
        """Pods of a lower priority take their room from resources of their own, which start at 0."""
        self.revision = 0
        """It rises when a row is added, dropped or written. A taint or a pod does not raise it."""
        self.retaints = 0
        """It rises when a row's taints alone change."""
        self._resources: dict[str, int] = {}
        self._marks: dict[str | None, Column[np.int8]] = {}
        self._labels: dict[str, Codes[str | None]] = {}
        self._derived: list[Column[Any]] = []

    def __len__(self) -> int:
        return len(self.nodes)

    def all_rows(self) -> Rows:
        return np.arange(len(self.nodes), dtype=np.int64)

    def present_mask(self) -> Mask:
        return self.present.values[: len(self.nodes)]

    def resource(self, name: str) -> int:
        """Returns the resource's index in `free`."""
        if name not in self._resources:
            self._resources[name] = len(self.free)
            self._set_free(np.pad(self.free, ((0, 1), (0, 0))))
        return self._resources[name]

    def resource_taken_by(self, shape: PodShape, name: str) -> int:
        return self.resource(_EXPENDABLE + name if shape.priority < self.expendable_below else name)

    def yields_to_expendable_pods(self, shape: PodShape) -> bool:
        """Preemption first takes every lower pod off a node, which may undo a pod's own affinity."""
        may_preempt = shape.preempts and not shape.affinity and shape.priority >= self.expendable_below
        return not may_preempt and _EXPENDABLE + PODS in self._resources

    def free_for(self, shape: PodShape, name: str, rows: Rows | int) -> Ints:
        """What expendable pods hold is free only for a pod that may preempt them."""
        index = self.resource(name)
        free: Ints = self.free[index].take(rows)
        if self.yields_to_expendable_pods(shape):
            index = self.resource(_EXPENDABLE + name)
            free = free + self.free[index][rows]
        return free

    def offering(self, name: str) -> Mask:
        """Marks the rows whose node has some of the resource allocatable."""
        return self._marked(name, lambda node: name in node.allocatable)

    def expecting_storage(self) -> Mask:
        """Marks the rows whose node has yet to publish storage capacity."""
        return self._marked(None, lambda node: bool(node.storage))

    def _marked(self, key: str | None, holds: Callable[[Node], bool]) -> Mask:
        if key not in self._marks:
            self._marks[key] = self.derived(np.int8)
        known = self._marks[key].values[: len(self)]
        for row in np.flatnonzero(known == 0).tolist():
            known[row] = 1 if holds(self.nodes[row]) else -1
        return known > 0

    def allocatable(self, row: int) -> list[int]:
        """Returns what the row's part of `free` would be without pods."""
        offered = self.nodes[row].allocatable
        return [offered.get(name, 0) for name in self._resources]

    def label(self, key: str) -> Codes[str | None]:
        """The column is built on first use, and then kept current."""
        column = self._labels.get(key)
        if column is None:
            column = self._labels[key] = Codes(self.capacity, None)
            column.values[: len(self)] = [column.encode(self.label_of(row, key)) for row in range(len(self))]
        return column

    def label_of(self, row: int, key: str) -> str | None:
        value = OWN_NAME if key == NODE_NAME else self.nodes[row].labels.get(key)
        return self.names[row] if value == OWN_NAME else value

    def derived(self, dtype: type[S]) -> Column[S]:
        """Adds a column for a rule's own cache. A row's value is zeroed whenever its node is written."""
        column = Column(self.capacity, dtype)
        self._derived.append(column)
        return column

    def append(self, names: Sequence[str]) -> range:
        """Add blank rows."""
        rows, self.revision = range(len(self), len(self) + len(names)), self.revision + 1
        if rows.stop > self.capacity:
            self._grow(rows.stop * 3 // 2)
        self.nodes += [UNKNOWN_NODE] * len(names)
        self.names += names
        self.csi_nodes += [None] * len(names)
        self.residents += [{} for _ in names]
        self.free[:, rows.start : rows.stop] = 0
        for column in self._every_column():
            column.values[rows.start : rows.stop] = 0
        return rows

    def truncate(self, size: int) -> None:
        self.revision += 1
        del self.nodes[size:], self.names[size:], self.csi_nodes[size:], self.residents[size:]

    def write(self, rows: range, node: Node, csi_node: CsiNode | None, *, present: bool) -> None:
        """Put one node in rows that all held the same one before. Their pods stay."""
        cells, self.revision = slice(rows.start, rows.stop), self.revision + 1
        before = self.nodes[rows.start].allocatable
        if before is not node.allocatable:
            for name in before.keys() | node.allocatable.keys():
                index = self.resource(name)
                self.free[index, cells] += node.allocatable.get(name, 0) - before.get(name, 0)
        self.nodes[cells] = [node] * len(rows)
        self.csi_nodes[cells] = [csi_node] * len(rows)
        self.present.values[cells] = present
        self.cordoned.values[cells] = node.cordoned
        self.taints.values[cells] = self.taints.encode(_repelling(node.taints))
        for key, column in self._labels.items():
            if key == NODE_NAME or node.labels.get(key) == OWN_NAME:
                column.values[cells] = [column.encode(name) for name in self.names[cells]]
            else:
                column.values[cells] = column.encode(node.labels.get(key))
        for derived in self._derived:
            derived.values[cells] = 0

    def retaint(self, row: int, node: Node) -> None:
        """This is a quicker `write`, for a node that differs from the row's in its taints alone."""
        self.nodes[row], self.retaints = node, self.retaints + 1
        self.taints.values[row] = self.taints.encode(_repelling(node.taints))

    def forget_unused(self) -> None:
        """Drop the label keys and the codes of values that no node has any more, once there are many."""
        most, self.revision = 2 * self.capacity, self.revision + 1
        self._labels = {key: codes for key, codes in self._labels.items() if len(codes.meanings) <= most}
        if len(self._labels) > _MANY_LABEL_KEYS:
            rows = len(self)
            self._labels = {key: codes for key, codes in self._labels.items() if codes.values[:rows].any()}
        if len(self.taints.meanings) > most:
            self.taints = Codes(self.capacity, ())
            self.taints.values[: len(self)] = [
                self.taints.encode(_repelling(each.taints)) for each in self.nodes
            ]

    def _every_column(self) -> Iterable[Column[Any]]:
        return self.present, self.cordoned, self.taints, *self._labels.values(), *self._derived

    def _grow(self, capacity: int) -> None:
        more, self.capacity = capacity - self.capacity, capacity
        self._set_free(np.pad(self.free, ((0, 0), (0, more))))
        for column in self._every_column():
            column.values = np.pad(column.values, (0, more))

    def _set_free(self, free: Ints) -> None:
        self.free = free
        self.free_cells[:] = [cells.data for cells in free]


def _repelling(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple(taint for taint in taints if taint.repels)
