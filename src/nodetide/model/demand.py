"""Room that is wanted: some number of pods that scheduling cannot tell apart."""

from enum import Enum, auto
from typing import Self

from nodetide.model.frozen import Value
from nodetide.model.groups import ObjectRef
from nodetide.model.pod import Pod


class Origin(Enum):
    """Demands are served in this order, whatever their priorities."""

    PENDING = auto()
    EXPECTED = auto()
    """Replicas that a controller wants and has not created yet."""
    REQUEST = auto()
    """The pods that a ProvisioningRequest asks room for."""
    BUFFER = auto()


class Demand(Value, frozen=True):
    sample: Pod
    count: int
    origin: Origin = Origin.PENDING
    pods: tuple[Pod, ...] = ()
    """The `count` pods themselves, where they exist."""
    source: ObjectRef | None = None
    """The object that asks for the room, where no pods exist."""
    provisional: bool = False
    """Whether it is too uncertain to buy for. It still holds room that exists."""


class Share(Value, frozen=True):
    """A run of a demand's pods for which the Plan has the same answer."""

    demand: Demand
    start: int
    count: int

    @classmethod
    def of(cls, demand: Demand) -> Self:
        """Returns the whole of it."""
        return cls(demand, 0, demand.count)

    @property
    def pods(self) -> tuple[Pod, ...]:
        return self.demand.pods[self.start : self.start + self.count]


class BufferState(Value, frozen=True):
    """A CapacityBuffer as operators see it, whether or not it comes to any demand."""

    key: str
    follows: str
    """The template or workload that gives its pods their shape."""
    replicas: int | None
    """It is None until a controller has resolved the buffer."""
    trouble: str = ""
    """Why it holds less room than it asks for."""
