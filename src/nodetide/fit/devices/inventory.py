"""The cluster's device classes, slices, claims and claim templates, and the pods that use the claims."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

from msgspec.structs import replace

from nodetide.model.devices import (
    Allocation,
    Amounts,
    ClaimSpec,
    ClaimUse,
    DeviceClaim,
    DeviceClass,
    DeviceId,
    Pool,
    Slice,
    TaintRule,
    pools_of,
)
from nodetide.model.frozen import Memo
from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod, PodShape

T = TypeVar("T")

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
_UNALLOCATED = Allocation()
_NO_DEVICES = ClaimUse(spec=ClaimSpec())


class DeviceInventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.claims: dict[str, DeviceClaim] = {}
        self.shared_slices: dict[str, Slice] = {}
        """The slices that are not on one node."""
        self.allocated: Counter[DeviceId] = Counter()
        self.shares: dict[DeviceId, Counter[str]] = {}
        """What claims have of each device that is being shared. The empty name counts those claims."""
        self.extended: dict[str, str] = {}
        """The class behind each extended resource."""
        self.users: dict[str, dict[str, Pod]] = {}
        """The pods that use each claim, by the claim's key and then by their own."""
        self.denied: frozenset[Kind] = frozenset()
        self.supply_revision = 0
        """It rises when a class or a shared slice changes."""
        self.allocation_revision = 0
        self._templates: dict[str, ClaimSpec] = {}
        self._slices: dict[str, Slice] = {}
        self._published: dict[str, Slice] = {}
        """These are as their drivers wrote them, without the rules' taints."""
        self._taint_rules: dict[str, TaintRule] = {}
        self._slices_by_pool: dict[str, dict[str, Slice]] = {}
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
        # Where two classes claim one name, the newer wins, and then the first by name.
        by_rank = sorted(self.classes.items(), key=lambda each: (-each[1].created, each[0]), reverse=True)
        self.extended = {each.extended_resource: name for name, each in by_rank if each.extended_resource}
        self.extended |= {_IMPLICIT_RESOURCE + name: name for name in self.classes}

    def extended_requests(self, shape: PodShape) -> list[str]:
        """Names the pod's resources that a node without a device plugin for them serves from its slices."""
        return [name for name in shape.requests if name in self.extended] if self.extended else []

    def put_taint_rule(self, name: str, rule: TaintRule | None) -> set[str]:
        """Returns the nodes whose own slices changed."""
        rules = [each for each in (_store(self._taint_rules, name, rule), rule) if each]
        touched = [
            (key, each) for key, each in self._published.items() if any(_covers(one, each) for one in rules)
        ]
        return {node for key, each in touched for node in self.put_slice(key, each)}

    def pool(self, driver: str, name: str) -> Pool | None:
        slices = self._slices_by_pool.get(f"{driver}/{name}", {})
        return next(iter(pools_of(slices[key] for key in sorted(slices))), None)

    def put_template(self, key: str, spec: ClaimSpec | None) -> None:
        _store(self._templates, key, spec)

    def put_slice(self, name: str, new: Slice | None) -> set[str]:
        """Returns the nodes whose own slices changed."""
        _store(self._published, name, new)
        new = new and self._with_rule_taints(new)
        old = _store(self._slices, name, new)
        for each, stored in ((old, None), (new, new)):
            if each:
                pool = f"{each.driver}/{each.pool}"
                _file(self._slices_by_pool, pool, name, stored)
                siblings = self._slices_by_pool.get(pool, {}).values()
                self.supply_revision += any(other.node_name != each.node_name for other in siblings)
            if each and each.node_name:
                _file(self._slices_by_node, each.node_name, name, stored)
            elif each:
                self.supply_revision += 1
                _store(self.shared_slices, name, stored)
        return {each.node_name for each in (old, new) if each and each.node_name}

    def _with_rule_taints(self, published: Slice) -> Slice:
        if not (rules := [rule for _, rule in sorted(self._taint_rules.items()) if _covers(rule, published)]):
            return published
        devices = (
            replace(
                each,
                taints=(*each.taints, *(rule.taint for rule in rules if rule.device in (None, each.name))),
            )
            for each in published.devices
        )
        return replace(published, devices=tuple(devices))

    def slices_on(self, node_name: str) -> tuple[Slice, ...]:
        own = self._slices_by_node.get(node_name)
        return tuple(own[name] for name in sorted(own)) if own else ()

    def put_claim(self, key: str, new: DeviceClaim | None) -> None:
        self._exemplars.clear()
        before, after = _allocation_of(_store(self.claims, key, new)), _allocation_of(new)
        if (before.devices, before.shares) != (after.devices, after.shares):
            self.allocation_revision += 1
            self.allocated.update(after.devices)
            self.allocated.subtract(before.devices)
            for device in before.devices:
                if not self.allocated[device]:
                    del self.allocated[device]
            for allocation, sign in ((after, 1), (before, -1)):
                for device, amounts in allocation.shares:
                    add_share(self.shares, device, amounts, sign)

    def note_user(self, pod: Pod, *, present: bool) -> None:
        self._exemplars.clear()
        for use, key in claims_of(pod):
            if key:
                _file(self.users, key, pod.key, pod if present else None)
            if key and use.template:
                _file(self._offspring, use.template, pod.key, key if present else None)

    def held_by(self, pods: Iterable[Pod]) -> set[DeviceId]:
        held: set[DeviceId] = set()
        for key in (key for pod in pods for key in claim_keys(pod)):
            allocation = _allocation_of(self.claims.get(key))
            held.update(allocation.devices, (device for device, _ in allocation.shares))
        return held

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


def claim_keys(pod: Pod) -> list[str]:
    """Returns the claims that exist for the pod, each once."""
    return list(filter(None, dict.fromkeys((*(key for _, key in claims_of(pod)), pod.extended_claim))))


def add_share(table: dict[DeviceId, Counter[str]], device: DeviceId, amounts: Amounts, sign: int) -> None:
    given = table.setdefault(device, Counter())
    given.update({name: sign * amount for name, amount in (*amounts.items(), ("", 1))})
    if not given[""]:
        del table[device]


def _covers(rule: TaintRule, published: Slice) -> bool:
    return rule.driver in (None, published.driver) and rule.pool in (None, published.pool)


def _allocation_of(claim: DeviceClaim | None) -> Allocation:
    return claim.allocation if claim and claim.allocation else _UNALLOCATED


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
