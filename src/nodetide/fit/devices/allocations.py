"""What a pod's claims need as things stand, and what trials do to claims.

A claim that is one pod's own has no identity here: each placing of the pod takes devices afresh, so a sample
can stand for thousands. Any other claim is allocated once, binds its later pods to the nodes that reach its
devices, and is deallocated when its last consumer leaves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from nodetide.fit.columns import Columns
from nodetide.fit.devices.allocator import Allocator, Grant, Grants
from nodetide.fit.devices.inventory import DeviceInventory, claim_keys, claims_of, fault_of
from nodetide.model.devices import Allocation, ClaimSpec, ClaimUse, DeviceRequest
from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod, PodShape
from nodetide.model.reasons import Cause, RefusalReason
from nodetide.model.selectors import NodeSelector

K = TypeVar("K")
V = TypeVar("V")

Steps = list[Callable[[], object]]
"""Calling these from last to first undoes a change."""

_NEEDED_KINDS = frozenset({Kind.DEVICE_CLASS, Kind.DEVICE_SLICE, Kind.DEVICE_CLAIM})


class ClaimState(NamedTuple):
    """The allocation and the consumers of one shared ResourceClaim."""

    nodes: NodeSelector | None
    """Where it can be used, or None while it is not allocated."""
    holders: frozenset[str]
    """The names of its real consumers."""
    guests: int = 0
    """The pods that a trial has added."""
    grant: tuple[int, Grant] | None = None
    """What a trial gave it, and on which row."""


@dataclass(slots=True)
class Needs:
    fresh: list[tuple[str, ClaimSpec]] = field(default_factory=list)
    """The claims to allocate, each with its key unless it is the pod's own."""
    shared: dict[str, ClaimState] = field(default_factory=dict)
    fault: Cause | None = None
    """Why the pod fits nowhere."""

    @property
    def specs(self) -> tuple[ClaimSpec, ...]:
        return tuple(spec for _, spec in self.fresh)


