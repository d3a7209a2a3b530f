"""Watches one kind of the management cluster, and words its faults."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import Raw

from nodetide.kube.client import ApiClient
from nodetide.kube.codec import JsonCodec
from nodetide.kube.discovery import DiscoveredVersion
from nodetide.kube.errors import Forbidden, NotFound
from nodetide.kube.informer import Informer

T = TypeVar("T")


def not_served(group: str, version: str, kind: str) -> str:
    api = f"{group}/{version}" if version else group
    return f"the management cluster serves no {kind!r} in {api!r}"


def not_permitted(what: str) -> str:
    return f"no permission to read {what}: grant list and watch"


class ManagementInformer(Informer[T]):
    def __init__(
        self,
        client: ApiClient,
        source: DiscoveredVersion,
        namespace: str,
        decode: Callable[[Raw], T],
        on_change: Callable[[T], None],
        on_state: Callable[[], None],
    ) -> None:
        """`on_change` gets the old state and the new one, in a call each."""

        def changed(key: str, old: T | None, new: T | None) -> None:
            for item in (old, new):
                if item is not None:
                    on_change(item)

        codec = JsonCodec(decode)
        super().__init__(client, source, codec, changed, on_state, namespace=namespace, write_through=True)
        self.source = source

    @property
    def refused(self) -> bool:
        """The kind is not served, or not to us."""
        return self.absent or isinstance(self.error, Forbidden)

    @property
    def fault(self) -> str:
        """This words the error for people, with its fix."""
        if isinstance(self.error, NotFound):
            return not_served(self.source.group, self.source.version, self.source.kind)
        if isinstance(self.error, Forbidden):
            return not_permitted(str(self))
        return f"cannot read {self}: {self.error}" if self.error else ""

    def __str__(self) -> str:
        return f"{self.resource} in namespace {self.namespace}" if self.namespace else str(self.resource)
