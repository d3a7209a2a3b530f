"""Each followed workload's newest pod, from the loop's own pod cache."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass

from nodetide.model.pod import Pod
from nodetide.model.selectors import Selector, matches
from nodetide.model.storage import ClaimRef


@dataclass(slots=True)
class _Interest:
    selector: Selector
    notify: Callable[[], None]
    newest: Pod | None = None
    """None calls for a search."""


def likeness(pod: Pod) -> Hashable:
    """Equal for pods that scheduling cannot tell apart."""
    return pod.shape, pod.labels, pod.volumes


class NewestPods:
    def __init__(self, pods: Mapping[str, Pod]) -> None:
        self._pods = pods
        self._interests: dict[str, dict[Hashable, _Interest]] = {}

    def follow(
        self, follower: Hashable, namespace: str, selector: Selector, notify: Callable[[], None]
    ) -> Pod | None:
        """The newest pod now. `notify` is called when the answer may have become a different kind of pod."""
        interests = self._interests.setdefault(namespace, {})
        interest = interests.get(follower)
        if interest is None or interest.selector != selector:
            interest = interests[follower] = _Interest(selector, notify)
        if interest.newest is None:
            interest.newest = max(self._selected(namespace, selector), key=_recency, default=None)
        return interest.newest

    def unfollow(self, follower: Hashable, namespace: str) -> None:
        interests = self._interests.get(namespace, {})
        if interests.pop(follower, None) and not interests:
            del self._interests[namespace]

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or pod.namespace not in self._interests:
            return
        for interest in self._interests[pod.namespace].values():
            newest = interest.newest
            selected = new if new and matches(interest.selector, new.labels) else None
            if newest is None:
                if selected:
                    interest.notify()
            elif selected and _recency(selected) >= _recency(newest):
                interest.newest = selected
                if likeness(selected) != likeness(newest):
                    interest.notify()
            elif pod.name == newest.name:
                interest.newest = None
                interest.notify()

    def unshared_claims(self, pod: Pod, selector: Selector) -> set[str]:
        """The names of the pod's claims that no sibling uses. With no sibling, none can be told to be so."""
        claims = _claims(pod)
        selected = self._selected(pod.namespace, selector) if claims else ()
        theirs = [_claims(each) for each in selected if each.name != pod.name]
        return claims.difference(*theirs) if theirs else set()

    def _selected(self, namespace: str, selector: Selector) -> Iterator[Pod]:
        for pod in self._pods.values():
            if pod.shape.namespace == namespace and matches(selector, pod.labels):
                yield pod


def _recency(pod: Pod) -> tuple[float, str]:
    return pod.created, pod.name


def _claims(pod: Pod) -> set[str]:
    return {volume.key.partition("/")[2] for volume in pod.volumes if isinstance(volume, ClaimRef)}