class Allocations:
    def __init__(self, columns: Columns) -> None:
        self.inventory = DeviceInventory()
        self.allocator = Allocator(columns, self.inventory)
        self._columns = columns
        self._claim_states: dict[str, ClaimState] = {}
        """The claims that a trial has changed."""
        self._own: dict[tuple[Pod, int], tuple[Grants, ...]] = {}
        """The grants to a pod's own claims, for each time that a trial put it on the row."""

    def needs(self, pod: Pod, extended: Sequence[str] = ()) -> Needs:
        """For a bound pod, it returns the needs of the pod that would replace it.

        The node serves the `extended` resources from its slices, through one more claim.
        """
        needs = Needs()
        if denied := self.inventory.denied & _NEEDED_KINDS:
            needs.fault = Cause(RefusalReason.ACCESS_DENIED, denied=tuple(sorted(denied)))
        for use, key in claims_of(pod):
            if key is not None and not needs.fault:
                needs.fault = self._add(needs, pod, use, key)
        if extended and not needs.fault:
            classes, amounts = self.inventory.extended, pod.shape.requests
            spec = ClaimSpec(
                tuple((DeviceRequest(name, classes[name], (), amounts[name]),) for name in extended)
            )
            needs.fault = self._add(needs, pod, ClaimUse(spec=spec), "")
        return needs

    def served_from_slices(self, shape: PodShape, row: int) -> tuple[str, ...]:
        allocatable = self._columns.nodes[row].allocatable
        return tuple(name for name in self.inventory.extended_requests(shape) if name not in allocatable)

    def _add(self, needs: Needs, pod: Pod, use: ClaimUse, key: str) -> Cause | None:
        claim, spec = self.inventory.claims.get(key), use.spec
        if use.template and (pod.node_name or not claim):
            spec = self.inventory.template(use.template) or (claim.spec if claim else None)
            if spec is None and not key:
                return self._no_template(use.template)
        if spec is not None:
            needs.fresh.append(("", spec))
            return self._fault_in(spec)
        if claim is None:
            return Cause(RefusalReason.DEVICE_CLAIM_UNUSABLE, key.partition("/")[2], "not found")
        if fault := fault_of(claim, use, pod):
            return Cause(RefusalReason.DEVICE_CLAIM_UNUSABLE, key.partition("/")[2], fault)
        if key not in needs.shared:
            needs.shared[key] = self._state(key)
            if needs.shared[key].nodes is None:
                needs.fresh.append((key, claim.spec))
                return self._fault_in(claim.spec)
        return None

    def _no_template(self, key: str) -> Cause:
        if Kind.DEVICE_CLAIM_TEMPLATE in self.inventory.denied:
            return Cause(RefusalReason.ACCESS_DENIED, denied=(Kind.DEVICE_CLAIM_TEMPLATE,))
        return Cause(RefusalReason.DEVICE_TEMPLATE_NOT_FOUND, key.partition("/")[2])

    def _fault_in(self, spec: ClaimSpec) -> Cause | None:
        if spec.unmodelled:
            return unmodelled(f"its device claim {spec.unmodelled}")
        for alternatives in spec.requests:
            for request in alternatives:
                device_class = self.inventory.classes.get(request.device_class)
                if device_class is None:
                    return Cause(
                        RefusalReason.DEVICE_CLASS_NOT_FOUND, request.device_class, request=request.name
                    )
                if device_class.unmodelled:
                    return unmodelled(f"device class {request.device_class} {device_class.unmodelled}")
        return None

    def _state(self, key: str) -> ClaimState:
        if state := self._claim_states.get(key):
            return state
        claim = self.inventory.claims[key]
        bound = [pod.name for pod in self.inventory.users.get(key, {}).values() if pod.node_name]
        return ClaimState(
            claim.allocation.nodes if claim.allocation else None, claim.reserved_for.union(bound)
        )

    # Trying

    def occupy(self, pod: Pod, row: int, count: int) -> Steps:
        """Pods for which the row has no devices take none."""
        steps: Steps = []
        extended = self.served_from_slices(pod.shape, row)
        while (
            count and (extended or pod.shape.device_claims) and not (needs := self.needs(pod, extended)).fault
        ):
            if pod.policy.daemon:  # It is on template rows too, to which no shared claim may be tied.
                needs = Needs([entry for entry in needs.fresh if not entry[0]])
            given = self.allocator.offer(needs.specs, row)[: 1 if needs.shared else count]
            if not given:
                break
            count -= len(given)
            self._hold(row, given, True, steps)
            if needs.shared:
                given = (self._share(pod, row, needs, given[0], steps),)
            _change(self._own, (pod, row), self._own.get((pod, row), ()) + given, steps)
        return steps

    def _share(self, pod: Pod, row: int, needs: Needs, grants: Grants, steps: Steps) -> Grants:
        """Add the pod to its shared claims. Returns the grants to its own."""
        keyed = [(key, grant) for (key, _), grant in zip(needs.fresh, grants, strict=True)]
        granted = dict(keyed)
        for key, state in needs.shared.items():
            if grant := granted.get(key):
                state = state._replace(nodes=grant.nodes(self._columns.names[row]), grant=(row, grant))
            guests = state.guests + (pod.name not in state.holders)
            _change(self._claim_states, key, state._replace(guests=guests), steps)
        return tuple(grant for key, grant in keyed if not key)

    def vacate(self, pod: Pod, row: int, count: int) -> Steps:
        steps: Steps = []
        placed = self._own.get((pod, row), ())
        if placed:
            self._hold(row, placed[-count:], False, steps)
            _change(self._own, (pod, row), placed[:-count], steps)
        for key in claim_keys(pod):
            if key in self.inventory.claims:
                for number in range(count):
                    self._leave(key, pod, row, number < len(placed), steps)
        return steps

    def _leave(self, key: str, pod: Pod, row: int, placed: bool, steps: Steps) -> None:
        state = self._state(key)
        if pod.name in state.holders:
            state = state._replace(holders=state.holders - {pod.name})
        elif (
            placed
            and state.guests
            and not (pod.node_name and key in (*pod.generated_claims, pod.extended_claim))
        ):
            state = state._replace(guests=state.guests - 1)
        else:
            return
        if state.nodes is not None and not (state.holders or state.guests):
            if state.grant:
                self._hold(state.grant[0], [state.grant[1:]], False, steps)
            elif allocation := self.inventory.claims[key].allocation:
                reached = set(self.allocator.reach(row).ids)
                freed = Allocation(
                    tuple(each for each in allocation.devices if each in reached),
                    shares=tuple(each for each in allocation.shares if each[0] in reached),
                )
                self.allocator.free(row, freed, True)
                steps.append(partial(self.allocator.free, row, freed, False))
            state = ClaimState(None, frozenset())
        _change(self._claim_states, key, state, steps)

    def _hold(self, row: int, pods: Sequence[Grants], held: bool, steps: Steps) -> None:
        self.allocator.hold(row, pods, held)
        steps.append(partial(self.allocator.hold, row, pods, not held))


def unmodelled(what: str) -> Cause:
    return Cause(RefusalReason.UNMODELLED, message=what)


def _change(table: dict[K, V], key: K, value: V, steps: Steps) -> None:
    steps.append(partial(table.__setitem__, key, table[key]) if key in table else partial(table.pop, key))
    table[key] = value
