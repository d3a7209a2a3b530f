"""What a decision asks of an external expander, and what that has answered."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from nodetide.model.demand import Demand
from nodetide.model.frozen import Value
from nodetide.model.node import Node


class Proposal(Value, frozen=True):
    """One way to grow."""

    group_id: str
    nodes: int
    pods: tuple[tuple[Demand, int], ...]
    """So many pods of each demand would get room."""


class Question(Value, frozen=True):
    proposals: tuple[Proposal, ...]
    templates: dict[str, Node]
    """Every group with a template is here, by id."""

    @property
    def key(self) -> Hashable:
        return frozenset(
            (each.group_id, each.nodes, tuple((demand.sample.key, count) for demand, count in each.pods))
            for each in self.proposals
        )


@dataclass(slots=True)
class ExpanderAnswers:
    """They hold for one snapshot."""

    given: dict[Hashable, frozenset[str]] = field(default_factory=dict)
    """By a question's key, the groups that may grow. An empty answer is a veto."""
    reachable: bool = False
    """If it is not, every other question goes to the next expander."""
