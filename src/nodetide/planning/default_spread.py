"""Gives pods without spread constraints the default ones of their scheduler's profile."""

from collections.abc import Iterable
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod, PodQuery, PodShape
from nodetide.model.profiles import SchedulerProfile
from nodetide.model.selectors import Selector, matches

T = TypeVar("T")

SELECTING_KINDS = (Kind.REPLICA_SET, Kind.REPLICATION_CONTROLLER, Kind.STATEFUL_SET)


class DefaultSpread:
    """A pod spreads among those that its controller and all of its Services select."""

    def __init__(self, profiles: Iterable[SchedulerProfile]) -> None:
        self._defaults = {each.name: each.default_spread for each in profiles if each.default_spread}
        self._selectors: dict[tuple[str, str], Selector] = {}
        self._services: dict[str, dict[str, Selector]] = {}
        self._as_written: dict[str, dict[str, Pod]] = {}
        self._shapes: WeakValueDictionary[tuple[PodShape, Selector], PodShape] = WeakValueDictionary()

    def __bool__(self) -> bool:
        return bool(self._defaults)

    def put_pod(self, key: str, pod: Pod | None) -> Pod | None:
        """Returns the pod as its scheduler sees it."""
        namespace = key.partition("/")[0]
        if pod and pod.shape.scheduler in self._defaults and not pod.shape.states_spread:
            self._as_written.setdefault(namespace, {})[key] = pod
            return self._with_defaults(pod)
        _remove(self._as_written, namespace, key)
        return pod

    def put_service(self, key: str, selector: Selector | None) -> dict[str, Pod]:
        """Returns the pods that this may have changed."""
        namespace = key.partition("/")[0]
        old = self._services.get(namespace, {}).get(key)
        if selector:
            self._services.setdefault(namespace, {})[key] = selector
        else:
            _remove(self._services, namespace, key)
        return {
            name: self._with_defaults(pod)
            for name, pod in self._as_written.get(namespace, {}).items()
            if any(each and matches(each, pod.labels) for each in (old, selector))
        }

    def put_controller(self, kind: Kind, key: str, selector: Selector) -> dict[str, Pod]:
        """Returns the pods that this may have changed."""
        if self._selectors.get((kind, key), ()) == selector:
            return {}
        self._selectors[kind, key] = selector
        if not selector:
            del self._selectors[kind, key]
        namespace, _, owner = key.partition("/")
        return {
            name: self._with_defaults(pod)
            for name, pod in self._as_written.get(namespace, {}).items()
            if pod.owner and pod.owner.name == owner
        }

    def _with_defaults(self, pod: Pod) -> Pod:
        selectors = [
            each for each in self._services.get(pod.namespace, {}).values() if matches(each, pod.labels)
        ]
        if pod.owner and pod.owner.api_group in ("", "apps"):
            selectors.append(self._selectors.get((pod.owner.kind, f"{pod.namespace}/{pod.owner.name}"), ()))
        selector = tuple(sorted({requirement for each in selectors for requirement in each}, key=repr))
        return replace(pod, shape=self._shape(pod.shape, selector)) if selector else pod

    def _shape(self, written: PodShape, selector: Selector) -> PodShape:
        if (shape := self._shapes.get((written, selector))) is None:
            query = PodQuery(selector, (written.namespace,))
            spread = tuple(replace(each, pods=query) for each in self._defaults[written.scheduler])
            shape = self._shapes[written, selector] = replace(written, spread=spread)
        return shape


def _remove(by_namespace: dict[str, dict[str, T]], namespace: str, key: str) -> None:
    if by_namespace.get(namespace, {}).pop(key, None) is not None and not by_namespace[namespace]:
        del by_namespace[namespace]
