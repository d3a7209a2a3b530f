"""The cluster's device classes, slices, claims and claim templates, and the pods that use the claims."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

from msgspec.structs import replace

from nodetide.model.devices import ClaimSpec, ClaimUse, DeviceClaim, DeviceClass, DeviceId, Slice
from nodetide.model.frozen import Memo
from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod, PodShape

T = TypeVar("T")

_NO_DEVICES = ClaimUse(spec=ClaimSpec())


class DeviceInventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.claims: dict[str, DeviceClaim] = {}
        self.shared_slices: dict[str, Slice] = {}
        """The slices that are not on one node."""
        self.allocated: Counter[DeviceId] = Counter()
        self.users: dict[str, dict[str, Pod]] = {}
        """The pods that use each claim, by the claim's key and then by their own."""
        self.denied: frozenset[Kind] = frozenset()
        self.supply_revision = 0
        """It rises when a class or a shared slice changes."""
        self.allocation_revision = 0
        self._templates: dict[str, ClaimSpec] = {}
        self._slices: dict[str, Slice] = {}
        self._slices_by_node: dict[str, dict[str, Slice]] = {}
        self._offspring: dict[str, dict[str, str]] = {}
        """The claims that were generated, by template and then by the pod's key."""
        self._shapes: Memo[tuple[PodShape, tuple[ClaimUse, ...]], PodShape] = Memo(
            lambda parts: replace(parts[0], device_claims=parts[1]), size=2000
        )
        self._exemplars = Memo(self._newest_offspring)

    def put_class(self, name: str, device_class: DeviceClass | None) -> None:
        self.supply_revision += 1
        _store(self.classes, name, device_class)

    def put_template(self, key: str, spec: ClaimSpec | None) -> None:
        _store(self._templates, key, spec)

    def put_slice(self, name: str, new: Slice | None) -> set[str]:
        """Returns the nodes whose own slices changed."""
        old = _store(self._slices, name, new)
        for each, stored in ((old, None), (new, new)):
            if each and each.node_name:
                _file(self._slices_by_node, each.node_name, name, stored)
            elif each:
                self.supply_revision += 1
                _store(self.shared_slices, name, stored)
        return {each.node_name for each in (old, new) if each and each.node_name}

    def slices_on(self, node_name: str) -> tuple[Slice, ...]:
        own = self._slices_by_node.get(node_name)
        return tuple(own[name] for name in sorted(own)) if own else ()

    def put_claim(self, key: str, new: DeviceClaim | None) -> None:
        self._exemplars.clear()
        before, after = _devices_of(_store(self.claims, key, new)), _devices_of(new)
        if before != after:
            self.allocation_revision += 1
            self.allocated.update(after)
            self.allocated.subtract(before)
            for device in before:
                if not self.allocated[device]:
                    del self.allocated[device]

    def note_user(self, pod: Pod, *, present: bool) -> None:
        self._exemplars.clear()
        for use, key in claims_of(pod):
            if key:
                _file(self.users, key, pod.key, pod if present else None)
            if key and use.template:
                _file(self._offspring, use.template, pod.key, key if present else None)

    def held_by(self, pods: Iterable[Pod]) -> set[DeviceId]:
        keys = (key for pod in pods if pod.shape.device_claims for _, key in claims_of(pod) if key)
        return {device for key in keys for device in _devices_of(self.claims.get(key))}

    def template(self, key: str) -> ClaimSpec | None:
        """Where templates may not be read, the newest claim that was made from one stands in for it."""
        return self._exemplars[key] if Kind.DEVICE_CLAIM_TEMPLATE in self.denied else self._templates.get(key)

    def likened(self, pod: Pod) -> Pod:
        """Returns the unbound pod with a shape that is equal for pods whose claims come to the same."""
        uses = []
        for use, key in claims_of(pod):
            claim = self.claims.get(key or "")
            if key is None:
                uses.append(_NO_DEVICES)
            elif (
                claim and not claim.allocation and len(self.users[key]) == 1 and not fault_of(claim, use, pod)
            ):
                uses.append(ClaimUse(spec=claim.spec))
            else:
                uses.append(replace(use, claim=key))
        if len(keys := [key for _, key in claims_of(pod) if key]) > len(set(keys)):
            return pod  # It names a claim twice, and that must not count as two.
        return replace(pod, shape=self._shapes[pod.shape, tuple(uses)])

    def _newest_offspring(self, template: str) -> ClaimSpec | None:
        keys = [key for key in self._offspring.get(template, {}).values() if key in self.claims]
        return self.claims[max(keys, key=lambda key: (self.claims[key].created, key))].spec if keys else None


def claims_of(pod: Pod) -> Iterator[tuple[ClaimUse, str | None]]:
    """Yields each use with its claim's key: empty until that is generated, and None if none is needed."""
    for use, generated in zip(pod.shape.device_claims, pod.generated_claims or repeat(""), strict=False):
        yield use, generated if use.template else use.claim


def fault_of(claim: DeviceClaim, use: ClaimUse, pod: Pod) -> str:
    if claim.deleting:
        return "is being deleted"
    # A manifest that was written by hand has no UIDs.
    return "was not created for this pod" if use.template and (claim.owner_uid or "") != pod.uid else ""


def _devices_of(claim: DeviceClaim | None) -> tuple[DeviceId, ...]:
    return claim.allocation.devices if claim and claim.allocation else ()


def _store(table: dict[str, T], key: str, item: T | None) -> T | None:
    """Returns what was there before."""
    old = table.pop(key, None)
    if item is not None:
        table[key] = item
    return old


def _file(index: dict[str, dict[str, Any]], heading: str, key: str, item: object | None) -> None:
    _store(index.setdefault(heading, {}), key, item)
    if not index[heading]:
        del index[heading]
