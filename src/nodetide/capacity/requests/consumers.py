"""The pods that use up a booking, by being placed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from nodetide.model.pod import Pod, PodShape, Stage

_TRAITS: tuple[Callable[[PodShape], object], ...] = (
    lambda shape: shape.device_claims,
    lambda shape: {name: amount for name, amount in shape.requests.items() if "/" in name},
    lambda shape: shape.requests,
    lambda shape: shape.node_selector,
)
"""The most telling first. A sidecar changes CPU and memory, but seldom devices."""


class Consumers:
    def __init__(self) -> None:
        self._placed: dict[str, Counter[PodShape]] = {}

    def of(self, request_key: str) -> Mapping[PodShape, int]:
        return self._placed.get(request_key, {})

    def pod_changed(self, old: Pod | None, new: Pod | None) -> set[str]:
        """Returns the keys of the requests whose count changed."""
        before, after = _consumption(old), _consumption(new)
        changed = set()
        for consumption, change in ((before, -1), (after, 1)) if before != after else ():
            if consumption:
                key, shape = consumption
                placed = self._placed.setdefault(key, Counter())
                placed[shape] += change
                if not placed.total():
                    del self._placed[key]
                changed.add(key)
        return changed


def still_to_come(sets: Sequence[tuple[PodShape, int]], placed: Mapping[PodShape, int]) -> list[int]:
    """For each pod set. A pod does not name its set and admission may change it, so likeness decides."""
    left, unmatched = [count for _, count in sets], dict(placed)
    pairs = [(index, shape) for shape in placed for index in range(len(sets))]
    for index, shape in sorted(pairs, key=lambda pair: _differences(sets[pair[0]][0], pair[1])):
        taken = min(left[index], unmatched[shape])
        left[index] -= taken
        unmatched[shape] -= taken
    return left


def _differences(one: PodShape, other: PodShape) -> list[bool]:
    return [trait(one) != trait(other) for trait in _TRAITS]


def _consumption(pod: Pod | None) -> tuple[str, PodShape] | None:
    if pod is None or not (pod.policy.provisioning_request and pod.node_name):
        return None
    if pod.gone_by is not None or pod.stage is Stage.FINISHED:
        return None
    return f"{pod.namespace}/{pod.policy.provisioning_request}", pod.shape
