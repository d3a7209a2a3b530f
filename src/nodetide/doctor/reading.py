"""Lists that may fail one by one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw

from nodetide.doctor.findings import Finding, Results, Unchecked, fault
from nodetide.doctor.sites import Site
from nodetide.kube.client import Params
from nodetide.kube.codec import key_of
from nodetide.kube.decode.wire import Metadata, Wire
from nodetide.kube.errors import ApiError, Forbidden, NotFound, Unreachable
from nodetide.kube.pages import pages
from nodetide.kube.resources import Resource

T = TypeVar("T")


class _Headed(Wire):
    metadata: Metadata


def metadata_of(raw: Raw) -> Metadata:
    return msgspec.json.decode(raw, type=_Headed).metadata


@dataclass(slots=True)
class Listed(Generic[T]):
    items: dict[str, T] = field(default_factory=dict)
    """By `namespace/name`, or by name."""
    malformed: dict[str, str] = field(default_factory=dict)
    gap: str = ""
    """Why there may be more."""
    served: bool = True

    def shortcomings(self, kind: str) -> Results:
        if self.gap:
            yield Unchecked(self.gap)
        for key, cause in self.malformed.items():
            yield fault("Malformed", f"{kind}/{key}", f"it cannot be read: {cause}", "correct the object")


class Lookout:
    """Reads one cluster. A refusal is left to the check of permissions, and any other failure is a fault."""

    def __init__(self, site: Site, progress: Callable[[str], None]) -> None:
        self.site = site
        self.failures: list[Finding] = []
        self._progress = progress
        self._silence: Unreachable | None = None

    def aside(self) -> "Lookout":
        """For what the autoscaler itself does not read, so that a failure there is no fault."""
        other = Lookout(self.site, self._progress)
        other._silence = self._silence
        return other

    async def read(
        self,
        resource: Resource,
        decode: Callable[[Raw], T],
        namespaces: tuple[str, ...] = ("",),
        params: Params | None = None,
    ) -> Listed[T]:
        listed: Listed[T] = Listed()
        for namespace in namespaces:
            self._progress(f"Reading {resource}")
            try:
                if self._silence:  # Or each kind would wait out its own time.
                    raise self._silence
                async for page in pages(self.site.client, resource, namespace, params):
                    for raw in page:
                        _take(listed, raw, decode)
                    self._progress(f"Reading {resource}: {len(listed.items):,}")
            except NotFound:
                listed.served = False
            except ApiError as error:
                listed.gap = self.failed(f"{resource} in {namespace}" if namespace else str(resource), error)
        return listed

    async def resolve(self, group: str, kind: str, version: str = "") -> Resource | str | None:
        """None if it is not served, and a string if that cannot be told."""
        try:
            if self._silence:
                raise self._silence
            return await self.site.discovery.resolve(group, kind, version)
        except ApiError as error:
            return self.failed(f"the API group {group}", error)

    def failed(self, what: str, error: ApiError) -> str:
        if isinstance(error, Forbidden):
            return f"the caller may not read {what}"
        if error is not self._silence:
            fix = "run doctor again; if that lasts, check the API server and its conversion webhooks"
            self.failures.append(fault("CannotRead", what, str(error), fix))
        if isinstance(error, Unreachable):
            self._silence = error
        return f"{what} could not be read"


def _take(listed: Listed[T], raw: Raw, decode: Callable[[Raw], T]) -> None:
    try:
        listed.items[key_of(raw)] = decode(raw)
    except ValueError as error:
        listed.malformed[key_of(raw)] = str(error)
