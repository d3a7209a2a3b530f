"""One watch for each kind that some buffer follows, for as long as one does."""

import asyncio
from collections.abc import Callable, Hashable

from msgspec import Raw

from nodetide.kube.client import ApiClient
from nodetide.kube.resources import Resource
from nodetide.kube.watch import Watch, key_of

_PAGE_SIZE = 250


class _Doorbell:
    """A sink that keeps no object. It tells the followers of one that it changed, and they read it."""

    def __init__(self) -> None:
        self.followers: dict[str, dict[Hashable, Callable[[], None]]] = {}

    def put(self, raw: Raw) -> str:
        key = key_of(raw)
        self.discard(key)
        return key

    def discard(self, key: str) -> None:
        for notify in self.followers.get(key, {}).values():
            notify()

    def known_keys(self) -> list[str]:
        return list(self.followers)

    def ring_all(self) -> None:
        for key in self.followers:
            self.discard(key)


class TargetWatches:
    def __init__(self, client: ApiClient, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._tasks = tasks
        self._running: dict[Resource, tuple[_Doorbell, Watch, asyncio.Task[None]]] = {}
        self._followed: dict[Hashable, tuple[Resource, str]] = {}

    def follow(self, follower: Hashable, resource: Resource, key: str, notify: Callable[[], None]) -> Watch:
        """Call `notify` when the object or the watch's state changes. It replaces any earlier call."""
        if resource not in self._running:
            bell = _Doorbell()
            watch = Watch(self._client, resource, bell, on_state=bell.ring_all, page_size=_PAGE_SIZE)
            self._running[resource] = bell, watch, self._tasks.create_task(watch.run())
        bell, watch, _ = self._running[resource]
        if self._followed.get(follower) != (resource, key):
            bell.followers.setdefault(key, {})[follower] = notify
            self.unfollow(follower)
            self._followed[follower] = resource, key
        return watch

    def unfollow(self, follower: Hashable) -> None:
        if follower not in self._followed:
            return
        resource, key = self._followed.pop(follower)
        bell, _, task = self._running[resource]
        del bell.followers[key][follower]
        if not bell.followers[key]:
            del bell.followers[key]
        if not bell.followers:
            task.cancel()
            del self._running[resource]
