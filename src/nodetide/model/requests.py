"""ProvisioningRequests: room for a set of pods, which is had for all of them or for none."""

from enum import StrEnum

from nodetide.model.demand import Demand
from nodetide.model.frozen import Value
from nodetide.model.groups import ObjectRef
from nodetide.model.reasons import Refusal


class RequestStage(StrEnum):
    DUE = "Due"
    """This decision answers the request."""
    WAITING = "Waiting"
    """The request waits for its next try, and holds no room."""
    BOOKED = "Booked"


class Request(Value, frozen=True):
    """A ProvisioningRequest that has neither failed nor ended."""

    source: ObjectRef
    stage: RequestStage
    pods: int
    demands: tuple[Demand, ...] = ()
    """Once it is booked, these hold only the pods that have not been placed yet."""
    may_grow: bool = False
    """It is False where the request only asks whether there is room."""
    avoid: frozenset[str] = frozenset()
    """Groups that refused a resize for it. They are used only if there is no other way."""
    until: float | None = None
    """When its wait or its booking ends."""
    detail: str = ""
    """Why it waits."""

    @property
    def key(self) -> str:
        return f"{self.source.namespace}/{self.source.name}"


class Answer(Value, frozen=True):
    request: Request
    missing: int = 0
    """How many of its pods found no room. Unless that is 0, it gets nothing."""
    refusals: tuple[Refusal, ...] = ()
    additions: dict[str, int] = {}
    """The request's part of the decision's resizes, by group."""
    leans_on: frozenset[str] = frozenset()
    """The groups whose growth in this decision it needs, whoever that growth is for."""
    too_costly: str = ""
    """How it exceeded its work budget. All of its pods then count as missing."""
