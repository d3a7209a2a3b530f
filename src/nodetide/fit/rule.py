"""What every scheduling rule provides. To add one, write a file in `rules/` and list it there."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from nodetide.fit.columns import Columns
from nodetide.fit.devices.allocations import Allocations
from nodetide.fit.pod_index import PodIndex
from nodetide.fit.storage_index import StorageIndex
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod, PodShape

Undo = Callable[[], object]


@dataclass
class Rule(ABC):
    plugin: ClassVar[str] = ""
    """The scheduler's filter that it stands for. A profile that disables the filter disables the rule."""
    reads_node_only: ClassVar[bool] = False
    """Whether the answer depends only on the node, and the pod's `node_constraints`."""

    columns: Columns
    pod_index: PodIndex
    storage: StorageIndex
    devices: Allocations

    def concerns(self, pod: Pod) -> bool:
        """Returns False if `check` would say nothing, wherever the other pods are."""
        return True

    @abstractmethod
    def check(self, pod: Pod, verdict: Verdict) -> None:
        """Narrow the verdict on `verdict.rows`."""

    def surely_admits(self, pod: Pod, row: int) -> bool:
        """A shortcut for one present row. True means that `check` takes one such pod there, False nothing."""
        return False

    def recheck(self, pod: Pod, nominees: list[Pod], verdict: Verdict) -> None:
        """The scheduler checks a row again once the pods nominated for it have been placed."""
        self.check(pod, verdict)

    def tracks(self, shape: PodShape) -> bool:
        """Returns whether the methods below need to hear of such pods."""
        return False

    def pod_moved(self, pod: Pod, row: int, count: int) -> None:  # noqa: B027 (optional)
        """`count` such pods came to the row, or left it if negative."""

    def assume(self, pod: Pod, row: int) -> Undo | None:
        """A trial is about to put the pod on the row: reserve what the scheduler would reserve."""
        return None

    def occupy(self, pod: Pod, row: int, count: int) -> Undo | None:
        """A trial is about to put `count` such pods on the row: take what each of them takes."""
        return None

    def vacate(self, pod: Pod, row: int, count: int) -> Undo | None:
        """A trial is about to take `count` such pods off the row: give back what they hold."""
        return None

    def forget_unused(self) -> None:  # noqa: B027 (optional)
        """This runs between decisions, to free what no pod needs any more."""
