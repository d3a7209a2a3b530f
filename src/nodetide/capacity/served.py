"""Following a custom resource at whichever of its versions the cluster serves."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import structlog

from nodetide.kube.client import ApiClient
from nodetide.kube.errors import Forbidden, NotFound
from nodetide.kube.pacing import RetryPause, wait_at_most
from nodetide.kube.resources import Resource
from nodetide.kube.watch import Store, Watch, key_of

log = structlog.get_logger()
T = TypeVar("T")

_START_WITHIN = 5.0
_LONGEST_SEARCH_PAUSE = 5.0


class Served(Store[T]):
    """`versions` are in order of preference. An object that does not decode stays as it last did.

    `on_change` gets the key of an object that came, changed or went. `on_state` tells of the rest.
    """

    def __init__(
        self,
        client: ApiClient,
        versions: Sequence[Resource],
        shape: type[T],
        on_change: Callable[[str], None],
        on_state: Callable[[], None],
    ) -> None:
        super().__init__(msgspec.json.Decoder(shape).decode, on_change)
        self._client = client
        self._versions = versions
        self._on_state = on_state
        self._watch = Watch(client, versions[0], self)
        self._known = asyncio.Event()
        self._absent = False

    @property
    def resource(self) -> Resource:
        return self._watch.resource

    @property
    def known(self) -> bool:
        """Whether `items` was ever complete, if only because the kind is not served or may not be read."""
        return self._known.is_set()

    @property
    def refused(self) -> bool:
        """Whether it has never been allowed to list them."""
        return isinstance(self._watch.error, Forbidden) and not self._watch.listed

    @property
    def current(self) -> bool:
        return self.known and (self._absent or self._watch.current)

    async def run(self) -> None:
        """Until cancelled."""
        pause = RetryPause(longest=_LONGEST_SEARCH_PAUSE)
        while True:
            was_served = False
            for resource in self._versions:
                self._watch = Watch(self._client, resource, self, on_state=self._state_changed)
                await self._watch.run(give_up_on=(NotFound,))
                was_served |= self._watch.listed
            if not (was_served or self._absent):
                log.warning(f"{self.resource} are not served; install the CRD, which needs no restart")
                self._absent = True
                self._known.set()
                self._on_state()
            await asyncio.sleep(pause.take())

    async def synced(self) -> None:
        """It gives up soon, since the loop must start however this API fares."""
        await wait_at_most(_START_WITHIN, self._known.wait())

    async def confirm(self) -> bool:
        """Whether `items` now holds every change made before this call."""
        return self.known and (self._absent or self.refused or await self._watch.confirm())

    def put(self, raw: msgspec.Raw) -> str:
        try:
            return super().put(raw)
        except msgspec.DecodeError as error:
            log.warning("cannot read an object", kind=self.resource.kind, name=key_of(raw), error=str(error))
            return key_of(raw)

    def _state_changed(self) -> None:
        watch = self._watch
        if isinstance(watch.error, NotFound):
            if watch.listed:  # Another version may have taken its place.
                self._known.clear()
        elif watch.listed or self.refused:
            self._absent = False
            self._known.set()
        self._on_state()
