"""Reads the workloads that buffers follow, and watches each of their kinds for as long as one does."""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial

from nodetide.capacity.buffers import workloads
from nodetide.capacity.buffers.objects import NotReady, Target
from nodetide.capacity.buffers.workloads import FollowedWorkload
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.codec import JsonCodec, version_of
from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import Forbidden, NotFound
from nodetide.kube.informer import Informer
from nodetide.kube.resources import Resource

_PAGE_SIZE = 250


class Targets:
    """The informers keep only resource versions. A follower is told of a change, and reads the object."""

    def __init__(self, client: ApiClient, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._tasks = tasks
        self._discovery = Discovery(client)
        self._running: dict[Resource, tuple[Informer[str], asyncio.Task[None]]] = {}
        self._followers: dict[Resource, dict[str, dict[Hashable, Callable[[], None]]]] = {}
        self._followed: dict[Hashable, tuple[Resource, str]] = {}

    async def resource_of(self, target: Target) -> Resource | None:
        resource = workloads.BUILT_IN.get((target.group, target.kind))
        if not resource and is_one_segment(target.group):
            resource = await self._discovery.resolve(target.group, target.kind)
        if not resource:
            self._discovery.drop(target.group)
        return resource

    def follow(
        self, follower: Hashable, resource: Resource, key: str, notify: Callable[[], None]
    ) -> Informer[str]:
        """Call `notify` when the object or the informer's state changes. It replaces any earlier call."""
        if resource not in self._running:
            changed, all_changed = partial(self._notify, resource), partial(self._notify_all, resource)
            codec = JsonCodec(version_of)
            informer = Informer(self._client, resource, codec, changed, all_changed, page_size=_PAGE_SIZE)
            self._running[resource] = informer, self._tasks.create_task(informer.run())
        if self._followed.get(follower) != (resource, key):
            self._followers.setdefault(resource, {}).setdefault(key, {})[follower] = notify
            self.unfollow(follower)
            self._followed[follower] = resource, key
        return self._running[resource][0]

    def unfollow(self, follower: Hashable) -> None:
        if follower not in self._followed:
            return
        resource, key = self._followed.pop(follower)
        followers = self._followers[resource]
        del followers[key][follower]
        if not followers[key]:
            del followers[key]
        if not followers:
            del self._followers[resource]
            self._running.pop(resource)[1].cancel()

    async def workload(self, namespace: str, target: Target, resource: Resource) -> FollowedWorkload:
        if not is_one_segment(target.name):
            raise NotReady(f"{target} was not found")
        if resource in workloads.BUILT_IN.values():
            try:
                found = await self.read(namespace, resource, target.name)
            except Forbidden:
                pass  # Its scale may be open all the same.
            else:
                if found is None:
                    raise NotReady(f"{target} was not found")
                return workloads.from_built_in(target.kind, found)
        try:
            scale = await self._client.get(resource.path(namespace, target.name, "scale"))
        except Forbidden as error:
            raise NotReady(f"no permission to get {resource}/scale", retry=True) from error
        except NotFound as error:
            self._discovery.drop(target.group)
            raise NotReady(f"{target} was not found, or has no scale subresource", retry=True) from error
        return workloads.from_scale(scale)

    async def read(self, namespace: str, resource: Resource, name: str) -> Json | None:
        """Read one object with the permission that watching it needs anyway."""
        only = {"fieldSelector": f"metadata.name={name}"}
        items = (await self._client.get(resource.path(namespace), only)).get("items")
        return items[0] if items else None

    def _notify(self, resource: Resource, key: str, *_: object) -> None:
        for notify in self._followers.get(resource, {}).get(key, {}).values():
            notify()

    def _notify_all(self, resource: Resource) -> None:
        for key in self._followers.get(resource, {}):
            self._notify(resource, key)


def is_one_segment(name: str) -> bool:
    """The schema lets a reference hold any text, and it becomes part of a URL or a field selector."""
    return name not in (".", "..") and not any(each in name for each in "/%,=\\")
